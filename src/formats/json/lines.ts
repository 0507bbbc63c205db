import type { DcRecord } from "../../record/record.js";
import type { RoutedChannel } from "../../record/routed.js";
import type { JsonShape } from "../../record/shape.js";
import { codecFor } from "../payload.js";
import { RecordView } from "../record-view.js";
import { type AttributesWriter, attributesWriter, timeJson } from "./record.js";
import { JsonText, type JsonWriter, type Piece, pieceOf } from "./text.js";

/** Enough for most batches. Only the pages that are written to count as memory. */
const KEPT_BYTES: number = 4 * 1024 * 1024;

const [ATTRS, DATA, LINE_END] = [pieceOf(',"attrs":'), pieceOf(',"data":'), pieceOf("}\n")];

/** What the lines of one channel share. */
interface Form {
  readonly beforeSerial: Piece;
  readonly beforeTime: Piece;
  readonly writeAttrs: AttributesWriter | undefined;
  readonly writeData: JsonWriter;
}

/** Writes what `record.json()` gives, a line each, straight from the payloads to bytes. */
export class JsonLines {
  /** Where each line starts, and last where the last one ends. */
  readonly #starts: number[] = [0];
  readonly #shape: JsonShape;
  readonly #out = new JsonText(KEPT_BYTES);
  readonly #forms = new WeakMap<RoutedChannel, Form>();

  constructor(shape: JsonShape) {
    this.#shape = shape;
  }

  get count(): number {
    return this.#starts.length - 1;
  }

  get size(): number {
    return this.#out.length;
  }

  clear(): void {
    this.#out.clear();
    this.#starts.length = 1;
  }

  /** After an error, call `clear`. */
  add(records: readonly DcRecord[]): void {
    for (const record of records) {
      const isPlain = record instanceof RecordView && record.dataset === undefined;
      if (isPlain && this.#shape.format === "record") this.#write(record);
      else this.#out.json(`${record.json()}\n`);
      this.#starts.push(this.#out.length);
    }
  }

  /** The lines from `first` up to `end`, until the next `clear`. */
  bytes(first: number, end: number): Buffer {
    return this.#out.bytes.subarray(this.#starts[first], this.#starts[end]);
  }

  /** How many of the lines from `first` on fit in the given size. */
  countFitting(first: number, bytesMax: number): number {
    const limit = (this.#starts[first] as number) + bytesMax;
    const lastFitting = this.#starts.findLastIndex((start) => start <= limit);
    return Math.max(lastFitting - first, 0);
  }

  #write(record: DcRecord): void {
    const out = this.#out;
    const raw = RecordView.rawOf(record);
    const { beforeSerial, beforeTime, writeAttrs, writeData } = this.#formOf(raw.channel);
    const { time_format } = this.#shape;
    out.piece(beforeSerial);
    out.number(raw.serial);
    out.piece(beforeTime);
    if (time_format === "epoch_nanos") out.int64(raw.time);
    else out.ascii(timeJson(raw.time, time_format));
    if (writeAttrs) {
      const start = out.length;
      out.piece(ATTRS);
      writeAttrs(raw, out);
      if (out.length === start + ATTRS.size) out.length = start;
    }
    out.piece(DATA);
    writeData(raw.payload, out);
    out.piece(LINE_END);
  }

  #formOf(channel: RoutedChannel): Form {
    let form = this.#forms.get(channel);
    if (!form) {
      const texts = [`${channel.idPrefix}-`, channel.origin, channel.topic, this.#shape.time_key];
      const [id = "", origin, topic, timeKey] = texts.map((text) => JSON.stringify(text));
      form = {
        beforeSerial: pieceOf(`{"id":${id.slice(0, -1)}`),
        beforeTime: pieceOf(`","origin":${origin},"topic":${topic},${timeKey}:`),
        writeAttrs: channel.attrs || channel.attrNames ? attributesWriter(channel) : undefined,
        writeData: codecFor(channel).writeJson,
      };
      this.#forms.set(channel, form);
    }
    return form;
  }
}
