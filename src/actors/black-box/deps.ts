import type { Latched } from "../../storage/latched.js";
import type { LogFiles } from "../../storage/log/range.js";
import type { LogLimiter } from "../../support/log-limiter.js";
import type { Mutex } from "../../support/mutex.js";
import type { StageDeps } from "../bridge/stage.js";
import type { Span } from "./progress.js";
import type { RetentionPin } from "./retention.js";
import type { CaptureReports, TriggerStore } from "./trigger-store.js";

/** What the captures of one engine share. */
export interface BlackBoxDeps extends StageDeps {
  readonly files: LogFiles;
  readonly triggerStore: TriggerStore;
  readonly pin: RetentionPin;
  readonly latched: Latched;
  readonly reports: CaptureReports;
  readonly losses: LogLimiter;
  /** One File is written at a time, which bounds the memory for writing. */
  readonly writes: Mutex;
  /** Resolves to true when the span's Records so far are in the log, or to false after `waitMs`. */
  stored(span: Span, waitMs: number): Promise<boolean>;
  /** Called when a window changes its state. */
  changed(): void;
}
