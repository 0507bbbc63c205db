import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { createEngine, defineSource } from "../../src/index.js";
import { range } from "../support/basics.js";
import { cli, jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { textMessages, writeMcap } from "../support/recordings.js";
import { installReleased } from "../support/released.js";

function use(dir, work) {
  const database = new Database(join(dir, "dc.sqlite"));
  try {
    return work(database);
  } finally {
    database.close();
  }
}

const all = (dir, sql) => use(dir, (database) => database.prepare(sql).safeIntegers().all());
const count = (dir, from) => Number(all(dir, `SELECT count(*) AS n FROM ${from}`)[0].n);

/** Gives the `attrs` of each Record as the engine saw them. */
async function store(dir, records, retention = {}) {
  const source = defineSource({
    kind: "own",
    create: () => ({
      async *read() {
        for (let at = 0; at < records.length; at += 100)
          yield { records: records.slice(at, at + 100) };
      },
    }),
  });
  const engine = await createEngine({
    ...{ shipper: { data_dir: dir }, plugins: [source], sources: [{ id: "own", kind: "own" }] },
    destinations: [{ id: "db", kind: "sqlite", inputs: ["/t"], config: { retention } }],
  });
  const seen = new Map();
  engine.records("/t").subscribe((record) => seen.set(record.id, record.attrsJson()));
  await engine.start();
  await engine.finished().finally(() => engine.stop());
  return seen;
}

const raw = (channel, attrValues, payload = Buffer.from("{}")) => ({
  channel,
  time: 1n,
  payload,
  attrValues,
});
const channelOf = (attrs, attrNames) => ({ topic: "/t", encoding: "json", attrs, attrNames });
const attrsById = (dir) =>
  new Map(all(dir, "SELECT id, attrs FROM records").map(({ id, attrs }) => [id, attrs]));

test("what a channel's Records share is stored once, and records has it all", async () => {
  const dir = scratch();
  const channels = [
    channelOf({ robot: 'é"}😀\0', seq: "usual" }, ["seq", "more"]),
    channelOf({ only: "shared" }),
    channelOf({ some: "times" }, ["seq"]),
    channelOf(undefined, ["seq"]),
  ];
  const valuesOf = (n) => [n % 3 ? `${n}` : null, n % 5 ? "é" : null];
  const records = range(400).map((n) => {
    const channel = channels[n % 4];
    return raw(channel, channel.attrNames && valuesOf(n).slice(0, channel.attrNames.length));
  });
  const seen = await store(dir, records);
  expect([seen.size, attrsById(dir)]).toEqual([400, seen]);
  expect(count(dir, "_dc_attrs")).toBe(3);
  expect(count(dir, "_dc_records WHERE attrs LIKE '%robot%'")).toBeLessThan(10);
  const sql = "SELECT attrs AS a FROM records WHERE attrs ->> 'only' = 'shared'";
  const { stdout } = await cli(["query", "--data-dir", dir, "--json", sql]);
  expect(jsonLines(stdout)).toEqual(range(100).map(() => ({ a: { only: "shared" } })));
  use(dir, (database) => database.exec("UPDATE records SET origin = 'moved'"));
  expect([count(dir, "records WHERE origin = 'moved'"), attrsById(dir)]).toEqual([400, seen]);
});

test("attributes that keep changing stay whole, and go with their rows", async () => {
  const dir = scratch();
  const records = range(1500).flatMap((n) => {
    const channel = channelOf({ job: `${n}`.padEnd(200, "x") }, ["seq"]);
    return range(8).map((seq) => raw(channel, [seq % 2 ? `${seq}` : null]));
  });
  const seen = await store(dir, records, { max_size: "1MiB" });
  const kept = attrsById(dir);
  expect(kept.size).toBeGreaterThan(500);
  expect(kept).toEqual(new Map([...seen].slice(-kept.size)));
  expect(count(dir, "_dc_attrs")).toBeLessThan(200);
  expect(count(dir, `_dc_attrs WHERE attrs LIKE '{"job":"0x%'`)).toBe(0);
});

test("a store of release 0.1.0 gives the same results after its migration", async () => {
  const [dir, old, files] = [scratch(), scratch(), scratch()];
  const program = installReleased(scratch());
  const recordingAt = (start) =>
    writeMcap(join(files, `${start}.mcap`), textMessages(300, { topics: ["/a", "/b"], start }));
  const [first, second] = [await recordingAt(1000n), await recordingAt(90_000n)];
  await cli(["replay", first, "--data-dir", dir], { program });
  await cli(["replay", first, second, "--data-dir", old], { program });
  use(dir, (database) =>
    database.exec(`CREATE VIEW mine AS SELECT attrs FROM records;
      CREATE INDEX by_origin ON records (origin); ALTER TABLE records ADD note TEXT;
      UPDATE records SET note = 'kept' WHERE time = 1000`),
  );
  const query = async (at, options) => {
    const sql = "SELECT id, origin, topic, time, attrs, data FROM records ORDER BY time";
    return (await cli(["query", "--json", "--data-dir", at, sql], options)).stdout;
  };
  expect(await query(dir)).toBe(await query(dir, { program }));
  expect((await cli(["replay", first, second, "--data-dir", dir])).code).toBe(0);
  expect(await query(dir)).toBe(await query(old, { program }));
  expect(count(dir, "mine WHERE attrs ->> 'topic' = '/a'")).toBe(300);
  expect(count(dir, "records WHERE note = 'kept'")).toBe(1);
  expect(count(dir, "_dc_records WHERE _dc_shared")).toBeGreaterThan(280);
  const bulk = Buffer.from(JSON.stringify("x".repeat(1000)));
  await store(
    dir,
    range(400).map(() => raw(channelOf(), undefined, bulk)),
    { max_size: "256KiB" },
  );
  expect(count(dir, "records WHERE time = 1000")).toBe(0);
  expect(all(dir, "PRAGMA integrity_check")).toEqual([{ integrity_check: "ok" }]);
});
