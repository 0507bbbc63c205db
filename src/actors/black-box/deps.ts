import type { Latched } from "../../storage/latched.js";
import type { LogFiles } from "../../storage/log/range.js";
import type { LossLog } from "../../support/log-limiter.js";
import type { Turns } from "../../support/mutex.js";
import type { ServiceParts } from "../bridge/service.js";
import type { Span } from "./progress.js";
import type { Reports } from "./reports.js";
import type { Keeper } from "./retention-pin.js";
import type { Journal } from "./trigger-store.js";

/** What the captures of one engine share. */
export interface Site extends ServiceParts {
  readonly files: LogFiles;
  readonly journal: Journal;
  readonly keeper: Keeper;
  readonly latched: Latched;
  readonly reports: Reports;
  readonly losses: LossLog;
  /** One File is written at a time, which bounds the memory that it takes. */
  readonly writes: Turns;
  /** Resolves to true when the span's Records so far are in the log, or to false after `waitMs`. */
  stored(span: Span, waitMs: number): Promise<boolean>;
  /** A window has gone on to another state. */
  changed(): void;
}
