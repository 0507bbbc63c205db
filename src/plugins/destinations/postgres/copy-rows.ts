/**
 * Plain Records as rows of `records`, in COPY's binary format. That needs no escaping, so a
 * payload's JSON is written straight to its place.
 */

import { type AttributesWriter, attributesWriter } from "../../../formats/json/record.js";
import { JsonText, type JsonWriter, type Piece, pieceOf } from "../../../formats/json/text.js";
import { codecFor } from "../../../formats/payload.js";
import { RecordView } from "../../../formats/record-view.js";
import type { DcRecord } from "../../../record/record.js";
import type { RoutedChannel, RoutedRecord } from "../../../record/routed.js";
import { checkRecord } from "./insert.js";

/** Enough for most batches. Only the pages that are written to count as memory. */
const KEPT_BYTES: number = 4 * 1024 * 1024;

/** The signature, no flags, and no extension. */
const HEADER: Piece = pieceOf(Buffer.from("PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", "latin1"));
const TRAILER: Piece = pieceOf(Buffer.of(0xff, 0xff));

/** A row starts with the count of its values: id, origin, topic, time, attrs and data. */
const ROW: Piece = pieceOf(Buffer.of(0, 6));
const NULL: Piece = pieceOf(Buffer.of(0xff, 0xff, 0xff, 0xff));
const JSONB_VERSION: Piece = pieceOf(Buffer.of(1));

/** What the rows of one channel share. */
interface Form {
  readonly idStart: Piece;
  readonly originAndTopic: Piece;
  readonly writeAttrs: AttributesWriter;
  readonly writeData: JsonWriter;
}

function textValue(text: string): Buffer {
  const value = Buffer.from(`....${text}`);
  value.writeInt32BE(value.length - 4);
  return value;
}

export class CopyRows {
  readonly #out = new JsonText(KEPT_BYTES);
  readonly #forms = new WeakMap<RoutedChannel, Form>();

  get size(): number {
    return this.#out.length;
  }

  clear(): void {
    this.#out.clear();
  }

  /** Throws for what `checkRecord` refuses. */
  add(records: readonly DcRecord[]): void {
    const out = this.#out;
    if (records.length > 0 && out.length === 0) out.piece(HEADER);
    const start = out.length;
    for (const record of records) this.#write(RecordView.rawOf(record), this.#formOf(record));
    // Whatever text JSON can hold and PostgreSQL cannot is written with this escape.
    if (out.bytes.subarray(start, out.length).includes("\\u")) records.forEach(checkRecord);
  }

  /** Ends the rows. The bytes last until the next `clear`. */
  finish(): Buffer {
    this.#out.piece(TRAILER);
    return this.#out.bytes.subarray(0, this.#out.length);
  }

  #write(record: RoutedRecord, { idStart, originAndTopic, writeAttrs, writeData }: Form): void {
    const out = this.#out;
    out.piece(ROW);
    const id = this.#open(idStart);
    out.number(record.serial);
    this.#close(id);
    out.piece(originAndTopic);
    const time = out.reserve(12);
    out.view.setInt32(time, 8);
    out.view.setBigInt64(time + 4, record.time);
    out.length += 12;
    const attrs = this.#open(JSONB_VERSION);
    const attrsStart = out.length;
    writeAttrs(record, out);
    if (out.length > attrsStart) this.#close(attrs);
    else {
      out.length = attrs;
      out.piece(NULL);
    }
    const data = this.#open(JSONB_VERSION);
    writeData(record.payload, out);
    this.#close(data);
  }

  /** Begins a value, and gives the place of its length, which `#close` fills in. */
  #open(start: Piece): number {
    const at = this.#out.reserve(4);
    this.#out.length += 4;
    this.#out.piece(start);
    return at;
  }

  #close(at: number): void {
    this.#out.view.setInt32(at, this.#out.length - at - 4);
  }

  #formOf(record: DcRecord): Form {
    const { channel } = RecordView.rawOf(record);
    let form = this.#forms.get(channel);
    if (!form) {
      // The id, origin and topic are not written as JSON, so no escape would give them away.
      checkRecord(record);
      form = {
        idStart: pieceOf(`${channel.idPrefix}-`),
        originAndTopic: pieceOf(Buffer.concat([channel.origin, channel.topic].map(textValue))),
        writeAttrs: attributesWriter(channel),
        writeData: codecFor(channel).writeJson,
      };
      this.#forms.set(channel, form);
    }
    return form;
  }
}
