import type { DestinationEntry } from "../../config/model.js";
import type { ShipperSettings } from "../../config/shipper.js";
import type { DataFolder } from "../../storage/data-folder.js";
import type { DestinationState } from "../../storage/ledger/destination-state.js";
import type { AnsweredBy, Ask } from "../requests.js";
import type { Runtime } from "../runtime.js";

/** In a robot's data folder. It has a folder for each `forward` Destination. */
export const UPLINKS_FOLDER = "uplinks";

/** What the robot's side of one link works with. It runs in the Shipper's process. */
export interface UplinkDeps {
  readonly origin: string;
  /** New at each start of the Shipper. */
  readonly engine: string;
  /** When that was, on the monotonic clock. */
  readonly startedMs: number;
  readonly entry: DestinationEntry;
  readonly state: DestinationState;
  readonly folder: DataFolder;
  readonly runtime: Runtime;
  readonly shipper: ShipperSettings;
  readonly askShipper: Ask<"history" | "pinHistory" | "unpinHistory">;
  readonly askBridge: Ask<AnsweredBy<"bridge">>;
}
