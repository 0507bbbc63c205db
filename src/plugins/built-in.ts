import type { DestinationDefinition } from "./api/destination.js";
import type { SourceDefinition } from "./api/source.js";

/** Each module is loaded only when a configuration names its kind. */
export const builtInSources = {
  directory: async () => (await import("./sources/directory/source.js")).directorySource,
  forward: async () => (await import("./sources/forward/source.js")).forwardSource,
  kafka: async () => (await import("./sources/kafka/source.js")).kafkaSource,
  mcap: async () => (await import("./sources/mcap/source.js")).mcapSource,
  ros2_live: async () => (await import("./sources/ros2-live/source.js")).ros2LiveSource,
} satisfies Record<string, () => Promise<SourceDefinition>>;

export const builtInDestinations = {
  sqlite: async () => (await import("./destinations/sqlite/destination.js")).sqliteDestination,
  file: async () => (await import("./destinations/file/destination.js")).fileDestination,
  mcap: async () => (await import("./destinations/mcap/destination.js")).mcapDestination,
  forward: async () => (await import("./destinations/forward/destination.js")).forwardDestination,
  console: async () => (await import("./destinations/console.js")).consoleDestination,
  postgres: async () =>
    (await import("./destinations/postgres/destination.js")).postgresDestination,
  questdb: async () => (await import("./destinations/questdb/destination.js")).questdbDestination,
  http: async () => (await import("./destinations/http/destination.js")).httpDestination,
  alertmanager: async () =>
    (await import("./destinations/alertmanager.js")).alertmanagerDestination,
  s3: async () => (await import("./destinations/s3/destination.js")).s3Destination,
  kafka: async () => (await import("./destinations/kafka/destination.js")).kafkaDestination,
  vector: async () => (await import("./destinations/vector.js")).vectorDestination,
} satisfies Record<string, () => Promise<DestinationDefinition>>;
