import { describe, expect, test } from "vitest";
import { numberAt, numericFields, pathsOf } from "../../src/console/data/fields.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { configFor, memoryStore } from "../support/rig.js";
import { seriesContract } from "./series-contract.js";
import { nanosAt, SQLITE, withConsole } from "./support.js";

const START_MS = 1_700_000_000_000;

async function stored(engine, count) {
  await until(async () => expect((await engine.status()).destinations.local.delivered).toBe(count));
}

test("topics show their rate and last value, with every digit, and large ones only their size", async () => {
  const { engine, get } = await withConsole(configFor(scratch(), [memoryStore()]));
  await engine.emit("/<img>", { big: 2n ** 60n }, { time: nanosAt(START_MS) });
  await engine.emit("/camera", { data: new Uint8Array(300_000) });
  await until(async () => {
    await engine.emit("/fast", { n: 1 });
    const [markup, camera, fast] = (await get("/api/topics")).topics;
    expect(markup).toMatchObject({
      topic: "/<img>",
      last_ms: START_MS,
      preview: '{"big":1152921504606846976}',
    });
    expect(camera.preview).toMatch(/^3000\d\d bytes, too many to show$/);
    expect(fast.rate).toBeGreaterThan(0);
  });
});

test("a tail starts with the last Records, and counts those that it leaves out", async () => {
  const { engine, events } = await withConsole({ destinations: [SQLITE] });
  await engine.emit("/a", { n: -1 });
  await stored(engine, 1);
  const seen = await events("streams=topics,tail&topic=/a");
  const numbers = () =>
    seen.of("tail").flatMap(({ records }) => records.map(({ data }) => JSON.parse(data).n));
  await until(() => {
    expect(numbers()).toEqual([-1]);
    expect(seen.of("topics").at(-1).topics[0].rate).not.toBeNull();
  });
  await Promise.all([
    ...range(500).map((n) => engine.emit("/a", { n })),
    engine.emit("/b", { n: 9999 }),
  ]);
  await until(() => expect(numbers().at(-1)).toBe(499));
  const skipped = seen.of("tail").reduce((sum, update) => sum + update.skipped, 0);
  expect(skipped).toBeGreaterThan(0);
  expect(numbers().length + skipped).toBe(501);
  expect(numbers()).toEqual(numbers().toSorted((a, b) => a - b));
});

test("a field's history comes from the store: exact while it fits, else spread over the range", async () => {
  const { engine, get } = await withConsole({ destinations: [SQLITE] });
  const emit = (n) =>
    engine.emit("/a", { at: { n } }, { time: nanosAt(START_MS + n * 10), origin: `r${n % 2}` });
  await Promise.all(range(6000).map(emit));
  await stored(engine, 6000);
  const series = (query) => get(`/api/series?topic=/a&field=at.n&${query}`);
  expect(await series(`from_ms=${START_MS + 100}&to_ms=${START_MS + 130}`)).toMatchObject({
    values: [10, 11, 12, 13],
    times_ms: [100, 110, 120, 130].map((ms) => START_MS + ms),
    downsampled: false,
  });
  expect((await series("span_ms=50&origin=r1")).values).toEqual([5995, 5997, 5999]);
  for (const origin of ["", "&origin=r0"]) {
    const { values, downsampled } = await series(`span_ms=0&points=100${origin}`);
    expect([downsampled, values[0], values.at(-1)]).toEqual([true, 0, origin ? 5998 : 5999]);
    expect(values.length).toBeLessThanOrEqual(100);
    expect(values).toEqual(values.toSorted((a, b) => a - b));
    if (origin) expect(values.filter((n) => n % 2)).toEqual([]);
  }
  expect((await series("from_ms=-1e300&to_ms=1e308")).values[0]).toBe(0);
  expect((await get("/api/series?topic=/a'--&field=n")).values).toEqual([]);
  expect((await get('/api/series?topic=records"--&field=n')).values).toEqual([]);
  expect(await get("/api/topic?topic=/a")).toMatchObject({
    fields: ["at.n"],
    origins: ["r0", "r1"],
  });
});

test("a Dataset is listed and plotted by its id", async () => {
  const fields = [{ id: 1000, name: "time", from: "/n", type: "i64" }];
  const { engine, get } = await withConsole({
    datasets: [{ id: "rows", match: { topic: "/a" }, fields }],
  });
  for (const n of range(3)) await engine.emit("/a", { n }, { time: nanosAt(START_MS + n) });
  await stored(engine, 3);
  expect((await get("/api/topics")).topics).toContainEqual(
    expect.objectContaining({ topic: "rows" }),
  );
  expect((await get("/api/topic?topic=rows")).fields).toEqual(["time"]);
  expect((await get("/api/series?topic=rows&field=time")).values).toEqual([0, 1, 2]);
});

test("without a store, a plot has what has passed since it was first asked for", async () => {
  const { engine, get } = await withConsole(configFor(scratch(), [memoryStore()]));
  const values = async () => (await get("/api/series?topic=/a&field=value")).values;
  expect(await values()).toEqual([]);
  for (const n of range(5)) await engine.emit("/a", n);
  await until(async () => expect(await values()).toEqual(range(5)));
});

test("every field that is listed can be read, dots in keys included", () => {
  const data = JSON.parse('{"a.b":{"c":1},"a":{"d":0},"list":[{"x":3}],"text":"4","__proto__":5}');
  expect(numericFields(data).map((name) => [name, numberAt(data, name)])).toEqual([
    ["a.b.c", 1],
    ["a.d", 0],
    ["list.0.x", 3],
    ["__proto__", 5],
  ]);
  expect(numberAt(data, "constructor.length")).toBeUndefined();
  expect(pathsOf("a.b.c")).toEqual([["a", "b", "c"], ["a", "b.c"], ["a.b", "c"], ["a.b.c"]]);
});

describe.each([
  ["the SQLite store", () => ({ destinations: [SQLITE] })],
  ["the history", () => ({ destinations: [], history: {} })],
  ["both", () => ({ destinations: [SQLITE], history: {} })],
])("plots from %s", (_, keys) => seriesContract(keys));
