/** How Records become a table's columns and lines. */

import {
  FORBIDDEN_IN_NAMES,
  type IlpColumn,
  type IlpType,
  type IlpValue,
  lineWriter,
} from "../../../formats/ilp.js";
import { stringifyJson } from "../../../formats/json/json.js";
import type { JsonText } from "../../../formats/json/text.js";
import type { DatasetField, DatasetLayout, FieldType } from "../../../record/dataset.js";
import type { DcRecord } from "../../../record/record.js";
import { bufferOf } from "../../../support/bytes.js";
import { BadRecordError } from "../../../support/errors.js";
import { isFloat, isInteger, partsOf } from "../../datasets/field-type.js";
import { isFloatExactly } from "../sql-layout.js";

/** QuestDB accepts a value of 16 MiB into a table that deduplicates, and then cannot read it. */
const LINE_BYTES_MAX: number = 15 * 1024 * 1024;

/** A name becomes part of a file name. This leaves space for a suffix within the limit of 127. */
const NAME_BYTES_MAX = 110;

const RECORD_COLUMNS: readonly string[] = ["id", "origin", "topic"];

export interface Layout {
  readonly table: string;
  /** The designated timestamp. */
  readonly timeColumn: string;
  /** All the other columns. */
  readonly columns: readonly IlpColumn[];
  /** The columns that tell rows of one time apart. */
  readonly keys: readonly string[];
  /** The column of each of the Dataset's fields. */
  readonly fieldColumns: readonly string[];
  /** Names the columns whose values are checked, with their types. */
  readonly checked: string;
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

/** For a column of another type than ours, which would change some values without an error. */
function exactnessOf(ours: IlpType, type: string): ((value: IlpValue) => boolean) | undefined {
  const fitsDouble = (value: IlpValue): boolean =>
    typeof value !== "bigint" || isFloatExactly(value);
  const [, size, measure] = /^GEOHASH\((\d+)([bc])\)/.exec(type) ?? [];
  if (ours === type) return undefined;
  // INT's least value is its NULL, and so is a geohash that is too short.
  if (type === "INT") return (value) => Number(value) !== -(2 ** 31);
  if (size) return (value) => String(value).length * (measure === "b" ? 5 : 1) >= Number(size);
  if (type === "DOUBLE") return fitsDouble;
  if (type !== "FLOAT") return undefined;
  return (value) => {
    const float = Math.fround(Number(value));
    const isInRange = float !== 0 && Number.isFinite(float);
    return fitsDouble(value) && (isInRange || Object.is(float, Number(value)));
  };
}

function textColumns(names: readonly string[]): IlpColumn[] {
  return names.map((name) => ({ name, type: "VARCHAR" }));
}

export interface TableDataset extends DatasetLayout {
  /** With these fields for its keys, its table has none of the Record's own columns. */
  readonly keys?: readonly string[];
}

/** Without a Dataset, the layout of plain Records. `types` has an existing table's, by lower-case name. */
export function layoutOf(
  table: string,
  timeColumn: string,
  dataset?: TableDataset,
  types?: ReadonlyMap<string, string>,
): Layout {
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
  const checks = columns.flatMap(({ name, type: own }, at) => {
    const type = types?.get(name.toLowerCase()) ?? own;
    const isExact = exactnessOf(own, type);
    return isExact ? [{ name, type, at, isExact }] : [];
  });
  const writeLine = (record: DcRecord, out: JsonText): void => {
    const own = dataset
      ? fields.map(({ name }) => ilpValue((record.data as Record<string, unknown>)[name]))
      : [record.attrsJson(), record.dataJson()];
    const values = dataset?.keys ? own : [record.id, record.origin, record.topic, ...own];
    for (const { name, type, at, isExact } of checks) {
      const value = values[at] ?? null;
      if (value === null || isExact(value)) continue;
      throw new BadRecordError(
        `the column "${name}" of type ${type} cannot hold ${value} unchanged`,
      );
    }
    const start = out.length;
    write(values, record.time, out);
    if (out.length - start <= LINE_BYTES_MAX) return;
    throw new BadRecordError(
      `its line is over ${LINE_BYTES_MAX / 2 ** 20} MiB, too large for QuestDB`,
    );
  };
  const keys = dataset?.keys?.map(columnOf) ?? ["id"];
  const checked = checks.map(({ name, type }) => `${name} ${type}`).join();
  return { table, timeColumn, columns, keys, fieldColumns: names, checked, writeLine };
}
