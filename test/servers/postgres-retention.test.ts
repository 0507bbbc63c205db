import { expect, test } from "vitest";
import { parseConfigObject } from "../../src/config/parse.js";
import { settled } from "../destinations/engine.js";
import { range, until } from "../support/basics.js";
import { watch } from "./delivery-rig.js";
import { database } from "./postgres-rig.js";

const HOUR = 3_600_000_000_000n;
const now = () => BigInt(Date.now()) * 1_000_000n;
const STORED = "SELECT (data->>'n')::int FROM records ORDER BY 1";
const datasets = [
  { id: "d", match: { topic: "/n" }, fields: [{ id: 1000, name: "n", type: "i32" }] },
];

const emitAt = async (engine, times) => {
  await Promise.all(times.map((time, n) => engine.emit("/n", { n }, { time })));
  return settled(engine);
};

/** Makes the partition of the row with this number look as if it was last written so long ago. */
async function age(db, n, seconds) {
  const [name] = await db.column(
    `SELECT tableoid::regclass::text FROM records WHERE data->>'n' = '${n}'`,
  );
  const untilS = Math.floor(Date.now() / 1000) - seconds;
  await db.sql(`COMMENT ON TABLE ${name} IS 'dc-engine partition written until ${untilS}'`);
}

test("any time has a partition, and a row's age counts from when it was stored", async () => {
  const db = await database();
  const { engine, setUp } = await db.start({ retention: { max_age: "1d" } }, { datasets }, [
    "d",
    "/n",
  ]);
  const times = [now(), now() - HOUR, now() - 100n * HOUR, 1n, -1n, -(2n ** 63n), 2n ** 63n - 1n];
  expect(await emitAt(engine, times)).toMatchObject({ delivered: 7, dead: 0 });
  expect(await db.column("SELECT count(DISTINCT tableoid) FROM d")).toEqual([7n]);
  await engine.stop();
  await age(db, 0, 86_500);
  await age(db, 1, 86_300);
  const again = await watch(setUp);
  await until(async () => expect((await settled(again.engine)).expired).toBe(1));
  expect(await db.column(STORED)).toEqual(range(6, 1));
  expect(await db.column("SELECT count(*) FROM d")).toEqual([7n]);
});

test("an idle engine drops what has grown old, and goes on writing", async () => {
  const db = await database();
  const { engine } = await db.start({ retention: { max_age: "1s" } });
  await emitAt(engine, [1n, 2n]);
  await until(async () => expect((await settled(engine)).expired).toBe(2));
  await emitAt(engine, [3n]);
  expect(await db.column(STORED)).toEqual([0]);
});

test("max_size drops the oldest, but neither what is being written nor the user's partition", async () => {
  const db = await database();
  const { engine, setUp } = await db.start({ retention: { max_size: "1KiB" } });
  await emitAt(engine, [now(), now() - 48n * HOUR]);
  await db.sql("CREATE TABLE mine PARTITION OF records FOR VALUES FROM (0) TO (3600000000000)");
  await engine.emit("/n", { n: 2 }, { time: 1n });
  await engine.emit("/n", { n: 3 }, { time: HOUR });
  await engine.stop();
  await age(db, 1, 10);
  const again = await watch(setUp);
  await until(async () => expect((await settled(again.engine)).expired).toBe(1));
  expect(await db.column(STORED)).toEqual([0, 2, 3]);
});

test("engines with other retentions, or none, share a table's partitions", async () => {
  const db = await database();
  const hourly = await db.start({ retention: { max_age: "1h" } });
  await emitAt(hourly.engine, [now()]);
  const others = await Promise.all([db.start({ retention: { max_age: "30d" } }), db.start()]);
  const times = range(30).map((n) => now() - BigInt(n) * HOUR);
  await Promise.all([hourly, ...others].map(({ engine }) => emitAt(engine, times)));
  expect(await db.column("SELECT count(*) FROM records")).toEqual([91n]);
});

test("a table that was made without a retention keeps working, and can be replaced", async () => {
  const db = await database();
  await emitAt((await db.start()).engine, [1n]);
  const { engine, warnings } = await db.start({ retention: { max_age: "1d" } });
  await emitAt(engine, [2n]);
  expect(warnings()).toEqual([
    expect.stringContaining("the retention removes nothing from records"),
  ]);
  await db.sql("ALTER TABLE records RENAME TO records_old");
  await emitAt(engine, [3n]);
  expect(await db.column("SELECT time FROM records_old ORDER BY 1")).toEqual([1n, 2n]);
  expect(await db.column("SELECT tableoid::regclass::text FROM records")).toEqual([
    expect.stringMatching(/^records_19700101_00_\d+$/),
  ]);
});

test("a retention for a table that is not dc-engine's is refused", async () => {
  const config = { user: "dc", table: "mine", retention: { max_age: "1d" } };
  await expect(
    parseConfigObject({ destinations: [{ id: "p", kind: "postgres", inputs: ["/a"], config }] }),
  ).rejects.toThrow("a retention is for dc-engine's own tables");
});

test("rows below PostgreSQL's own threshold are compressed, for a role that may only insert", async () => {
  const db = await database();
  await emitAt((await db.start()).engine, [1n]);
  await db.sql(`GRANT INSERT ON records TO ${db.name}`);
  const { engine } = await db.start({ url: db.urlWith({ username: db.name }) });
  const data = { covariance: Array(90).fill(0.000125), text: "ü'\\" };
  for (const _ of range(2)) {
    await engine.emit("/odom", data, { attrs: { a: "b" } });
    await settled(engine);
  }
  const rows = await db.sql(`SELECT data, attrs,
    pg_column_size(data) * 3 < pg_column_size(data::text::jsonb) AS small
    FROM records WHERE topic = '/odom'`);
  expect(rows).toEqual(range(2).map(() => ({ data, attrs: { a: "b" }, small: true })));
});
