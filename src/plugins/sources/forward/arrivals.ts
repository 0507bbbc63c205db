import type { Place } from "../../../protocols/forward/extension.js";
import type { RawRecord } from "../../../record/record.js";
import { weightOf } from "../../../record/routed.js";
import type { DeadRecord, SourceBatch } from "../../api/source.js";
import type { Hops } from "./hops.js";

/** A Record, one to park, or the cause for which one is left out. */
export type Item = RawRecord | DeadRecord | string;

export interface Sender {
  /** These frames are on disk. */
  acknowledge(chunks: readonly Uint8Array[]): void;
}

/** A frame that has been checked, and waits for a batch. */
interface Arrival {
  readonly sender: Sender;
  readonly chunk: Uint8Array | undefined;
  readonly bytes: number;
}

export interface PlainArrival extends Arrival {
  readonly items: Iterator<Item, void>;
}

export interface PeerArrival extends Arrival, Place {
  readonly records: readonly RawRecord[];
}

/** What a frame or a left-out entry costs beyond its bytes, so that tiny ones are bounded too. */
const OVERHEAD_BYTES = 256;

/** One batch in the making. */
class BatchBuilder {
  readonly records: RawRecord[] = [];
  readonly dead: DeadRecord[] = [];
  readonly filtered: Record<string, number> = {};
  readonly #chunks = new Map<Sender, Uint8Array[]>();
  bytes = 0;

  add(item: Item): void {
    if (typeof item === "string") {
      this.filtered[item] = (this.filtered[item] ?? 0) + 1;
      this.bytes += OVERHEAD_BYTES;
    } else if ("channel" in item) {
      this.records.push(item);
      this.bytes += weightOf(item);
    } else {
      this.dead.push(item);
      this.bytes += weightOf(item.record) + OVERHEAD_BYTES;
    }
  }

  finishes({ sender, chunk }: Arrival): void {
    if (!chunk) return;
    const chunks = this.#chunks.get(sender);
    if (chunks) chunks.push(chunk);
    else this.#chunks.set(sender, [chunk]);
  }

  toBatch(positions: SourceBatch["positions"], isAwaited: boolean): SourceBatch {
    const { records, dead, filtered } = this;
    const acknowledge = (): void => {
      for (const [sender, chunks] of this.#chunks) sender.acknowledge(chunks);
    };
    return { records, dead, filtered, positions, acknowledge: isAwaited ? acknowledge : undefined };
  }
}

/**
 * The frames of all connections, gathered into batches that share an fsync. A large frame spans
 * several batches, and the last one acknowledges it.
 *
 * A resent frame is dropped here, in the order of the commits. Its acknowledgement rides on a batch
 * that follows the one with the original, so it never comes before that is on disk.
 */
export class Arrivals {
  readonly #hops: Hops;
  readonly #batchBytes: number;
  /** Apart, since a batch with hops must be one that can be taken back whole. */
  readonly #plain: PlainArrival[] = [];
  readonly #peers: PeerArrival[] = [];
  /** What the first frame of each list has left over from the last batch. */
  #heldItem: Item | undefined;
  #recordsDone = 0;
  #peersTurn = false;
  #bytes = 0;

  constructor(hops: Hops, batchBytes: number) {
    this.#hops = hops;
    this.#batchBytes = batchBytes;
  }

  get isEmpty(): boolean {
    return this.#bytes === 0;
  }

  get isFull(): boolean {
    return this.#bytes >= 2 * this.#batchBytes;
  }

  add(arrival: PlainArrival | PeerArrival): void {
    if ("hop" in arrival) this.#peers.push(arrival);
    else this.#plain.push(arrival);
    this.#bytes += arrival.bytes + OVERHEAD_BYTES;
  }

  take(): SourceBatch {
    this.#peersTurn = this.#plain.length === 0 || (this.#peers.length > 0 && !this.#peersTurn);
    const draft = new BatchBuilder();
    if (this.#peersTurn) {
      this.#drain(this.#peers, draft, (arrival) => this.#fillFromPeer(draft, arrival));
      return draft.toBatch(this.#hops.takeChanges(), true);
    }
    let [isAwaited, isRepeated] = [false, true];
    this.#drain(this.#plain, draft, (arrival) => {
      if (arrival.chunk) isAwaited = true;
      else isRepeated = false;
      return this.#fillFromPlain(draft, arrival);
    });
    return draft.toBatch(isRepeated ? {} : undefined, isAwaited);
  }

  /** `fill` says whether all that was left of the frame went in. */
  #drain<A extends Arrival>(queue: A[], draft: BatchBuilder, fill: (arrival: A) => boolean): void {
    let done = 0;
    for (const arrival of queue) {
      if (draft.bytes >= this.#batchBytes || !fill(arrival)) break;
      draft.finishes(arrival);
      this.#bytes -= arrival.bytes + OVERHEAD_BYTES;
      done++;
    }
    queue.splice(0, done);
  }

  #fillFromPlain(draft: BatchBuilder, { items }: PlainArrival): boolean {
    let item = this.#heldItem ?? items.next().value;
    for (; item && draft.bytes < this.#batchBytes; item = items.next().value) draft.add(item);
    this.#heldItem = item || undefined;
    return !item;
  }

  #fillFromPeer(draft: BatchBuilder, { hop, first, records }: PeerArrival): boolean {
    const taken = this.#hops.next(hop);
    let index = this.#recordsDone;
    for (; index < records.length && draft.bytes < this.#batchBytes; index++) {
      draft.add(first + index < taken ? "duplicate" : (records[index] as RawRecord));
    }
    const origin = records[0]?.channel.origin ?? "";
    if (first + index > taken) this.#hops.advance(hop, first + index, origin);
    this.#recordsDone = index < records.length ? index : 0;
    return index === records.length;
  }
}
