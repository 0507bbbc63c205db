import { readFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { BadRecordError, defineDestination, defineSource } from "../../src/index.js";
import { range, until } from "../support/basics.js";
import { jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { configFor, ledger, started } from "../support/rig.js";

/** Several drafts' worth. */
const BACKLOG = 20_000;

/** `adding` sees each number that joins a draft, and `writing` each batch of either kind. */
function draftingStore({ adding = () => {}, writing = () => {}, recordSize = 1 } = {}) {
  const store = { values: [], drafted: 0, checked: 0, open: 0, isUp: false };
  const keep = async (values, batch) => {
    await writing(values, batch);
    store.values.push(...values);
  };
  store.plugin = defineDestination({
    kind: "drafting",
    create: () => ({
      connect: () => until(() => store.isUp),
      check: () => void store.checked++,
      write: (batch) =>
        keep(
          batch.records.map(({ data }) => data.n),
          batch,
        ),
      beginBatch() {
        const values = [];
        const add = (records) => {
          for (const { data } of records) adding(data.n);
          values.push(...records.map(({ data }) => data.n));
          store.drafted += records.length;
        };
        store.open++;
        return {
          add,
          get size() {
            return values.length * recordSize;
          },
          write: (batch) => keep(values, batch),
          clear: () => void store.open--,
        };
      },
    }),
  });
  return store;
}

async function deliverBacklog(store, { shipper, topicOf = () => "/a", count = BACKLOG } = {}) {
  const engine = await started(configFor(scratch(), [store], { shipper }));
  await Promise.all(range(count).map((n) => engine.emit(topicOf(n), { n })));
  store.isUp = true;
  await engine.finished();
  await until(() => store.open === 0);
  return (await ledger(engine)).drafting;
}

test("the next batch is made while one is written, and each Record is read once", async () => {
  const store = draftingStore({
    writing: (values) => values[0] === 0 && until(() => store.drafted > values.length),
  });
  expect(await deliverBacklog(store)).toMatchObject({ delivered: BACKLOG, dead: 0 });
  expect(store.values).toEqual(range(BACKLOG));
  expect([store.drafted, store.checked]).toEqual([BACKLOG, 0]);
});

test("a Record that only its draft refuses is delivered all the same", async () => {
  const store = draftingStore({
    adding(n) {
      if (n === 6000) throw new Error("not in a draft");
    },
  });
  expect(await deliverBacklog(store)).toMatchObject({ delivered: BACKLOG, dead: 0 });
  expect(store.values).toEqual(range(BACKLOG));
});

test("a rejected Record is parked alone, and drafts go on after it", async () => {
  const store = draftingStore({
    writing(values) {
      if (values.includes(100)) throw new BadRecordError("100 is unwelcome");
    },
  });
  expect(await deliverBacklog(store)).toMatchObject({ delivered: BACKLOG - 1, dead: 1 });
  expect(store.values).toEqual(range(BACKLOG).filter((n) => n !== 100));
  expect(store.checked).toBeLessThan(BACKLOG / 2);
});

test("a store that takes no batch of a draft's size is seldom offered one", async () => {
  let refusals = 0;
  const store = draftingStore({
    writing(values) {
      if (values.length > 3000) throw new BadRecordError(`refusal ${++refusals}: too large`);
    },
  });
  const count = 3 * BACKLOG;
  expect(await deliverBacklog(store, { count })).toMatchObject({ delivered: count, dead: 0 });
  expect(refusals).toBeLessThanOrEqual(4);
});

test("a draft ends with the block that makes it large", async () => {
  const lengths = [];
  const store = draftingStore({
    recordSize: 20_000,
    writing: ({ length }) => lengths.push(length),
  });
  await deliverBacklog(store);
  expect(Math.max(...lengths)).toBeLessThan(2000);
});

test("nothing is drafted in vain for lanes that take turns", async () => {
  const store = draftingStore();
  const shipper = { lanes: [{ id: "other", topics: ["/b"] }] };
  await deliverBacklog(store, { shipper, topicOf: (n) => (n % 2 ? "/a" : "/b") });
  expect([store.values.length, store.drafted]).toEqual([BACKLOG, BACKLOG]);
});

test("a draft that meets an outage comes again whole, with its note", async () => {
  const attempts = [];
  const store = draftingStore({
    async writing(values, { remember, remembered }) {
      if (!values.includes(6000)) return;
      attempts.push({ values, remembered });
      await remember("begun");
      if (attempts.length === 1) throw new Error("it is down");
    },
  });
  expect(await deliverBacklog(store)).toMatchObject({ delivered: BACKLOG, dead: 0 });
  const { values } = attempts[0];
  expect(attempts).toEqual([{ values }, { values, remembered: "begun" }]);
  expect(store.values).toEqual(range(BACKLOG));
});

test("a file and SQLite get all of a backlog but the Records that cannot be read", async () => {
  const dir = scratch();
  const channel = { topic: "/a", encoding: "json" };
  const isBad = (n) => n % 7001 === 7000;
  const recordOf = (n) => {
    const text = isBad(n) ? "{" : JSON.stringify({ n, text: "é".repeat(n % 50) });
    return { channel, time: BigInt(n), payload: Buffer.from(text) };
  };
  const burst = defineSource({
    kind: "burst",
    create: () => ({
      async *read() {
        yield { records: range(2 * BACKLOG).map(recordOf) };
      },
    }),
  });
  const engine = await started({
    ...configFor(dir, [], { plugins: [burst], sources: [{ id: "in", kind: "burst" }] }),
    destinations: [
      { id: "file", kind: "file", inputs: ["/**"], config: { path: join(dir, "out.jsonl") } },
      { id: "sqlite", kind: "sqlite", inputs: ["/**"] },
    ],
  });
  await engine.finished();
  const counts = { delivered: 2 * BACKLOG - 5, causes: { dead: { undecodable: 5 } } };
  expect(await ledger(engine)).toMatchObject({ file: counts, sqlite: counts });
  await engine.stop();
  const good = range(2 * BACKLOG).filter((n) => !isBad(n));
  const expected = good.map((n) => String(recordOf(n).payload));
  const lines = jsonLines(readFileSync(join(dir, "out.jsonl"), "utf8"));
  expect(lines.map(({ data }) => JSON.stringify(data))).toEqual(expected);
  const database = new Database(join(dir, "dc.sqlite"));
  const rows = database.prepare("SELECT data FROM _dc_ordered ORDER BY rowid").pluck().all();
  database.close();
  expect(rows).toEqual(expected);
});
