import type { Command } from "commander";
import type { Config } from "../config/model.js";
import type { Role } from "../fleet/file/roles.js";
import { ConfigError } from "../support/errors.js";
import { USUAL_CONFIG } from "./options.js";
import { type RunOptions, withRunOptions } from "./running.js";

export interface ConfigOptions extends RunOptions {
  readonly rosEndpoint?: string;
  /** Reads a DC params file as if it needed Vector. */
  readonly forVector?: boolean;
  /** The parts of a fleet file to run. */
  readonly role?: readonly Role[];
}

export function withConfigFile(command: Command): Command {
  return withRunOptions(command, "info")
    .argument("[config]", "a YAML file: a pipeline, a fleet or DC's params", USUAL_CONFIG)
    .option(
      "--ros-endpoint <endpoint>",
      "local, dds or a Zenoh router, in place of the file's ros.endpoint",
    );
}

/** Stricter than the library: nothing here can emit, so each input needs a Source. */
export async function loadForCli(file: string, options: ConfigOptions): Promise<Config> {
  if (/\.(mcap|db3)$/i.test(file)) {
    throw new ConfigError(`${file} is a recording, not a configuration: dc-engine replay takes it`);
  }
  const [{ loadConfigFile }, { refuse }, { unsuppliedTopics }, endpoints] = await Promise.all([
    import("../load-config.js"),
    import("../config/faults.js"),
    import("../config/references.js"),
    import("../plugins/api/endpoint.js"),
  ]);
  const { data: rosEndpoint, error } = endpoints.rosEndpoint
    .optional()
    .safeParse(options.rosEndpoint);
  if (error) throw new ConfigError(`--ros-endpoint: ${error.issues[0]?.message}`);
  const { dataDir, forVector, logLevel } = options;
  const log = await (await import("../actors/logger.js")).createLogger(logLevel);
  // Under --respawn the parent has said it all.
  const warn = options.supervised ? undefined : (message: string): void => log.warn({}, message);
  const loading = { dataDir, rosEndpoint, forVector, warn };
  const config = await loadConfigFile(file, loading);
  refuse(config, unsuppliedTopics(config));
  const publishes = config.collectors.some(({ settings }) => settings.publish_on_graph);
  const isServed = config.history ?? config.files ?? config.captures ?? config.ruleEngine;
  if (config.destinations.length === 0 && !publishes && !isServed) {
    const message = "there is nowhere for Records to go: add a Destination or a Dataset";
    refuse(config, [{ path: ["destinations"], message }]);
  }
  // The whole file has been checked, since another role's process may supply a topic.
  return options.role ? loadConfigFile(file, { ...loading, roles: options.role }) : config;
}
