/** `query --output`: a statement's result as a table, or as MCAP. */
import { renameSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { parseJson, stringifyJson } from "../formats/json/json.js";
import { parseTime } from "../formats/recordings/selection.js";
import type { OpenTable } from "../formats/tables/columns.js";
import { ColumnInference } from "../formats/tables/infer.js";
import { TableFile, tableFormatOf } from "../formats/tables/table-file.js";
import type { WrittenTable } from "../formats/tables/topic-tables.js";
import { isFloat, isInteger, partsOf } from "../plugins/datasets/field-type.js";
import type { ResultColumn, ResultValue, Selection } from "../plugins/destinations/sql-result.js";
import type { ScalarType } from "../record/dataset.js";
import { type Channel, type RawRecord, topicFault } from "../record/record.js";
import { BadRecordError, ConfigError } from "../support/errors.js";
import { keepHeapSmall } from "./heap-limits.js";
import { type OutputOptions, printWritten, syncFolderOf, writeMcapFile } from "./output-file.js";

/** SQLite gives its rows without a pause, so a signal gets its turn after this many bytes. */
const TURN_BYTES: number = 1024 * 1024;

/** A store has some values in another form than their type's, such as a boolean as 0 or 1. */
function restored(value: unknown, type: ScalarType): unknown {
  if (Array.isArray(value)) return value.map((item) => restored(item, type));
  if (type === "bool") return value === 0n || value === 1n ? value === 1n : value;
  if (typeof value !== "string") return value;
  if (type === "bytes") return Buffer.from(value, "base64");
  if (type === "ts") return timeOr(value);
  if (!isFloat(type) && !isInteger(type)) return value;
  if (/^-?\d+$/.test(value)) return BigInt(value);
  return /^(NaN|-?Infinity|-?\d+\.\d+)$/.test(value) ? Number(value) : value;
}

function timeOr(text: string): bigint | string {
  const time = parseTime(text);
  return typeof time === "bigint" ? time : text;
}

function parsed(value: ResultValue): unknown {
  try {
    return typeof value === "string" ? parseJson(value) : value;
  } catch (error) {
    if (error instanceof BadRecordError) return value;
    throw error;
  }
}

function readerOf({ type }: ResultColumn): (value: ResultValue) => unknown {
  if (type === undefined) return (value) => value;
  const { scalar, depth } = partsOf(type);
  return (value) => restored(depth > 0 ? parsed(value) : value, scalar);
}

function inferenceOf(columns: readonly ResultColumn[]): ColumnInference {
  const declared = columns.map(({ name, type }) => {
    const { scalar, depth } = partsOf(type ?? "str");
    const wide = isFloat(scalar) ? "f64" : isInteger(scalar) ? "i64" : scalar;
    return [name, { type: wide, depth }] as const;
  });
  return new ColumnInference({ declared: new Map(declared) });
}

function bytesOf(row: readonly ResultValue[]): number {
  return row.reduce<number>((sum, value) => sum + 16 + ((value as string | null)?.length ?? 0), 0);
}

/** The same rows, in pages that are small enough to hold. */
async function* paced(
  pages: AsyncIterable<Selection> | Iterable<Selection>,
  signal: AbortSignal,
): AsyncGenerator<Selection> {
  for await (const { columns, rows } of pages) {
    let [page, bytes]: [(readonly ResultValue[])[], number] = [[], 0];
    for (const row of rows) {
      page.push(row);
      bytes += bytesOf(row);
      if (bytes < TURN_BYTES) continue;
      yield { columns, rows: page };
      [page, bytes] = [[], 0];
      await nextTurn();
      signal.throwIfAborted();
    }
    yield { columns, rows: page };
  }
}

async function writeTable(
  path: string,
  format: OpenTable,
  pages: AsyncIterable<Selection>,
  signal: AbortSignal,
): Promise<WrittenTable> {
  let file: TableFile | undefined;
  try {
    for await (const { columns, rows } of pages) {
      const part = `${path}.${process.pid}.part`;
      file ??= new TableFile(part, format, { own: [], fields: inferenceOf(columns) });
      const readers = columns.map((column) => ({ name: column.name, read: readerOf(column) }));
      for (const row of rows) {
        const values = readers.map(({ name, read }, at) => [name, read(row[at] ?? null)]);
        file.add([Object.fromEntries(values)], bytesOf(row));
      }
    }
    const whole = file as TableFile;
    await whole.end(signal);
    renameSync(whole.path, path);
    return { path, topic: null, rows: whole.rows, bytes: whole.bytes };
  } finally {
    file?.discard();
  }
}

const NOT_IN_PAYLOAD: readonly string[] = ["topic", "time", "time_ns"];

/** A row's message is its `data` if that is JSON, and else its other columns. */
async function* recordsOf(pages: AsyncIterable<Selection>): AsyncGenerator<RawRecord[]> {
  const channels = new Map<string, Channel>();
  for await (const { columns, rows } of pages) {
    const [topicAt = -1, timeAt = -1, nanosAt = -1] = NOT_IN_PAYLOAD.map((wanted) =>
      columns.findIndex(({ name }) => name === wanted),
    );
    const dataAt = columns.findIndex(({ name, holdsJson }) => name === "data" && holdsJson);
    const fields = columns
      .map((column, at) => ({ name: column.name, at, read: readerOf(column) }))
      .filter(({ name }) => !NOT_IN_PAYLOAD.includes(name));
    yield Array.from(rows, (row) => {
      const [topic, time] = [row[topicAt] as string, restored(row[nanosAt] ?? row[timeAt], "ts")];
      if (topicFault(topic) || typeof time !== "bigint") {
        throw new ConfigError("an MCAP file needs a topic and a time in each row: select both");
      }
      const channel = channels.get(topic) ?? { topic, encoding: "json" };
      channels.set(topic, channel);
      const others = (): object =>
        Object.fromEntries(fields.map(({ name, at, read }) => [name, read(row[at] ?? null)]));
      const json = dataAt < 0 ? stringifyJson(others()) : String(row[dataAt]);
      return { channel, time, payload: Buffer.from(json) };
    });
  }
}

export async function writeResult(
  path: string,
  result: AsyncIterable<Selection> | Iterable<Selection>,
  options: OutputOptions,
  signal: AbortSignal,
): Promise<void> {
  const [format, pages] = [await tableFormatOf(path), paced(result, signal)];
  keepHeapSmall();
  const file = await (format
    ? writeTable(path, format, pages, signal)
    : writeMcapFile(path, recordsOf(pages)));
  await syncFolderOf(path);
  await printWritten([file], options);
}
