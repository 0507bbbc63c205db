import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sqliteDestination } from "../../src/plugins/destinations/sqlite/destination.js";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { Harness, record } from "./support.js";

/** The Destination stays connected, as in a running engine. */
async function filled() {
  const fields = [
    ["a.b", "u64"],
    ["l", "list<i64>"],
    ["s", "str"],
    ["b", "bytes"],
    ["f", "f64"],
  ].map(([name, type], at) => ({ id: 1000 + at, name, type }));
  const store = await new Harness(sqliteDestination, scratch()).open({}, [{ id: "imu", fields }]);
  await store.write([
    record(1, { big: 2n ** 64n - 1n }, { time: 1_700_000_000_123_456_789n }),
    record(
      2,
      { "a.b": 2n ** 64n - 1n, l: [1n], s: "[1]", b: Buffer.of(1, 2), f: Infinity },
      { dataset: "imu" },
    ),
  ]);
  return { dir: store.dir, query: (...args) => cli(["query", "--data-dir", store.dir, ...args]) };
}

test("--json keeps every digit, and nests only the columns that hold JSON", async () => {
  const { query } = await filled();
  const { stdout } = await query(
    "--json",
    'SELECT r.time, i.time, attrs, data AS payload, "a.b", l, s, b, f, 1 AS __proto__ FROM records r, imu i',
  );
  expect(stdout).toBe(
    '{"time":1700000000123456789,"time:1":1,"attrs":null,"payload":{"big":18446744073709551615},' +
      '"a.b":18446744073709551615,"l":[1],"s":"[1]","b":"AQI=","f":"Infinity","__proto__":1}\n',
  );
});

test("--json stays JSON when other text shares a column with data", async () => {
  const { query } = await filled();
  const { stdout } = await query(
    "--json",
    "SELECT data FROM records UNION ALL SELECT 'x' UNION ALL SELECT data FROM records",
  );
  expect(jsonLines(stdout)[1]).toEqual({ data: "x" });
});

test("prints a table by default, with a header even for no rows", async () => {
  const { query } = await filled();
  const { stdout } = await query("SELECT topic, time, attrs, char(27, 10) AS odd FROM records");
  expect(stdout.split("\n")).toEqual([
    "topic                 time  attrs  odd",
    "/t     1700000000123456789  NULL   \\u001b\\n",
    "",
  ]);
  expect((await query("SELECT id FROM records WHERE 0")).stdout).toBe("id\n");
});

test.each([[[]], [["--json"]]])(
  "streams an endless result until the pipe closes %j",
  async (flags) => {
    const { dir } = await filled();
    const sql =
      "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i, zeroblob(99) FROM n";
    const { child, ended } = startCli(["query", "--data-dir", dir, ...flags, sql]);
    child.stdout.once("data", () => child.stdout.destroy());
    expect(await ended).toMatchObject({ code: 0, stderr: "" });
  },
);

test("refuses whatever writes", async () => {
  const { dir, query } = await filled();
  const copy = join(dir, "copy.db");
  for (const sql of [
    "DELETE FROM records RETURNING id",
    "SELECT 1; DROP TABLE records",
    `VACUUM INTO '${copy}'`,
  ]) {
    expect(await query(sql)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("read-only"),
    });
  }
  expect((await query("--json", "SELECT count(*) AS n FROM records")).stdout).toBe('{"n":1}\n');
  expect(existsSync(copy)).toBe(false);
});

test.each([
  ["SELECT * FROM record", "no such table: record; the tables are: imu, records"],
  ["SELECT topik FROM records", 'did you mean "topic"?'],
  ["SELECT a.b FROM imu", 'write it in double quotes: "a.b"'],
  ["SELEC 1", 'near "SELEC": syntax error'],
])("explains %s", async (sql, message) => {
  const { query } = await filled();
  expect(await query(sql)).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});

test("names a missing store, and makes nothing", async () => {
  const dir = join(scratch(), "none");
  const { code, stderr } = await cli(["query", "--data-dir", dir, "SELECT 1"]);
  expect([code, existsSync(dir)]).toEqual([1, false]);
  expect(stderr).toContain(`no store at ${dir}/dc.sqlite`);
});

test.each([
  "shipper: { data_dir: data }\ndestinations: [{ id: db, kind: sqlite, inputs: [/t] }]",
  `destinations:
    - { id: out, kind: file, inputs: [/t], config: { path: "\${DC_TEST_UNSET}" } }
    - { id: db, kind: sqlite, inputs: [/t], config: { path: data/dc.sqlite } }`,
])("--config finds that configuration's store (%#)", async (yaml) => {
  const store = await new Harness(sqliteDestination, scratch()).open({ path: "data/dc.sqlite" });
  await store.write([record(1)]);
  const file = join(store.dir, "robot.yaml");
  writeFileSync(file, yaml);
  const { stdout } = await cli(["query", "--config", file, "--json", "SELECT id FROM records"]);
  expect(stdout).toBe('{"id":"r-1"}\n');
});
