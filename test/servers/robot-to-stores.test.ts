import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { askControl } from "../../src/protocols/local/control.js";
import { cli, startCli } from "../support/cli.js";
import { hasRecordings, recordings, scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { textMessages, writeMcap } from "../support/recordings.js";
import { expectBalanced } from "../support/rig.js";
import { services } from "./delivery-rig.js";
import { brokers, messagesOf, newTopic } from "./kafka-rig.js";
import { database } from "./postgres-rig.js";
import * as questdb from "./questdb-rig.js";
import { newBucket } from "./s3-rig.js";

const COUNT = 16_806;
const withIdleTimeout = (check) => vi.waitFor(check, { timeout: 180_000, interval: 100 });

/** The Husky's drive, or where that is absent as many messages over the same 395 s. */
async function recordingIn(dir) {
  if (hasRecordings) return join(recordings, "husky-parking-lot.mcap");
  await writeMcap(join(dir, "run.mcap"), textMessages(COUNT, { step: 23_500_000n }));
  return join(dir, "run.mcap");
}

function engineProcess(dir, name, config) {
  const file = join(dir, `${name}.yaml`);
  const shipper = { data_dir: name, retry: { min_backoff: "100ms", max_backoff: "1s" } };
  writeFileSync(file, JSON.stringify({ origin: name, shipper, ...config }));
  const process = {
    running: startCli(["run", file]),
    status: async () => (await askControl(join(dir, name), { command: "status" })).result,
    async restart() {
      process.running.child.kill("SIGKILL");
      await process.running.ended;
      process.running = startCli(["run", file]);
    },
  };
  return process;
}

test("a recording goes from a robot to four stores while every process and server is killed in turn", async () => {
  const dir = scratch();
  const [postgres, bucket, topic, table] = [
    await database(),
    await newBucket(),
    await newTopic(),
    questdb.scratchTable(),
  ];
  const [address, path] = [`127.0.0.1:${await freePort()}`, await recordingIn(dir)];
  const stores = {
    postgres: { url: postgres.url },
    s3: { ...bucket.config, batch: { max_age: "1s" } },
    kafka: { brokers, topic },
    questdb: { url: questdb.url, table },
  };
  const server = engineProcess(dir, "server", {
    sources: [{ id: "robots", kind: "forward", config: { listen: address } }],
    destinations: Object.entries(stores).map(([kind, config]) => ({
      id: kind,
      kind,
      inputs: ["/**"],
      config,
    })),
  });
  const robot = engineProcess(dir, "robot", {
    sources: [{ id: "bag", kind: "mcap", config: { paths: [path], pace: 12 } }],
    destinations: [{ id: "uplink", kind: "forward", inputs: ["/**"], config: { address } }],
  });

  const reaches = (id, count) =>
    withIdleTimeout(async () => {
      const status = await server.status();
      expectBalanced(status);
      expect(status.destinations[id].delivered).toBeGreaterThanOrEqual(count);
    });
  await reaches("postgres", 1000);
  await robot.restart();
  await reaches("postgres", 2500);
  await server.restart();
  const restarts = [];
  for (const [index, name] of ["kafka", "questdb", "s3", "postgres"].entries()) {
    await reaches(name, 4000 + 1500 * index);
    await services("kill", name);
    restarts.push(services("start", name));
  }
  await server.restart();
  await Promise.all(restarts);
  expect((await robot.running.ended).code).toBe(0);
  for (const name of Object.keys(stores)) await reaches(name, COUNT);

  await cli(["replay", path, "--data-dir", join(dir, "reference")]);
  const { stdout } = await cli([
    "query",
    "--json",
    "--data-dir",
    join(dir, "reference"),
    "SELECT id || ' ' || time AS key FROM records",
  ]);
  const expected = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).key)
    .sort();
  const keysOf = (rows) => rows.map(({ id, time }) => `${id} ${time}`).sort();
  const inKafka = (await messagesOf(topic)).map(({ value }) =>
    /^{"id":"([^"]+)".*?"time":(\d+)/.exec(value).slice(1).join(" "),
  );
  expect(expected).toHaveLength(COUNT);
  expect(keysOf(await postgres.sql("SELECT id, time FROM records WHERE origin = 'robot'"))).toEqual(
    expected,
  );
  expect(keysOf(await bucket.records())).toEqual(expected);
  expect(keysOf(await questdb.sql(`SELECT id, time::long AS time FROM ${table}`))).toEqual(
    expected,
  );
  expect([...new Set(inKafka)].sort()).toEqual(expected);
  expect((await server.status()).sources.robots.origins.robot.accepted).toBe(COUNT);
}, 400_000);
