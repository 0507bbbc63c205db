import { rmSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { RecordView } from "../../src/formats/record-view.js";
import { sqliteDestination } from "../../src/plugins/destinations/sqlite/destination.js";
import { StoreThread } from "../../src/plugins/destinations/sqlite/thread.js";
import { BadRecordError } from "../../src/support/errors.js";
import { scratch } from "../support/files.js";
import { Harness, record, records } from "./support.js";

const LAYOUT = [{ id: "imu", fields: [{ id: 1000, name: "b", type: "bytes" }] }];

function use(db, work) {
  const database = new Database(join(db.dir, "dc.sqlite"));
  try {
    return work(database);
  } finally {
    database.close();
  }
}

const all = (db, sql) => use(db, (database) => database.prepare(sql).safeIntegers().all());
const count = (db) => Number(all(db, "SELECT count(*) AS n FROM records")[0].n);
const open = (config = {}) => new Harness(sqliteDestination, scratch()).open(config, LAYOUT);

/** Repeats a large batch until one has gone through the thread. */
async function backlogged(config = {}) {
  const db = await open(config);
  const commits = vi.spyOn(StoreThread.prototype, "write");
  onTestFinished(() => commits.mockRestore());
  const write = async () => {
    await db.write(records(0, 1000));
    expect(commits).toHaveBeenCalled();
  };
  await vi.waitFor(write, { timeout: 20_000 });
  return Object.assign(db, { commits });
}

const text = fc.oneof(fc.string(), fc.string({ unit: "binary" }));
const name = fc.constantFrom("a", "b", "7", "__proto__", 'q"', "é");
const anyText = fc.oneof(text, fc.constant("\ud800"));

const views = fc
  .array(
    fc.record({
      channel: fc.record({
        topic: text,
        origin: text,
        idPrefix: text,
        encoding: fc.constant("json"),
        attrs: fc.array(fc.tuple(name, anyText)).map(Object.fromEntries),
        attrNames: fc.uniqueArray(name),
      }),
      time: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
      payload: fc.jsonValue({ stringUnit: "binary" }).map((v) => Buffer.from(JSON.stringify(v))),
      attrValues: fc.option(fc.array(fc.option(anyText), { maxLength: 6 }), { nil: undefined }),
    }),
    { minLength: 1 },
  )
  .map((list) => list.map((raw, at) => new RecordView({ ...raw, serial: 2 ** 40 + at })));

describe("rows that are written as bytes", () => {
  test.each([
    ["here", open],
    ["on the thread", backlogged],
  ])("are the Record's own texts, %s", async (_, start) => {
    const db = await start();
    const property = fc.asyncProperty(views, async (batch) => {
      use(db, (database) => database.exec("DELETE FROM records"));
      await db.write(batch);
      const rows = all(
        db,
        "SELECT id, origin, topic, time, attrs, data FROM _dc_ordered ORDER BY rowid",
      );
      expect(rows).toEqual(
        batch.map((view) => {
          const { id, origin, topic, time } = view;
          return { id, origin, topic, time, attrs: view.attrsJson(), data: view.dataJson() };
        }),
      );
      for (const [at, view] of batch.entries()) {
        const { channel, attrValues } = RecordView.rawOf(view);
        const own = channel.attrNames.map((key, index) => [key, attrValues?.[index] ?? null]);
        const given = Object.fromEntries(own.filter(([, value]) => value !== null));
        const expected = Object.entries({ ...channel.attrs, ...given }).sort();
        expect(Object.entries(JSON.parse(rows[at].attrs ?? "{}")).sort()).toEqual(expected);
        expect(Object.entries(view.attrs).sort()).toEqual(expected);
      }
    });
    await fc.assert(property, { numRuns: 40 });
  });
});

test("a few seconds of a live topic that had to wait start no thread", async () => {
  const db = await open();
  let threads = 0;
  const onWorker = () => threads++;
  process.on("worker", onWorker);
  onTestFinished(() => process.off("worker", onWorker));
  for (const size of [2000, 2000, 1200, 500, 4000]) await db.write(records(0, size));
  await db.close();
  expect(threads).toBe(0);
});

describe("under a backlog", () => {
  test("large Records and a Dataset's rows are stored in order", async () => {
    const db = await backlogged();
    const large = { text: "x".repeat(1 << 20) };
    const row = record("row", { b: Uint8Array.of(0, 1) }, { dataset: "imu" });
    await db.write([...records(1000, 1500), record(1500, large), row, ...records(1501, 2000)]);
    const rows = all(db, "SELECT id, data FROM _dc_ordered ORDER BY rowid");
    expect(rows.map(({ id }) => id)).toEqual(records(0, 2000).map(({ id }) => id));
    expect(JSON.parse(rows[1500].data)).toEqual(large);
    expect(all(db, "SELECT id, b FROM imu")).toEqual([{ id: "r-row", b: Buffer.of(0, 1) }]);
  });

  test("a batch with a bad Record stores nothing, whichever thread finds it", async () => {
    const db = await backlogged();
    const late = record("late", {}, { time: 2n ** 63n });
    await expect(db.write([...records(1000, 2000), late])).rejects.toThrow(BadRecordError);
    use(db, (database) => database.exec("CREATE UNIQUE INDEX mine ON _dc_records (data)"));
    const twin = record("twin", { n: 0 });
    const batch = [...records(1000, 1500), twin, ...records(1500, 2000)];
    await expect(db.write(batch)).rejects.toThrow(BadRecordError);
    expect(count(db)).toBe(1000);
    await db.write(records(1000, 2000));
    expect(count(db)).toBe(2000);
  });

  test("a locked or deleted file is an outage", async () => {
    const db = await backlogged();
    const other = new Database(join(db.dir, "dc.sqlite"));
    other.exec("BEGIN IMMEDIATE");
    const error = await db.write(records(1000, 2000)).catch((error) => error);
    other.close();
    expect(error).not.toBeInstanceOf(BadRecordError);
    expect(error.message).toMatch(/dc\.sqlite: database is locked/);
    rmSync(join(db.dir, "dc.sqlite"));
    await expect(db.write(records(1000, 2000))).rejects.toThrow(/moved or deleted/);
  });

  test("the caps hold, and what they remove is counted", async () => {
    const db = await backlogged({ retention: { max_size: "1MiB", max_age: "1h" } });
    await db.write(records(1000, 6000, (n) => ({ n, text: "x".repeat(1000) })));
    expect(count(db)).toBeLessThan(1100);
    expect(count(db) + db.expired).toBe(6000);
    db.ageMs += 2 * 3_600_000;
    await vi.waitFor(
      () => {
        db.fireTimers();
        expect([count(db), db.expired]).toEqual([0, 6000]);
      },
      { timeout: 20_000, interval: 1 },
    );
  });

  test("the thread ends once the backlog is over, and writing goes on", async () => {
    const db = await backlogged();
    const closes = vi.spyOn(StoreThread.prototype, "close");
    onTestFinished(() => closes.mockRestore());
    db.fireTimers();
    await vi.waitFor(() => expect(closes).toHaveResolved(), { timeout: 20_000 });
    db.commits.mockClear();
    await db.write(records(1000, 1001));
    expect(db.commits).not.toHaveBeenCalled();
    expect(count(db)).toBe(1001);
  });
});
