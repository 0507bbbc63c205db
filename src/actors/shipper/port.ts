import type { Config } from "../../config/model.js";
import type { RoutedBatch } from "../../record/routed.js";
import type { AnsweredBy, Ask } from "../requests.js";
import type { Runtime } from "../runtime.js";

/** A Shipper in any mode, as the Bridge and the Supervisor see it. */
export interface ShipperPort {
  /** The configuration to route by, where that is not the one that the Shipper was given. */
  readonly routing?: Config;
  /** Resolves to true after fsync, and to false when the Records were given up for lack of space. */
  append(batch: RoutedBatch): Promise<boolean>;
  /** Commits without delay, because a caller waits for what has been appended. */
  flush(): void;
  readonly ask: Ask<AnsweredBy<"shipper">>;
  /**
   * Makes ready for the Bridge to route by the configuration. The request `completeReload` must
   * follow. `isUndo` says that the configuration is the one from before the last call.
   */
  reconfigure(
    config: Config,
    isUndo: boolean,
  ): Promise<{ config: Config; keys: Record<string, string> }>;
  /** Ends every wait that is not needed, while the Sources append their last batches. */
  beginStop(): void;
  /** Drains, and leaves nothing open. */
  stop(): Promise<void>;
}

/** What the Shipper's actor gives to the Shipper that it opens. */
export interface ShipperActorScope {
  /** For the actor's children. */
  readonly runtime: Runtime;
  /** Whether the actor is in its `draining` state. */
  isDraining(): boolean;
  /** Aborts when the actor enters its `stopping` state. */
  readonly stopping: AbortSignal;
}

export interface ShipperDeps extends ShipperActorScope {
  readonly config: Config;
  /** Aborts when a stop has taken too long. */
  readonly deadline: AbortSignal;
  /** Aborts, with the cause, when the readiness gate will never open. */
  readonly abandoned?: AbortSignal;
  readonly askBridge: Ask<AnsweredBy<"bridge">>;
  /** Reports why the Shipper takes no Records, or undefined when it does. A cause may repeat. */
  refusing(cause: string | undefined): void;
  /** The Shipper will never be ready, so the start need not wait for it. */
  failed(error: Error): void;
}
