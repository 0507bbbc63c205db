import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { HttpClient } from "../../../protocols/http/client.js";
import type { DcRecord } from "../../../record/record.js";
import {
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
} from "../../api/destination.js";
import { Rejections } from "../rejections.js";
import { bodiesOf, checkSize, LAYOUTS } from "./bodies.js";
import { type HttpConfig, type HttpInput, httpConfig } from "./config.js";
import { retryAfterMs } from "./retry-after.js";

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
