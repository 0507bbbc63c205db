import type { Place } from "../../../protocols/forward/extension.js";
import type { RawRecord } from "../../../record/record.js";
import { weightOf } from "../../../record/routed.js";
import type { DeadRecord, SourceBatch } from "../../api/source.js";
import type { Hops } from "./hops.js";

/** A Record, a dead letter, or the cause for which an entry is left out. */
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
  readonly records: readonly Item[];
  /** The robot, by which hops are forgotten fairly. */
  readonly origin: string;
  /** Set once the frame is in a batch: the hop's next number. */
  next?: number;
}

/** What a frame or a left-out entry costs beyond its bytes, so that tiny ones are bounded too. */
const OVERHEAD_BYTES = 256;

/** A batch that is being filled. */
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
 * several batches, and the last batch acknowledges the frame.
 *
 * A resent frame is dropped here, in the order of the commits. Its acknowledgement goes with a
 * later batch than the original frame, so it is never sent before the original is on disk.
 */
export class Arrivals {
  readonly #hops: Hops;
  readonly #batchBytes: number;
  /**
   * Frames from dc-engines have their own queue, since their batches must be repeatable as a whole.
   */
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
    const builder = new BatchBuilder();
    if (this.#peersTurn) {
      this.#drain(this.#peers, builder, (arrival) => this.#fillFromPeer(builder, arrival));
      return builder.toBatch(this.#hops.takeChanges(), true);
    }
    let [isAwaited, isRepeated] = [false, true];
    this.#drain(this.#plain, builder, (arrival) => {
      if (arrival.chunk) isAwaited = true;
      else isRepeated = false;
      return this.#fillFromPlain(builder, arrival);
    });
    return builder.toBatch(isRepeated ? {} : undefined, isAwaited);
  }

  /** `fill` returns whether the rest of the frame fitted into the batch. */
  #drain<A extends Arrival>(
    queue: A[],
    builder: BatchBuilder,
    fill: (arrival: A) => boolean,
  ): void {
    let done = 0;
    for (const arrival of queue) {
      if (builder.bytes >= this.#batchBytes || !fill(arrival)) break;
      builder.finishes(arrival);
      this.#bytes -= arrival.bytes + OVERHEAD_BYTES;
      done++;
    }
    queue.splice(0, done);
  }

  #fillFromPlain(builder: BatchBuilder, { items }: PlainArrival): boolean {
    let item = this.#heldItem ?? items.next().value;
    for (; item && builder.bytes < this.#batchBytes; item = items.next().value) builder.add(item);
    this.#heldItem = item || undefined;
    return !item;
  }

  #fillFromPeer(builder: BatchBuilder, arrival: PeerArrival): boolean {
    const { hop, first, records, origin } = arrival;
    const taken = this.#hops.next(hop);
    let index = this.#recordsDone;
    for (; index < records.length && builder.bytes < this.#batchBytes; index++) {
      builder.add(first + index < taken ? "duplicate" : (records[index] as Item));
    }
    arrival.next = Math.max(taken, first + index);
    if (first + index > taken) this.#hops.advance(hop, first + index, origin);
    this.#recordsDone = index < records.length ? index : 0;
    return index === records.length;
  }
}
