import { join } from "node:path";
import { parse } from "@foxglove/rosmsg";
import { MessageWriter } from "@foxglove/rosmsg2-serialization";
import Database from "better-sqlite3";
import { expect, test, vi } from "vitest";
import { ConfigError } from "../../src/support/errors.js";
import { rawSource, settled, startEngine } from "../destinations/engine.js";
import { scratch } from "../support/files.js";

function message(text, value) {
  return {
    channel: {
      topic: "/wheel",
      encoding: "cdr",
      schema: { name: "p/msg/Wheel", encoding: "ros2msg", text },
    },
    time: 1n,
    payload: new MessageWriter(parse(text, { ros2: true })).writeMessage(value),
  };
}

const older = (speed) => message("float64 speed", { speed });
const newer = (speed, slip) => message("bool slip\nfloat64 speed", { speed, slip });

function pipeline() {
  const dir = scratch();
  const warn = vi.fn();
  const run = async (fields, records) => {
    const engine = await startEngine(
      {
        shipper: { data_dir: dir },
        datasets: [{ id: "wheel", match: { source: "raw", topic: "/wh*" }, fields }],
        destinations: [{ id: "out", kind: "sqlite", inputs: ["wheel"] }],
        ...rawSource(records),
      },
      warn,
    );
    // It matches the topic but not the Source, so it is never a row.
    await engine.emit("/whistle", { speed: -1 });
    await engine.finished();
    const ledger = await settled(engine);
    await engine.stop();
    return ledger;
  };
  const rows = (sql) => {
    const database = new Database(join(dir, "dc.sqlite"));
    const all = database.prepare(sql).raw().all();
    database.close();
    return all;
  };
  return { run, rows, warn };
}

const speed = { id: 1000, name: "speed", type: "f64" };
const slip = { id: 1001, name: "slip", type: "bool" };

test("renaming one field and adding another keeps the stored rows", async () => {
  const { run, rows } = pipeline();
  await run([speed], [newer(1, true)]);
  await run([slip, { ...speed, name: "velocity", from: "/speed" }], [newer(2, true)]);
  expect(rows("SELECT velocity, slip FROM wheel")).toEqual([
    [1, null],
    [2, 1],
  ]);
  expect(rows("SELECT * FROM records")).toEqual([]);
});

test("a topic with two schemas has NULL where one lacks a field, and that is reported", async () => {
  const { run, rows, warn } = pipeline();
  await run([speed, slip], [older(1), newer(2, false), older(3)]);
  expect(rows("SELECT speed, slip FROM wheel")).toEqual([
    [1, null],
    [2, 0],
    [3, null],
  ]);
  expect(JSON.stringify(warn.mock.calls)).toContain('has no field \\"slip\\"');
});

test("a required field that the announced type lacks fails the start", async () => {
  const { run } = pipeline();
  const starting = run([{ ...speed, name: "sped", required: true }], [older(1)]);
  await expect(starting).rejects.toThrow(/no field "sped"; did you mean "speed"/);
});

test("a change of type that the stored rows cannot follow fails the start", async () => {
  const { run, rows } = pipeline();
  await run([speed], [older(1)]);
  const starting = run([{ ...speed, type: "ts" }], [older(2)]);
  await expect(starting).rejects.toThrow(ConfigError);
  await expect(starting).rejects.toThrow(/stored as f64 and cannot become ts/);
  expect(rows("SELECT speed FROM wheel")).toEqual([[1]]);
});

test("a value out of range parks only its Record", async () => {
  const { run, rows } = pipeline();
  expect(await run([{ ...speed, type: "f32" }], [older(1), older(1e300), older(3)])).toMatchObject({
    delivered: 2,
    dead: 1,
  });
  expect(rows("SELECT speed FROM wheel")).toEqual([[1], [3]]);
});
