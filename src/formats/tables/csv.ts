/** Writes a table as RFC 4180's CSV, in UTF-8. */

import { bufferOf } from "../../support/bytes.js";
import { stringifyJson } from "../json/json.js";
import { JsonText } from "../json/text.js";
import {
  type CellType,
  type Getter,
  getterOf,
  nanosOf,
  type Row,
  type Sink,
  type TableColumn,
  type TableWriter,
} from "./columns.js";

const WRITE_BYTES: number = 64 * 1024;

/** What a spreadsheet would evaluate, even in quotes. The last four are the full-width forms. */
const FORMULA = /^(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])/;

/** Always in quotes, so that an empty text differs from a null. */
function textCell(text: string): string {
  return `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

type CellWriter = (value: unknown, out: JsonText) => void;

function scalarWriter(type: CellType): CellWriter {
  switch (type) {
    case "str":
      return (value, out) => out.json(textCell(String(value)));
    case "json":
      return (value, out) => out.json(textCell(stringifyJson(value)));
    case "bytes":
      // Base64 may start with `+`, but cannot call a function, and a `'` would spoil it.
      return (value, out) => out.json(`"${bufferOf(value as Uint8Array).toString("base64")}"`);
    case "ts":
    case "duration":
      return (value, out) => out.ascii(String(nanosOf(value)));
    default:
      return (value, out) =>
        Number.isFinite(value) ? out.number(value as number) : out.ascii(String(value));
  }
}

/** A list is JSON. */
function listWriter(type: CellType, getters: readonly Getter[]): CellWriter {
  const isTime = type === "ts" || type === "duration";
  const pick = (value: unknown, depth: number): unknown => {
    if (value === null || value === undefined) return null;
    const getter = getters[depth];
    if (getter) return Array.from(value as unknown[], (item) => pick(getter(item), depth + 1));
    return isTime ? nanosOf(value) : value;
  };
  return (value, out) => out.json(textCell(stringifyJson(pick(value, 0))));
}

export class CsvWriter implements TableWriter {
  readonly #cells: readonly { readonly get: Getter; readonly write: CellWriter }[];
  readonly #sink: Sink;
  readonly #out = new JsonText(2 * WRITE_BYTES);

  constructor(columns: readonly TableColumn[], sink: Sink) {
    this.#sink = sink;
    this.#cells = columns.map(({ type, paths }) => {
      const [get, ...inner] = paths.map(getterOf) as [Getter, ...Getter[]];
      return { get, write: inner.length > 0 ? listWriter(type, inner) : scalarWriter(type) };
    });
    this.#out.json(`${columns.map(({ name }) => textCell(name)).join(",")}\n`);
  }

  get heldBytes(): number {
    return this.#out.length;
  }

  add(row: Row): void {
    const out = this.#out;
    const start = out.length;
    for (const { get, write } of this.#cells) {
      const value = get(row);
      if (value !== null && value !== undefined) write(value, out);
      out.ascii(",");
    }
    out.length--;
    // Readers skip an empty line.
    out.ascii(out.length === start ? '""\n' : "\n");
    if (out.length >= WRITE_BYTES) this.flush();
  }

  flush(): void {
    this.#sink(Buffer.from(this.#out.bytes.subarray(0, this.#out.length)));
    this.#out.clear();
  }

  end(): void {
    this.flush();
  }
}
