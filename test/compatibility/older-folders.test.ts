import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { parseJson } from "../../src/formats/json/json.js";
import { createEngine } from "../../src/index.js";
import { FORMAT_VERSION } from "../../src/storage/folder.js";
import { until } from "../support/basics.js";
import { cli, jsonLines } from "../support/cli.js";
import { expectBalanced } from "../support/rig.js";
import { filesOf, rowsOf, SECOND, START } from "./contents.js";
import { copyOf, expectedOf, NAMES } from "./fixtures.js";

const logger = { debug() {}, info() {}, warn() {}, error() {}, child: () => logger };

async function started(config: string) {
  const engine = await createEngine(config, { logger });
  onTestFinished(() => engine.stop());
  await engine.start();
  return engine;
}

async function printed(data: string, ...args: string[]) {
  const { code, stdout, stderr } = await cli([...args, "--data-dir", data, "--json"]);
  expect(code, stderr).toBe(0);
  return jsonLines(stdout);
}

/** What `write-fixture.ts` has put in, in its order. */
const POSES = [0, 1, 2, 3, 4, 5].map((n) => ({ frame: "map", at: { x: n / 2 }, ticks: [n] }));
const BATTERY = [0.9, 0.2, null, 0.8, 0.1].map((level, n) => ({ n, ...(level && { level }) }));

describe.each(NAMES)("the data folder of %s", (name) => {
  const { ledger, rows } = expectedOf(name);
  const tablesIn = (data: string) => rowsOf(join(data, "dc.sqlite"), Object.keys(rows));

  test("is small, and names no place outside itself", async () => {
    const bytes = Buffer.concat([...filesOf((await copyOf(name)).dir).values()]);
    expect(bytes.length).toBeLessThan(300_000);
    expect(bytes.toString("latin1")).not.toMatch(/\/(tmp|home|root|work|Users|var)\//);
  });

  test("shows the Ledger and the dead letter that it was left with, and no damage", async () => {
    const { data } = await copyOf(name);
    const [[status], letters] = await Promise.all([
      printed(data, "status"),
      printed(data, "dead-letters", "list"),
      printed(data, "buffer", "verify"),
    ]);
    expect(status).toMatchObject(ledger);
    expect(status.destinations.remote).toMatchObject({ routed: 11, delivered: 0, pending: 11 });
    expect(status.lanes).toMatchObject({ default: { segments: 1 }, motion: { segments: 1 } });
    expect(letters).toMatchObject([
      { topic: "/battery", reason: expect.stringContaining("level") },
    ]);
  });

  test("delivers its backlog whole and once, and reads and stores nothing again", async () => {
    const { data, config, server } = await copyOf(name);
    for (let run = 0; run < 2; run++) {
      const engine = await started(config);
      await until(async () => expect((await engine.status()).destinations.remote.pending).toBe(0));
      await engine.stop();
      const status = await engine.status();
      expectBalanced(status);
      const { bag, emit } = ledger.sources;
      const remote = { ...ledger.destinations.remote, delivered: 11, pending: 0 };
      expect(status.sources).toMatchObject({ bag, emit });
      expect(status.destinations).toMatchObject({ local: ledger.destinations.local, remote });
    }
    const sent = server.requests.flatMap(({ url, body }) => (url === "/in" ? parseJson(body) : []));
    const on = (topic: string) => sent.filter((record) => record.topic === topic);
    expect(on("/pose").map(({ data }) => data)).toEqual(POSES);
    expect(on("/battery").map(({ data }) => data)).toMatchObject(BATTERY);
    expect(on("/battery").map(({ attrs }) => attrs)).toEqual(BATTERY.map(() => ({ cell: "é" })));
    expect(sent.map(({ time }) => Number((time - START) / SECOND)).sort((a, b) => a - b)).toEqual([
      0, 1, 2, 3, 4, 5, 10, 11, 12, 13, 14,
    ]);
    const labels = ({ id, origin, time }) => `${id} ${origin} ${time}`;
    expect(sent.map(labels)).toEqual(expect.arrayContaining(rows.records.map(labels)));
    expect(rows.charge.map(({ level }) => level)).toEqual([0.9, 0.2, 0.8, 0.1]);
    expect(tablesIn(data)).toMatchObject(rows);
  });

  test("takes new Records under new ids, into the tables that it has", async () => {
    const { data, config } = await copyOf(name);
    const engine = await started(config);
    await engine.emit("/battery", { n: 5, level: 0.7 }, { time: START + 15n * SECOND });
    await until(async () => expect((await engine.status()).destinations.local.pending).toBe(0));
    await engine.stop();
    // An older engine would take the new blocks for damage, so it must refuse the folder now.
    expect(readFileSync(join(data, "format"), "utf8")).toContain(`format ${FORMAT_VERSION}`);
    const { records, charge, alerts = [] } = tablesIn(data);
    expect(new Set(records.map(({ id }) => id)).size).toBe(rows.records.length + 1);
    expect(charge).toMatchObject([...rows.charge, { level: 0.7 }]);
    // The level has recovered, which resolves the Alert that was left open.
    expect(alerts.map(({ status }) => status)).toEqual((rows.alerts ?? []).map(() => "resolved"));
  });

  if (!rows.alerts) return;

  test("lists its Alerts and robots", async () => {
    const { data } = await copyOf(name);
    const [alerts, robots] = await Promise.all([printed(data, "alerts"), printed(data, "robots")]);
    expect(
      alerts
        .flat()
        .map(({ status }) => status)
        .sort(),
    ).toEqual(["open", "resolved"]);
    expect(robots.flat()).toMatchObject([{ robot_id: "r1" }, { robot_id: "r2" }]);
  });

  test("finishes its capture from the held Records, and goes on with its uploads", async () => {
    const { data, config, server } = await copyOf(name);
    const engine = await started(config);
    const reports = [];
    engine.records("/dc/captures").subscribe((record) => reports.push(record.data));
    await engine.emit("/bumper", { n: 3 }, { time: START + 7200n * SECOND });
    await until(() => expect(reports).toHaveLength(1));
    expect(reports[0]).toMatchObject({ capture: "incident", reason: "a bump", messages: 3 });
    const messages = await printed(data, "cat", reports[0].local_paths.mcap);
    expect(messages.map((message) => message.data)).toEqual([{ n: 0 }, { n: 1 }, { n: 2 }]);
    // The store is still away, so only the oldest intent is tried.
    const upload = { method: "PUT", url: expect.stringMatching(/^\/maps\/r1\/hall.pgm/) };
    await until(() => expect(server.requests).toContainEqual({ ...upload, body: "the hall" }));
    expect((await engine.status()).files).toMatchObject({ queued: 2, corrupt: 0 });
  });
});
