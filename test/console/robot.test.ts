import { mkdirSync, readdirSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { timelineOf } from "../../src/storage/history/timeline.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { nanosAt, odometry, withConsole } from "./support.js";

const WINDOW = { start: "2023-11-14T22:13:20Z", end: "2023-11-14T22:13:21Z" };

test("a robot that its namespace names is exported, and few files stay, none past the console", async () => {
  const dir = scratch();
  const leftover = join(dir, "exports", "r-1-0123456789abcdef.mcap");
  mkdirSync(join(dir, "exports"));
  writeFileSync(leftover, "");
  utimesSync(leftover, 0, 0);
  const { engine, get, post } = await withConsole(
    { origin: "pc", history: {}, fleet: { robots: [{ id: "tb1" }, { id: "tb2" }] } },
    dir,
  );
  for (const ms of [0, 1000]) {
    const at = { time: nanosAt(Date.parse(WINDOW.start) + ms) };
    await Promise.all(["/tb1/odom", "/tf"].map((topic) => engine.emit(topic, odometry(0, 0), at)));
  }
  expect((await post("/api/exports", { robot_id: "tb2", ...WINDOW })).status).toBe(404);
  for (const _ of range(10)) {
    await post("/api/exports", { robot_id: "tb1", ...WINDOW });
    await until(async () =>
      expect((await get("/api/exports")).exports[0]).toMatchObject({
        state: "done",
        contents: { messages: 4, missing: [] },
      }),
    );
  }
  expect(await get("/api/robot?id=tb1")).toMatchObject({ link: "own", health: { lost: 0 } });
  expect(await get("/api/robot?id=tb2")).toMatchObject({ link: "none", health: null });
  await until(() => expect(readdirSync(join(dir, "exports"))).toHaveLength(8));
  await engine.stop();
  expect(readdirSync(join(dir, "exports"))).toEqual([]);
});

test("bad requests of the fleet's routes are refused with their cause", async () => {
  const { ask, post } = await withConsole({});
  const silence = { robot_id: "r1", duration_ms: 1000 };
  const replies = [
    await post("/api/silences", silence),
    await post("/api/silences", { ...silence, duration_ms: 0 }),
    await post("/api/silences/7/end"),
    await post("/api/alerts/1/ack", { note: "x".repeat(1001) }),
    await post("/api/exports", { robot_id: "r1", start: WINDOW.end, end: WINDOW.start }),
    await ask("/api/exports/1/file"),
    await ask("/api/report.csv?since=soon"),
    await ask("/api/alerts?limit=5001"),
  ];
  expect(replies.map(({ status, json }) => `${status} ${json.error}`)).toEqual(
    [
      /^409 .*no fleet yet/,
      /^400 duration_ms/,
      /^404 .*no Silence 7/,
      /^400 note/,
      /^400 the end is before/,
      /^404 .*no export 1/,
      /^400 since: "soon"/,
      /^400 limit/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

test("a timeline joins a topic's segments, and keeps its longest gaps", () => {
  const segment = (fromMs, toMs, topic = "/a") => ({
    topics: [
      { topic, kept: true, records: 100, bytes: 10, first: nanosAt(fromMs), last: nanosAt(toMs) },
    ],
  });
  const spans = (...segments) => timelineOf({ segments }, () => true).topics[0].spans;
  expect(spans(segment(20_000, 30_000), segment(0, 5000), segment(5100, 9000))).toEqual([
    [0, 9000],
    [20_000, 30_000],
  ]);
  const many = spans(...range(100).map((n) => segment(n * n * 10_000, n * n * 10_000 + 1000)));
  expect(many).toHaveLength(24);
  expect([many[0], many.at(-1)]).toEqual([
    [0, 57_761_000],
    [98_010_000, 98_011_000],
  ]);
  const crowd = range(130).map((n) => segment(0, 1, `/t${n}`));
  expect(timelineOf({ segments: crowd }, () => true).unlisted).toBe(2);
});
