/**
 * Plain Records as rows of `records`, in COPY's binary format. That needs no escaping, so a
 * payload's JSON is written straight to its place.
 */
import { attributesJson } from "../../../record/attributes.js";
import { BadRecordError, messageOf } from "../../../record/errors.js";
import type { DcRecord } from "../../../record/record.js";
import type { RoutedChannel, RoutedRecord } from "../../../record/routed.js";
import { JsonText, type JsonWriter, type Piece, pieceOf } from "../../../wire/cdr/json-text.js";
import { codecFor } from "../../../wire/payload.js";
import { RecordView } from "../../../wire/record-view.js";
import { checkRecord } from "./insert.js";

/** The server works on one part while the next is made. */
const PART_BYTES: number = 32 * 1024;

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
  readonly writeData: JsonWriter;
}

function textValue(text: string): Buffer {
  const value = Buffer.from(`....${text}`);
  value.writeInt32BE(value.length - 4);
  return value;
}

export class CopyRows {
  readonly #out = new JsonText();
  readonly #forms = new WeakMap<RoutedChannel, Form>();

  /** Each part is overwritten by the next. Throws `BadRecordError` for what `checkRecord` refuses. */
  *of(records: readonly DcRecord[]): Generator<Buffer> {
    const out = this.#out;
    out.clear();
    out.piece(HEADER);
    for (let first = 0; first < records.length; out.clear()) {
      const end = this.#fill(records, first);
      if (end === records.length) out.piece(TRAILER);
      yield out.bytes.subarray(0, out.length);
      first = end;
    }
  }

  /** Writes one part's rows, and gives the index of the next Record. */
  #fill(records: readonly DcRecord[], first: number): number {
    const out = this.#out;
    let end = first;
    try {
      while (end < records.length && out.length < PART_BYTES) {
        const record = records[end++] as DcRecord;
        this.#write(RecordView.rawOf(record), this.#formOf(record));
      }
      // Whatever text JSON can hold and PostgreSQL cannot is written with this escape.
      const mayBeRefused = out.bytes.subarray(0, out.length).includes("\\u");
      if (mayBeRefused) records.slice(first, end).forEach(checkRecord);
    } catch (error) {
      throw new BadRecordError(messageOf(error));
    }
    return end;
  }

  #write(record: RoutedRecord, { idStart, originAndTopic, writeData }: Form): void {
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
    const attrsJson = attributesJson(record);
    if (attrsJson === null) out.piece(NULL);
    else {
      const attrs = this.#open(JSONB_VERSION);
      out.json(attrsJson);
      this.#close(attrs);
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
        writeData: codecFor(channel).writeJson,
      };
      this.#forms.set(channel, form);
    }
    return form;
  }
}
