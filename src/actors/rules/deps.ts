import type { Config } from "../../config/model.js";
import type { AlertChange } from "../../storage/alerts/types.js";
import type { Runtime } from "../runtime.js";
import type { Faults } from "./faults.js";

/** What the watched robots share. */
export interface RobotDeps {
  readonly runtime: Runtime;
  readonly faults: Faults;
  readonly config: Config;
  /** Queues a transition for the store, and gives its number. The numbers grow. */
  record(change: AlertChange): number;
}
