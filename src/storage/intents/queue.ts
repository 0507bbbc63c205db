/**
 * The queue that the Bridge and the Uploaders share, in `<data_dir>/uploads/`.
 *
 *   queue/      the intents; each appears whole, by a rename
 *   progress/   how far an intent has come, under the same name
 *   corrupt/    what could not be read as an intent
 *   failed/     intents with a File that was refused, or has failed for good
 */
import { join } from "node:path";
import type { z } from "zod";
import { parseJson, stringifyJson } from "../../formats/json/json.js";
import { codeOf, messageOf } from "../../support/errors.js";
import { Mutex } from "../../support/mutex.js";
import {
  type Disk,
  makeDirDurably,
  readIfPresent,
  replaceDurably,
  unlessMissing,
  withFile,
} from "../disk.js";
import {
  INTENT_VERSION,
  type Intent,
  intentSchema,
  isIntentName,
  keyOf,
  type NewIntent,
  nameOf,
  type Progress,
  progressSchema,
  readName,
} from "./intent.js";

export const UPLOADS_FOLDER = "uploads";

/** A sender repeats only unacknowledged Records, and those are far fewer than this. */
const REMEMBERED_MAX = 20_000;

/** The fsyncs of these writes overlap, so the file system commits them together. */
const WRITES_AT_ONCE = 32;

const ASIDE_MAX = 10_000;

/** After these errors, another read would not help. */
const DAMAGE = ["EIO", "EISDIR"];

type Aside = "corrupt" | "failed";

export class CorruptIntent extends Error {}

/** Undefined for a file that is absent or damaged. */
export async function readChecked<Value>(
  disk: Disk,
  path: string,
  schema: z.ZodType<Value>,
): Promise<Value | undefined> {
  const bytes = await readIfPresent(disk, path);
  try {
    return bytes && schema.parse(JSON.parse(bytes.toString()));
  } catch {
    return undefined;
  }
}

export class IntentQueue {
  readonly dir: string;
  readonly queueDir: string;
  readonly #disk: Disk;
  readonly #adding = new Mutex();
  /** The keys of the latest intents, the oldest first. Undefined until the first `add`. */
  #known: Set<string> | undefined;
  #order = 0;
  #setAside = 0;

  constructor(disk: Disk, dataDir: string) {
    this.#disk = disk;
    this.dir = join(dataDir, UPLOADS_FOLDER);
    this.queueDir = join(this.dir, "queue");
  }

  /** For the Bridge's start: makes the folders, and removes what a killed process has left. */
  open(): Promise<void> {
    return this.#adding.runExclusive(() => this.#opened().then(() => this.#removeLeftovers()));
  }

  async makeFolders(): Promise<void> {
    for (const folder of ["", "queue", "progress"]) {
      await makeDirDurably(this.#disk, join(this.dir, folder));
    }
  }

  /**
   * Resolves when all intents are durable. `orderOf` orders intents that come from another queue.
   */
  add(intents: readonly NewIntent[], orderOf?: (intent: Intent) => number): Promise<void> {
    return this.#adding.runExclusive(async () => {
      const known = await this.#opened();
      const fresh = new Map(intents.map((one) => [keyOf(one.intent), one]));
      for (const key of fresh.keys()) if (known.has(key)) fresh.delete(key);
      if (fresh.size === 0) return;
      try {
        await this.#write([...fresh.values()], orderOf ?? ((intent) => this.#nextOrder(intent)));
      } catch (error) {
        // Some intents may have been written, so the next attempt lists the queue again.
        this.#known = undefined;
        throw error;
      }
      for (const key of fresh.keys()) known.add(key);
      for (const key of known) {
        if (known.size <= REMEMBERED_MAX) break;
        known.delete(key);
      }
    });
  }

  /** The names, oldest first. */
  async list(): Promise<string[]> {
    return (await this.#namesIn("queue")).filter(isIntentName).sort();
  }

  async has(name: string): Promise<boolean> {
    const opening = this.#disk.open(join(this.queueDir, name), "r");
    return (await unlessMissing(withFile(opening, async () => true))) ?? false;
  }

  /** Undefined when the intent has gone. Throws `CorruptIntent`. */
  async read(name: string, dir: string = this.queueDir): Promise<Intent | undefined> {
    const read = (): Promise<Buffer | undefined> => readIfPresent(this.#disk, join(dir, name));
    // A card or a cable can fail once, and an upload is not given up for that.
    const reading = read().catch(read);
    const bytes = await reading.catch((error) => {
      throw DAMAGE.includes(codeOf(error) ?? "") ? new CorruptIntent(messageOf(error)) : error;
    });
    if (!bytes) return undefined;
    let value: unknown;
    try {
      value = parseJson(bytes.toString());
    } catch (error) {
      throw new CorruptIntent(messageOf(error));
    }
    const { data, error } = intentSchema.safeParse(value);
    if (data) return data;
    const place = error.issues[0]?.path.join(".") || "its top";
    throw new CorruptIntent(`it is no intent of version ${INTENT_VERSION}: see ${place}`);
  }

  readProgress(name: string): Promise<Progress | undefined> {
    return readChecked(this.#disk, join(this.dir, "progress", name), progressSchema);
  }

  saveProgress(name: string, progress: Progress): Promise<void> {
    return replaceDurably(this.#disk, join(this.dir, "progress", name), JSON.stringify(progress));
  }

  /** Deletes the intent, or moves it into the folder `aside`. */
  async remove(name: string, aside?: Aside): Promise<void> {
    const disk = this.#disk;
    const path = join(this.queueDir, name);
    if (aside) await unlessMissing(disk.rename(path, await this.#pathAside(aside, name)));
    else await disk.remove(path);
    if (!(await this.readProgress(name))) return;
    // An intent that came back without its progress would report a deleted File as missing.
    await disk.syncDir(this.queueDir);
    await disk.remove(join(this.dir, "progress", name));
  }

  /**
   * Moves each intent for which `measure` gives a size from `failed/` back into the queue, and
   * resolves to their number. No sync is needed: the next start repeats a move that a power cut
   * undoes.
   */
  async requeueFailed(measure: (intent: Intent) => Promise<number | undefined>): Promise<number> {
    const dir = join(this.dir, "failed");
    let count = 0;
    for (const name of await this.#namesIn("failed")) {
      const intent = await this.read(name, dir).catch(() => undefined);
      const bytes = intent && (await measure(intent));
      if (!intent || bytes === undefined) continue;
      const newName = nameOf({ intent, bytes }, readName(name).order);
      await this.#disk.rename(join(dir, name), join(this.queueDir, newName));
      count++;
    }
    return count;
  }

  /** Keeps a corrupt intent from another queue. */
  async keepCorrupt(name: string, text: string): Promise<void> {
    await replaceDurably(this.#disk, await this.#pathAside("corrupt", name), text);
  }

  async countCorrupt(): Promise<number> {
    return (await this.#namesIn("corrupt")).length;
  }

  /** Removes half-written intents, and progress without an intent. */
  async #removeLeftovers(): Promise<void> {
    const progress = await this.#namesIn("progress");
    const names = new Set(await this.#namesIn("queue"));
    const left = [
      ...[...names].filter((name) => name.endsWith(".new")).map((name) => join("queue", name)),
      ...progress
        .filter((name) => !names.has(name.replace(/\.new$/, "")))
        .map((name) => join("progress", name)),
    ];
    for (const path of left) await this.#disk.remove(join(this.dir, path));
  }

  async #opened(): Promise<Set<string>> {
    if (this.#known) return this.#known;
    await this.makeFolders();
    const latest = (await this.list()).slice(-REMEMBERED_MAX).map(readName);
    // A process that was killed after a rename has left an intent that is not yet durable.
    await this.#disk.syncDir(this.queueDir);
    this.#order = latest.reduce((order, named) => Math.max(order, named.order), this.#order);
    this.#known = new Set(latest.map(({ key }) => key));
    return this.#known;
  }

  /** Microseconds since 1970, but never less than the last, wherever the clock has jumped. */
  #nextOrder({ queued }: Intent): number {
    this.#order = Math.max(this.#order + 1, Math.min(queued.wall_ms * 1000, 2 ** 52));
    return this.#order;
  }

  async #write(intents: NewIntent[], orderOf: (intent: Intent) => number): Promise<void> {
    const disk = this.#disk;
    while (intents.length > 0) {
      const files = intents.splice(0, WRITES_AT_ONCE).map((one) => {
        const path = join(this.queueDir, nameOf(one, orderOf(one.intent)));
        const written = withFile(disk.open(`${path}.new`, "w"), async (file) => {
          await file.write(0, Buffer.from(stringifyJson(one.intent)));
          await file.sync();
        });
        return { path, written };
      });
      const results = await Promise.allSettled(files.map(({ written }) => written));
      const failure = results.find((result) => result.status === "rejected");
      for (const { path } of files) {
        await (failure ? disk.remove(`${path}.new`) : disk.rename(`${path}.new`, path));
      }
      if (failure) throw failure.reason;
    }
    await disk.syncDir(this.queueDir);
  }

  /** The path for a name in that folder. Every hundredth call removes the oldest excess files. */
  async #pathAside(aside: Aside, name: string): Promise<string> {
    const dir = join(this.dir, aside);
    await this.#disk.makeDir(dir);
    if (this.#setAside++ % 100 === 0) {
      const excess = (await this.#namesIn(aside)).sort().slice(0, -ASIDE_MAX);
      for (const old of excess) await this.#disk.remove(join(dir, old));
    }
    return join(dir, name);
  }

  async #namesIn(folder: string): Promise<string[]> {
    return (await unlessMissing(this.#disk.list(join(this.dir, folder)))) ?? [];
  }
}
