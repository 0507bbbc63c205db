/** From a range of the log to an MCAP file: what a capture and an export share. */

import type { McapMessage } from "../../formats/recordings/mcap/writer.js";
import type { CaptureReport } from "../../record/capture.js";
import { idOf, type RoutedRecord } from "../../record/routed.js";
import { type DiskFile, withFile } from "../../storage/disk.js";
import { LateDefinitions } from "../../storage/late-definitions.js";
import { type LaneRange, type LogFiles, laneRanges, type Range } from "../../storage/log/range.js";

interface Head<Item> {
  readonly rest: AsyncIterator<readonly Item[]> | Iterator<readonly Item[]>;
  items: readonly Item[];
  index: number;
}

type Batches<Item> = AsyncGenerator<readonly Item[]> | ArrayIterator<readonly Item[]>;

/** Merges a few streams of batches that are each in order of time, holding one batch of each. */
async function* mergeByTime<Item extends { readonly time: bigint }>(
  streams: readonly Batches<Item>[],
): AsyncGenerator<Item[]> {
  const heads = new Set(streams.map((rest): Head<Item> => ({ rest, items: [], index: 0 })));
  const timeOf = ({ items, index }: Head<Item>): bigint => (items[index] as Item).time;
  try {
    for (;;) {
      for (const head of heads) {
        while (head.index === head.items.length && heads.has(head)) {
          const next = await head.rest.next();
          if (next.done) heads.delete(head);
          else Object.assign(head, { items: next.value, index: 0 });
        }
      }
      const live = [...heads];
      if (live.length === 0) return;
      const merged: Item[] = [];
      for (let isExhausted = false; !isExhausted; ) {
        const head = live.reduce((first, other) => (timeOf(other) < timeOf(first) ? other : first));
        merged.push(head.items[head.index++] as Item);
        isExhausted = head.index === head.items.length;
      }
      yield merged;
    }
  } finally {
    for (const { rest } of heads) await rest.return?.();
  }
}

/**
 * Up to twice this many ids are remembered, which is more than a Source reads again after a crash.
 */
const RECENT_IDS = 32_768;

export interface Extraction extends Range {
  /** In order of time. Messages from before `opening` are logged at `opening`. */
  readonly latched: readonly RoutedRecord[];
  /** By default, `start`. */
  readonly opening?: bigint;
  readonly signal?: AbortSignal;
}

export type Contents = Pick<
  CaptureReport,
  "messages" | "latched" | "topics" | "first_time" | "last_time" | "bytes"
>;

export interface McapFile {
  readonly path: string;
  readonly metadata: Readonly<Record<string, string>>;
  isLatched(topic: string): boolean;
  /** Awaited before each write. An error stops the write. */
  willWrite?(position: number, bytes: number): Promise<void>;
}

/**
 * Filters out repeats. A Record can be in the log twice: retried as a dead letter, or moved from
 * memory again.
 */
function repeatFilter(): (record: RoutedRecord) => boolean {
  let [older, newer] = [new Set<string>(), new Set<string>()];
  return (record) => {
    const key = `${idOf(record)} ${record.channel.origin}`;
    if (newer.has(key) || older.has(key)) return false;
    if (newer.size === RECENT_IDS) [older, newer] = [newer, new Set()];
    newer.add(key);
    return true;
  };
}

/** One pass over a range. */
export class Extract {
  /** The lanes' gaps are known once `messages` has ended. */
  lanes: readonly LaneRange[] = [];
  readonly extraction: Extraction;
  readonly #files: LogFiles;

  constructor(files: LogFiles, extraction: Extraction) {
    this.#files = files;
    this.extraction = extraction;
  }

  async *messages(): AsyncGenerator<McapMessage[]> {
    const { start, opening = start, latched, signal } = this.extraction;
    this.lanes = await laneRanges(this.#files, this.extraction);
    const isNew = repeatFilter();
    const definitions = new LateDefinitions(this.#files.schemas);
    // With their own times, old latched messages would stretch a player's timeline by hours.
    const older = latched.filter((record) => record.time < opening && isNew(record));
    yield (await definitions.defineAll(older)).map((record) => ({ ...record, logTime: opening }));
    const within = latched.filter(({ time }) => time >= opening);
    const streams = [[within].values(), ...this.lanes.map((lane) => lane.blocks())];
    for await (const records of mergeByTime(streams)) {
      signal?.throwIfAborted();
      yield await definitions.defineAll(records.filter(isNew));
    }
  }

  /** Reads only as far as the first message, and gives its time. */
  async firstTime(): Promise<bigint | undefined> {
    for await (const [first] of this.messages()) {
      if (first && first.logTime === undefined) return first.time;
    }
    return undefined;
  }
}

/** Counts what a file holds. */
export class ContentsCounter {
  readonly #counts = new Map<string, number>();
  #latched = 0;
  #times: { first_time: bigint; last_time: bigint } | undefined;

  add({ channel, time, logTime }: McapMessage): void {
    this.#counts.set(channel.topic, (this.#counts.get(channel.topic) ?? 0) + 1);
    if (logTime !== undefined) this.#latched++;
    else if (!this.#times) this.#times = { first_time: time, last_time: time };
    else if (time < this.#times.first_time) this.#times.first_time = time;
    else if (time > this.#times.last_time) this.#times.last_time = time;
  }

  contents(bytes: number): Contents {
    const topics = [...this.#counts.keys()].sort().map((topic) => {
      return { topic, messages: this.#counts.get(topic) ?? 0 };
    });
    const messages = topics.reduce((sum, topic) => sum + topic.messages, 0);
    return { messages, latched: this.#latched, topics, ...this.#times, bytes };
  }
}

async function fill(
  file: DiskFile,
  { metadata, isLatched, willWrite }: McapFile,
  batches: AsyncIterable<readonly McapMessage[]>,
): Promise<Contents> {
  const { RecordWriter } = await import("../../formats/recordings/mcap/writer.js");
  const write = async (position: number, bytes: Uint8Array): Promise<void> => {
    await willWrite?.(position, bytes.length);
    return file.write(position, bytes);
  };
  const writer = await RecordWriter.start({ write }, isLatched);
  const counter = new ContentsCounter();
  for await (const batch of batches) {
    for (const message of batch) {
      await writer.add(message);
      counter.add(message);
    }
  }
  const bytes = await writer.end(metadata);
  await file.sync();
  return counter.contents(bytes);
}

/** Resolves once the file's bytes are durable. After a failure there is no file. */
export async function writeMcap(
  { disk }: Pick<LogFiles, "disk">,
  target: McapFile,
  batches: AsyncIterable<readonly McapMessage[]>,
): Promise<Contents> {
  try {
    return await withFile(disk.open(target.path, "w"), (file) => fill(file, target, batches));
  } catch (error) {
    await disk.remove(target.path).catch(() => undefined);
    throw error;
  }
}
