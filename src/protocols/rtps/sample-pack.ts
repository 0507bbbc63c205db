/**
 * Samples on their way from the RTPS thread to the engine's. They move in one buffer, since to
 * clone an object for each would cost a third of what receiving it does.
 */
import type { SampleIdentity } from "./announcements.js";
import type { ReceivedSample } from "./subscription.js";

/** A reassembled payload of this size has a buffer to itself, which is moved and not copied. */
export const LARGE_BYTES: number = 32 * 1024;

/** Seven numbers and two times, which the payload follows. */
const HEAD_BYTES = 72;

const FIRST_CAPACITY_BYTES: number = 64 * 1024;

export interface DdsSample extends Omit<ReceivedSample, "writer" | "sourceTime" | "payload"> {
  /** Of our subscription. */
  readonly id: number;
  readonly writerHandle: number;
  /** When we read it. */
  readonly time: bigint;
  readonly sourceTime: bigint;
  readonly payload: Uint8Array;
}

export interface SamplePack {
  readonly kind: "samples";
  readonly memory: ArrayBuffer;
  /** Both are by the offset of the sample's head. */
  readonly large: ReadonlyMap<number, Uint8Array>;
  readonly related: ReadonlyMap<number, SampleIdentity>;
}

export class SamplePacker {
  #bytes: Buffer = Buffer.allocUnsafeSlow(FIRST_CAPACITY_BYTES);
  #view: DataView = new DataView(this.#bytes.buffer);
  #length = 0;
  #large = new Map<number, Uint8Array>();
  #related = new Map<number, SampleIdentity>();

  add(id: number, writerHandle: number, time: bigint, sample: ReceivedSample): void {
    const { payload, related } = sample;
    const isMoved = payload.length >= LARGE_BYTES && payload.length === payload.buffer.byteLength;
    const copiedBytes = isMoved ? 0 : payload.length;
    const at = this.#reserve(HEAD_BYTES + copiedBytes);
    const view = this.#view;
    view.setFloat64(at, id, true);
    view.setFloat64(at + 8, writerHandle, true);
    view.setFloat64(at + 16, sample.sequence, true);
    view.setFloat64(at + 24, sample.skipped, true);
    view.setFloat64(at + 32, sample.historyLength, true);
    view.setFloat64(at + 40, sample.size, true);
    view.setFloat64(at + 48, copiedBytes, true);
    view.setBigInt64(at + 56, time, true);
    view.setBigInt64(at + 64, sample.sourceTime ?? time, true);
    if (isMoved) this.#large.set(at, payload);
    else this.#bytes.set(payload, at + HEAD_BYTES);
    if (related) this.#related.set(at, related);
  }

  /** The samples since the last call, if there are any. */
  take(): SamplePack | undefined {
    const length = this.#length;
    if (length === 0) return undefined;
    const memory = this.#bytes.buffer.slice(0, length) as ArrayBuffer;
    const [large, related] = [this.#large, this.#related];
    [this.#length, this.#large, this.#related] = [0, new Map(), new Map()];
    return { kind: "samples", memory, large, related };
  }

  #reserve(size: number): number {
    const at = this.#length;
    if (at + size > this.#bytes.length) {
      const larger = Buffer.allocUnsafeSlow(2 * (at + size));
      this.#bytes.copy(larger, 0, 0, at);
      this.#bytes = larger;
      this.#view = new DataView(larger.buffer);
    }
    this.#length = at + size;
    return at;
  }
}

/** What `postMessage` is to move. */
export function buffersOf({ memory, large }: SamplePack): ArrayBuffer[] {
  return [memory, ...Array.from(large.values(), ({ buffer }) => buffer as ArrayBuffer)];
}

export function forEachSample(pack: SamplePack, take: (sample: DdsSample) => void): void {
  const { memory, large, related } = pack;
  const view = new DataView(memory);
  for (let at = 0, copiedBytes = 0; at < memory.byteLength; at += HEAD_BYTES + copiedBytes) {
    copiedBytes = view.getFloat64(at + 48, true);
    take({
      id: view.getFloat64(at, true),
      writerHandle: view.getFloat64(at + 8, true),
      sequence: view.getFloat64(at + 16, true),
      skipped: view.getFloat64(at + 24, true),
      historyLength: view.getFloat64(at + 32, true),
      size: view.getFloat64(at + 40, true),
      time: view.getBigInt64(at + 56, true),
      sourceTime: view.getBigInt64(at + 64, true),
      related: related.get(at),
      payload: large.get(at) ?? new Uint8Array(memory, at + HEAD_BYTES, copiedBytes),
    });
  }
}
