/** Reads every store back, and compares it with what was sent and with the Ledger. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { gunzipSync } from "node:zlib";
import { paginateListObjectsV2 } from "@aws-sdk/client-s3";
import { storedRecord } from "../servers/delivery-rig.js";
import { messagesOf } from "../servers/kafka-rig.js";
import * as questdb from "../servers/questdb-rig.js";
import { digest, SENT_TIME_S } from "./traffic.js";

const linesOf = (text) => text.split("\n").slice(0, -1).map(storedRecord);
const countOf = (values, holds) => [...values].filter(holds).length;

async function objectsOf(client, Bucket, read) {
  const objects = new Map();
  for await (const { Contents = [] } of paginateListObjectsV2({ client }, { Bucket })) {
    for (const { Key } of Contents) {
      const { Body } = await client.getObject({ Bucket, Key });
      objects.set(Key, read(await Body.transformToByteArray()));
    }
  }
  return objects;
}

async function readStores({ servers, s3, disk, robot, table, topic, parts }) {
  const ofRow = (row) => storedRecord(`{"time":${row.time},"data":${row.data}}`);
  const ofRows = (rows) => rows.map((row) => ({ ...row, ...ofRow(row) }));
  const select = (time, data, from) => `SELECT id, topic, ${time}, ${data} FROM ${from}`;
  const objects = await objectsOf(s3, "records", (bytes) => linesOf(String(gunzipSync(bytes))));
  const others = await Promise.all(parts.map((part) => part.readStore?.()));
  return {
    ...Object.assign({}, ...others),
    file: linesOf(readFileSync(join(disk.outside, "records.jsonl"), "utf8")),
    sqlite: linesOf(await robot.command("query", select("time", "data", "records"))),
    postgres: ofRows(await servers.postgres.sql(select("time", "data::text", "records"))),
    s3: [...objects.values()].flat(),
    ...(table && {
      questdb: ofRows(await questdb.sql(select("time::long AS time", "data", table))),
    }),
    ...(topic && { kafka: (await messagesOf(topic)).map(({ value }) => storedRecord(value)) }),
  };
}

/** What a Record is to its sender, whatever id it was given. */
function identityOf({ id, topic, data }) {
  if (topic === "/live" || topic.startsWith("/dds/")) return `${topic} ${data.data}`;
  if (topic === "/dropped") return `dropped ${data.path}`;
  return topic === "/dc/files" ? id : `sent ${data.key}`;
}

function auditStore(records, reference, { frames }, publishers) {
  const stored = new Map(records.map((record) => [identityOf(record), record]));
  const valuesOf = (some) => some.flatMap(({ values }) => values);
  const sent = new Map(valuesOf(frames).map((value) => [value.key, value]));
  const acknowledged = valuesOf(frames.filter((frame) => frame.acknowledged));
  const essence = ({ id, topic, time, data } = {}) => ({ id, topic, time, data });
  function isAsSent({ topic, time, data }) {
    const publisher = publishers.find((one) => one.topic === topic);
    if (publisher) return Number(data.data) >= 1 && Number(data.data) <= publisher.published;
    if (topic !== "/sent" && topic !== "/named") return true;
    return time === BigInt(SENT_TIME_S) * 10n ** 9n && isDeepStrictEqual(data, sent.get(data.key));
  }
  const isIntact = (record) =>
    isAsSent(record) &&
    isDeepStrictEqual(essence(record), essence(reference.get(identityOf(record))));
  return {
    stored: stored.size,
    acknowledged: acknowledged.length,
    lost: countOf(acknowledged, ({ key }) => !stored.has(`sent ${key}`)),
    changed: countOf(records, (record) => !isIntact(record)),
    twice: records.length - stored.size,
  };
}

function auditLive(records, { topic, published }, { overflow, gaps }) {
  const numbers = records.filter((one) => one.topic === topic).map(({ data }) => +data.data);
  // What was published before the first message that the engine saw is no gap.
  const since = published - numbers.reduce((min, number) => Math.min(min, number)) + 1;
  const unaccounted = since - numbers.length - gaps - overflow;
  return { published: since, stored: numbers.length, gaps, overflow, unaccounted };
}

/** A File is owed once it is in the watched folder, or a Record that names it is stored. */
async function auditFiles({ s3, dir }, records, { files }) {
  const objects = await objectsOf(s3, "files", digest);
  const named = new Set(records.map(({ data }) => data.local_paths?.file));
  const owed = [...files].filter(([, { folder, path }]) => folder === "dropped" || named.has(path));
  const outcomes = records
    .filter(({ data }) => data.kind === "file_status")
    .map(({ data }) => data);
  const reported = new Set(
    outcomes.filter((data) => data.uploaded).map((data) => data.remote_path),
  );
  return {
    owed: owed.length,
    arrived: objects.size,
    lost: countOf(owed, ([key]) => !objects.has(key)),
    changed: [...objects].flatMap(([key, found]) => (files.get(key)?.digest === found ? [] : key)),
    unreported: countOf(owed, ([key]) => !reported.has(`s3://files/${key}`)),
    undeleted: countOf(owed, ([, { path }]) => existsSync(join(dir, path))),
  };
}

export async function audit(world, traffic, status) {
  const stores = await readStores(world);
  const reference = new Map(stores.file.map((record) => [identityOf(record), record]));
  const rows = Object.entries(stores).map(([id, records]) => [
    id,
    {
      ledger: status.destinations[id].delivered,
      expired: status.destinations[id].expired,
      ...auditStore(records, reference, traffic, world.publishers),
    },
  ]);
  const live = world.publishers.map((one) => [
    one.topic,
    auditLive(stores.file, one, status.sources[one.source]),
  ]);
  const ofParts = [];
  for (const part of world.parts)
    ofParts.push(await part.audit?.({ world, status, records: stores.file }));
  return {
    ...Object.assign({}, ...ofParts),
    stores: Object.fromEntries(rows),
    live: Object.fromEntries(live),
    files: await auditFiles(world, stores.file, traffic),
  };
}
