import { constants } from "node:buffer";
import type { DatasetField, DatasetLayout } from "../../../record/dataset.js";
import { BadRecordError, messageOf } from "../../../record/errors.js";
import type { DcRecord } from "../../../record/record.js";
import type { RoutedChannel } from "../../../record/routed.js";
import { type AttributesWriter, attributesWriter } from "../../../wire/attributes-json.js";
import { JsonText, type JsonWriter, type Piece, pieceOf } from "../../../wire/cdr/json-text.js";
import { stringifyJson } from "../../../wire/json.js";
import { codecFor } from "../../../wire/payload.js";
import { RecordView } from "../../../wire/record-view.js";
import { partsOf } from "../../datasets/field-type.js";
import type { DatasetRow, Rows, SqlValue } from "./inserts.js";

/** Small enough that the store's thread inserts one part while the next is made. */
const PART_BYTES: number = 96 * 1024;
const PART_ROWS = 256;

const I64_MAX: bigint = 2n ** 63n - 1n;

/** What the rows of one channel share. */
interface Form {
  readonly beforeSerial: Piece;
  readonly origin: Piece;
  readonly topic: Piece;
  readonly writeAttrs: AttributesWriter;
  readonly writeData: JsonWriter;
}

/** UTF-8 cannot hold half of a surrogate pair, so it would come back as something else. */
function wholeText(text: string, what: string): string {
  if (text.isWellFormed()) return text;
  throw new BadRecordError(`${what} has a lone surrogate, which SQLite's text cannot hold`);
}

function wholeTime({ time }: DcRecord): bigint {
  if (BigInt.asIntN(64, time) === time) return time;
  throw new BadRecordError(`the time ${time} does not fit 64 bits of nanoseconds`);
}

function namesOf(
  id: string,
  { origin, topic }: Pick<DcRecord, "origin" | "topic">,
): [string, string, string] {
  return [wholeText(id, "the id"), wholeText(origin, "the origin"), wholeText(topic, "the topic")];
}

function fieldEncoder({ name, type }: DatasetField): (value: unknown) => SqlValue {
  if (partsOf(type).depth > 0) return (value) => stringifyJson(value);
  const what = `the field "${name}"`;
  switch (type) {
    case "bool":
      return Number;
    case "str":
      return (value) => wholeText(value as string, what);
    case "u64":
      return (value) => ((value as bigint) > I64_MAX ? String(value) : (value as bigint));
    case "f32":
    case "f64":
      // SQLite would turn NaN into NULL, which stands for a missing value.
      return (value) => (Number.isNaN(value) ? "NaN" : (value as number));
    default:
      return (value) => value as SqlValue;
  }
}

function datasetEncoder({ id, fields }: DatasetLayout): (record: DcRecord) => DatasetRow {
  const encoders = fields.map((field) => ({ name: field.name, encode: fieldEncoder(field) }));
  return (record) => {
    const values: SqlValue[] = [...namesOf(record.id, record), wholeTime(record)];
    const data = record.data as Readonly<Record<string, unknown>>;
    for (const { name, encode } of encoders) {
      const value = data[name] ?? null;
      values.push(value === null ? null : encode(value));
    }
    return { dataset: id, values };
  };
}

/** Turns Records into rows. A plain one goes from its payload to bytes, with no string between. */
export class RowEncoder {
  readonly #datasets: ReadonlyMap<string, (record: DcRecord) => DatasetRow>;
  readonly #forms = new WeakMap<RoutedChannel, Form>();
  readonly #out = new JsonText(PART_BYTES + 32 * 1024);

  constructor(datasets: readonly DatasetLayout[]) {
    this.#datasets = new Map(datasets.map((dataset) => [dataset.id, datasetEncoder(dataset)]));
  }

  /** Each part is overwritten by the next. Throws `BadRecordError`. */
  *partsOf(records: readonly DcRecord[]): Generator<Rows> {
    try {
      for (let done = 0; done < records.length; ) {
        const part = this.#partOf(records, done);
        done += part.rows.length;
        yield part;
      }
    } catch (error) {
      throw new BadRecordError(messageOf(error));
    } finally {
      this.#out.clear();
    }
  }

  #partOf(records: readonly DcRecord[], first: number): Rows {
    const out = this.#out;
    const rows: (bigint | DatasetRow)[] = [];
    const ends: number[] = [];
    out.clear();
    const last = Math.min(records.length, first + PART_ROWS);
    for (let at = first; at < last && out.length < PART_BYTES; at++) {
      rows.push(this.#rowOf(records[at] as DcRecord, ends));
    }
    if (out.length > constants.MAX_STRING_LENGTH) throw new Error("its JSON is too long for a row");
    return { rows, texts: out.bytes, ends };
  }

  #rowOf(record: DcRecord, ends: number[]): bigint | DatasetRow {
    if (record.dataset !== undefined) {
      const encode = this.#datasets.get(record.dataset);
      if (!encode) throw new Error(`the Dataset "${record.dataset}" has no table here`);
      return encode(record);
    }
    if (record instanceof RecordView) this.#writeRaw(record, ends);
    else this.#writeTexts(record, ends);
    return wholeTime(record);
  }

  #writeTexts(record: DcRecord, ends: number[]): void {
    for (const text of [
      ...namesOf(record.id, record),
      record.attrsJson() ?? "",
      record.dataJson(),
    ]) {
      this.#out.json(text);
      ends.push(this.#out.length);
    }
  }

  #writeRaw(record: DcRecord, ends: number[]): void {
    const out = this.#out;
    const raw = RecordView.rawOf(record);
    const form = this.#formOf(raw.channel);
    out.piece(form.beforeSerial);
    out.number(raw.serial);
    ends.push(out.length);
    out.piece(form.origin);
    ends.push(out.length);
    out.piece(form.topic);
    ends.push(out.length);
    form.writeAttrs(raw, out);
    ends.push(out.length);
    form.writeData(raw.payload, out);
    ends.push(out.length);
  }

  #formOf(channel: RoutedChannel): Form {
    let form = this.#forms.get(channel);
    if (!form) {
      const [idPrefix, origin, topic] = namesOf(channel.idPrefix, channel);
      form = {
        beforeSerial: pieceOf(`${idPrefix}-`),
        origin: pieceOf(origin),
        topic: pieceOf(topic),
        writeAttrs: attributesWriter(channel),
        writeData: codecFor(channel).writeJson,
      };
      this.#forms.set(channel, form);
    }
    return form;
  }
}
