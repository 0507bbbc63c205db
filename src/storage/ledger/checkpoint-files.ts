/**
 * The checkpoint: two files that are overwritten in turn, so that a torn write leaves the other.
 * They are overwritten in place, with room to spare, so that a full disk can still drain.
 *
 *   0 CRC-32 of the rest | 4 format version | 8 generation (f64) | 16 length | 20 JSON | zeros
 */
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { type Disk, readIfPresent, withFile } from "../disk.js";
import { FORMAT_VERSION } from "../folder.js";
import { parseShaped } from "../shape.js";
import { isCheckpoint } from "./ledger-state.js";

const PREFIX_BYTES = 20;
const PAGE_BYTES = 4096;

interface Slot {
  readonly generation: number;
  readonly json: string;
}

function parseSlot(bytes: Buffer | undefined): Slot | undefined {
  if (bytes === undefined || bytes.length < PREFIX_BYTES) return undefined;
  const end = PREFIX_BYTES + bytes.readUInt32LE(16);
  if (crc32(bytes.subarray(4, end)) !== bytes.readUInt32LE(0)) return undefined;
  const json = bytes.toString("utf8", PREFIX_BYTES, end);
  return parseShaped(json, isCheckpoint) ? { generation: bytes.readDoubleLE(8), json } : undefined;
}

function encodeSlot({ generation, json }: Slot, roomBytes: number): Buffer {
  const end = PREFIX_BYTES + Buffer.byteLength(json);
  const bytes = Buffer.alloc(end <= roomBytes ? end : Math.ceil(end / PAGE_BYTES + 1) * PAGE_BYTES);
  bytes.writeUInt32LE(FORMAT_VERSION, 4);
  bytes.writeDoubleLE(generation, 8);
  bytes.writeUInt32LE(end - PREFIX_BYTES, 16);
  bytes.write(json, PREFIX_BYTES);
  bytes.writeUInt32LE(crc32(bytes.subarray(4, end)), 0);
  return bytes;
}

export class CheckpointFiles {
  readonly #disk: Disk;
  readonly #dir: string;
  /** Undefined where there is no file. */
  readonly #sizes: (number | undefined)[] = [];
  /** Whether the folder has been synced with that file in it. */
  readonly #isListed = [false, false];
  /** What `read` found. After a kill or a failed fsync, it may be in the page cache alone. */
  #inherited: Slot | undefined;
  #generation = 0;

  constructor(disk: Disk, dir: string) {
    this.#disk = disk;
    this.#dir = dir;
  }

  #path(index: number): string {
    return join(this.#dir, `state.${index}`);
  }

  /** The newest intact checkpoint. */
  async read(): Promise<string | undefined> {
    let newest: Slot | undefined;
    for (const index of [0, 1]) {
      const bytes = await readIfPresent(this.#disk, this.#path(index));
      const slot = parseSlot(bytes);
      this.#sizes[index] = bytes?.length;
      if (slot && slot.generation > (newest?.generation ?? 0)) newest = slot;
    }
    this.#generation = newest?.generation ?? 0;
    this.#inherited = newest;
    return newest?.json;
  }

  /** Calls must not overlap. After a failure the same slot is written again, whole. */
  async write(json: string): Promise<void> {
    // Until the newer one is durable, the slot that is to be overwritten may be the only one.
    if (this.#inherited) await this.#put(this.#inherited);
    this.#inherited = undefined;
    await this.#put({ generation: this.#generation + 1, json });
  }

  async #put({ generation, json }: Slot): Promise<void> {
    const index = generation % 2;
    if (!this.#disk.stat(this.#path(index))) {
      this.#sizes[index] = undefined;
      this.#isListed[index] = false;
    }
    const size = this.#sizes[index];
    const bytes = encodeSlot({ generation, json }, size ?? 0);
    const mode = size === undefined ? "w" : "r+";
    await withFile(this.#disk.open(this.#path(index), mode), async (file) => {
      await file.write(0, bytes);
      await file.sync();
    });
    if (!this.#isListed[index]) await this.#disk.syncDir(this.#dir);
    this.#isListed[index] = true;
    this.#sizes[index] = Math.max(size ?? 0, bytes.length);
    this.#generation = generation;
  }
}
