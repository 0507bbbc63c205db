import type { DcRecord } from "../../../record/record.js";
import { BadRecordError } from "../../../support/errors.js";
import type { HttpConfig } from "./config.js";

interface Layout {
  readonly type: string;
  readonly open: string;
  readonly between: string;
  readonly close: string;
}

export const LAYOUTS: Readonly<Record<HttpConfig["body"], Layout>> = {
  array: { type: "application/json", open: "[", between: ",", close: "]" },
  lines: { type: "application/x-ndjson", open: "", between: "\n", close: "\n" },
  object: { type: "application/json", open: "", between: "", close: "" },
};

interface Body {
  readonly records: readonly DcRecord[];
  readonly text: string;
}

/** Throws unless JSON of that many bytes fits a body of its own. */
export function checkSize(jsonBytes: number, { body, max_body }: HttpConfig): void {
  const bytes = LAYOUTS[body].open.length + jsonBytes + LAYOUTS[body].close.length;
  if (bytes <= max_body) return;
  throw new BadRecordError(`its body would have ${bytes} bytes, and max_body is ${max_body}`);
}

/** The Records in order, in as few bodies as `max_body` allows. */
export function* bodiesOf(all: readonly DcRecord[], config: HttpConfig): Generator<Body> {
  const { open, between, close } = LAYOUTS[config.body];
  const emptyBytes = open.length + close.length - between.length;
  let [records, texts, bytes] = [[] as DcRecord[], [] as string[], emptyBytes];
  const body = (): Body => ({ records, text: open + texts.join(between) + close });
  for (const record of all) {
    const json = record.json();
    const added = Buffer.byteLength(json) + between.length;
    if (records.length > 0 && (config.body === "object" || bytes + added > config.max_body)) {
      yield body();
      [records, texts, bytes] = [[], [], emptyBytes];
    }
    records.push(record);
    texts.push(json);
    bytes += added;
  }
  if (records.length > 0) yield body();
}
