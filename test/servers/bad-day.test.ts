/** A robot with the defaults of `init`, a dead uplink and a small disk, under a live recording. */

import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { parse, stringify } from "yaml";
import { parseJson } from "../../src/formats/json/json.js";
import { readMcap } from "../blackbox/support.js";
import { driving, during, odometryMessages } from "../rules/support.js";
import { until } from "../support/basics.js";
import { cli, cliPath, startCli } from "../support/cli.js";
import { hasRecordings, recordings, scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { textMessage, writeMcap } from "../support/recordings.js";
import { expectBalanced } from "../support/rig.js";
import { renamedDrive } from "../support/sample-recordings.js";
import { smallDisk } from "../support/small-disk.js";
import { newDomain, shared } from "./zenoh-rig.js";

const HUSKY = ["/husky_velocity_controller/odom", "/imu/data", "/fix"];

/** The Husky's drive, or where that is absent our own, with about the same rate and those topics. */
const huskyOrOwn = async () =>
  hasRecordings
    ? join(recordings, "husky-parking-lot.mcap")
    : renamedDrive({ "/odom": "/wheels", "/tf": HUSKY[0], "/velocity": HUSKY[2] });

async function startRobot(disk, domain) {
  const file = join(scratch(), "dc-engine.yaml");
  await cli(["init", file]);
  const config = parse(readFileSync(file, "utf8"));
  config.shipper.data_dir = join(disk.path, "dc-data");
  config.ros = { endpoint: shared.tcp, domain };
  config.destinations[0].inputs.push("/**");
  config.fleet = {};
  config.captures = [
    { id: "box", config: { topics: ["/odom", ...HUSKY], alerts: ["stuck_robot"] } },
  ];
  const address = `127.0.0.1:${await freePort()}`;
  config.destinations.push({ id: "uplink", kind: "forward", inputs: ["/**"], config: { address } });
  writeFileSync(file, stringify(config));

  const [program, ...enter] = [...disk.enter, process.execPath, cliPath];
  const engine = spawn(program, [...enter, "run", file], { stdio: "ignore" });
  const closed = once(engine, "close");
  onTestFinished(async () => {
    engine.kill("SIGKILL");
    await closed;
  });
  const run = (...args) => promisify(execFile)(program, [...enter, ...args]);
  await run("ready", file);
  return async (...args) => (await run(...args, "--config", file, "--json")).stdout;
}

test("a robot keeps recording, alerting and capturing when its backlog and its disk are full", async () => {
  const [disk, domain] = [await smallDisk("200m"), newDomain()];
  const ask = await startRobot(disk, domain);
  const rowsOf = async (sql) =>
    (await ask("query", sql)).split("\n").filter(Boolean).map(parseJson);
  const play = (path, ...options) =>
    startCli(["play", path, "--endpoint", shared.tcp, "--domain", String(domain), ...options]);
  const husky = await huskyOrOwn();
  const newest =
    "SELECT time FROM _dc_ordered WHERE topic = '/imu/data' ORDER BY rowid DESC LIMIT 1";
  const [ages, freeMiB] = [[], []];
  const watchUntil = (check) =>
    vi.waitFor(
      async () => {
        const [{ time }] = await rowsOf(newest);
        const { bavail, bsize } = statfsSync(disk.outside);
        ages.push(Date.now() - Number(BigInt(time) / 1_000_000n));
        freeMiB.push((bavail * bsize) / 2 ** 20);
        return check();
      },
      { timeout: 400_000, interval: 1000 },
    );

  // The log compresses the Husky's messages so well that they alone take minutes to fill the disk.
  const noise = Array.from({ length: 200 }, (_, n) =>
    textMessage("/noise", n * 10_000_000, randomBytes(24_000).toString("base64")),
  );
  const camera = play(
    await writeMcap(join(scratch(), "noise.mcap"), noise),
    "--loop",
    "--pace",
    "0.6",
  );
  const fast = play(husky, "--loop", "--pace", "25");
  await until(async () => expect(await rowsOf(newest)).toHaveLength(1));
  await watchUntil(async () => {
    const { local, uplink } = JSON.parse(await ask("status")).destinations;
    expect(Math.min(local.expired, uplink.evicted)).toBeGreaterThan(10_000);
  });

  // The robot drives for 25 s, and then stands.
  const samples = [...during(0, 25, driving()), ...during(25, 90, { x: 12.5 })];
  const standstill = await writeMcap(
    join(scratch(), "odom.mcap"),
    await odometryMessages("/odom", samples),
  );
  const beganNs = BigInt(Date.now()) * 1_000_000n;
  // Our own drive's wheels stand after 15 s, and their Alert would share the capture.
  play(husky, "--loop", ...HUSKY.flatMap((topic) => ["--topic", topic]));
  play(standstill);
  for (const { child } of [fast, camera]) child.kill("SIGTERM");
  const report = await watchUntil(async () => {
    const [{ data }] = await rowsOf(`SELECT data FROM records WHERE topic = '/dc/captures'
        AND time > ${beganNs + 30_000_000_000n}`);
    return typeof data === "string" ? parseJson(data) : data;
  });

  const status = JSON.parse(await ask("status"));
  const { local, uplink } = status.destinations;
  const alerts = await rowsOf(
    `SELECT alert_type, status FROM alerts WHERE id = ${report.alert_id}`,
  );
  const messages = await readMcap(
    `/proc/${disk.outside.split("/")[2]}/root${report.local_paths.mcap}`,
  );
  const { topics, truncated } = report;
  console.log({
    newestRowAgeMsMax: Math.max(...ages),
    freeMiBMin: Math.min(...freeMiB),
    ...{ alerts, capture: JSON.stringify({ topics, truncated }), log: status.lanes.default },
    ledger: JSON.stringify({ robot: status.sources.robot, local, uplink }),
  });
  expect(Math.max(...ages)).toBeLessThan(3000);
  expect(Math.min(...freeMiB)).toBeGreaterThan(64);
  expect(alerts).toEqual([{ alert_type: "stuck_robot", status: "open" }]);
  expect(truncated).toEqual([]);
  for (const topic of ["/odom", ...HUSKY]) {
    const own = messages.filter((message) => message.topic === topic);
    expect(own.map(({ sequence }) => sequence - own[0].sequence)).toEqual([...own.keys()]);
    expect(Number(own.at(-1).time - own[0].time) / 1e9).toBeGreaterThan(39);
  }
  expectBalanced(status);
  expect([status.sources.robot.overflow, local.evicted]).toEqual([0, 0]);
  expect(uplink.causes.evicted).toEqual({ min_free: uplink.evicted });
}, 600_000);
