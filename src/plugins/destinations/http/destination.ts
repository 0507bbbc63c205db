import type { IncomingHttpHeaders } from "node:http";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { HttpClient } from "../../../protocols/http/client.js";
import type { DcRecord } from "../../../record/record.js";
import type { Clock } from "../../../support/clock.js";
import { BadRecordError } from "../../../support/errors.js";
import {
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
} from "../../api/destination.js";
import { Rejections } from "../rejections.js";
import { type HttpConfig, type HttpInput, httpConfig } from "./config.js";

interface Layout {
  readonly type: string;
  readonly open: string;
  readonly between: string;
  readonly close: string;
}

const LAYOUTS: Readonly<Record<HttpConfig["body"], Layout>> = {
  array: { type: "application/json", open: "[", between: ",", close: "]" },
  lines: { type: "application/x-ndjson", open: "", between: "\n", close: "\n" },
  object: { type: "application/json", open: "", between: "", close: "" },
};

interface Body {
  readonly records: readonly DcRecord[];
  readonly text: string;
}

/** Throws unless JSON of that many bytes fits a body of its own. */
function checkSize(jsonBytes: number, { body, max_body }: HttpConfig): void {
  const bytes = LAYOUTS[body].open.length + jsonBytes + LAYOUTS[body].close.length;
  if (bytes <= max_body) return;
  throw new BadRecordError(`its body would have ${bytes} bytes, and max_body is ${max_body}`);
}

/** The Records in order, in as few bodies as `max_body` allows. */
function* bodiesOf(all: readonly DcRecord[], config: HttpConfig): Generator<Body> {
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

/** A wrong header must not stop delivery for good. */
const WAIT_MS_MAX = 3_600_000;

/** All three forms of an HTTP date are in GMT, though the oldest does not say so. */
function parseDate(text: string): number {
  return Date.parse(text.endsWith("GMT") ? text : `${text} GMT`);
}

/** A date counts from the answer's own `Date`, since a robot's clock may be years off. */
export function retryAfterMs(headers: IncomingHttpHeaders, clock: Clock): number {
  const asked = headers["retry-after"];
  if (!asked) return 0;
  const nowMs = (headers.date && parseDate(headers.date)) || Number(clock.wallNs() / 1_000_000n);
  const waitMs = /^-?[\d.]+$/.test(asked) ? Number(asked) * 1000 : parseDate(asked) - nowMs;
  return waitMs > 0 ? Math.min(waitMs, WAIT_MS_MAX) : 0;
}

const BAD_RECORD_STATUSES: readonly number[] = [400, 413, 422];

/** More than a batch has. A Record that is forgotten is only sent again. */
const TAKEN_MAX = 100_000;

function keyOf({ id, dataset = "" }: DcRecord): string {
  return `${dataset}/${id}`;
}

function create(config: HttpConfig, { clock }: DestinationContext): Destination {
  const { method, headers, compression } = config;
  const client = new HttpClient({ url: new URL(config.url), headers, timeoutMs: config.timeout });
  const bodyHeaders = {
    "content-type": LAYOUTS[config.body].type,
    ...(compression === "gzip" && { "content-encoding": "gzip" }),
  };
  const rejections = new Rejections();
  /**
   * The Records that the server has accepted, of batches that failed midway and will be retried.
   */
  const taken = new Set<string>();

  async function send(text: string, { records, signal, sent }: DestinationBatch): Promise<void> {
    const body = compression === "gzip" ? await promisify(gzip)(text) : Buffer.from(text);
    const answer = await client.request({ method, headers: bodyHeaders, body, signal, sent });
    const { status } = answer;
    if (status >= 200 && status < 300) return rejections.accepted();
    if (BAD_RECORD_STATUSES.includes(status)) {
      throw rejections.errorFor(records, client.describe(answer));
    }
    const advice = "redirects are not followed, so set url to the new address";
    const message = client.describe(status < 400 ? { status, text: advice } : answer);
    throw Object.assign(new Error(message), { retryAfterMs: retryAfterMs(answer.headers, clock) });
  }

  return {
    check: (record) => checkSize(Buffer.byteLength(record.json()), config),
    async write(batch): Promise<void> {
      if (taken.size > TAKEN_MAX) taken.clear();
      const left = batch.records.filter((record) => !taken.has(keyOf(record)));
      for (const { records, text } of bodiesOf(left, config)) {
        await send(text, { ...batch, records: left });
        for (const record of records) taken.add(keyOf(record));
      }
      for (const record of batch.records) taken.delete(keyOf(record));
    },
    close: () => client.close(),
  };
}

export const httpDestination: DestinationDefinition<"http", HttpConfig, HttpInput> =
  defineDestination({
    kind: "http",
    description: "Sends batches of JSON to a URL, at least once.",
    config: httpConfig,
    create,
  });
