/** How Records become a table's columns and lines. */
import type { DatasetField, DatasetLayout, FieldType } from "../../../record/dataset.js";
import { BadRecordError } from "../../../record/errors.js";
import type { DcRecord } from "../../../record/record.js";
import type { JsonText } from "../../../wire/cdr/json-text.js";
import {
  FORBIDDEN_IN_NAMES,
  type IlpColumn,
  type IlpType,
  type IlpValue,
  lineWriter,
} from "../../../wire/ilp.js";
import { stringifyJson } from "../../../wire/json.js";
import { bufferOf } from "../../../wire/payload-value.js";
import { isFloat, isInteger, partsOf } from "../../datasets/field-type.js";

/** QuestDB accepts a value of 16 MiB into a table that deduplicates, and then cannot read it. */
const LINE_BYTES_MAX: number = 15 * 1024 * 1024;

/** A name becomes part of a file's. This leaves room for a suffix within the limit of 127. */
const NAME_BYTES_MAX = 110;

const RECORD_COLUMNS: readonly string[] = ["id", "origin", "topic"];

export interface Layout {
  readonly table: string;
  /** The designated timestamp. */
  readonly timeColumn: string;
  /** All the others. */
  readonly columns: readonly IlpColumn[];
  /** Those that tell rows of one time apart. */
  readonly keys: readonly string[];
  /** Throws `BadRecordError`. */
  writeLine(record: DcRecord, out: JsonText): void;
}

/** No Dataset's id starts with `_` or holds `@`, so a mapped name is no other's. */
export function tableName(id: string): string {
  const isRefused = /\.\.|\.$|^sys\.|^telemetry(_config)?$/i.test(id);
  return isRefused ? `_${id.replaceAll(".", "@")}` : id;
}

/**
 * Fields that would share a name all get their id after it. So a field that is added later never
 * writes into the column of another.
 */
function columnNames(fields: readonly DatasetField[], ours: readonly string[]): string[] {
  let names = fields.map((field) => {
    const name = field.name.replace(FORBIDDEN_IN_NAMES, "_");
    const { read } = new TextEncoder().encodeInto(name, new Uint8Array(NAME_BYTES_MAX));
    return ours.includes(name.toLowerCase()) ? `_${name}` : name.slice(0, read);
  });
  for (;;) {
    const uses = new Map(ours.map((name) => [name, 1]));
    for (const name of names) uses.set(name.toLowerCase(), (uses.get(name.toLowerCase()) ?? 0) + 1);
    if (uses.size === ours.length + names.length) return names;
    const isShared = (name: string): boolean => uses.get(name.toLowerCase()) !== 1;
    names = names.map((name, at) => (isShared(name) ? `${name}_${fields[at]?.id}` : name));
  }
}

function ilpType(type: FieldType): IlpType {
  const { scalar, depth } = partsOf(type);
  if (depth > 0) return "VARCHAR";
  if (scalar === "u64") return "DECIMAL(20,0)";
  if (scalar === "ts") return "TIMESTAMP_NS";
  if (scalar === "bool") return "BOOLEAN";
  if (isFloat(scalar)) return "DOUBLE";
  return isInteger(scalar) ? "LONG" : "VARCHAR";
}

function ilpValue(value: unknown): IlpValue {
  if (value instanceof Uint8Array) return bufferOf(value).toString("base64");
  return Array.isArray(value) ? stringifyJson(value) : (value as IlpValue);
}

function textColumns(names: readonly string[]): IlpColumn[] {
  return names.map((name) => ({ name, type: "VARCHAR" }));
}

export interface TableDataset extends DatasetLayout {
  /** With these fields for its keys, its table has none of the Record's own columns. */
  readonly keys?: readonly string[];
}

/** Without a Dataset, the layout of plain Records. */
export function layoutOf(table: string, timeColumn: string, dataset?: TableDataset): Layout {
  const fields = dataset?.fields ?? [];
  const ours = dataset?.keys ? [] : RECORD_COLUMNS;
  const names = columnNames(fields, [...ours, timeColumn.toLowerCase()]);
  const columnOf = (key: string): string =>
    names[fields.findIndex(({ name }) => name === key)] as string;
  const columns = [
    ...textColumns(dataset ? ours : [...ours, "attrs", "data"]),
    ...fields.map(({ type }, at) => ({ name: names[at] as string, type: ilpType(type) })),
  ];
  const write = lineWriter(table, columns);
  const writeLine = (record: DcRecord, out: JsonText): void => {
    const own = dataset
      ? fields.map(({ name }) => ilpValue((record.data as Record<string, unknown>)[name]))
      : [record.attrsJson(), record.dataJson()];
    const values = dataset?.keys ? own : [record.id, record.origin, record.topic, ...own];
    const start = out.length;
    write(values, record.time, out);
    if (out.length - start <= LINE_BYTES_MAX) return;
    throw new BadRecordError(
      `its line is over ${LINE_BYTES_MAX / 2 ** 20} MiB, too large for QuestDB`,
    );
  };
  return { table, timeColumn, columns, keys: dataset?.keys?.map(columnOf) ?? ["id"], writeLine };
}
