import type { Clock } from "../../support/clock.js";
import type { Logger } from "../../support/logger.js";

/** What the engine gives every plugin. */
export interface PluginContext {
  /** The entry's `id` in the configuration. */
  readonly id: string;
  readonly log: Logger;
  readonly clock: Clock;
  /** Makes a configured path absolute, starting at the configuration file's folder. */
  resolvePath(path: string): string;
}
