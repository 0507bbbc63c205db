/** Turns the finished files of a folder into Records, each once. */
import { join } from "node:path";
import { systemDisk, withFile } from "../../../storage/disk.js";
import { sleep } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import type { NewRecord, SourceBatch, SourceContext } from "../../api/source.js";
import { CompletionDetector } from "./completion.js";
import type { DirectoryConfig } from "./config.js";
import { selectionOf } from "./selection.js";
import { ENTRIES_MAX, type Folder, type FoundFile, Tree } from "./tree.js";

const BATCH_FILES_MAX = 256;

/** The value of each position. Its key is a print. */
const POSITION_VERSION = 1;

/** However many files there are, looking takes at most a tenth of the time. */
const REST_PER_SCAN = 9;

/** And looking at those that were shipped takes about a five-hundredth. */
const REST_PER_THOROUGH_SCAN = 500;
const THOROUGH_REST_MS_MAX = 600_000;

const splitsInOrder = new Intl.Collator("en", { numeric: true });

export class DirectoryScanner {
  readonly #config: DirectoryConfig;
  readonly #context: SourceContext;
  readonly #root: string;
  readonly #tree: Tree;
  readonly #finishing: CompletionDetector;
  /** The prints of the files that were shipped and are still there. They are the positions' keys. */
  readonly #shipped: Set<string>;
  #waiting: { path: string; folder: Folder }[] = [];
  /** The causes that have been told since a thorough scan last went without them. */
  readonly #told = new Set<string>();

  constructor(config: DirectoryConfig, context: SourceContext) {
    this.#config = config;
    this.#context = context;
    this.#root = context.resolvePath(config.path);
    this.#tree = new Tree(this.#root, selectionOf(config), context.clock);
    this.#finishing = new CompletionDetector(config, this.#root, context.clock);
    this.#shipped = new Set(Object.keys(context.positions()));
  }

  async *batches(signal: AbortSignal): AsyncGenerator<SourceBatch> {
    const { clock } = this.#context;
    let thoroughAtMs = Number.NEGATIVE_INFINITY;
    while (!signal.aborted) {
      const startMs = clock.monotonicMs();
      const isThorough = startMs >= thoroughAtMs;
      const hasListed = await this.#tree.scan(isThorough, signal);
      const scanMs = clock.monotonicMs() - startMs;
      const restMs = Math.min(scanMs * REST_PER_THOROUGH_SCAN, THOROUGH_REST_MS_MAX);
      if (isThorough) thoroughAtMs = startMs + restMs;
      if (hasListed) yield* this.#takeStock();
      yield* this.#finished(signal);
      yield* this.#troubles(isThorough);
      await sleep(clock, Math.max(this.#config.polling_interval, scanMs * REST_PER_SCAN), signal);
    }
  }

  /** Finds what waits, and forgets what is gone. */
  *#takeStock(): Generator<SourceBatch> {
    const gone = new Set(this.#shipped);
    this.#waiting = [];
    for (const folder of this.#tree.folders.values()) {
      for (const { path, print } of folder.files.values()) {
        if (!gone.delete(print)) this.#waiting.push({ path, folder });
      }
    }
    this.#waiting.sort((a, b) => splitsInOrder.compare(a.path, b.path));
    // What cannot be seen may come back, as a disk that is mounted late does.
    const isBlind = this.#tree.troubles.has("unreadable") && gone.size <= ENTRIES_MAX;
    if (gone.size === 0 || isBlind) return;
    for (const print of gone) this.#shipped.delete(print);
    yield { records: [], positions: Object.fromEntries([...gone].map((print) => [print, null])) };
  }

  async *#finished(signal: AbortSignal): AsyncGenerator<SourceBatch> {
    this.#finishing.newRound();
    for (let at = 0; at < this.#waiting.length && !signal.aborted; at += BATCH_FILES_MAX) {
      const records: NewRecord[] = [];
      const positions: Record<string, number> = {};
      for (const { path, folder } of this.#waiting.slice(at, at + BATCH_FILES_MAX)) {
        const ready = await this.#ready(path, folder).catch((error) => {
          this.#tree.troubles.set("unreadable", messageOf(error));
        });
        if (!ready) continue;
        records.push(ready.record);
        positions[ready.file.print] = POSITION_VERSION;
        this.#shipped.add(ready.file.print);
      }
      if (records.length > 0) yield { records, positions };
    }
    this.#waiting = this.#waiting.filter(({ path, folder }) => {
      const file = folder.files.get(path);
      return file && !this.#shipped.has(file.print);
    });
  }

  async #ready(
    path: string,
    { files, bag }: Folder,
  ): Promise<{ file: FoundFile; record: NewRecord } | undefined> {
    const file = await this.#tree.look(path, files.get(path));
    if (!file || this.#shipped.has(file.print)) return undefined;
    files.set(path, file);
    const finished = await this.#finishing.of(file, bag);
    if (!finished) return undefined;
    const local = join(this.#root, path);
    // Its writer may not have synced it, and the Record must not outlive it in a power cut.
    await withFile(systemDisk.open(local, "r"), (opened) => opened.sync().catch(() => undefined));
    if ((await this.#tree.look(path, file)) !== file) return undefined;
    const data = { path, size: file.size, finished, local_paths: { file: local } };
    return { file, record: { topic: this.#config.topic, data } };
  }

  /** Each cause is told once, for as long as it lasts. */
  *#troubles(isThorough: boolean): Generator<SourceBatch> {
    const { troubles } = this.#tree;
    for (const cause of this.#told)
      if (isThorough && !troubles.has(cause)) this.#told.delete(cause);
    for (const [cause, message] of troubles) {
      if (this.#told.has(cause)) continue;
      this.#told.add(cause);
      this.#context.log.warn({ cause }, `not all of ${this.#root} can be shipped yet: ${message}`);
      yield { records: [], faults: { [cause]: 1 } };
    }
  }
}
