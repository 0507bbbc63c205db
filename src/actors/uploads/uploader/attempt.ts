import type { BigIntStats } from "node:fs";
import { sleep } from "../../../support/clock.js";
import { FileRefusal, fingerprintOf } from "../roots.js";
import type { Site } from "./deps.js";
import { FileChanged, LocalFile } from "./local-file.js";
import { type Store, StoreAway } from "./store.js";
import { type Errand, type Errands, type Found, OVERWRITTEN } from "./tasks.js";
import { type Receipt, send, verify } from "./transfer.js";

/** A key that keeps holding other bytes is not worth a metered link for ever. */
const MISMATCHES_MAX = 8;

/** The Record is not at fault for these. */
const FAILURES = ["unreadable", "too_large", "unknown_destination"];

interface Sent {
  readonly store: Store;
  readonly receipt: Receipt;
  readonly fingerprint: string;
  readonly version: string;
}

/** One try at sending all of an intent that is still open. A fault of one errand stops no other. */
export class Attempt {
  /** Why each errand that is still open is. */
  readonly errors: Map<Errand, unknown> = new Map();
  readonly #errands: Errands;
  readonly #site: Site;
  readonly #signal: AbortSignal;
  readonly #sent = new Map<Errand, Sent>();
  /** Those that have not answered in this attempt, which would only cost each File a timeout. */
  readonly #away = new Map<Store, StoreAway>();

  constructor(errands: Errands, site: Site, signal: AbortSignal) {
    this.#errands = errands;
    this.#site = site;
    this.#signal = signal;
  }

  async upload(): Promise<void> {
    for (const errand of this.#errands.open) await this.#trying(errand, () => this.#upload(errand));
  }

  async verify(): Promise<void> {
    for (const [errand, sent] of this.#sent) {
      await this.#trying(errand, () => this.#verify(errand, sent));
    }
  }

  async #trying(errand: Errand, work: () => Promise<void>): Promise<void> {
    try {
      this.#signal.throwIfAborted();
      await work();
    } catch (error) {
      if (error instanceof FileRefusal) {
        const outcome = FAILURES.includes(error.fault.cause) ? "failed" : "refused";
        errand.state = { outcome, ...error.fault, multipart: errand.state.multipart };
      } else this.errors.set(errand, error);
    }
  }

  async #use<Result>(store: Store, work: () => Promise<Result>): Promise<Result> {
    const away = this.#away.get(store);
    if (away && store.error !== undefined && this.errors.size >= 2) throw away;
    return store.use(this.#errands.name, this.#signal, work).catch((error) => {
      if (error instanceof StoreAway) this.#away.set(store, error);
      throw error;
    });
  }

  async #upload(errand: Errand): Promise<void> {
    const found = await this.#errands.locate(errand);
    const { store, real, stats } = found;
    const key = this.#errands.keyOf(errand, found);
    const { multipart } = errand.state;
    if (!stats) {
      errand.state = { outcome: "missing", remote_path: store.urlOf(key), multipart };
      return;
    }
    if (await this.#errands.isSuperseded(errand.file, stats)) {
      errand.state = { ...OVERWRITTEN, multipart };
      return;
    }
    if (store.isClosed) throw new StoreAway(store.error);
    await this.#untilQuiet(stats);
    const file = await LocalFile.open(real, stats);
    try {
      const receipt = await this.#use(store, () => this.#send(errand, found, file, key));
      this.#sent.set(errand, {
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
    const { plan, runtime } = this.#site;
    const ageMs = Number(runtime.clock.wallNs() - ctimeNs) / 1e6;
    // A time far ahead is from before the clock was set back, so the File is an old one.
    if (Math.abs(ageMs) >= plan.quiet_period) return;
    await sleep(runtime.clock, plan.quiet_period - Math.max(ageMs, 0), this.#signal);
    this.#signal.throwIfAborted();
  }

  async #send(errand: Errand, { store }: Found, file: LocalFile, key: string): Promise<Receipt> {
    const { active, plan } = this.#site;
    const shown = {
      destination: store.destination.id,
      local_path: errand.file.path,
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
      unfinished: errand.state.multipart,
      hasMismatched: errand.state.mismatches !== undefined,
      began: (multipart) => {
        errand.state = { ...errand.state, multipart };
        return this.#errands.save();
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

  async #verify(errand: Errand, { store, receipt, fingerprint, version }: Sent): Promise<void> {
    const { key, size } = receipt;
    const remote_path = store.urlOf(key);
    const isSame = await this.#use(store, () => verify(store, receipt, this.#signal));
    if (!isSame) {
      const mismatches = (errand.state.mismatches ?? 0) + 1;
      const error = `${remote_path} does not hold the bytes that were sent`;
      const isFinal = mismatches >= MISMATCHES_MAX;
      errand.state = isFinal
        ? { outcome: "failed", cause: "mismatch", error, remote_path }
        : { mismatches };
      if (isFinal) return;
      throw new Error(error);
    }
    const { stats, real } = await this.#errands.locate(errand);
    const isStale = stats && fingerprintOf(stats) !== fingerprint;
    if (isStale && !(await this.#errands.isSuperseded(errand.file, stats)))
      throw new FileChanged(real);
    const changed = (errand.file.version ?? version) !== version || undefined;
    errand.state = { outcome: "uploaded", remote_path, size, fingerprint, changed };
  }
}
