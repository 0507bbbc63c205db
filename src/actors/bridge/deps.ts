import type { Subject } from "rxjs";
import type { RoutedRecord } from "../../record/routed.js";
import type { Runtime } from "../runtime.js";
import type { ShipperPort } from "../shipper/port.js";
import type { Feed } from "./feed.js";
import type { RouterDeps } from "./router.js";

/** What every Source of one engine shares. */
export interface BridgeDeps extends RouterDeps {
  readonly shipper: ShipperPort;
  readonly runtime: Runtime;
  readonly batchBytes: number;
  /** Sees every Record as it comes in, for `engine.records()`. */
  readonly tap: Subject<readonly RoutedRecord[]>;
  readonly feed: Feed;
  /** Aborts when a stop has taken too long. */
  readonly deadline: AbortSignal;
}
