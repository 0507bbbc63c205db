import type { BigIntStats } from "node:fs";
import { sleep } from "../../../support/clock.js";
import { FileRefusal, fingerprintOf } from "../roots.js";
import type { UploaderDeps } from "./deps.js";
import { FileChanged, LocalFile } from "./local-file.js";
import { StoreUnavailableError, type UploadStore } from "./store.js";
import { type Found, OVERWRITTEN, type UploadTask, type UploadTasks } from "./tasks.js";
import { type Receipt, send, verify } from "./transfer.js";

/** A key that keeps holding other bytes is not worth a metered link for ever. */
const MISMATCHES_MAX = 8;

/** The Record is not at fault for these. */
const FAILURES = ["unreadable", "too_large", "unknown_destination"];

interface Sent {
  readonly store: UploadStore;
  readonly receipt: Receipt;
  readonly fingerprint: string;
  readonly version: string;
}

/** One try at sending all of an intent that is still open. A fault of one errand stops no other. */
export class Attempt {
  /** Why each errand that is still open is. */
  readonly errors: Map<UploadTask, unknown> = new Map();
  readonly #tasks: UploadTasks;
  readonly #deps: UploaderDeps;
  readonly #signal: AbortSignal;
  readonly #sent = new Map<UploadTask, Sent>();
  /** Those that have not answered in this attempt, which would only cost each File a timeout. */
  readonly #away = new Map<UploadStore, StoreUnavailableError>();

  constructor(tasks: UploadTasks, deps: UploaderDeps, signal: AbortSignal) {
    this.#tasks = tasks;
    this.#deps = deps;
    this.#signal = signal;
  }

  async upload(): Promise<void> {
    for (const task of this.#tasks.open) await this.#trying(task, () => this.#upload(task));
  }

  async verify(): Promise<void> {
    for (const [task, sent] of this.#sent) {
      await this.#trying(task, () => this.#verify(task, sent));
    }
  }

  async #trying(task: UploadTask, work: () => Promise<void>): Promise<void> {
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
    const away = this.#away.get(store);
    if (away && store.error !== undefined && this.errors.size >= 2) throw away;
    return store.use(this.#tasks.name, this.#signal, work).catch((error) => {
      if (error instanceof StoreUnavailableError) this.#away.set(store, error);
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
    if (store.isClosed) throw new StoreUnavailableError(store.error);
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

  /** Opening the File afterwards finds out whether it has stayed as it was. */
  async #untilQuiet({ ctimeNs }: BigIntStats): Promise<void> {
    const { plan, runtime } = this.#deps;
    const ageMs = Number(runtime.clock.wallNs() - ctimeNs) / 1e6;
    // A time far ahead is from before the clock was set back, so the File is an old one.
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
