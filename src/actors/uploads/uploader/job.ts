import type { Claimed, UploadSteps, Verdict } from "../../../machines/upload-intent.js";
import { CorruptIntent } from "../../../storage/intents/queue.js";
import { messageOf } from "../../../support/errors.js";
import { Attempt } from "./attempt.js";
import type { Site } from "./deps.js";
import { conclude, deleteSent, reportNews, type ShedCause, shedOpen } from "./settle.js";
import { type Store, StoreAway } from "./store.js";
import { Errands } from "./tasks.js";

/** The right to send. `concurrency` of them exist. */
export interface Slots {
  take(job: Job): Promise<void>;
  give(job: Job): void;
}

interface Holding {
  readonly errands: Errands;
  readonly attempt: Attempt;
}

/** The I/O behind one intent's machine. Between attempts it holds neither a slot nor the claim. */
export class Job {
  readonly steps: UploadSteps;
  /** Set by retention. */
  shedFor: ShedCause | undefined;
  /** Resolves when the step under way has ended. */
  idle: Promise<unknown> = Promise.resolve();
  readonly #name: string;
  readonly #site: Site;
  readonly #slots: Slots;
  #interrupt = new AbortController();
  #unclaim: (() => Promise<void>) | undefined;
  #holding: Holding | undefined;
  /** Where nothing but absent Destinations stopped the last attempt: those. */
  #awaited: readonly Store[] = [];

  constructor(name: string, site: Site, slots: Slots) {
    this.#name = name;
    this.#site = site;
    this.#slots = slots;
    const held = (): Holding => this.#holding as Holding;
    this.steps = {
      claim: this.#step(() => this.#claim()),
      upload: this.#step(() => held().attempt.upload()),
      verify: this.#step(() =>
        held()
          .attempt.verify()
          .finally(() => slots.give(this)),
      ),
      shed: this.#step(() => shedOpen(held().errands, this.shedFor as ShedCause, site)),
      report: this.#step(() => this.#report(held()).finally(() => this.release())),
    };
  }

  /** Whether it can do nothing until a Destination is back. */
  get awaitsStore(): boolean {
    return this.#awaited.length > 0 && this.#awaited.every((store) => store.isDown);
  }

  /** Ends the transfers of the attempt under way. */
  interrupt(reason: string): void {
    this.#interrupt.abort(new Error(reason));
  }

  async release(): Promise<void> {
    const unclaim = this.#unclaim;
    this.#unclaim = this.#holding = undefined;
    this.#slots.give(this);
    await unclaim?.();
  }

  #step<Result>(work: () => Promise<Result>): () => Promise<Result> {
    return () => {
      const working = work().catch(async (error) => {
        await this.release();
        throw error;
      });
      this.idle = working.catch(() => undefined);
      return working;
    };
  }

  async #claim(): Promise<Claimed> {
    const { queue, claims, stopped } = this.#site;
    const name = this.#name;
    // So that a week offline wears no flash with claims.
    if (!this.shedFor && this.awaitsStore && this.#awaited.every((store) => store.isClosed)) {
      throw new StoreAway(this.#awaited[0]?.error);
    }
    this.#awaited = [];
    if (!this.shedFor) await this.#slots.take(this);
    stopped.throwIfAborted();
    this.#interrupt = new AbortController();
    this.#unclaim = await claims.take(name, () => this.interrupt("its claim was lost"));
    const intent = await queue.read(name).catch((error) => this.#setAside(error));
    if (typeof intent !== "object") return this.release().then(() => intent ?? "gone");
    const errands = new Errands(name, intent, await queue.readProgress(name), this.#site);
    this.#holding = { errands, attempt: new Attempt(errands, this.#site, this.#interrupt.signal) };
    if (!this.shedFor) return "upload";
    this.#slots.give(this);
    return "shed";
  }

  async #setAside(error: unknown): Promise<"corrupt"> {
    if (!(error instanceof CorruptIntent)) throw error;
    const { queue, losses } = this.#site;
    await queue.remove(this.#name, "corrupt");
    const where = `set aside in ${queue.dir}/corrupt`;
    losses.note({ intent: this.#name }, `an intent is corrupt, and ${where}: ${error.message}`);
    return "corrupt";
  }

  async #report({ errands, attempt }: Holding): Promise<Verdict> {
    const site = this.#site;
    if (!(await site.queue.has(this.#name))) return "gone";
    await this.#assertNotOvertaken(errands);
    try {
      await reportNews(errands, site);
      if (errands.open.length > 0) throw this.#whyOpen(attempt);
      await deleteSent(errands, site);
      await reportNews(errands, site);
      return await conclude(errands, site);
    } catch (error) {
      await errands.save();
      throw error;
    }
  }

  /** An Uploader whose claim was taken for stale may have gone on, and deleted the File. */
  async #assertNotOvertaken(errands: Errands): Promise<void> {
    const missing = errands.all.filter(
      ({ state }) => state.outcome === "missing" && !state.reported,
    );
    if (missing.length === 0) return;
    const deleting = (await this.#site.queue.readProgress(this.#name))?.deleting ?? [];
    const isNews = (index: number): boolean =>
      deleting.includes(index) && !errands.deleting.has(index);
    if (missing.some(({ fileIndex }) => isNews(fileIndex))) {
      throw new Error("another Uploader has sent it meanwhile");
    }
  }

  #whyOpen({ errors }: Attempt): unknown {
    const causes = [...errors.values()];
    const own = causes.find((error) => !(error instanceof StoreAway));
    if (own === undefined) this.#awaited = [...errors.keys()].flatMap(({ store }) => store ?? []);
    else if (!this.#interrupt.signal.aborted) {
      this.#site.losses.note({ intent: this.#name }, `will try again: ${messageOf(own)}`);
    }
    return own ?? causes[0];
  }
}
