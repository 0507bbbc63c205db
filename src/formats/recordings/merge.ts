/**
 * Merges recordings by log time; equal times keep the order of the files, then of each file.
 *
 * One heap holds the files that wait, the spans that wait, and the spans that are being read. So
 * a file is laid out, and a span is loaded, only when nothing else can be earlier.
 */
import { FaultList } from "./faults.js";
import {
  closeRecording,
  type Layout,
  type RecordedMessage,
  type Recording,
  type Report,
  type Span,
} from "./recording.js";
import type { Selection } from "./selection.js";
import { compareMarks, detached, type Mark, SpanReader } from "./span-reader.js";

/** A binary heap, whose top is the item that precedes all others. */
class Heap<Item> {
  readonly #items: Item[] = [];
  readonly #precedes: (left: Item, right: Item) => boolean;

  constructor(precedes: (left: Item, right: Item) => boolean) {
    this.#precedes = precedes;
  }

  get top(): Item | undefined {
    return this.#items[0];
  }

  push(item: Item): void {
    const items = this.#items;
    let at = items.length;
    for (; at > 0; at = (at - 1) >> 1) {
      const parent = items[(at - 1) >> 1] as Item;
      if (!this.#precedes(item, parent)) break;
      items[at] = parent;
    }
    items[at] = item;
  }

  pop(): Item | undefined {
    const items = this.#items;
    const [top, last] = [items[0], items.pop() as Item];
    if (items.length === 0) return top;
    let at = 0;
    for (let child = 1; child < items.length; at = child, child = 2 * at + 1) {
      const right = items[child + 1];
      if (right !== undefined && this.#precedes(right, items[child] as Item)) child++;
      if (!this.#precedes(items[child] as Item, last)) break;
      items[at] = items[child] as Item;
    }
    items[at] = last;
    return top;
  }
}

/**
 * The memory that overlapping spans may hold together. Past this limit, spans are read repeatedly.
 */
const HELD_BYTES_MAX: number = 64 * 1024 * 1024;

/** What a message takes in memory besides its payload. */
const MESSAGE_OVERHEAD_BYTES = 256;

/** While no more spans than this overlap, payloads are given out as views of them. */
const SHARED_SPANS_MAX = 4;

const STEP_MESSAGES_MAX = 1000;

/** What unpacking the messages of one step may add to the memory of their spans. */
const STEP_UNPACKED_BYTES_MAX: number = 4 * 1024 * 1024;

interface MergeOptions extends Selection {
  readonly signal?: AbortSignal | undefined;
  /** Called once for each part that cannot be read, before any later message is given out. */
  onFault(recording: Recording, fault: string): void;
  /** Asked when a file's turn comes: its last message that an earlier run gave out. */
  resumeAfter?(
    recording: Recording,
    layOut: () => Promise<Layout>,
  ): Promise<Mark | "end" | undefined>;
  readonly heldBytesMax?: number;
}

export interface MergeStep {
  readonly messages: readonly RecordedMessage[];
  /** The files that have no message after these. */
  readonly finished: readonly Recording[];
  /** How much has been given out or skipped, from 0 to 1. */
  readonly share: number;
}

interface Entry {
  /** With `order`, a place that none of its messages precedes. */
  due: bigint;
  serial: number;
  /** The file's place in the list. */
  readonly order: number;
  /** The bytes of input that it still stands for, which measure progress. */
  weight: number;
}

interface WaitingFile extends Entry {
  readonly recording: Recording;
}

interface Cursor extends Entry {
  readonly owner: { readonly reader: SpanReader; spansLeft: number };
  readonly span: Span;
  /** In memory from `index` on, unless it has to be loaded. */
  messages: readonly RecordedMessage[];
  index: number;
  /** The first message that is not in memory. */
  unloaded: Mark | undefined;
  heldBytes: number;
}

function precedes(left: Mark, leftOrder: number, right: Entry): boolean {
  if (left.due !== right.due) return left.due < right.due;
  return leftOrder === right.order ? left.serial < right.serial : leftOrder < right.order;
}

function costOf({ payload }: RecordedMessage): number {
  return payload.length + MESSAGE_OVERHEAD_BYTES;
}

class Merge {
  readonly #heap = new Heap<WaitingFile | Cursor>((left, right) =>
    precedes(left, left.order, right),
  );
  readonly #options: MergeOptions;
  readonly #started = new Set<Cursor>();
  readonly #totalWeight: number;
  #doneWeight = 0;
  #heldBytes = 0;
  #unpackedBytes = 0;
  #messages: RecordedMessage[] = [];
  #finished: Recording[] = [];

  constructor(recordings: readonly Recording[], options: MergeOptions) {
    this.#options = options;
    this.#totalWeight = recordings.reduce((sum, { file }) => sum + file.size, 0);
    for (const [order, recording] of recordings.entries()) {
      const { startTime: due, file } = recording;
      this.#heap.push({ recording, due, serial: -1, order, weight: file.size });
    }
  }

  async *steps(): AsyncGenerator<MergeStep> {
    for (let entry = this.#heap.pop(); entry; entry = this.#heap.pop()) {
      const isLoaded = "span" in entry && entry.index < entry.messages.length;
      if (this.#isFull || (!isLoaded && this.#messages.length + this.#finished.length > 0)) {
        yield this.#step();
      }
      if (!("span" in entry)) await this.#begin(entry);
      else if (!isLoaded) await this.#load(entry);
      else if (!this.#take(entry)) await this.#end(entry);
    }
    this.#doneWeight = this.#totalWeight;
    yield this.#step();
  }

  get #isFull(): boolean {
    return (
      this.#messages.length >= STEP_MESSAGES_MAX || this.#unpackedBytes >= STEP_UNPACKED_BYTES_MAX
    );
  }

  #step(): MergeStep {
    const share = this.#doneWeight >= this.#totalWeight ? 1 : this.#doneWeight / this.#totalWeight;
    // Else a few messages from each of many spans would keep them all in memory, unaccounted for.
    const messages =
      this.#started.size > SHARED_SPANS_MAX ? detached(this.#messages) : this.#messages;
    const step = { messages, finished: this.#finished, share };
    this.#messages = [];
    this.#unpackedBytes = 0;
    this.#finished = [];
    return step;
  }

  async #begin({ recording, order, weight }: WaitingFile): Promise<void> {
    const faults = new FaultList();
    const report: Report = (fault) => {
      const newFault = faults.add(fault);
      if (newFault) this.#options.onFault(recording, newFault);
    };
    let layout: Promise<Layout> | undefined;
    const layOut = (): Promise<Layout> => (layout ??= recording.layOut(report));
    const after = await this.#options.resumeAfter?.(recording, layOut);
    this.#doneWeight += weight;
    if (after === "end") return closeRecording(recording);
    const reader = new SpanReader(recording, await layOut(), this.#options, report);
    const spans = reader.spans(after);
    if (spans.length === 0) return this.#finish(recording);
    const owner = { reader, spansLeft: spans.length };
    const length = spans.reduce((sum, span) => sum + span.length, 0);
    const scale = Math.min(1, weight / length);
    this.#doneWeight -= length * scale;
    for (const span of spans) {
      const first = { due: span.startTime, serial: span.firstSerial };
      const unloaded = after ? { due: after.due, serial: after.serial + 1 } : first;
      const place = { ...first, order, weight: span.length * scale };
      this.#heap.push({ ...place, owner, span, messages: [], index: 0, unloaded, heldBytes: 0 });
    }
  }

  async #load(cursor: Cursor): Promise<void> {
    const from = cursor.unloaded ?? cursor;
    this.#hold(cursor, [], undefined);
    if (this.#heldBytes > (this.#options.heldBytesMax ?? HELD_BYTES_MAX)) this.#shed();
    const messages = await cursor.owner.reader.read(cursor.span);
    this.#hold(cursor, messages, undefined);
    const index = messages.findIndex((message) => compareMarks(message, from) >= 0);
    cursor.index = index < 0 ? messages.length : index;
    this.#started.add(cursor);
    if (!this.#requeue(cursor)) await this.#end(cursor);
  }

  /** Gives out the cursor's messages until another entry is earlier. False when it has no more. */
  #take(cursor: Cursor): boolean {
    const { messages, order, index: first } = cursor;
    const nextEntry = this.#heap.top;
    let message = messages[first];
    while (message && !this.#isFull) {
      const unpacked = cursor.owner.reader.unpacked(message);
      if (unpacked) this.#messages.push(unpacked);
      if (unpacked !== message) this.#unpackedBytes += unpacked?.payload.length ?? 0;
      message = messages[++cursor.index];
      if (message && nextEntry && !precedes(message, order, nextEntry)) break;
    }
    const left = messages.length - first;
    const weight = cursor.unloaded ? 0 : (cursor.weight * (cursor.index - first)) / left;
    cursor.weight -= weight;
    this.#doneWeight += weight;
    return this.#requeue(cursor);
  }

  #requeue(cursor: Cursor): boolean {
    const next = cursor.messages[cursor.index] ?? cursor.unloaded;
    if (!next) return false;
    cursor.due = next.due;
    cursor.serial = next.serial;
    this.#heap.push(cursor);
    return true;
  }

  #hold(cursor: Cursor, messages: readonly RecordedMessage[], unloaded: Mark | undefined): void {
    const heldBytes = messages.reduce((sum, message) => sum + costOf(message), 0);
    this.#heldBytes += heldBytes - cursor.heldBytes;
    Object.assign(cursor, { messages, index: 0, unloaded, heldBytes });
  }

  /** Cuts each span down to its next messages, so that half of the memory limit is free again. */
  #shed(): void {
    const share = (this.#options.heldBytesMax ?? HELD_BYTES_MAX) / 2 / this.#started.size;
    for (const cursor of this.#started) {
      if (cursor.heldBytes <= share) continue;
      const rest = cursor.messages.slice(cursor.index);
      let bytesLeft = share;
      const kept = rest.filter((message) => {
        bytesLeft -= costOf(message);
        return bytesLeft >= 0;
      });
      const next = rest[kept.length];
      const unloaded = next ? { due: next.due, serial: next.serial } : cursor.unloaded;
      this.#hold(cursor, detached(kept), unloaded);
    }
  }

  async #end(cursor: Cursor): Promise<void> {
    this.#hold(cursor, [], undefined);
    this.#started.delete(cursor);
    this.#doneWeight += cursor.weight;
    if (--cursor.owner.spansLeft === 0) await this.#finish(cursor.owner.reader.recording);
  }

  #finish(recording: Recording): Promise<void> {
    this.#finished.push(recording);
    return closeRecording(recording);
  }
}

/** Ends early, without an error, when the signal aborts. */
export async function* mergeRecordings(
  recordings: readonly Recording[],
  options: MergeOptions,
): AsyncGenerator<MergeStep> {
  const { signal } = options;
  for (const { file } of recordings) file.signal = signal;
  try {
    for await (const step of new Merge(recordings, options).steps()) {
      if (signal?.aborted) return;
      yield step;
    }
  } catch (error) {
    if (!signal?.aborted || error !== signal.reason) throw error;
  } finally {
    await Promise.all(recordings.map(closeRecording));
  }
}
