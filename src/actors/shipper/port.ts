/** Where the Bridge and a Shipper meet. Every call is a message of plain data. */
import type { Config } from "../../config/model.js";
import type { Status } from "../../record/ledger.js";
import type { LifecycleCommand } from "../../record/lifecycle.js";
import type { JsonValue, Schema } from "../../record/record.js";
import type { RoutedBatch } from "../../record/routed.js";
import type { HoldState, LogMark } from "../../storage/ledger/holds.js";
import type { Runtime } from "../runtime.js";

/** What the Sources need. */
export interface ShipperPort {
  /** Resolves to true after fsync, and to false when its Records were given up for lack of space. */
  append(batch: RoutedBatch): Promise<boolean>;
  /** Someone waits for what has been appended. */
  flush(): void;
  /** Resolves to true when these Destinations are past all that the log has now. */
  confirmed(keys: readonly string[], signal: AbortSignal): Promise<boolean>;
  positionsOf(source: string): Promise<Record<string, JsonValue>>;
  storeSchema(schema: Schema): Promise<void>;
  /** Keeps the log from the mark on, until a lane needs the room or the Source is removed. */
  holdLog(source: string, mark: LogMark): Promise<HoldState>;
  /** By Destination id: its name in a Route. */
  destinationKeys(): Promise<Record<string, string>>;
}

/** A Shipper in any mode, as the supervisor sees it. */
export interface Shipping extends ShipperPort {
  /** The configuration to route by, where that is not the one that it was given. */
  readonly routing?: Config;
  /** Says which Sources `status` shows. */
  nameSources(ids: readonly string[]): Promise<void>;
  status(): Promise<Status>;
  /** Resolves when no configured Destination has a Record pending, or the signal aborts. */
  delivered(signal: AbortSignal): Promise<void>;
  /** While the Sources hand in their last batches, nothing waits that need not. */
  beginStop(): void;
  /** Drains, and leaves nothing open. */
  stop(): Promise<void>;
}

/** What commands, which reach the process that holds the data folder, ask of the Bridge. */
export type BridgeRequest =
  | { readonly ask: "ready" | "console" }
  | { readonly ask: "lifecycle"; readonly command: LifecycleCommand }
  | { readonly ask: "sources"; readonly committed: Status["sources"] }
  /** For one of the Bridge's services, which checks it. */
  | { readonly ask: "service"; readonly name: string; readonly request: unknown };

export interface Readiness {
  readonly ready: boolean;
  /** Why not. */
  readonly cause?: string;
}

export interface ShipperDeps {
  readonly config: Config;
  readonly runtime: Runtime;
  /** Aborts when a stop has taken too long. */
  readonly deadline: AbortSignal;
  /** Aborts, with the cause, when the gate will never open. */
  readonly abandoned?: AbortSignal;
  askBridge(request: BridgeRequest): Promise<unknown>;
  /** Why the Shipper takes no Records, or undefined when it does. It may be told the same again. */
  refusing(cause: string | undefined): void;
  /** The Shipper will never be ready, so the start need not wait for it. */
  failed(error: Error): void;
}
