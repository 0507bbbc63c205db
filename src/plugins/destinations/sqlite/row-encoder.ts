import { constants } from "node:buffer";
import { stringifyJson } from "../../../formats/json/json.js";
import { type AttributesWriter, attributesWriter } from "../../../formats/json/record.js";
import { JsonText, type JsonWriter, type Piece, pieceOf } from "../../../formats/json/text.js";
import { codecFor } from "../../../formats/payload.js";
import { RecordView } from "../../../formats/record-view.js";
import type { DatasetField, DatasetLayout } from "../../../record/dataset.js";
import { type DcRecord, templateOf } from "../../../record/record.js";
import type { RoutedChannel } from "../../../record/routed.js";
import { BadRecordError } from "../../../support/errors.js";
import { partsOf } from "../../datasets/field-type.js";
import { type DatasetRow, ENDS_AT, HEAD_BYTES, type Rows, SHARED_AT } from "./store.js";
import type { SqlValue } from "./tables.js";

/** Enough for nearly all batches. Only the pages that are written to count as memory. */
const SHARED_BYTES: number = 8 * 1024 * 1024;

const I64_MAX: bigint = 2n ** 63n - 1n;

/** A channel's first Records keep all their attributes: those may never come again. */
const UNSHARED_RECORDS = 3;

/** What the rows of one channel share. */
interface Form {
  readonly beforeSerial: Piece;
  readonly origin: Piece;
  readonly topic: Piece;
  readonly writeAttrs: AttributesWriter;
  readonly writeData: JsonWriter;
  /** The attributes that all have, as JSON, and the writer of the others. */
  readonly shared: { readonly json: string; readonly writeRest: AttributesWriter } | undefined;
  count: number;
}

function sharedOf(channel: RoutedChannel): Form["shared"] {
  const { fixedJson, own } = templateOf(channel);
  if (fixedJson === "") return undefined;
  const usual = own.flatMap(({ name, usual }) => (usual === undefined ? [] : [[name, usual]]));
  const rest = { ...channel, attrs: Object.fromEntries(usual) };
  return { json: `{${fixedJson}}`, writeRest: attributesWriter(rest) };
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
  readonly #out = new JsonText(new SharedArrayBuffer(SHARED_BYTES));
  #rows: (number | DatasetRow)[] = [];
  /** The place of each text in the batch's `shared`. */
  readonly #shared = new Map<string, number>();

  constructor(datasets: readonly DatasetLayout[]) {
    this.#datasets = new Map(datasets.map((dataset) => [dataset.id, datasetEncoder(dataset)]));
  }

  /** Until the next `clear`. */
  get rows(): Rows {
    const plain = this.#out.bytes.subarray(0, this.#out.length);
    return { rows: this.#rows, plain, shared: [...this.#shared.keys()] };
  }

  get size(): number {
    return this.#out.length;
  }

  clear(): void {
    this.#out.clear();
    this.#rows = [];
    this.#shared.clear();
  }

  /** After it has thrown, `clear` must follow. */
  add(records: readonly DcRecord[]): void {
    for (const record of records) {
      this.#rows.push(
        record.dataset === undefined ? this.#plainRow(record) : this.#typedRow(record),
      );
    }
  }

  #typedRow(record: DcRecord): DatasetRow {
    const encode = this.#datasets.get(record.dataset as string);
    if (!encode) throw new Error(`the Dataset "${record.dataset}" has no table here`);
    return encode(record);
  }

  #plainRow(record: DcRecord): number {
    const out = this.#out;
    const row = out.reserve(HEAD_BYTES);
    out.view.setBigInt64(row, wholeTime(record));
    out.view.setInt32(row + SHARED_AT, -1);
    out.length += HEAD_BYTES;
    if (record instanceof RecordView) this.#writeRaw(record, row);
    else this.#writeTexts(record, row);
    if (out.length - row > constants.MAX_STRING_LENGTH) {
      throw new Error("its JSON is too long for a row");
    }
    return row;
  }

  #end(row: number, column: number): void {
    this.#out.view.setUint32(row + ENDS_AT + 4 * column, this.#out.length);
  }

  #writeTexts(record: DcRecord, row: number): void {
    const texts = [...namesOf(record.id, record), record.attrsJson() ?? "", record.dataJson()];
    for (const [column, text] of texts.entries()) {
      this.#out.json(text);
      this.#end(row, column);
    }
  }

  #writeRaw(record: DcRecord, row: number): void {
    const out = this.#out;
    const raw = RecordView.rawOf(record);
    const form = this.#formOf(raw.channel);
    out.piece(form.beforeSerial);
    out.number(raw.serial);
    this.#end(row, 0);
    out.piece(form.origin);
    this.#end(row, 1);
    out.piece(form.topic);
    this.#end(row, 2);
    if (form.shared && ++form.count > UNSHARED_RECORDS) {
      out.view.setInt32(row + SHARED_AT, this.#placeOf(form.shared.json));
      form.shared.writeRest(raw, out);
    } else form.writeAttrs(raw, out);
    this.#end(row, 3);
    form.writeData(raw.payload, out);
    this.#end(row, 4);
  }

  #placeOf(json: string): number {
    const known = this.#shared.get(json);
    return known ?? this.#shared.set(json, this.#shared.size).size - 1;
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
        shared: sharedOf(channel),
        count: 0,
      };
      this.#forms.set(channel, form);
    }
    return form;
  }
}
