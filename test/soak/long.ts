/** The soak, which main.ts starts. test/README.md has the method. */
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject, onTestFinished, test, vi } from "vitest";
import { diceOf } from "../chaos/dice.js";
import { pathOf, startIn, twoHosts } from "../servers/dds-rig.js";
import { scratch } from "../support/files.js";
import { rosPython } from "../support/host.js";
import { expectBalanced } from "../support/rig.js";
import { oneMinute } from "./activity.js";
import { ROBOT, robotConfig, serverConfig } from "./configs.js";
import { commandIn, startEngine } from "./engine.js";
import { flatnessOf } from "./flatness.js";

const { minutes, seed, logFile } = inject("options");

const SAMPLE_MS = 5000;
const ENGINES = ["robot", "server"];

const until = (check) => vi.waitFor(check, { timeout: 120_000, interval: 1000 });
const ledgerOf = async (engine) => (await engine.ask("/api/pipeline")).ledger;
const note = (line) => logFile && appendFileSync(logFile, `${line}\n`);

async function startWorld() {
  const [serverHost, robotHost] = await twoHosts();
  const [serverDir, robotDir] = [scratch(), scratch()];
  const [{ token }] = await commandIn(serverHost, serverDir, "enroll", ROBOT);
  const noteOf = (engine) => (line) => note(`${engine} ${line}`);
  const server = startEngine(serverHost, serverDir, serverConfig(minutes), noteOf("server"));
  const robot = startEngine(robotHost, robotDir, robotConfig(minutes, token), noteOf("robot"));
  const node = startIn(robotHost, rosPython("jazzy"), [pathOf("../soak/robot-node.py")]);
  await until(async () => {
    expect((await ledgerOf(robot)).sources.ros.accepted, node.output.stderr).toBeGreaterThan(0);
    expect((await ledgerOf(server)).sources.ingest.accepted).toBeGreaterThan(0);
  });
  // The first export and the first fetch reach back this far.
  await sleep(15_000);
  return { robotHost, robot, server, node };
}

function startSampling(world) {
  const samples = [];
  let isOn = true;
  async function sample() {
    const entry = { atMs: Date.now() };
    for (const name of ENGINES) {
      expect(world[name].isRunning(), `the ${name}'s engine runs`).toBe(true);
      expectBalanced(await ledgerOf(world[name]));
      entry[name] = world[name].usage();
    }
    samples.push(entry);
    note(`sample ${JSON.stringify(entry)}`);
  }
  const sampling = (async () => {
    while (isOn) await Promise.all([sample(), sleep(SAMPLE_MS)]);
  })();
  const stop = () => {
    isOn = false;
    return sampling;
  };
  onTestFinished(() => stop().catch(() => {}));
  return { samples, sampling, stop };
}

/** A quota that has removed nothing by the end of the warm-up would make the disk's check void. */
async function removalsOf({ robot, server }) {
  const [onRobot, onServer] = [await ledgerOf(robot), await ledgerOf(server)];
  return {
    history: onRobot.history.removed.max_size ?? 0,
    "robot's store": onRobot.destinations.local.expired ?? 0,
    captures: onRobot.sources.captures?.causes?.faults?.removed_folder_size ?? 0,
    "server's store": onServer.destinations.local.expired ?? 0,
  };
}

/** Lets all that is owed arrive, and stops both engines. */
async function finish({ robot, server, node }) {
  await until(async () => {
    const { fetches } = await server.ask("/api/fetches");
    expect(fetches.filter(({ finished_at }) => !finished_at)).toEqual([]);
  });
  node.child.kill("SIGKILL");
  const exits = [await robot.stop(), await server.stop()];
  const [[onRobot], [onServer]] = [await robot.command("status"), await server.command("status")];
  const alerts = await server.command("query", "SELECT alert_type FROM alerts");
  return { exits, onRobot, onServer, alerts, fetches: await server.command("fetches") };
}

function expectAccounted({ exits, onRobot, onServer, alerts, fetches }) {
  expect.soft(exits).toEqual([0, 0]);
  for (const status of [onRobot, onServer]) {
    expectBalanced(status);
    for (const [id, source] of Object.entries(status.sources)) {
      expect.soft(source, id).toMatchObject({ overflow: 0, dead: 0 });
    }
    for (const [id, destination] of Object.entries(status.destinations)) {
      expect.soft(destination, id).toMatchObject({ pending: 0, evicted: 0, dead: 0 });
    }
  }
  expect.soft(onServer.sources.ingest.received).toBe(onRobot.destinations.uplink.delivered);
  expect.soft(fetches.filter(({ state }) => state !== "done")).toEqual([]);
  // The robot is stuck once a minute. That is an Alert, a capture, and a fetch beside the minute's own.
  const stuck = alerts.filter(({ alert_type }) => alert_type === "stuck_robot");
  expect.soft(stuck.length, "Alerts").toBeGreaterThanOrEqual(minutes);
  expect.soft(onRobot.sources.captures.accepted, "captures").toBeGreaterThanOrEqual(minutes);
  expect.soft(fetches.length, "fetches").toBeGreaterThanOrEqual(2 * minutes);
}

test(`a robot and its server stay flat for ${minutes} minutes, from the seed ${seed}`, async () => {
  const world = await startWorld();
  const { samples, sampling, stop } = startSampling(world);
  const dice = diceOf(seed, "activity");
  let removals = {};
  for (let minute = 0; minute < minutes; minute++) {
    await Promise.race([oneMinute(world, minute, dice), sampling]);
    if (minute + 1 !== Math.ceil(minutes / 4)) continue;
    removals = await removalsOf(world);
    note(`removed in the warm-up ${JSON.stringify(removals)}`);
  }
  await stop();
  const rows = ENGINES.flatMap((name) => flatnessOf(samples, name));
  console.table(rows.map((row) => ({ ...row, medians: row.medians.join(" ") })));
  for (const { measure, medians, limit } of rows) {
    expect.soft(medians.at(-1), measure).toBeLessThanOrEqual(limit);
  }
  for (const [quota, count] of Object.entries(removals)) {
    expect.soft(count, `removed from the ${quota} in the warm-up`).toBeGreaterThan(0);
  }
  const [first, last] = [samples[0], samples.at(-1)];
  const cpuPercent = (name) =>
    (1e5 * (last[name].cpuS - first[name].cpuS)) / (last.atMs - first.atMs);
  const outcome = await finish(world);
  const { onRobot, onServer, alerts, fetches } = outcome;
  note(`outcome ${JSON.stringify(outcome)}`);
  console.log({
    samples: samples.length,
    cpu_percent: Object.fromEntries(ENGINES.map((name) => [name, +cpuPercent(name).toFixed(1)])),
    received: onRobot.sources.ros.received,
    gaps: onRobot.sources.ros.gaps,
    removed_from_history: onRobot.history.removed.max_size,
    sent_to_server: onServer.sources.ingest.received,
    ...{ alerts: alerts.length, captures: onRobot.sources.captures.accepted },
    fetches: fetches.length,
  });
  expectAccounted(outcome);
});
