import { parseJson } from "../../formats/json/json.js";
import { packParsed } from "../../formats/msgpack/index.js";
import { type ScanLimits, Scanner, tooDeep, tooLarge } from "../../formats/msgpack/scanner.js";
import { NESTING_MAX } from "../../record/record.js";
import { bufferOf } from "../../support/bytes.js";

/** A Record lies within a frame, its list of entries and its entry. */
export const FRAME_DEPTH_MAX: number = NESTING_MAX + 3;

const NOTHING: Buffer = Buffer.alloc(0);

const [QUOTE, BACKSLASH, SPACE] = [0x22, 0x5c, 0x20];
const opens = (byte: number | undefined): boolean => byte === 0x5b || byte === 0x7b;
const closes = (byte: number): boolean => byte === 0x5d || byte === 0x7d;

/** `Scanner` for JSON. */
class JsonScanner {
  #scanned = 0;
  #depth = 0;
  #inString = false;

  scan(bytes: Buffer, start: number, limits: ScanLimits): number {
    if (!opens(bytes[start])) throw new Error("it starts with neither [ nor {");
    let at = start + this.#scanned;
    do {
      if (at >= bytes.length) break;
      const byte = bytes[at++] as number;
      if (byte === QUOTE) this.#inString = !this.#inString;
      else if (this.#inString) at += byte === BACKSLASH ? 1 : 0;
      else if (closes(byte)) this.#depth--;
      else if (opens(byte) && ++this.#depth > limits.depth) throw tooDeep(limits);
    } while (this.#depth > 0);
    if (at - start > limits.bytes) throw tooLarge(limits);
    this.#scanned = this.#depth > 0 ? at - start : 0;
    return this.#depth > 0 ? -1 : at;
  }
}

/** Cuts a connection's bytes into frames. The first byte tells MessagePack from JSON. */
export class Splitter {
  #scanner: Scanner | JsonScanner | undefined;
  /** Only ever appended to, since the frames given out are views of it. */
  #store = NOTHING;
  #filled = NOTHING;
  #start = 0;

  get isJson(): boolean {
    return this.#scanner instanceof JsonScanner;
  }

  /** Bytes that have come and are in no frame yet. */
  get pending(): number {
    return this.#filled.length - this.#start;
  }

  push(chunk: Buffer): void {
    this.#scanner ??= opens(chunk[0]) ? new JsonScanner() : new Scanner();
    if (this.pending === 0) {
      [this.#store, this.#filled, this.#start] = [chunk, chunk, 0];
      return;
    }
    let end = this.#filled.length;
    if (end + chunk.length > this.#store.length) {
      this.#store = Buffer.allocUnsafe(2 * this.pending + chunk.length);
      end = this.#filled.copy(this.#store, 0, this.#start);
      this.#start = 0;
    }
    this.#filled = this.#store.subarray(0, end + chunk.copy(this.#store, end));
  }

  /**
   * The next whole frame, always as MessagePack. After an error, the stream cannot be read further.
   */
  next(bytesMax: number): Buffer | undefined {
    const { isJson } = this;
    while (isJson && (this.#filled[this.#start] ?? Infinity) <= SPACE) this.#start++;
    if (this.pending === 0) return this.clear();
    const limits = { bytes: bytesMax, depth: FRAME_DEPTH_MAX };
    const end = this.#scanner?.scan(this.#filled, this.#start, limits) ?? -1;
    if (end < 0) return undefined;
    const frame = this.#filled.subarray(this.#start, end);
    this.#start = end;
    return isJson ? bufferOf(packParsed(parseJson(frame.toString()))) : frame;
  }

  clear(): undefined {
    [this.#store, this.#filled, this.#start] = [NOTHING, NOTHING, 0];
  }
}
