import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import Database from "better-sqlite3";
import { expect, it, onTestFinished } from "vitest";
import { openFleetStore } from "../../src/plugins/fleet-store.js";
import { ALERTS_KEPT } from "../../src/storage/alerts/sqlite.js";
import { systemDisk } from "../../src/storage/disk.js";
import { markDataFolder } from "../../src/storage/folder.js";
import { systemClock } from "../../src/support/clock.js";
import { range, until } from "../support/basics.js";
import { cli, cliPath, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { at, opening, recovery } from "./contract.js";

/** Retitles the window and clears the screen, if it gets through. */
const SLY = "x\x1b]0;owned\x07\x9b2J\ny";

async function fleet() {
  const dataDir = scratch();
  await markDataFolder(systemDisk, dataDir);
  const store = await openFleetStore({ dataDir });
  onTestFinished(() => store.close());
  const run = (...args) => cli([...args, "--data-dir", dataDir]);
  return { dataDir, store, run };
}

/** Online for as long as any test runs. */
const soon = () => systemClock.wallNs() + 600_000_000_000n;

it("lists robots and Alerts as a table, and as JSON with the tables' columns", async () => {
  const { store, run } = await fleet();
  await store.heartbeat([
    { robot: "tb1", model: "burger", time: soon(), position: { x: 1, y: -0.001 } },
    { robot: "tb2", time: at(1) },
  ]);
  await store.apply([opening("tb1", 1), recovery("tb1", 2), opening(SLY, 3, { message: SLY })]);
  const [robots, robotRows, alerts, open, queried] = await Promise.all([
    run("robots"),
    run("robots", "--json"),
    run("alerts", "--limit", "1"),
    run("alerts", "--status", "Open", "--json"),
    run("query", "SELECT * FROM alerts WHERE status = 'open'", "--json"),
  ]);
  expect(robots.stdout).toMatch(/^tb1 +burger +online +1\.00, 0\.00 /m);
  expect(jsonLines(robotRows.stdout)).toMatchObject([
    { robot_id: "tb1", online: true },
    { robot_id: "tb2", online: false, last_seen: "2023-11-14T22:13:21.000000Z" },
    { robot_id: SLY, online: false, last_seen: null },
  ]);
  expect(alerts.stdout.trimEnd().split("\n")).toHaveLength(2);
  expect(alerts.stderr).toContain("the newest 1");
  expect(robots.stdout + alerts.stdout).not.toMatch(/[^\P{Cc}\n]/u);
  expect(jsonLines(open.stdout)).toMatchObject([{ id: 2, robot_id: SLY }]);
  expect(jsonLines(open.stdout)).toEqual(jsonLines(queried.stdout));
});

it("acknowledges and resolves, and says why it cannot", async () => {
  const { store, run } = await fleet();
  await store.apply([opening("tb2", 1)]);
  expect(await run("ack", "1")).toMatchObject({
    code: 0,
    stdout: "Alert 1 (stuck_robot of tb2) is acknowledged.\n",
  });
  expect(jsonLines((await run("resolve", "#1", "--json")).stdout)).toMatchObject([
    { status: "resolved" },
  ]);
  const refusals = [
    run("ack", "1"),
    run("resolve", "7"),
    run("ack", "tb2"),
    run("alerts", "--status", "x"),
  ];
  expect((await Promise.all(refusals)).map(({ code, stderr }) => [code, stderr])).toEqual([
    [1, expect.stringContaining("cannot acknowledge Alert 1: it is already resolved")],
    [1, expect.stringContaining("there is no Alert 7")],
    [2, expect.stringContaining("not a whole number")],
    [2, expect.stringContaining("open, acknowledged, resolved")],
  ]);
  const events = await store.claimEvents();
  expect(events.map(({ payload }) => payload.event)).toEqual(["stuck", "acknowledged", "resolved"]);
});

it("finds the folder through a configuration whose other secrets are not set", async () => {
  const { store, dataDir } = await fleet();
  await store.apply([opening("tb2", 1)]);
  const file = join(dataDir, "fleet.yaml");
  writeFileSync(
    file,
    `robots: [{ id: tb2 }]\nshipper: { data_dir: . }
destinations: [{ id: chat, kind: http, inputs: [/dc/alerts], config: { url: "\${NOT_SET_HERE}" } }]`,
  );
  const [configured, besideServer] = await Promise.all([
    cli(["alerts", "--json", "--config", file]),
    cli(["alerts", "--json", "--data-dir", dataDir], { env: { PG_HOST: dataDir } }),
  ]);
  expect(jsonLines(configured.stdout)).toMatchObject([{ id: 1 }]);
  expect(besideServer.stdout).toBe(configured.stdout);
});

it("shows no Alert in a folder without a fleet, and refuses what is no data folder", async () => {
  const { dataDir, run } = await fleet();
  const [empty, wrong] = await Promise.all([
    run("alerts", "--json"),
    cli(["robots", "--data-dir", join(dataDir, "typo")]),
  ]);
  expect(empty).toMatchObject({ code: 0, stdout: "" });
  expect(existsSync(join(dataDir, "dc.sqlite"))).toBe(false);
  expect(wrong).toMatchObject({ code: 1, stderr: expect.stringContaining("not a data folder") });
});

it("monitors into a pipe as plain text, look after look, until a signal", async () => {
  const { dataDir, store } = await fleet();
  const position = { x: 1.5, y: -2 };
  await store.heartbeat([{ robot: "tb1", time: soon(), position, speed: 0.15 }, { robot: SLY }]);
  const { child, output, ended } = startCli([
    "fleet",
    "monitor",
    "--interval",
    "100ms",
    "--data-dir",
    dataDir,
  ]);
  await until(() => expect(output.stdout).toMatch(/^tb1 +online +1\.50 +-2\.00 +0\.15 +0 s ago$/m));
  await store.apply([opening("tb1", 1)]);
  await until(() =>
    expect(output.stdout).toMatch(/1 of 2 online +Alerts: 1 open.*\n.*\ntb1 .* #1 stuck_robot/),
  );
  child.kill("SIGINT");
  expect(await ended).toMatchObject({ code: 0, stderr: "" });
  expect(output.stdout).not.toMatch(/[^\P{Cc}\n]/u);
});

it("fits 1,000 robots to a terminal, those with Alerts first, and scrolls", async () => {
  const { dataDir, store } = await fleet();
  await store.heartbeat(range(999).map((index) => ({ robot: `r${index}`, time: soon() })));
  await store.apply([opening("r700", 1), opening(SLY, 1)]);
  const command = 'stty rows 13; exec "$NODE" "$CLI" fleet monitor --data-dir "$DIR"';
  const variables = {
    NODE: process.execPath,
    CLI: cliPath,
    DIR: dataDir,
    TERM: "xterm",
    SHELL: "/bin/sh",
  };
  const terminal = spawn("script", ["-qefc", command, "/dev/null"], {
    env: { ...process.env, ...variables },
  });
  onTestFinished(() => void terminal.kill("SIGKILL"));
  let text = "";
  terminal.stdout.setEncoding("utf8").on("data", (more) => {
    text += more;
  });
  const screen = () => stripVTControlCharacters(text.split("\x1b[H").at(-1)).split("\r\n");
  await until(() => expect(screen()[12]).toMatch(/^1-10 of 1000/));
  expect(screen()[2]).toMatch(/^r700 .* #1 stuck_robot/);
  terminal.stdin.write("\x1b[F");
  await until(() => expect(screen().slice(11).join()).toMatch(/^r998 .*991-1000 of 1000/));
  terminal.stdin.write("q");
  expect(await once(terminal, "close")).toEqual([0, null]);
  expect(text).not.toContain("\x1b]0;");
  expect(text.endsWith("\x1b[?25h\x1b[?1049l")).toBe(true);
});

it("says how many resolved Alerts have expired", async () => {
  const { dataDir, store, run } = await fleet();
  await store.apply([opening("a", 1), opening("a", 2)]);
  expect(await store.expiredAlerts()).toBe(0);
  new Database(join(dataDir, "dc.sqlite"))
    .exec(
      `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${ALERTS_KEPT + 2})
       INSERT INTO alerts (robot_id, alert_type, status) SELECT 'a', 'old', 'resolved' FROM n`,
    )
    .close();
  await store.apply([opening("b", 3)]);
  const [all, open] = await Promise.all([run("alerts"), run("alerts", "--status", "open")]);
  expect(all.stderr).toMatch(/\b3 old resolved Alerts have expired/);
  expect([open.stderr, open.stdout.match(/stuck_robot/g).length]).toEqual(["", 2]);
});
