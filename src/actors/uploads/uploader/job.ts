import type { Claimed, UploadSteps, Verdict } from "../../../machines/upload-intent.js";
import { CorruptIntent } from "../../../storage/intents/queue.js";
import { messageOf } from "../../../support/errors.js";
import { Attempt } from "./attempt.js";
import type { UploaderDeps } from "./deps.js";
import { conclude, deleteSent, reportNews, type ShedCause, shedOpen } from "./settle.js";
import { StoreUnavailableError, type UploadStore } from "./store.js";
import { UploadTasks } from "./tasks.js";

/** The right to send. `concurrency` of them exist. */
export interface Slots {
  take(job: Job): Promise<void>;
  give(job: Job): void;
}

interface Holding {
  readonly tasks: UploadTasks;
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
  readonly #deps: UploaderDeps;
  readonly #slots: Slots;
  #interrupt = new AbortController();
  #unclaim: (() => Promise<void>) | undefined;
  #holding: Holding | undefined;
  /** Where nothing but absent Destinations stopped the last attempt: those. */
  #awaited: readonly UploadStore[] = [];

  constructor(name: string, deps: UploaderDeps, slots: Slots) {
    this.#name = name;
    this.#deps = deps;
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
      shed: this.#step(() => shedOpen(held().tasks, this.shedFor as ShedCause, deps)),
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
    const { queue, claims, stopped } = this.#deps;
    const name = this.#name;
    // So that a week offline wears no flash with claims.
    if (!this.shedFor && this.awaitsStore && this.#awaited.every((store) => store.isClosed)) {
      throw new StoreUnavailableError(this.#awaited[0]?.error);
    }
    this.#awaited = [];
    if (!this.shedFor) await this.#slots.take(this);
    stopped.throwIfAborted();
    this.#interrupt = new AbortController();
    this.#unclaim = await claims.take(name, () => this.interrupt("its claim was lost"));
    const intent = await queue.read(name).catch((error) => this.#setAside(error));
    if (typeof intent !== "object") return this.release().then(() => intent ?? "gone");
    const tasks = new UploadTasks(name, intent, await queue.readProgress(name), this.#deps);
    this.#holding = { tasks, attempt: new Attempt(tasks, this.#deps, this.#interrupt.signal) };
    if (!this.shedFor) return "upload";
    this.#slots.give(this);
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

  async #report({ tasks, attempt }: Holding): Promise<Verdict> {
    const deps = this.#deps;
    if (!(await deps.queue.has(this.#name))) return "gone";
    await this.#assertNotOvertaken(tasks);
    try {
      await reportNews(tasks, deps);
      if (tasks.open.length > 0) throw this.#whyOpen(attempt);
      await deleteSent(tasks, deps);
      await reportNews(tasks, deps);
      return await conclude(tasks, deps);
    } catch (error) {
      await tasks.save();
      throw error;
    }
  }

  /** An Uploader whose claim was taken for stale may have gone on, and deleted the File. */
  async #assertNotOvertaken(tasks: UploadTasks): Promise<void> {
    const missing = tasks.all.filter(({ state }) => state.outcome === "missing" && !state.reported);
    if (missing.length === 0) return;
    const deleting = (await this.#deps.queue.readProgress(this.#name))?.deleting ?? [];
    const isNews = (index: number): boolean =>
      deleting.includes(index) && !tasks.deleting.has(index);
    if (missing.some(({ fileIndex }) => isNews(fileIndex))) {
      throw new Error("another Uploader has sent it meanwhile");
    }
  }

  #whyOpen({ errors }: Attempt): unknown {
    const causes = [...errors.values()];
    const own = causes.find((error) => !(error instanceof StoreUnavailableError));
    if (own === undefined) this.#awaited = [...errors.keys()].flatMap(({ store }) => store ?? []);
    else if (!this.#interrupt.signal.aborted) {
      this.#deps.losses.warn({ intent: this.#name }, `will try again: ${messageOf(own)}`);
    }
    return own ?? causes[0];
  }
}
