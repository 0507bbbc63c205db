import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { sqliteDestination } from "../../src/plugins/destinations/sqlite/destination.js";
import { BadRecordError, ConfigError } from "../../src/support/errors.js";
import { scratch } from "../support/files.js";
import { Harness, record, records } from "./support.js";

function store() {
  const harness = new Harness(sqliteDestination, scratch());
  const path = join(harness.dir, "dc.sqlite");
  const use = (work) => {
    const database = new Database(path);
    try {
      return work(database);
    } finally {
      database.close();
    }
  };
  return Object.assign(harness, {
    path,
    all: (sql) => use((database) => database.prepare(sql).safeIntegers().all()),
    one: (sql) => use((database) => database.prepare(sql).pluck().get()),
    exec: (sql) => use((database) => database.exec(sql)),
  });
}

const layout = (...fields) => [
  { id: "imu", fields: fields.map(([id, name, type = "f64"]) => ({ id, name, type })) },
];
const row = (id, data) => record(id, data, { dataset: "imu" });

describe("plain topics", () => {
  test("a Record written twice is stored once", async () => {
    const db = await store().open();
    await db.write(records(0, 3));
    await db.write([...records(2, 4), ...records(2, 4)]);
    expect(db.all("SELECT * FROM records")).toEqual(
      [0, 1, 2, 3].map((n) => ({
        id: `r-${n}`,
        origin: "r17",
        topic: "/t",
        time: 1n,
        attrs: null,
        data: `{"n":${n}}`,
      })),
    );
  });

  test("queries by topic and time use an index", async () => {
    const db = await store().open({}, layout([1000, "x"]));
    for (const sql of ["records WHERE topic = '/t' AND time > 5", "imu WHERE time > 5"]) {
      expect(db.all(`EXPLAIN QUERY PLAN SELECT * FROM ${sql}`)[0].detail).toMatch(
        /SEARCH .*INDEX.*time>/,
      );
    }
  });

  test("a batch with a Record that SQLite cannot hold stores nothing", async () => {
    const db = await store().open();
    await expect(db.write([record(1), record(2, {}, { time: 2n ** 63n })])).rejects.toThrow(
      BadRecordError,
    );
    await expect(db.write([record(3, {}, { topic: "/\ud800" })])).rejects.toThrow(
      /topic has a lone/,
    );
    db.exec("CREATE UNIQUE INDEX mine ON _dc_records (time)");
    await expect(db.write(records(0, 2))).rejects.toThrow(BadRecordError);
    expect(db.one("SELECT count(*) FROM records")).toBe(0);
  });

  test("a deleted file is an outage, after which a new one is made", async () => {
    const db = await store().open();
    for (const end of ["", "-wal", "-shm"]) rmSync(db.path + end);
    const error = await db.write(records(0, 1)).catch((error) => error);
    expect(error).not.toBeInstanceOf(BadRecordError);
    expect(error.message).toBe(`${db.path}: the file was moved or deleted`);
    await db.open();
    await db.write(records(0, 1));
    expect(db.one("SELECT count(*) FROM records")).toBe(1);
  });

  test("the folders of a path are made", async () => {
    const db = await store().open({ path: "a/b/c.db" });
    expect(statSync(join(db.dir, "a/b/c.db")).size).toBeGreaterThan(0);
  });
});

describe("a Dataset's table", () => {
  test("keeps values that SQLite would round, or turn into NULL", async () => {
    const db = await store().open(
      {},
      layout(
        [1000, "u", "u64"],
        [1001, "f"],
        [1002, "s", "str"],
        [1003, "b", "bytes"],
        [1004, "l", "list<f64>"],
        [1005, "t", "bool"],
      ),
    );
    await db.write([
      row(1, {
        u: 2n ** 64n - 1n,
        f: Number.NaN,
        s: "a\0b",
        b: Uint8Array.of(0, 1),
        l: [1, Number.NaN],
        t: true,
      }),
      row(2, { u: 2n ** 63n - 1n, f: -Infinity, s: "007", b: new Uint8Array(0), l: [], t: false }),
      row(3, { u: null, f: null, s: null, b: null, l: null, t: null }),
    ]);
    expect(db.all("SELECT u, f, s, b, l, t FROM imu")).toEqual([
      { u: "18446744073709551615", f: "NaN", s: "a\0b", b: Buffer.of(0, 1), l: '[1,"NaN"]', t: 1n },
      { u: 2n ** 63n - 1n, f: -Infinity, s: "007", b: Buffer.of(), l: "[]", t: 0n },
      { u: null, f: null, s: null, b: null, l: null, t: null },
    ]);
    await expect(db.write([row(4, { s: "\udc00" })])).rejects.toThrow(/"s" has a lone surrogate/);
  });

  test("takes names that are SQL as text", async () => {
    const name = `x"); DROP TABLE records; -- ?'`;
    const db = await store().open({}, layout([1000, name], [1001, "select"]));
    await db.write([row(1, { [name]: 1, select: 2 })]);
    expect(db.all("SELECT * FROM imu")).toMatchObject([{ [name]: 1, select: 2 }]);
  });

  test("gives the names id and time to fields that have them, also later on", async () => {
    const db = await store().open({}, layout([1000, "x"]));
    await db.write([row(1, { x: 1 })]);
    await db.open({}, layout([1000, "Time"], [1001, "id"]));
    await db.write([row(2, { Time: 2, id: 7 }), row(3, { Time: 3, id: 7 }), row(1, {})]);
    expect(db.all("SELECT _id, _time, time, id FROM imu")).toEqual([
      { _id: "r-1", _time: 1n, Time: 1, id: null },
      { _id: "r-2", _time: 1n, Time: 2, id: 7 },
      { _id: "r-3", _time: 1n, Time: 3, id: 7 },
    ]);
  });

  test("keeps each id's values through any additions, renames, swaps and removals", async () => {
    const ids = fc.shuffledSubarray([1000, 1001, 1002, 1003], { minLength: 1 });
    const names = fc.shuffledSubarray(["a", "b", "c", "id", "time"], { minLength: 4 });
    const versions = fc.array(fc.tuple(ids, names, fc.boolean()), { minLength: 2, maxLength: 5 });
    const property = fc.asyncProperty(versions, async (history) => {
      const db = store();
      for (const [version, [ids, names, upper]] of history.entries()) {
        const fields = ids.map((id, at) => [id, upper ? names[at].toUpperCase() : names[at]]);
        await db.open({}, layout(...fields));
        await db.write([row(version, Object.fromEntries(fields.map(([id, name]) => [name, id])))]);
        const stored = db.all("SELECT * FROM imu");
        for (const [id, name] of fields) {
          expect(stored.map((row) => row[name])).toEqual(
            history.slice(0, version + 1).map(([had]) => (had.includes(id) ? id : null)),
          );
        }
      }
      await db.close();
    });
    await fc.assert(property, { numRuns: 20 });
  });

  test("takes another width of a type, and refuses another kind before it starts", async () => {
    const db = await store().open({}, layout([1000, "x", "i16"]));
    await db.write([row(1, { x: 5 })]);
    await db.open({}, layout([1000, "x", "i64"]));
    const refusal = db.create({}, layout([1000, "x", "str"]));
    await expect(refusal).rejects.toThrow(ConfigError);
    await expect(refusal).rejects.toThrow(
      /"x" \(id 1000\).* stored as i64 and cannot become str: give it a new id/,
    );
    await db.open({}, layout([1001, "x", "str"]));
    expect(db.all("SELECT x, _x_1000 FROM imu")).toEqual([{ x: null, _x_1000: 5n }]);
  });

  test("is made again after the user has dropped or renamed it", async () => {
    const db = await store().open({}, layout([1000, "x"]));
    for (const sql of [
      "DROP TABLE imu",
      "ALTER TABLE imu RENAME TO old",
      "DROP TABLE _dc_records",
    ]) {
      await db.write([row(1, { x: 1 }), record(1)]);
      db.exec(sql);
      await db.open({}, layout([1000, "x"]));
    }
    expect(db.all("SELECT x FROM imu UNION ALL SELECT x FROM old")).toEqual([{ x: 1 }, { x: 1 }]);
  });

  test.each([
    ["ALTER TABLE imu DROP COLUMN x", [null, 2]],
    ["ALTER TABLE imu DROP COLUMN origin", [1, 2]],
    ["ALTER TABLE imu RENAME COLUMN time TO mine", [1, 2]],
    ["DROP VIEW records; DROP VIEW _dc_ordered; ALTER TABLE _dc_records DROP COLUMN attrs", [1, 2]],
    ["DROP TABLE imu", [2]],
    ["DROP VIEW records", [1, 2]],
    ["DROP TABLE _dc_records", [1, 2]],
  ])("goes on after %s, running or not", async (sql, values) => {
    for (const restarts of [false, true]) {
      const db = await store().open({}, layout([1000, "x"]));
      await db.write([row(1, { x: 1 }), record(1)]);
      db.exec(sql);
      if (restarts) await db.open({}, layout([1000, "x"]));
      await db.write([row(2, { x: 2 }), record(2)]);
      expect(db.all("SELECT x FROM imu").map(({ x }) => x)).toEqual(values);
      expect(db.one("SELECT max(id) FROM records")).toBe("r-2");
    }
  });

  test("refuses another unit under one field id, also after the field was away", async () => {
    const volts = (parts) => [
      { id: "imu", fields: [{ ...layout([1000, "v"])[0].fields[0], ...parts }] },
    ];
    const millivolts = { unit: "mV", converted: true };
    const db = await store().open({}, volts({ unit: "V" }));
    await db.write([row(1, { v: 12 })]);
    await db.open({}, layout([1001, "other"]));
    await expect(db.create({}, volts(millivolts))).rejects.toThrow(/in V and cannot change to mV/);
    await db.open({}, volts({ ...millivolts, id: 1002 }));
    expect(db.all("SELECT v, _v_1000 FROM imu")).toEqual([{ v: null, _v_1000: 12 }]);
  });

  test.each([[["Records"]], [["imu", "IMU"]], [["sqlite_x"]]])(
    "cannot be named %j",
    async (ids) => {
      const datasets = ids.map((id) => ({ id, fields: [] }));
      await expect(store().create({}, datasets)).rejects.toThrow(/another id/);
    },
  );
});

describe("a file that is not ours to write", () => {
  test("a newer format is refused untouched", async () => {
    const db = await store().open();
    await db.close();
    db.exec("UPDATE _dc_format SET version = 3");
    const before = readFileSync(db.path);
    await expect(db.open()).rejects.toThrow(/has format 3.*newer dc-engine/);
    expect(readFileSync(db.path).equals(before)).toBe(true);
  });

  test("someone else's table, or another kind of file, is refused", async () => {
    const db = store();
    db.exec("CREATE TABLE IMU (x)");
    await expect(db.create({}, layout([1000, "x"]))).rejects.toThrow(/did not make/);
    writeFileSync(join(db.dir, "notes.txt"), "some notes\n".repeat(100));
    await expect(db.create({ path: "notes.txt" })).rejects.toThrow(/not a SQLite database/);
  });
});

describe("retention", () => {
  const HOUR = 3_600_000;
  const daily = { retention: { max_age: "1d" } };

  test("goes by the age of insertion, while idle and across restarts", async () => {
    const db = await store().open(daily, layout([1000, "rowid"]));
    await db.write([record(1, {}, { time: 2n ** 62n }), row(1, { rowid: 9e9 })]);
    db.ageMs = 10 * HOUR;
    await db.write([record(2, {}, { time: 0n }), row(2, { rowid: 0 })]);
    db.wallNs *= 2n;
    db.ageMs = 23 * HOUR;
    await db.open(daily);
    expect(db.expired).toBe(0);
    db.ageMs = 25 * HOUR;
    db.fireTimers();
    expect(db.all("SELECT id FROM records UNION ALL SELECT id FROM imu")).toEqual([
      { id: "r-2" },
      { id: "r-2" },
    ]);
    expect(db.expired).toBe(2);
    await db.close();
    expect(db.timers.size).toBe(0);
  });

  test("keeps the file near its size with the newest rows, and counts the rest", async () => {
    const db = await store().open({ retention: { max_size: "1MiB" } });
    await db.write(records(0, 8000, () => "x".repeat(500)));
    await db.close();
    const kept = db.all("SELECT id FROM records").map(({ id }) => id);
    expect(kept.length).toBeGreaterThan(1000);
    expect(kept).toEqual(records(db.expired, 8000).map(({ id }) => id));
    expect(statSync(db.path).size).toBeLessThan(1.2 * 2 ** 20);
  });

  test("takes the oldest rows of each of many equal tables", async () => {
    const datasets = [..."abcdefgh"].map((id) => ({ ...layout([1000, "s", "str"])[0], id }));
    const db = await store().open({ retention: { max_size: "1MiB" } }, datasets);
    const s = "x".repeat(1000);
    const rows = Array.from({ length: 4000 }, (_, n) =>
      record(n, { s }, { dataset: datasets[n % 8].id, time: BigInt(n) }),
    );
    await db.write(rows);
    const all = datasets.map(({ id }) => `SELECT time FROM ${id}`).join(" UNION ALL ");
    expect(db.expired).toBeGreaterThan(3000);
    const kept = db.all(`${all} ORDER BY time`);
    expect(kept.length + db.expired).toBe(4000);
    expect(kept.slice(-400)).toEqual(rows.slice(-400).map(({ time }) => ({ time })));
    expect(kept[0].time).toBeGreaterThan(3000n);
  });

  test("dates rows rightly after a batch was refused", async () => {
    const db = await store().open(daily);
    await db.write(records(0, 1));
    db.ageMs = 20 * HOUR;
    await expect(db.write([record(1), record(2, {}, { time: 2n ** 63n })])).rejects.toThrow();
    await db.write(records(1, 2));
    db.ageMs = 30 * HOUR;
    db.fireTimers();
    expect(db.all("SELECT id FROM records")).toEqual([{ id: "r-1" }]);
  });

  test("reaches a lowered cap in steps", async () => {
    const db = await store().open();
    await db.write(records(0, 1200, () => "x".repeat(10_000)));
    await db.open({ retention: { max_size: "2MiB" } });
    expect(db.expired).toBeLessThan(600);
    for (let step = 0; step < 60; step++) db.fireTimers();
    expect(db.expired).toBeGreaterThan(950);
    expect(db.one("SELECT count(*) FROM records")).toBe(1200 - db.expired);
  });

  test("spares new rows that reuse the row ids of deleted ones", async () => {
    const db = await store().open(daily);
    await db.write(records(0, 10));
    db.exec("DELETE FROM records");
    db.ageMs = 20 * HOUR;
    await db.write(records(10, 12));
    db.ageMs = 30 * HOUR;
    db.fireTimers();
    expect([db.one("SELECT count(*) FROM records"), db.expired]).toEqual([2, 0]);
  });

  test.each([0, 1000 * HOUR])(
    "goes on from its own age under a data folder of age %i",
    async (ageMs) => {
      const db = store();
      db.ageMs = 500 * HOUR;
      await db.open(daily);
      await db.write(records(0, 1));
      db.ageMs = ageMs;
      await db.open({ ...daily, path: db.path }, [], join(db.dir, "other"));
      expect(db.expired).toBe(0);
      db.ageMs += 25 * HOUR;
      db.fireTimers();
      expect(db.expired).toBe(1);
    },
  );

  test("removes nothing when it is off", async () => {
    const db = await store().open({ retention: { max_age: "off", max_size: "off" } });
    await db.write(records(0, 2));
    db.ageMs = 1e6 * HOUR;
    await db.write(records(2, 3));
    expect(db.one("SELECT count(*) FROM records")).toBe(3);
  });
});
