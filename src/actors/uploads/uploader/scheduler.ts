import type { Actor, SnapshotFrom } from "xstate";
import { uploadIntentMachine } from "../../../machines/upload-intent.js";
import { readName } from "../../../storage/intents/intent.js";
import { Notifier } from "../../../support/notifier.js";
import { spawn } from "../../spawn.js";
import { Job, type Slots } from "./job.js";
import type { ShedCause } from "./settle.js";
import type { UploaderDeps } from "./tasks.js";

/** Intents that wait with a timer of their own. The rest of those that have failed are only names. */
const WAITING_MAX = 64;

/** All that have a machine. While the engine is away, this many are sent and wait to be reported. */
const LIVE_MAX = 256;

/** While every Destination is down, this many are still looked at for Files that are missing. */
const LOOKED_AT_MAX = 256;

/** After this many failures an intent gives its timer to one that has none. */
const TURNS_MAX = 6;

interface Live {
  readonly job: Job;
  readonly actor: Actor<typeof uploadIntentMachine>;
}

/** Gives intents their machines, oldest first. Its work does not grow with the queue. */
export class Scheduler {
  readonly #deps: UploaderDeps;
  readonly #changed = new Notifier();
  readonly #live = new Map<string, Live>();
  /** Of the live ones: those that have or want their first slot, and those that have failed. */
  readonly #sending = new Set<string>();
  readonly #troubled = new Set<string>();
  readonly #slots: Slots;
  /** Not yet tried, and tried in vain. */
  #line = new Set<string>();
  readonly #shelf = new Set<string>();

  constructor(deps: UploaderDeps) {
    this.#deps = deps;
    const holders = new Set<Job>();
    const freed = new Notifier();
    this.#slots = {
      async take(job): Promise<void> {
        while (holders.size >= deps.plan.concurrency && !deps.stopped.aborted) {
          await freed.wait(deps.stopped);
        }
        holders.add(job);
      },
      give: (job) => holders.delete(job) && freed.notify(),
    };
  }

  came(name: string): void {
    if (!this.#live.has(name)) this.#line.add(name);
    this.#changed.notify();
  }

  went(name: string): void {
    this.#line.delete(name);
    this.#shelf.delete(name);
    this.#live.get(name)?.actor.send({ type: "retry" });
  }

  /** A Destination is back, so nothing need wait any longer. */
  wake(): void {
    if (this.#shelf.size > 0) this.#line = new Set([...this.#shelf, ...this.#line]);
    this.#shelf.clear();
    for (const name of [...this.#troubled]) this.#live.get(name)?.actor.send({ type: "retry" });
    this.#changed.notify();
  }

  /** False when there is no room to begin. An intent that is on its first try is left to finish. */
  shed(name: string, cause: ShedCause): boolean {
    const live = this.#live.get(name);
    if (!live) {
      if (this.#live.size >= LIVE_MAX) return false;
      if (this.#line.has(name) || this.#shelf.has(name)) this.#admit(name, cause);
    } else if (live.actor.getSnapshot().context.failures > 0) {
      live.job.shedFor ??= cause;
      live.job.interrupt("it is being shed");
      live.actor.send({ type: "retry" });
    }
    return true;
  }

  /** Resolves after a stop, when every claim has been let go. */
  async run(): Promise<void> {
    const { stopped } = this.#deps;
    while (!stopped.aborted) {
      const name = this.#next();
      if (name === undefined) await this.#changed.wait(stopped);
      else this.#admit(name);
    }
    const ending = [...this.#live.values()].map(({ actor, job }) => {
      actor.stop();
      job.interrupt("the Uploader is stopping");
      return job.idle.then(() => job.release());
    });
    await Promise.all(ending);
  }

  #next(): string | undefined {
    const { plan, stores } = this.#deps;
    if (this.#sending.size >= plan.concurrency || this.#live.size >= LIVE_MAX) return undefined;
    const isPointless =
      this.#live.size + this.#shelf.size >= LOOKED_AT_MAX && stores.every(({ isDown }) => isDown);
    const [untried] = isPointless ? [] : this.#line;
    const [shelved] = this.#live.size < WAITING_MAX ? this.#shelf : [];
    return untried ?? shelved;
  }

  #admit(name: string, shedFor?: ShedCause): void {
    const { plan, runtime } = this.#deps;
    this.#line.delete(name);
    this.#shelf.delete(name);
    const job = new Job(name, this.#deps, this.#slots);
    job.shedFor = shedFor;
    const input = { steps: job.steps, backoff: plan.retry, random: runtime.random.fraction };
    const { actor } = spawn(
      uploadIntentMachine,
      { name: `intent ${readName(name).key}`, input },
      runtime,
    );
    const live = { job, actor };
    this.#live.set(name, live);
    actor.subscribe((snapshot) => this.#moved(name, live, snapshot));
    this.#moved(name, live, actor.getSnapshot());
  }

  #moved(name: string, { job, actor }: Live, now: SnapshotFrom<typeof uploadIntentMachine>): void {
    // Retries do not count, or enough of them would keep every new intent from the slots.
    this.#sending[now.hasTag("sending") && now.context.failures === 0 ? "add" : "delete"](name);
    this.#changed.notify();
    if (now.matches("backoff")) {
      this.#troubled.add(name);
      const hasHadTurns =
        now.context.failures >= TURNS_MAX && this.#shelf.size > 0 && !job.awaitsStore;
      const isCrowded = this.#troubled.size > WAITING_MAX;
      if (isCrowded || hasHadTurns) actor.send({ type: "shelve" });
    }
    if (now.status === "active") return;
    this.#live.delete(name);
    this.#troubled.delete(name);
    if (now.matches("shelved")) this.#shelf.add(name);
    else this.#deps.backlog.forget(name);
  }
}
