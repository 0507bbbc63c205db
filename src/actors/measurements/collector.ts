import type { DcRecord } from "../../record/record.js";
import type { Timeline } from "./timeline.js";

/** A Measurement or a Group at work. None of its steps throws. */
export interface Collector {
  start(timeline: Timeline): void;
  /** Gets the next Record only when it is done with this one. */
  receive(record: DcRecord): Promise<void> | undefined;
  /** Cancels its timers, and accounts for what it holds. It may be started again. */
  stop(): Promise<void> | void;
  readonly heartbeat?: (signal: AbortSignal) => unknown;
  close?(): Promise<void> | void;
}
