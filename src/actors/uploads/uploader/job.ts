import type { BigIntStats } from "node:fs";
import type { ClaimResult, IntentResult, UploadSteps } from "../../../machines/upload-intent.js";
import { CorruptIntent } from "../../../storage/intents/queue.js";
import { sleep } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import { FileRefusal, fingerprintOf } from "../roots.js";
import { FileChanged, LocalFile } from "./local-file.js";
import { deleteSent, removeFromQueue, reportOutcomes, type ShedCause, shedOpen } from "./settle.js";
import { StoreUnavailableError, type UploadStore } from "./store.js";
import type { UploaderDeps } from "./tasks.js";
import { type Found, OVERWRITTEN, type UploadTask, UploadTasks } from "./tasks.js";
import { type Receipt, send, verify } from "./transfer.js";

/** Limits what a key that keeps holding other bytes can cost on a metered link. */
const MISMATCHES_MAX = 8;

/** The Record is not at fault for these causes, so their outcome is `failed` and not `refused`. */
const FAILURES = ["unreadable", "too_large", "unknown_destination"];

interface Sent {
  readonly store: UploadStore;
  readonly receipt: Receipt;
  readonly fingerprint: string;
  readonly version: string;
}

/** One attempt to send all open tasks of an intent. A failure of one task stops no other task. */
class Attempt {
  /** Why each open task has failed. */
  readonly errors: Map<UploadTask, unknown> = new Map();
  readonly #tasks: UploadTasks;
  readonly #deps: UploaderDeps;
  readonly #signal: AbortSignal;
  readonly #sent = new Map<UploadTask, Sent>();
  /** The stores that have not answered in this attempt. Each further File would cost a timeout. */
  readonly #unavailable = new Map<UploadStore, StoreUnavailableError>();

  constructor(tasks: UploadTasks, deps: UploaderDeps, signal: AbortSignal) {
    this.#tasks = tasks;
    this.#deps = deps;
    this.#signal = signal;
  }

  async upload(): Promise<void> {
    for (const task of this.#tasks.open) await this.#runTask(task, () => this.#upload(task));
  }

  async verify(): Promise<void> {
    for (const [task, sent] of this.#sent) {
      await this.#runTask(task, () => this.#verify(task, sent));
    }
  }

  async #runTask(task: UploadTask, work: () => Promise<void>): Promise<void> {
    try {
      this.#signal.throwIfAborted();
      await work();
    } catch (error) {
      if (error instanceof FileRefusal) {
        const outcome = FAILURES.includes(error.fault.cause) ? "failed" : "refused";
        task.state = { outcome, ...error.fault, multipart: task.state.multipart };
      } else this.errors.set(task, error);
    }
  }

  async #use<Result>(store: UploadStore, work: () => Promise<Result>): Promise<Result> {
    const earlier = this.#unavailable.get(store);
    if (earlier && store.error !== undefined && this.errors.size >= 2) throw earlier;
    return store.use(this.#tasks.name, this.#signal, work).catch((error) => {
      if (error instanceof StoreUnavailableError) this.#unavailable.set(store, error);
      throw error;
    });
  }

  async #upload(task: UploadTask): Promise<void> {
    const found = await this.#tasks.locate(task);
    const { store, real, stats } = found;
    const key = this.#tasks.keyOf(task, found);
    const { multipart } = task.state;
    if (!stats) {
      task.state = { outcome: "missing", remote_path: store.urlOf(key), multipart };
      return;
    }
    if (await this.#tasks.isSuperseded(task.file, stats)) {
      task.state = { ...OVERWRITTEN, multipart };
      return;
    }
    if (store.isRejecting) throw new StoreUnavailableError(store.error);
    await this.#untilQuiet(stats);
    const file = await LocalFile.open(real, stats);
    try {
      const receipt = await this.#use(store, () => this.#send(task, found, file, key));
      this.#sent.set(task, {
        store,
        receipt,
        fingerprint: file.fingerprint,
        version: file.version,
      });
    } finally {
      await file.close();
    }
  }

  /** Waits for `quiet_period`. `LocalFile.open` then checks that the File has not changed. */
  async #untilQuiet({ ctimeNs }: BigIntStats): Promise<void> {
    const { plan, runtime } = this.#deps;
    const ageMs = Number(runtime.clock.wallNs() - ctimeNs) / 1e6;
    // A time far ahead is from before the clock was set back, so the File is old.
    if (Math.abs(ageMs) >= plan.quiet_period) return;
    await sleep(runtime.clock, plan.quiet_period - Math.max(ageMs, 0), this.#signal);
    this.#signal.throwIfAborted();
  }

  async #send(task: UploadTask, { store }: Found, file: LocalFile, key: string): Promise<Receipt> {
    const { active, plan } = this.#deps;
    const shown = {
      destination: store.destination.id,
      local_path: task.file.path,
      remote_path: store.urlOf(key),
      size: file.size,
      sent: 0,
    };
    active.add(shown);
    return send({
      file,
      store,
      key,
      signal: this.#signal,
      sizes: plan,
      unfinished: task.state.multipart,
      hasMismatched: task.state.mismatches !== undefined,
      began: (multipart) => {
        task.state = { ...task.state, multipart };
        return this.#tasks.save();
      },
      chose(chosen): void {
        shown.remote_path = store.urlOf(chosen);
        shown.sent = 0;
      },
      sent(bytes): void {
        shown.sent = Math.min(shown.sent + bytes, file.size);
      },
    }).finally(() => active.delete(shown));
  }

  async #verify(task: UploadTask, { store, receipt, fingerprint, version }: Sent): Promise<void> {
    const { key, size } = receipt;
    const remote_path = store.urlOf(key);
    const isSame = await this.#use(store, () => verify(store, receipt, this.#signal));
    if (!isSame) {
      const mismatches = (task.state.mismatches ?? 0) + 1;
      const error = `${remote_path} does not hold the bytes that were sent`;
      const isFinal = mismatches >= MISMATCHES_MAX;
      task.state = isFinal
        ? { outcome: "failed", cause: "mismatch", error, remote_path }
        : { mismatches };
      if (isFinal) return;
      throw new Error(error);
    }
    const { stats, real } = await this.#tasks.locate(task);
    const isStale = stats && fingerprintOf(stats) !== fingerprint;
    if (isStale && !(await this.#tasks.isSuperseded(task.file, stats))) throw new FileChanged(real);
    const changed = (task.file.version ?? version) !== version || undefined;
    task.state = { outcome: "uploaded", remote_path, size, fingerprint, changed };
  }
}

/** A job needs a slot to send. There are `concurrency` slots. */
export interface Slots {
  acquire(job: Job): Promise<void>;
  release(job: Job): void;
}

interface ClaimedIntent {
  readonly tasks: UploadTasks;
  readonly attempt: Attempt;
}

/**
 * The I/O behind one intent's actor. Between attempts, a job holds neither a slot nor the claim.
 */
export class Job {
  readonly steps: UploadSteps;
  /** Set by retention. */
  shedFor: ShedCause | undefined;
  /** Such as `camera/7.png and 2 more`. Undefined until the intent has been read. */
  title: string | undefined;
  /** Resolves when the current step has ended. */
  idle: Promise<unknown> = Promise.resolve();
  readonly #name: string;
  readonly #deps: UploaderDeps;
  readonly #slots: Slots;
  #interrupt = new AbortController();
  #releaseClaim: (() => Promise<void>) | undefined;
  #claimed: ClaimedIntent | undefined;
  /** The unavailable stores, if nothing else stopped the last attempt. */
  #awaited: readonly UploadStore[] = [];

  constructor(name: string, deps: UploaderDeps, slots: Slots) {
    this.#name = name;
    this.#deps = deps;
    this.#slots = slots;
    const claimed = (): ClaimedIntent => this.#claimed as ClaimedIntent;
    this.steps = {
      claim: this.#step(() => this.#claim()),
      upload: this.#step(() => claimed().attempt.upload()),
      verify: this.#step(() =>
        claimed()
          .attempt.verify()
          .finally(() => slots.release(this)),
      ),
      shed: this.#step(() => shedOpen(claimed().tasks, this.shedFor as ShedCause, deps)),
      report: this.#step(() => this.#report(claimed()).finally(() => this.release())),
    };
  }

  /** Whether the job can do nothing until a store works again. */
  get awaitsStore(): boolean {
    return this.#awaited.length > 0 && this.#awaited.every((store) => store.isDown);
  }

  /** Aborts the transfers of the current attempt. */
  interrupt(reason: string): void {
    this.#interrupt.abort(new Error(reason));
  }

  async release(): Promise<void> {
    const releaseClaim = this.#releaseClaim;
    this.#releaseClaim = this.#claimed = undefined;
    this.#slots.release(this);
    await releaseClaim?.();
  }

  #step<Result>(work: () => Promise<Result>): () => Promise<Result> {
    return () => {
      // A step starts a moment after its transition, and the stop may have come in between.
      this.#deps.stopped.throwIfAborted();
      const working = work().catch(async (error) => {
        await this.release();
        throw error;
      });
      this.idle = working.catch(() => undefined);
      return working;
    };
  }

  async #claim(): Promise<ClaimResult> {
    const { queue, claims, stopped } = this.#deps;
    const name = this.#name;
    // No claim is written while the stores reject requests, so that a week offline wears no flash.
    if (!this.shedFor && this.awaitsStore && this.#awaited.every((store) => store.isRejecting)) {
      throw new StoreUnavailableError(this.#awaited[0]?.error);
    }
    this.#awaited = [];
    if (!this.shedFor) await this.#slots.acquire(this);
    stopped.throwIfAborted();
    this.#interrupt = new AbortController();
    this.#releaseClaim = await claims.take(name, () => this.interrupt("its claim was lost"));
    const intent = await queue.read(name).catch((error) => this.#setAside(error));
    if (typeof intent !== "object") return this.release().then(() => intent ?? "gone");
    const [first, ...others] = intent.files.map(({ path }) => path.split("/").slice(-2).join("/"));
    this.title = others.length > 0 ? `${first} and ${others.length} more` : first;
    const tasks = new UploadTasks(name, intent, await queue.readProgress(name), this.#deps);
    this.#claimed = { tasks, attempt: new Attempt(tasks, this.#deps, this.#interrupt.signal) };
    if (!this.shedFor) return "upload";
    this.#slots.release(this);
    return "shed";
  }

  async #setAside(error: unknown): Promise<"corrupt"> {
    if (!(error instanceof CorruptIntent)) throw error;
    const { queue, losses } = this.#deps;
    await queue.remove(this.#name, "corrupt");
    const where = `set aside in ${queue.dir}/corrupt`;
    losses.warn({ intent: this.#name }, `an intent is corrupt, and ${where}: ${error.message}`);
    return "corrupt";
  }

  async #report({ tasks, attempt }: ClaimedIntent): Promise<IntentResult> {
    const deps = this.#deps;
    if (!(await deps.queue.has(this.#name))) return "gone";
    await this.#assertNotOvertaken(tasks);
    try {
      await reportOutcomes(tasks, deps);
      if (tasks.open.length > 0) throw this.#errorOfAttempt(attempt);
      await deleteSent(tasks, deps);
      await reportOutcomes(tasks, deps);
      return await removeFromQueue(tasks, deps);
    } catch (error) {
      await tasks.save();
      throw error;
    }
  }

  /** Another Uploader, whose claim was considered stale, may have gone on and deleted the File. */
  async #assertNotOvertaken(tasks: UploadTasks): Promise<void> {
    const missing = tasks.all.filter(({ state }) => state.outcome === "missing" && !state.reported);
    if (missing.length === 0) return;
    const deleting = (await this.#deps.queue.readProgress(this.#name))?.deleting ?? [];
    const isDeletedByOther = (index: number): boolean =>
      deleting.includes(index) && !tasks.deleting.has(index);
    if (missing.some(({ fileIndex }) => isDeletedByOther(fileIndex))) {
      throw new Error("another Uploader has sent it meanwhile");
    }
  }

  #errorOfAttempt({ errors }: Attempt): unknown {
    const causes = [...errors.values()];
    const own = causes.find((error) => !(error instanceof StoreUnavailableError));
    if (own === undefined) this.#awaited = [...errors.keys()].flatMap(({ store }) => store ?? []);
    else if (!this.#interrupt.signal.aborted) {
      this.#deps.losses.warn({ intent: this.#name }, `will try again: ${messageOf(own)}`);
    }
    return own ?? causes[0];
  }
}
