import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import pg from "pg";
import { expect, onTestFailed, onTestFinished, vi } from "vitest";
import { parse, stringify } from "yaml";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { run, setting } from "./delivery-rig.js";
import { brokers, kafka, unique, using } from "./kafka-rig.js";
import { serverUrl } from "./postgres-rig.js";
import { column, port, scratchTable } from "./questdb-rig.js";

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

export const shipped = parse(readFileSync(pathOf("../../config/fleet.yaml"), "utf8"));

export const eventually = (check) => vi.waitFor(check, { timeout: 50_000, interval: 100 });

async function postgres(database, text) {
  const client = new pg.Client({ connectionString: new URL(`/${database}`, serverUrl).href });
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}

/** Sends `{ key, value }` with librdkafka, whose partitioner is not that of the Java client. */
export async function produce(topic, messages, options = {}) {
  const file = join(scratch(), "messages.json");
  const hex = (bytes) => (bytes == null ? null : Buffer.from(bytes).toString("hex"));
  const all = messages.map((one) => ({ ...one, key: hex(one.key), value: hex(one.value) }));
  writeFileSync(file, JSON.stringify({ brokers, topic, messages: all, ...options }));
  await run(setting("DC_TEST_PYTHON"), [pathOf("producer.py"), file]);
}

export async function committed(groupId, topic) {
  const [{ partitions }] = await using(kafka.admin(), (admin) =>
    admin.fetchOffsets({ groupId, topics: [topic] }),
  );
  return partitions.reduce((sum, { offset }) => sum + Math.max(0, Number(offset)), 0);
}

export async function expectMembers(groupId, count) {
  const { groups } = await using(kafka.admin(), (admin) => admin.describeGroups([groupId]));
  expect([groups[0].state, groups[0].members.length]).toEqual(["Stable", count]);
}

/** As Python's json.dumps writes a reading, `ms` after 1970. */
export function reading(robot, ms, { x = 0, ...rest } = {}) {
  const message = {
    robot_id: robot,
    timestamp: new Date(ms).toISOString().replace("Z", "000+00:00"),
    position: { x, y: 2, z: 0 },
    orientation: { x: 0, y: 0, z: 0, w: 1 },
    linear_velocity: { x: 0.25, y: 0 },
    angular_velocity_z: 0.5,
    ...rest,
  };
  return {
    key: robot,
    value: JSON.stringify(message, null, 1).replace(/,\n */g, ", ").replace(/\n */g, ""),
  };
}

/** A fleet file with topics, groups, tables and a database of the calling test's own. */
export async function fleetOnServers(keys = shipped, variables = {}) {
  const name = unique();
  await postgres("postgres", `CREATE DATABASE ${name}`);
  onTestFinished(() => postgres("postgres", `DROP DATABASE ${name} WITH (FORCE)`));
  const [odom, events] = [scratchTable(`${name}_odom`), scratchTable(`${name}_alerts`)];
  const [storage, detection, dlq] = [`${name}_storage`, `${name}_detection`, `${name}_dlq`];
  const cwd = scratch();
  const file = {
    ...keys,
    kafka: {
      odom_topic: name,
      dlq_topic: dlq,
      storage_group: storage,
      detection_group: detection,
      ...keys.kafka,
    },
    questdb: { odom_table: odom, alerts_table: events },
  };
  writeFileSync(join(cwd, "fleet.yaml"), stringify(file));
  const env = {
    ...{ KAFKA_BOOTSTRAP: brokers, QUESTDB_HOST: "127.0.0.1", QUESTDB_HTTP_PORT: port },
    ...{ PG_HOST: serverUrl.hostname, PG_PORT: serverUrl.port, PG_USER: serverUrl.username },
    ...{ PG_DATABASE: name, ...variables },
  };
  const where = { cwd, env };
  return {
    ...{ topic: name, dlq, storage, detection, odom, events, where },
    sql: (text) => postgres(name, text),
    rows: async () => Number((await column(`SELECT count() FROM ${odom}`))[0]),
    json: async (...args) => jsonLines((await cli([...args, "--json"], where)).stdout),
    start(roles, folder = unique(), ...flags) {
      const started = startCli(
        ["run", "fleet.yaml", "--role", roles, "--data-dir", folder, ...flags],
        where,
      );
      onTestFailed(() => console.error(`run --role ${roles}:\n${started.output.stderr}`));
      const stop = () => {
        started.child.kill("SIGTERM");
        return started.ended;
      };
      return { ...started, folder, stop };
    },
  };
}
