import { existsSync, type FSWatcher, watch } from "node:fs";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { isIntentName, markOf, readName } from "../../../storage/intents/intent.js";
import type { IntentQueue } from "../../../storage/intents/queue.js";
import { sleep } from "../../../support/clock.js";
import { OutageLog } from "../../../support/outage-log.js";
import type { Runtime } from "../../runtime.js";

const POLL_MS = 1000;

/**
 * The pause after a listing is this many times as long as the listing, which bounds its CPU use.
 */
const REST_FACTOR = 200;

/** The mark of an intent whose name does not say which Files the intent has. */
const ANY_FILE = "";

interface BacklogListener {
  onAdded(name: string): void;
  onRemoved(name: string): void;
}

/**
 * The names in the queue. The kernel reports each change, and a periodic listing finds the changes
 * that the kernel drops. An unchanged folder is not listed.
 */
export class Backlog {
  /** The size of the Files of all intents. */
  bytes = 0;
  readonly #queue: IntentQueue;
  readonly #runtime: Runtime;
  readonly #listener: BacklogListener;
  readonly #byMark = new Map<string, string[]>();
  #names = new Set<string>();
  #newest = "";
  #isSorted = true;

  constructor(queue: IntentQueue, runtime: Runtime, listener: BacklogListener) {
    this.#queue = queue;
    this.#runtime = runtime;
    this.#listener = listener;
  }

  oldestFirst(): Iterable<string> {
    if (!this.#isSorted) this.#names = new Set([...this.#names].sort());
    this.#isSorted = true;
    return this.#names;
  }

  /** The oldest and the newest of the other intents that name the File at that place. */
  async sharing(place: string, own: string): Promise<string[]> {
    const candidates = [markOf(place), ANY_FILE].flatMap((mark) => this.#byMark.get(mark) ?? []);
    // Only the two ends are read, since any number of intents may name one File.
    const others = candidates.filter((name) => name !== own).sort();
    const names = async (name: string): Promise<boolean> => {
      const intent = await this.#queue.read(name).catch(() => undefined);
      return intent?.files.some((file) => file.place === place) === true;
    };
    const found: string[] = [];
    for (const side of [others, others.toReversed()]) {
      for (const name of side) {
        if (!(await names(name))) continue;
        found.push(name);
        break;
      }
      if (found.length === 0) break;
    }
    return found;
  }

  async follow(stopped: AbortSignal): Promise<void> {
    const { clock, log } = this.#runtime;
    const outage = new OutageLog(log, clock, "read the queue of Files");
    const watcher = this.#watch();
    let listed: bigint | undefined;
    while (!stopped.aborted) {
      const beganMs = clock.monotonicMs();
      try {
        const { mtimeNs } = await stat(this.#queue.queueDir, { bigint: true });
        if (mtimeNs !== listed) await this.#list();
        // A second change within one tick of the file system's clock would leave the same time.
        const ageMs = Number(clock.wallNs() - mtimeNs) / 1e6;
        listed = ageMs >= 0 && ageMs < POLL_MS ? undefined : mtimeNs;
        outage.worked();
      } catch (error) {
        outage.failed(error);
      }
      await sleep(clock, Math.max(POLL_MS, REST_FACTOR * (clock.monotonicMs() - beganMs)), stopped);
    }
    watcher?.close();
  }

  forget(name: string): void {
    if (!this.#names.delete(name)) return;
    const { bytes, marks } = readName(name);
    this.bytes -= bytes;
    for (const mark of marks.length > 0 ? marks : [ANY_FILE]) {
      const others = this.#byMark.get(mark)?.filter((other) => other !== name) ?? [];
      if (others.length > 0) this.#byMark.set(mark, others);
      else this.#byMark.delete(mark);
    }
    this.#listener.onRemoved(name);
  }

  #add(name: string): void {
    if (this.#names.has(name)) return;
    const { bytes, marks } = readName(name);
    this.#names.add(name);
    this.bytes += bytes;
    if (name < this.#newest) this.#isSorted = false;
    else this.#newest = name;
    for (const mark of marks.length > 0 ? marks : [ANY_FILE]) {
      const others = this.#byMark.get(mark);
      if (others) others.push(name);
      else this.#byMark.set(mark, [name]);
    }
    this.#listener.onAdded(name);
  }

  #check(name: string): void {
    if (existsSync(join(this.#queue.queueDir, name))) this.#add(name);
    else this.forget(name);
  }

  async #list(): Promise<void> {
    const names = new Set(await this.#queue.list());
    const isFirst = this.#newest === "";
    // The kernel may have reported changes since the listing, so each difference is checked.
    for (const name of this.#names) if (!names.has(name)) this.#check(name);
    for (const name of names) {
      if (isFirst) this.#add(name);
      else if (!this.#names.has(name)) this.#check(name);
    }
  }

  #watch(): FSWatcher | undefined {
    const changed = (_: string, name: string | null): unknown =>
      name !== null && isIntentName(name) && this.#check(name);
    try {
      return watch(this.#queue.queueDir, changed).on("error", () => undefined);
    } catch {
      // A machine can run out of inotify watches. The listings then find every change, a little
      // later.
      return undefined;
    }
  }
}
