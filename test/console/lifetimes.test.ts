import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { InspectorLog } from "../../src/actors/inspector/inspector-log.js";
import { actorsAt, labelOf } from "../../src/console/page/inspector/history.js";
import { shortNames } from "../../src/console/page/short-names.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { configFor, memoryStore } from "../support/rig.js";
import { withConsole } from "./support.js";

const state = (value, status = "active") => ({ active: [value], value, status, context: {} });
const actor = (id, path, value) => ({ id, path: path.split("/"), chart: "c", ...state(value) });
const step = (id, from, value, event = "go") => {
  return { time_ms: 0, actor: id, event, from, from_active: [from], ...state(value) };
};
const found = (...actors) => ({ reset: true, charts: [], actors, timeline: [] });
const tree = (log, seq) =>
  actorsAt(log.read(), seq).map((one) => `${labelOf(one)} ${one.id} ${one.status}`);

test("a restarted process's actors replace the dead one's, and each is there only in its time", () => {
  const log = new InspectorLog();
  log.setActor(actor("e", "engine", "on"));
  log.append(step("e", "", "on", "init"));
  const before = log.changedSeq;
  const upload = { ...actor("a2", "uploader/intent 9f", "uploading"), title: "scan.bin" };
  log.merge(found(actor("a1", "uploader", "running"), upload), 0);
  log.append(step("a1", "starting", "running"));
  const whileFirst = log.changedSeq;
  log.stop(["a1", "a2"], 0);
  const between = log.changedSeq;
  log.merge(found(actor("b1", "uploader", "running"), actor("b2", "uploader/breaker", "ok")), 0);
  // Heartbeats push out all that the new process has said, but for its mark.
  for (const _ of range(600)) log.append(step("e", "on", "on"));

  const engine = "engine e active";
  expect(tree(log)).toEqual([engine, "uploader b1 active", "uploader/breaker b2 active"]);
  expect(tree(log, between)).toEqual([
    engine,
    "uploader a1 stopped",
    "uploader/scan.bin a2 stopped",
  ]);
  expect(tree(log, whileFirst)).toEqual([
    engine,
    "uploader a1 active",
    "uploader/scan.bin a2 active",
  ]);
  expect(tree(log, before)).toEqual([engine]);

  for (const n of range(2000)) log.append(step("e", `${n}`, `${n + 1}`));
  expect(log.read().actors.map(({ id }) => id)).toEqual(["e", "b1", "b2"]);
});

test("the timeline outlasts its engine, a torn last line, and a file that is no timeline", async () => {
  const [dir, store] = [scratch(), memoryStore()];
  const file = join(dir, "timeline.jsonl");
  const run = () => withConsole(configFor(dir, [store]), dir);
  const failures = async ({ get }) =>
    (await get("/api/trace")).timeline.filter(({ data }) => data?.error === "it is down");
  const first = await run();
  store.down = true;
  await first.engine.emit("/a", { n: 1 });
  await until(() => expect(readFileSync(file, "utf8")).toContain("it is down"));
  store.down = false;
  await first.engine.stop();
  appendFileSync(file, '{"process":"1","charts":[{"id');

  const second = await run();
  const [failure] = await failures(second);
  const trace = await second.get("/api/trace");
  const connection = (seq) => actorsAt(trace, seq).find(({ chart }) => chart === "connection");
  expect(connection(failure.seq)).toMatchObject({ id: failure.actor, status: "active" });
  expect(connection()).toMatchObject({ status: "active" });
  expect(connection().id).not.toBe(failure.actor);
  await second.engine.stop();

  writeFileSync(file, '{"charts":7}\n');
  expect(await failures(await run())).toEqual([]);
});

test("long names are shortened to what tells them apart", () => {
  const names = ["left", "right"].map(
    (side) => `engine/shipper/warehouse_camera_${side}/connection`,
  );
  expect([...names, "engine"].map(shortNames([...names, "engine"], 30))).toEqual([
    "engine/…camera_left/connection",
    "engine/…right/connection",
    "engine",
  ]);
  const part = fc.constantFrom("robot_", "robot_", "north/", "1", "aaaaaaaaaaaa", "…", "é-");
  const name = fc.array(part, { maxLength: 8 }).map((parts) => parts.join(""));
  fc.assert(
    fc.property(fc.uniqueArray(name), (all) => {
      const shown = all.map(shortNames(all, 12));
      expect(new Set(shown).size).toBe(all.length);
    }),
  );
});
