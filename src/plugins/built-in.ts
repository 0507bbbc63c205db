import type { DestinationDefinition } from "./destination.js";
import type { SourceDefinition } from "./source.js";

/** Each module is loaded only when a configuration names its kind. */
export const builtInSources = {
  directory: async () => (await import("./sources/directory.js")).directorySource,
  forward: async () => (await import("./sources/forward.js")).forwardSource,
  kafka: async () => (await import("./sources/kafka.js")).kafkaSource,
  mcap: async () => (await import("./sources/mcap.js")).mcapSource,
  ros2_live: async () => (await import("./sources/ros2-live/source.js")).ros2LiveSource,
} satisfies Record<string, () => Promise<SourceDefinition>>;

export const builtInDestinations = {
  sqlite: async () => (await import("./destinations/sqlite.js")).sqliteDestination,
  file: async () => (await import("./destinations/file.js")).fileDestination,
  forward: async () => (await import("./destinations/forward.js")).forwardDestination,
  console: async () => (await import("./destinations/console.js")).consoleDestination,
  postgres: async () => (await import("./destinations/postgres.js")).postgresDestination,
  questdb: async () => (await import("./destinations/questdb.js")).questdbDestination,
  http: async () => (await import("./destinations/http.js")).httpDestination,
  s3: async () => (await import("./destinations/s3.js")).s3Destination,
  kafka: async () => (await import("./destinations/kafka.js")).kafkaDestination,
  vector: async () => (await import("./destinations/vector.js")).vectorDestination,
} satisfies Record<string, () => Promise<DestinationDefinition>>;
