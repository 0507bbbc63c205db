/** QuestDB's line protocol, as text: `table column=value,column=value nanoseconds`. */
import { BadRecordError } from "../record/errors.js";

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

const NEEDS_CARE = /["\\\n\r\ud800-\udfff]/;

function integerText(value: IlpValue, name: string, suffix: string): string {
  if (value !== LONG_NULL) return `${value}${suffix}`;
  throw new BadRecordError(`"${name}" is ${value}, which QuestDB would read as NULL`);
}

function stringText(value: string, name: string): string {
  if (!NEEDS_CARE.test(value)) return `"${value}"`;
  if (!value.isWellFormed()) {
    throw new BadRecordError(`"${name}" has a lone surrogate, which QuestDB's text cannot hold`);
  }
  return `"${value.replace(/["\\\n\r]/g, "\\$&")}"`;
}

function valueText({ name, type }: IlpColumn, value: IlpValue): string {
  switch (type) {
    case "VARCHAR":
      return stringText(value as string, name);
    case "LONG":
      return integerText(value, name, "i");
    case "TIMESTAMP_NS":
      return integerText(value, name, "n");
    case "DECIMAL(20,0)":
      return `${value}d`;
    case "BOOLEAN":
      return value ? "t" : "f";
    case "DOUBLE":
      return String(value);
  }
}

/**
 * Makes the writer of one table's lines. Text always goes as a
 * quoted string, which a SYMBOL column takes too. The writer throws `BadRecordError`.
 */
export function lineWriter(
  table: string,
  columns: readonly IlpColumn[],
): (values: readonly IlpValue[], time: bigint) => string {
  const head = table.replaceAll(" ", "\\ ");
  const keys = columns.map(({ name }) => `${name.replace(/[ =]/g, "\\$&")}=`);
  const [firstKeys, laterKeys] = [
    keys.map((key) => `${head} ${key}`),
    keys.map((key) => `,${key}`),
  ];
  return (values, time) => {
    if (time < 0n || time > TIME_MAX) {
      throw new BadRecordError(`the time ${time} is outside QuestDB's years, 1970 to 2261`);
    }
    let line = "";
    for (let at = 0; at < columns.length; at++) {
      const value = values[at] ?? null;
      if (value === null) continue;
      line +=
        (line === "" ? firstKeys : laterKeys)[at] + valueText(columns[at] as IlpColumn, value);
    }
    if (line === "") throw new BadRecordError("QuestDB takes no row whose values are all NULL");
    return `${line} ${time}\n`;
  };
}
