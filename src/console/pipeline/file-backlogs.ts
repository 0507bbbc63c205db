/** Which Files wait for which Destination. Only the intents and their progress say so. */
import type { Runtime } from "../../actors/runtime.js";
import { ageMsOf, stampNow } from "../../storage/intents/intent.js";
import { IntentQueue } from "../../storage/intents/queue.js";

/** Of a longer queue, so many evenly spaced intents are read, and stand for the rest. */
const READ_MAX = 1000;

/** A reading is reused for this many times as long as it took. */
const REST_FACTOR = 20;

export interface FileBacklog {
  readonly files: number;
  readonly ageMs: number;
}

export interface FileQueue {
  /** Each File once, however many Destinations it waits for. */
  readonly files: number;
  readonly byDestination: ReadonlyMap<string, FileBacklog>;
}

export const NO_FILES_QUEUED: FileQueue = { files: 0, byDestination: new Map() };

export class FileBacklogs {
  readonly #queue: IntentQueue;
  readonly #runtime: Runtime;
  #last = { queue: NO_FILES_QUEUED, untilMs: Number.NEGATIVE_INFINITY };

  constructor(dataDir: string, runtime: Runtime) {
    this.#queue = new IntentQueue(runtime.disk, dataDir);
    this.#runtime = runtime;
  }

  async get(): Promise<FileQueue> {
    const { clock } = this.#runtime;
    const beganMs = clock.monotonicMs();
    if (beganMs < this.#last.untilMs) return this.#last.queue;
    const queue = await this.#read();
    this.#last = { queue, untilMs: beganMs + REST_FACTOR * (clock.monotonicMs() - beganMs) };
    return queue;
  }

  async #read(): Promise<FileQueue> {
    const names = await this.#queue.list();
    const step = Math.max(1, names.length / READ_MAX);
    const byDestination = new Map<string, FileBacklog>();
    let files = 0;
    for (let index = 0; index < Math.min(names.length, READ_MAX); index++) {
      const { waiting, ageMs } = await this.#openIn(names[Math.floor(index * step)] as string);
      files += step * waiting.filter((destinations) => destinations.length > 0).length;
      for (const id of waiting.flat()) {
        const before = byDestination.get(id) ?? { files: 0, ageMs };
        byDestination.set(id, { ...before, files: before.files + step });
      }
    }
    return { files, byDestination };
  }

  /** For each File of the intent, the Destinations at which it has no outcome yet. */
  async #openIn(name: string): Promise<{ waiting: string[][]; ageMs: number }> {
    // The Uploader sets a damaged intent aside, and counts it.
    const intent = await this.#queue.read(name).catch(() => undefined);
    if (!intent) return { waiting: [], ageMs: 0 };
    const states = (await this.#queue.readProgress(name))?.targets ?? [];
    let index = 0;
    const waiting = intent.files.map(({ targets }) =>
      targets.filter(() => !states[index++]?.outcome).map(({ destination }) => destination),
    );
    return { waiting, ageMs: ageMsOf(intent.queued, stampNow(this.#runtime)) };
  }
}
