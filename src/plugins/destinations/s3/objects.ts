/** Which objects a batch becomes, and what they hold. */
import { createHash } from "node:crypto";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { timeJson } from "../../../formats/json/record.js";
import { RecordView } from "../../../formats/record-view.js";
import type { Channel, DcRecord } from "../../../record/record.js";
import { schemaId } from "../../../record/schema-id.js";

/** MinIO allows 255 bytes a part. Three such names and the longest prefix stay under 1,024. */
const NAME_LENGTH_MAX = 200;

/** Text goes to zlib in pieces of about this size, as each call crosses to another thread. */
const PIECE_LENGTH: number = 64 * 1024;

/** On JSON full of numbers, zlib's default of 6 takes twice the CPU for nearly the same size. */
const GZIP_LEVEL = 4;

const NS_PER_DAY = 86_400_000_000_000n;

/** What makes a batch's keys its own. It is durable before the first upload. */
export type BatchName = {
  /** A batch that an earlier release began is of format 1, and keeps the keys that it had. */
  readonly format: 1 | 2;
  /** The UTC time of the first attempt, so that a listing follows the log. */
  readonly stamp: string;
  /** Random, since robots, their clones and their Destinations can have all else in common. */
  readonly nonce: string;
  /** A retry keeps it, even if the configuration has changed since. By default, JSON lines. */
  readonly encoding?: "jsonl" | "parquet";
};

interface Partition {
  readonly key: string;
  readonly records: DcRecord[];
}

function digestOf(parts: readonly unknown[], length: number): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, length);
}

/** Percent-encoded, which is how readers of Hive's layout expect a value. */
function escaped(name: string): string {
  const whole = name.replace(/[^\w.-]+/g, (run) =>
    Buffer.from(run).toString("hex").toUpperCase().replace(/../g, "%$&"),
  );
  if (whole.length <= NAME_LENGTH_MAX) return whole;
  const mark = `~${digestOf([name], 16)}`;
  let end = NAME_LENGTH_MAX - mark.length;
  // Back to where a character starts: not inside an escape, nor at a UTF-8 continuation byte.
  while (whole.slice(end - 2, end).includes("%") || /^%[89AB]/.test(whole.slice(end))) end--;
  return whole.slice(0, end) + mark;
}

/**
 * The key names the object's first Record, its last Record and their count. So a retry that has
 * lost Records to damage or eviction gets a new key, and does not replace the complete object.
 */
function keyOf(records: readonly DcRecord[], name: BatchName): string {
  const { id, origin, topic, dataset, time } = records[0] as DcRecord;
  const table = dataset === undefined ? "records" : `datasets/${escaped(dataset)}`;
  const date = timeJson(time, "iso8601").slice(1, 11);
  const extent = name.format === 1 ? [] : [records.at(-1)?.id, records.length];
  const digest = digestOf([name.nonce, id, origin, topic, dataset, ...extent], 32);
  const file = `${name.stamp}-${digest}.${name.encoding === "parquet" ? "parquet" : "jsonl.gz"}`;
  return `${table}/origin=${escaped(origin)}/topic=${escaped(topic)}/date=${date}/${file}`;
}

const typeKeys = new WeakMap<Channel, string>();

/** A Parquet object has one set of columns, so a topic's types go into separate ones. */
function typeKeyOf(record: DcRecord): string {
  if (record.dataset !== undefined) return "";
  const { channel } = RecordView.rawOf(record);
  const key =
    typeKeys.get(channel) ?? `${channel.encoding} ${channel.schema && schemaId(channel.schema)}`;
  typeKeys.set(channel, key);
  return key;
}

/** The same Records and name always give the same keys. */
export function partitionsOf(records: readonly DcRecord[], name: BatchName): Partition[] {
  const partitions = new Map<string, DcRecord[]>();
  for (const record of records) {
    const { origin, topic, dataset = "", time } = record;
    const day = (time < 0n ? time - NS_PER_DAY + 1n : time) / NS_PER_DAY;
    const type = name.encoding === "parquet" ? typeKeyOf(record) : "";
    const place = `${day} ${type} ${dataset} ${origin.length} ${origin}${topic}`;
    const partition = partitions.get(place);
    if (partition) partition.push(record);
    else partitions.set(place, [record]);
  }
  return Array.from(partitions.values(), (own) => ({ key: keyOf(own, name), records: own }));
}

function* linesOf(records: readonly DcRecord[]): Generator<string> {
  let text = "";
  for (const record of records) {
    text += `${record.json()}\n`;
    if (text.length < PIECE_LENGTH) continue;
    yield text;
    text = "";
  }
  if (text !== "") yield text;
}

export async function gzippedLines(records: readonly DcRecord[]): Promise<Buffer[]> {
  const body: Buffer[] = [];
  await pipeline(linesOf(records), createGzip({ level: GZIP_LEVEL }), async (pieces) => {
    // A copy, or each small object would keep the whole of zlib's output buffer.
    for await (const piece of pieces) body.push(Buffer.from(piece));
  });
  return body;
}
