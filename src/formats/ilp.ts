/** QuestDB's line protocol: `table column=value,column=value nanoseconds`. */
import { BadRecordError } from "../support/errors.js";
import { type JsonText, pieceOf } from "./json/text.js";

/** Each is the name of the column type that holds such values. */
export type IlpType = "BOOLEAN" | "LONG" | "DECIMAL(20,0)" | "DOUBLE" | "TIMESTAMP_NS" | "VARCHAR";

export interface IlpColumn {
  readonly name: string;
  readonly type: IlpType;
}

/** Null leaves the column out. Integers may be bigints. */
export type IlpValue = null | boolean | number | bigint | string;

/** The end of the year 2261. */
const TIME_MAX = 9_214_646_399_999_999_999n;

/** QuestDB's NULL among 64-bit integers. */
const LONG_NULL: bigint = -(2n ** 63n);

/** What QuestDB refuses in a column's name. */
export const FORBIDDEN_IN_NAMES: RegExp = /[?.,'"\\/:()+\-*%~\p{Cc}\ufeff]/gu;

/** ASCII that needs no escape. Longer text is faster to convert in one call. */
const SHORT_AND_PLAIN = /^[ !#-[\]-~]{0,64}$/;

function integerText(value: IlpValue, name: string, suffix: string): string {
  if (value !== LONG_NULL) return `${value}${suffix}`;
  throw new BadRecordError(`"${name}" is ${value}, which QuestDB would read as NULL`);
}

function writeText(value: string, name: string, out: JsonText): void {
  if (SHORT_AND_PLAIN.test(value)) {
    out.ascii('"');
    out.ascii(value);
    out.ascii('"');
  } else if (value.isWellFormed()) out.json(`"${value.replace(/["\\\n\r]/g, "\\$&")}"`);
  else throw new BadRecordError(`"${name}" has a lone surrogate, which QuestDB's text cannot hold`);
}

function writeValue({ name, type }: IlpColumn, value: IlpValue, out: JsonText): void {
  if (type === "DOUBLE" && Number.isFinite(value)) out.number(value as number);
  else if (type === "DOUBLE") out.ascii(String(value));
  else if (type === "VARCHAR") writeText(value as string, name, out);
  else if (type === "BOOLEAN") out.ascii(value ? "t" : "f");
  else if (type === "DECIMAL(20,0)") out.ascii(`${value}d`);
  else out.ascii(integerText(value, name, type === "LONG" ? "i" : "n"));
}

/** Throws `BadRecordError`, and then leaves a part of the line. */
type LineWriter = (values: readonly IlpValue[], time: bigint, out: JsonText) => void;

/** Text always goes as a quoted string, which a SYMBOL column takes too. */
export function lineWriter(table: string, columns: readonly IlpColumn[]): LineWriter {
  const head = table.replaceAll(" ", "\\ ");
  const slots = columns.map((column) => {
    const key = `${column.name.replace(/[ =]/g, "\\$&")}=`;
    return { column, firstKey: pieceOf(`${head} ${key}`), laterKey: pieceOf(`,${key}`) };
  });
  return (values, time, out) => {
    if (time < 0n || time > TIME_MAX) {
      throw new BadRecordError(`the time ${time} is outside QuestDB's years, 1970 to 2261`);
    }
    const start = out.length;
    let at = 0;
    for (const { column, firstKey, laterKey } of slots) {
      const value = values[at++] ?? null;
      if (value === null) continue;
      out.piece(out.length === start ? firstKey : laterKey);
      writeValue(column, value, out);
    }
    if (out.length === start) {
      throw new BadRecordError("QuestDB takes no row whose values are all NULL");
    }
    out.ascii(" ");
    out.int64(time);
    out.ascii("\n");
  };
}
