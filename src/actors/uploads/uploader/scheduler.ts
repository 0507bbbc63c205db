import type { Actor, SnapshotFrom } from "xstate";
import { uploadIntentMachine } from "../../../machines/upload-intent.js";
import { readName } from "../../../storage/intents/intent.js";
import { Notifier } from "../../../support/notifier.js";
import { spawn } from "../../spawn.js";
import { Job, type Slots } from "./job.js";
import type { ShedCause } from "./settle.js";
import type { UploaderDeps } from "./tasks.js";

/** How many failed intents wait with an actor and a timer. The others are deferred. */
const RETRYING_MAX = 64;

/**
 * How many intents have an actor. While the engine is unavailable, this many are sent and then wait
 * to be reported. The bound also keeps a spawn cheap, since XState copies the parent's `children`.
 */
const LIVE_MAX = 256;

/** While every Destination is down, this many intents are still checked for missing Files. */
const CHECKED_WHILE_DOWN_MAX = 256;

/** After this many failures an intent is deferred, so that another deferred intent gets a try. */
const FAILURES_BEFORE_DEFERRAL = 6;

interface Live {
  readonly job: Job;
  readonly actor: Actor<typeof uploadIntentMachine>;
}

/** Spawns an actor for each intent, oldest first. The work does not grow with the queue. */
export class UploadScheduler {
  readonly #deps: UploaderDeps;
  readonly #changed = new Notifier();
  readonly #live = new Map<string, Live>();
  /** The live intents that have their first slot, or wait for it. */
  readonly #sending = new Set<string>();
  /** The live intents that have failed at least once. */
  readonly #retrying = new Set<string>();
  readonly #slots: Slots;
  /** The intents without an actor that have not been tried yet. */
  #pending = new Set<string>();
  /** The intents without an actor that have failed. */
  readonly #deferred = new Set<string>();

  constructor(deps: UploaderDeps) {
    this.#deps = deps;
    const holders = new Set<Job>();
    const freed = new Notifier();
    this.#slots = {
      async acquire(job): Promise<void> {
        while (holders.size >= deps.plan.concurrency && !deps.stopped.aborted) {
          await freed.wait(deps.stopped);
        }
        holders.add(job);
      },
      release: (job) => holders.delete(job) && freed.notify(),
    };
  }

  add(name: string): void {
    if (!this.#live.has(name)) this.#pending.add(name);
    this.#changed.notify();
  }

  remove(name: string): void {
    this.#pending.delete(name);
    this.#deferred.delete(name);
    this.#live.get(name)?.actor.send({ type: "retry" });
  }

  /** Ends every wait, because a Destination works again. */
  retryAll(): void {
    if (this.#deferred.size > 0) this.#pending = new Set([...this.#deferred, ...this.#pending]);
    this.#deferred.clear();
    for (const name of [...this.#retrying]) this.#live.get(name)?.actor.send({ type: "retry" });
    this.#changed.notify();
  }

  /** False when too many intents are live. An intent on its first attempt is left to finish. */
  shed(name: string, cause: ShedCause): boolean {
    const live = this.#live.get(name);
    if (!live) {
      if (this.#live.size >= LIVE_MAX) return false;
      if (this.#pending.has(name) || this.#deferred.has(name)) this.#admit(name, cause);
    } else if (live.actor.getSnapshot().context.failures > 0) {
      live.job.shedFor ??= cause;
      live.job.interrupt("it is being shed");
      live.actor.send({ type: "retry" });
    }
    return true;
  }

  /** Resolves after a stop, when every claim has been released. */
  async run(): Promise<void> {
    const { stopped } = this.#deps;
    while (!stopped.aborted) {
      const name = this.#next();
      if (name === undefined) await this.#changed.wait(stopped);
      else this.#admit(name);
    }
    const ending = [...this.#live.values()].map(({ actor, job }) => {
      actor.send({ type: "stop" });
      job.interrupt("the Uploader is stopping");
      return job.idle.then(() => job.release());
    });
    await Promise.all(ending);
  }

  #next(): string | undefined {
    const { plan, stores } = this.#deps;
    if (this.#sending.size >= plan.concurrency || this.#live.size >= LIVE_MAX) return undefined;
    const isPointless =
      this.#live.size + this.#deferred.size >= CHECKED_WHILE_DOWN_MAX &&
      stores.every(({ isDown }) => isDown);
    const [untried] = isPointless ? [] : this.#pending;
    const [deferred] = this.#live.size < RETRYING_MAX ? this.#deferred : [];
    return untried ?? deferred;
  }

  #admit(name: string, shedFor?: ShedCause): void {
    const { plan, runtime } = this.#deps;
    this.#pending.delete(name);
    this.#deferred.delete(name);
    const job = new Job(name, this.#deps, this.#slots);
    job.shedFor = shedFor;
    const input = {
      steps: job.steps,
      backoff: plan.retry,
      random: runtime.random.fraction,
      title: () => job.title,
    };
    const { actor } = spawn(
      uploadIntentMachine,
      { name: `intent ${readName(name).key}`, input },
      runtime,
    );
    const live = { job, actor };
    this.#live.set(name, live);
    actor.subscribe((snapshot) => this.#onSnapshot(name, live, snapshot));
    this.#onSnapshot(name, live, actor.getSnapshot());
  }

  #onSnapshot(
    name: string,
    { job, actor }: Live,
    now: SnapshotFrom<typeof uploadIntentMachine>,
  ): void {
    // Retries do not count, or enough of them would keep every new intent from the slots.
    this.#sending[now.hasTag("sending") && now.context.failures === 0 ? "add" : "delete"](name);
    this.#changed.notify();
    if (now.matches("backoff")) {
      this.#retrying.add(name);
      const hasFailedOften =
        now.context.failures >= FAILURES_BEFORE_DEFERRAL &&
        this.#deferred.size > 0 &&
        !job.awaitsStore;
      const areTooMany = this.#retrying.size > RETRYING_MAX;
      if (areTooMany || hasFailedOften) actor.send({ type: "defer" });
    }
    if (now.status === "active") return;
    this.#live.delete(name);
    this.#retrying.delete(name);
    if (now.matches("deferred")) this.#deferred.add(name);
    else if (!now.matches("stopped")) this.#deps.backlog.forget(name);
  }
}
