/** The robot and all that it talks to. Every connection goes through a relay that can be cut. */
import { appendFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { S3 } from "@aws-sdk/client-s3";
import { onTestFinished } from "vitest";
import { brokerRelay } from "../servers/delivery-rig.js";
import { brokers, kafka, unique, using } from "../servers/kafka-rig.js";
import * as questdb from "../servers/questdb-rig.js";
import { accessKeyId, secretAccessKey } from "../servers/s3-rig.js";
import { tcpRelay } from "../servers/tcp-relay.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { smallDisk } from "../support/small-disk.js";
import { robotOn } from "./robot.js";
import { ownPostgres, ownRouter, ownS3 } from "./servers.js";

/** No store takes it. It is in the history, and in the backlog of the Destination `DEAD`. */
export const CAMERA = { source: "camera", topic: "/camera" };
export const DEAD = "dead";
export const STORED_TOPICS = ["/live", "/dds/**", "/sent", "/named", "/dropped", "/dc/files"];

function configOf({ disk, links, forwardPort, topic, table }) {
  const [timeout, retry] = ["8s", { min_backoff: "100ms", max_backoff: "2s" }];
  const s3 = {
    ...{ endpoint: `http://${links.s3.address}`, timeout },
    ...{ access_key_id: accessKeyId, secret_access_key: secretAccessKey },
  };
  const stores = {
    postgres: { url: `postgres://postgres@${links.postgres.address}/postgres`, timeout },
    s3: { ...s3, bucket: "records", batch: { max_age: "2s" } },
    ...(table && { questdb: { url: `http://${links.questdb.address}`, table, timeout } }),
    ...(topic && { kafka: { brokers: links.kafka.address, topic, timeout } }),
    file: { path: join(disk.path, "records.jsonl") },
    sqlite: {},
  };
  const files = { ...s3, bucket: "files", roots: ["named", "dropped"], delete_when_sent: true };
  const ros = { endpoint: `tcp/${links.router.address}`, topics: [{ name: "/live" }] };
  return {
    origin: "r17",
    shipper: {
      ...{ mode: "child", data_dir: join(disk.path, "data"), heartbeat_timeout: "15s" },
      ...{ max_size: "32MiB", min_free: "16MiB", retry },
    },
    uploader: { multipart_threshold: "5MiB", part_size: "5MiB", quiet_period: "200ms", retry },
    sources: [
      { id: "ros", kind: "ros2_live", config: ros },
      { id: "senders", kind: "forward", config: { listen: `127.0.0.1:${forwardPort}` } },
      {
        ...{ id: "folder", kind: "directory" },
        config: { path: "dropped", topic: "/dropped", quiet_time: "1s" },
      },
    ],
    destinations: [
      ...Object.entries(stores).map(([id, config]) => ({
        id,
        kind: id,
        inputs: STORED_TOPICS,
        config,
      })),
      {
        id: "uploads",
        kind: "s3",
        receives: "files",
        inputs: ["/named", "/dropped"],
        config: files,
      },
    ],
  };
}

/** Records from 1970 would be past any retention at once. */
async function lastingTopic() {
  const topic = unique();
  const topics = [{ topic, configEntries: [{ name: "retention.ms", value: "-1" }] }];
  await using(kafka.admin(), (admin) => admin.createTopics({ topics, waitForLeaders: false }));
  onTestFinished(() => using(kafka.admin(), (admin) => admin.deleteTopics({ topics: [topic] })));
  return topic;
}

async function clientOf({ port }) {
  const [endpoint, credentials] = [`http://127.0.0.1:${port}`, { accessKeyId, secretAccessKey }];
  const client = new S3({ endpoint, credentials, region: "us-east-1", forcePathStyle: true });
  onTestFinished(() => client.destroy());
  for (const Bucket of ["records", "files"]) await client.createBucket({ Bucket });
  return client;
}

/**
 * `sharedStores` adds QuestDB and Kafka. The engine's log also goes to `logFile`, if given.
 *
 * Each of `partMakers` may add to the configuration, the servers, the links and the publishers. The part
 * that it gives may have `faults`, and the steps `start`, `quiet` (after the faults), `readStore` and `audit`.
 */
export async function buildWorld({ logFile, sharedStores, partMakers = [] }) {
  const [dir, disk] = [scratch(), await smallDisk("256m")];
  const table = sharedStores && questdb.scratchTable();
  const starting = [ownPostgres(), ownS3(), ownRouter(), sharedStores && lastingTopic()];
  // What has started must be known by the time that a failure ends the test.
  await Promise.allSettled(starting);
  const [postgres, s3, router, topic] = await Promise.all(starting);
  const links = {
    postgres: await tcpRelay(postgres.port),
    s3: await tcpRelay(s3.port),
    router: await tcpRelay(router.port),
    ...(sharedStores && {
      questdb: await tcpRelay(questdb.port),
      kafka: await brokerRelay(brokers),
    }),
  };
  for (const name of ["named", "dropped"]) mkdirSync(join(dir, name));
  const places = { dir, disk, links, topic, table, forwardPort: await freePort() };
  const startMs = performance.now();
  const seconds = () => (performance.now() - startMs) / 1000;
  const note = (line) => logFile && appendFileSync(logFile, `${seconds().toFixed(1)} ${line}\n`);
  const logged = [];
  const [config, servers, publishers, parts] = [configOf(places), { postgres, s3, router }, [], []];
  for (const make of partMakers)
    parts.push(await make({ config, servers, links, publishers, note }));
  const robot = robotOn(disk, dir, config, (line) => {
    logged.push({ atS: seconds(), line });
    note(line);
  });
  return {
    ...places,
    servers,
    publishers,
    parts,
    s3: await clientOf(s3),
    robot,
    logged,
    seconds,
    note,
  };
}
