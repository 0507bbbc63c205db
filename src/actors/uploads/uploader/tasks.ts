import type { BigIntStats } from "node:fs";
import type { ActiveUpload } from "../../../record/files.js";
import type {
  IntendedFile,
  Intent,
  Progress,
  Target,
  TargetState,
} from "../../../storage/intents/intent.js";
import type { IntentQueue } from "../../../storage/intents/queue.js";
import type { LogLimiter } from "../../../support/log-limiter.js";
import type { Runtime } from "../../runtime.js";
import type { FilesPlan } from "../plan.js";
import { FileRefusal, type Located, locate, versionOf } from "../roots.js";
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

/** One File on its way to one Destination. */
export interface UploadTask {
  readonly file: IntendedFile;
  readonly fileIndex: number;
  readonly target: Target;
  /** Undefined when the configuration no longer has the Destination. */
  readonly store: UploadStore | undefined;
  state: TargetState;
}

export interface Found extends Located {
  readonly store: UploadStore;
}

export const OVERWRITTEN: TargetState = {
  outcome: "failed",
  cause: "overwritten",
  error: "a newer File took its name before it was sent",
  kept: false,
};

/** A claimed intent, with its progress. */
export class UploadTasks {
  readonly name: string;
  readonly intent: Intent;
  readonly all: readonly UploadTask[];
  readonly deleting: Set<number>;
  complete: boolean;
  readonly #deps: UploaderDeps;
  #saved: string;

  constructor(name: string, intent: Intent, progress: Progress | undefined, deps: UploaderDeps) {
    const storeOf = (id: string): UploadStore | undefined =>
      deps.stores.find(({ destination }) =>
        [destination.id, destination.renamed_from].includes(id),
      );
    this.name = name;
    this.intent = intent;
    this.all = intent.files
      .flatMap((file, fileIndex) => file.targets.map((target) => ({ file, fileIndex, target })))
      .map((task, index) => ({
        ...task,
        store: storeOf(task.target.destination),
        state: progress?.targets[index] ?? {},
      }));
    this.deleting = new Set(progress?.deleting);
    this.complete = progress?.complete ?? false;
    this.#deps = deps;
    this.#saved = JSON.stringify(this.#progress());
  }

  /** The tasks that have no outcome yet. */
  get open(): UploadTask[] {
    return this.all.filter(({ state }) => state.outcome === undefined);
  }

  /** The tasks, grouped by File. */
  byFile(): [UploadTask, ...UploadTask[]][] {
    const files: UploadTask[][] = this.intent.files.map(() => []);
    for (const task of this.all) files[task.fileIndex]?.push(task);
    return files.filter((tasks): tasks is [UploadTask, ...UploadTask[]] => tasks.length > 0);
  }

  /** Throws `FileRefusal`. */
  async locate({ file, target, store }: UploadTask): Promise<Found> {
    if (target.refusal) throw new FileRefusal(target.refusal.cause, target.refusal.error);
    if (!store) {
      const lack = `the configuration has no Files Destination "${target.destination}"`;
      throw new FileRefusal("unknown_destination", lack);
    }
    const { plan } = this.#deps;
    const locating = { plan, destination: store.destination, topic: this.intent.record.topic };
    return { ...(await locate(file.path, locating)), store };
  }

  /** Throws `FileRefusal`. */
  keyOf({ target }: UploadTask, { store, below }: Found): string {
    return store.keyFor(target.key ?? `${this.intent.record.origin}/${below}`);
  }

  /**
   * Whether the File on disk belongs to a newer Record, so that this intent must neither send nor
   * delete it. Any other change is treated as a writer that had not finished.
   */
  async isSuperseded(
    { version, finished, place }: IntendedFile,
    now: BigIntStats,
  ): Promise<boolean> {
    if (version === undefined || version === versionOf(now)) return false;
    if (finished) return true;
    const { backlog, queue } = this.#deps;
    const newest = (await backlog.sharing(place, this.name)).findLast((name) => name > this.name);
    const intent = newest ? await queue.read(newest).catch(() => undefined) : undefined;
    return intent?.files.some((file) => file.place === place && file.version !== version) === true;
  }

  /**
   * Saves the progress if it has changed. Never rejects: a full disk must not stop the uploads that
   * free it.
   */
  async save(): Promise<void> {
    const progress = this.#progress();
    const text = JSON.stringify(progress);
    if (text === this.#saved) return;
    try {
      await this.#deps.queue.saveProgress(this.name, progress);
      this.#saved = text;
    } catch {
      // The next call tries again.
    }
  }

  #progress(): Progress {
    const targets = this.all.map(({ state }) => state);
    return { version: 1, targets, complete: this.complete, deleting: [...this.deleting] };
  }
}
