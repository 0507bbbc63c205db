/**
 * The last messages of the latched topics. They outlive the log's segments, in a file.
 *
 *   0 CRC-32 of the rest | 4 format version | 8 the Records, as in log/body.ts
 */
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { stringifyJson } from "../formats/json/json.js";
import { type RoutedRecord, weightOf } from "../record/routed.js";
import { readIfPresent, replaceDurably } from "./disk.js";
import { FORMAT_VERSION } from "./folder.js";
import { decodeBody, encodeBody } from "./log/body.js";
import { slotOf, transformsOf } from "./log/latched-slot.js";
import type { LogFiles } from "./log/range.js";

const PREFIX_BYTES = 8;

/** A window is written after it has closed, when the message that it began with may be replaced. */
const VERSIONS_MAX = 4;

/** The whole file is written at each change. */
export const LATCHED_BYTES_MAX: number = 32 * 1024 * 1024;
const SLOTS_MAX = 10_000;

/** Has the history's latched messages whose segments have gone. `latched` has the black box's. */
export const HISTORY_LATCHED_FILE = "latched-history";

/** Some publishers repeat their static transforms, with nothing new but the stamps. */
function meaningOf(record: RoutedRecord): Uint8Array {
  const parts = transformsOf(record)?.map(({ header, child_frame_id, transform }) => {
    return [header?.frame_id, child_frame_id, transform];
  });
  return parts ? Buffer.from(stringifyJson(parts)) : record.payload;
}

export class Latched {
  /** Its file was there and could not be read. */
  wasDamaged = false;
  readonly path: string;
  readonly #files: LogFiles;
  /** The oldest version first, and the slot that changed last at the end. */
  readonly #slots = new Map<string, RoutedRecord[]>();
  #bytes = 0;

  private constructor(files: LogFiles, name: string) {
    this.path = join(files.dir, name);
    this.#files = files;
  }

  static async read(files: LogFiles, name = "latched"): Promise<Latched> {
    const latched = new Latched(files, name);
    const bytes = await readIfPresent(files.disk, latched.path);
    if (!bytes) return latched;
    const isIntact =
      bytes.length >= PREFIX_BYTES && crc32(bytes.subarray(4)) === bytes.readUInt32LE(0);
    const records = isIntact && (await decodeBody(bytes.subarray(PREFIX_BYTES), files.channels));
    latched.wasDamaged = !records;
    for (const record of records || []) latched.offer(record);
    return latched;
  }

  get records(): RoutedRecord[] {
    return [...this.#slots.values()].flat();
  }

  /** Whether it was new, and then whether the last of another message had to go for it. */
  offer(record: RoutedRecord): "known" | "kept" | "crowded" {
    const slot = slotOf(record);
    const versions = this.#slots.get(slot) ?? [];
    // A later one is from before the clock was set back.
    const earlier = versions.filter(({ time }) => time <= record.time);
    const last = earlier.at(-1);
    const isSame = last !== undefined && Buffer.compare(meaningOf(last), meaningOf(record)) === 0;
    if (isSame && earlier.length === versions.length) return "known";
    // The payload may be a view of a whole chunk.
    if (!isSame) earlier.push({ ...record, payload: new Uint8Array(record.payload) });
    this.#put(slot, earlier.slice(-VERSIONS_MAX));
    return this.#shrink() ? "crowded" : "kept";
  }

  /** What was in force at `start`, and what came from then until `end`, in order of time. */
  between(start: bigint, end: bigint): RoutedRecord[] {
    const chosen = [...this.#slots.values()].flatMap((versions) => {
      const first = versions.findLastIndex(({ time }) => time <= start);
      return versions.slice(Math.max(first, 0)).filter(({ time }) => time <= end);
    });
    return chosen.sort((left, right) => Number(left.time - right.time));
  }

  /** Their schemas must have been stored. Calls must not overlap. */
  save(records: readonly RoutedRecord[]): Promise<void> {
    const bytes = Buffer.concat([Buffer.alloc(PREFIX_BYTES), encodeBody(records)]);
    bytes.writeUInt32LE(FORMAT_VERSION, 4);
    bytes.writeUInt32LE(crc32(bytes.subarray(4)), 0);
    return replaceDurably(this.#files.disk, this.path, bytes);
  }

  #put(slot: string, versions: RoutedRecord[]): void {
    for (const record of this.#slots.get(slot) ?? []) this.#bytes -= weightOf(record);
    for (const record of versions) this.#bytes += weightOf(record);
    this.#slots.delete(slot);
    if (versions.length > 0) this.#slots.set(slot, versions);
  }

  /** Older versions go first, then the largest messages, or the oldest where they are too many. */
  #shrink(): boolean {
    const isFull = (): boolean => this.#bytes > LATCHED_BYTES_MAX || this.#slots.size > SLOTS_MAX;
    if (!isFull()) return false;
    for (const [slot, versions] of [...this.#slots]) this.#put(slot, versions.slice(-1));
    if (!isFull()) return false;
    const slots = [...this.#slots].map(([slot, [last]]) => ({ slot, size: last?.payload.length }));
    if (this.#bytes > LATCHED_BYTES_MAX) slots.sort((a, b) => (b.size ?? 0) - (a.size ?? 0));
    for (const { slot } of slots) if (isFull()) this.#put(slot, []);
    return true;
  }
}
