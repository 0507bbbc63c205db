/** Turns the finished files of a folder into Records, each once. */
import { join } from "node:path";
import { systemDisk, unlessMissing, withFile } from "../../../storage/disk.js";
import { sleep } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import type { NewRecord, SourceBatch, SourceContext } from "../../api/source.js";
import { CompletionDetector } from "./completion.js";
import type { DirectoryConfig } from "./config.js";
import { selectionOf } from "./selection.js";
import { ENTRIES_MAX, type Folder, type FoundFile, Tree } from "./tree.js";

const BATCH_FILES_MAX = 256;

/** The value of each position. The key is a file's fingerprint. */
const POSITION_VERSION = 1;

/** However many files there are, scanning takes at most a tenth of the time. */
const REST_PER_SCAN = 9;

/** Checking the shipped files takes about a five-hundredth of the time. */
const REST_PER_THOROUGH_SCAN = 500;
const THOROUGH_REST_MS_MAX = 600_000;

const splitsInOrder = new Intl.Collator("en", { numeric: true });

export class DirectoryScanner {
  readonly #config: DirectoryConfig;
  readonly #context: SourceContext;
  readonly #root: string;
  readonly #tree: Tree;
  readonly #finishing: CompletionDetector;
  /** The fingerprints of the shipped files that still exist. These are the positions' keys. */
  readonly #shipped: Set<string>;
  #waiting: { path: string; folder: Folder }[] = [];
  /** The causes that have been reported. A thorough scan removes the causes that have ended. */
  readonly #reported = new Set<string>();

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
      yield* this.#reportFaults(isThorough);
      await sleep(clock, Math.max(this.#config.polling_interval, scanMs * REST_PER_SCAN), signal);
    }
  }

  /** Finds the files to ship, and forgets the files that are gone. */
  *#takeStock(): Generator<SourceBatch> {
    const gone = new Set(this.#shipped);
    this.#waiting = [];
    for (const folder of this.#tree.folders.values()) {
      for (const { path, fingerprint } of folder.files.values()) {
        if (!gone.delete(fingerprint)) this.#waiting.push({ path, folder });
      }
    }
    this.#waiting.sort((a, b) => splitsInOrder.compare(a.path, b.path));
    // An unreadable file may come back, such as on a disk that is mounted late.
    const isIncomplete = this.#tree.faults.has("unreadable") && gone.size <= ENTRIES_MAX;
    if (gone.size === 0 || isIncomplete) return;
    for (const fingerprint of gone) this.#shipped.delete(fingerprint);
    yield {
      records: [],
      positions: Object.fromEntries([...gone].map((fingerprint) => [fingerprint, null])),
    };
  }

  async *#finished(signal: AbortSignal): AsyncGenerator<SourceBatch> {
    this.#finishing.newRound();
    for (let at = 0; at < this.#waiting.length && !signal.aborted; at += BATCH_FILES_MAX) {
      const records: NewRecord[] = [];
      const positions: Record<string, number> = {};
      for (const { path, folder } of this.#waiting.slice(at, at + BATCH_FILES_MAX)) {
        // A file can be removed at any step, and then there is nothing to ship.
        const ready = await unlessMissing(this.#ready(path, folder)).catch((error) => {
          this.#tree.faults.set("unreadable", messageOf(error));
        });
        if (!ready) continue;
        records.push(ready.record);
        positions[ready.file.fingerprint] = POSITION_VERSION;
        this.#shipped.add(ready.file.fingerprint);
      }
      if (records.length > 0) yield { records, positions };
    }
    this.#waiting = this.#waiting.filter(({ path, folder }) => {
      const file = folder.files.get(path);
      return file && !this.#shipped.has(file.fingerprint);
    });
  }

  async #ready(
    path: string,
    { files, bag }: Folder,
  ): Promise<{ file: FoundFile; record: NewRecord } | undefined> {
    const file = await this.#tree.look(path, files.get(path));
    if (!file || this.#shipped.has(file.fingerprint)) return undefined;
    files.set(path, file);
    const finished = await this.#finishing.of(file, bag);
    if (!finished) return undefined;
    const local = join(this.#root, path);
    // The writer may not have synced the file, and a Record must not outlive its file in a power
    // cut.
    await withFile(systemDisk.open(local, "r"), (opened) => opened.sync().catch(() => undefined));
    if ((await this.#tree.look(path, file)) !== file) return undefined;
    const data = { path, size: file.size, finished, local_paths: { file: local } };
    return { file, record: { topic: this.#config.topic, data } };
  }

  /** Each cause is reported once for as long as it lasts. */
  *#reportFaults(isThorough: boolean): Generator<SourceBatch> {
    const { faults } = this.#tree;
    for (const cause of this.#reported)
      if (isThorough && !faults.has(cause)) this.#reported.delete(cause);
    for (const [cause, message] of faults) {
      if (this.#reported.has(cause)) continue;
      this.#reported.add(cause);
      this.#context.log.warn({ cause }, `not all of ${this.#root} can be shipped yet: ${message}`);
      yield { records: [], faults: { [cause]: 1 } };
    }
  }
}
