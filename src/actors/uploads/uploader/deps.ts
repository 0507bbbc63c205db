import type { ActiveUpload } from "../../../record/files.js";
import type { IntentQueue } from "../../../storage/intents/queue.js";
import type { LogLimiter } from "../../../support/log-limiter.js";
import type { Runtime } from "../../runtime.js";
import type { FilesPlan } from "../plan.js";
import type { Backlog } from "./backlog.js";
import type { Claims } from "./claims.js";
import type { Reporter } from "./reporter.js";
import type { UploadStore } from "./store.js";

/** What the intents of one Uploader share. */
export interface UploaderDeps {
  readonly plan: FilesPlan;
  readonly runtime: Runtime;
  readonly queue: IntentQueue;
  readonly backlog: Backlog;
  readonly claims: Claims;
  readonly stores: readonly UploadStore[];
  readonly reporter: Reporter;
  readonly losses: LogLimiter;
  readonly active: Set<ActiveUpload>;
  readonly stopped: AbortSignal;
}
