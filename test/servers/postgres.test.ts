import { readFileSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { packValue } from "../../src/formats/msgpack/index.js";
import { destinationContract } from "../destinations/contract.js";
import { deadReasons, rawSource, settled } from "../destinations/engine.js";
import { range } from "../support/basics.js";
import { watch } from "./delivery-rig.js";
import { database, serverUrl } from "./postgres-rig.js";
import { tcpRelay } from "./tcp-relay.js";

destinationContract({
  kind: "postgres",
  exactlyOnce: true,
  refusedText: "\0",
  async setUp() {
    const [db, relay] = [await database(), await tcpRelay(serverUrl.port)];
    const stored = ({ id, origin, topic, time, attrs, data, ...fields }) => ({
      ...{ id, origin, topic, time },
      ...{ attrs: attrs ?? undefined, data: data ?? fields },
    });
    return {
      config: { url: db.urlWith({ port: relay.port }) },
      async read(table = "records") {
        const rows = await db.sql(`SELECT * FROM ${table}`);
        const serial = ({ id }) => Number(id.split("-").at(-1));
        // A row may go into a gap of an earlier page, but its transaction and serial give the order.
        const commits = await db.sql(`SELECT id, xmin::text::int AS at FROM ${table}`);
        const at = new Map(commits.map(({ id, at }) => [id, at]));
        return rows
          .sort((a, b) => at.get(a.id) - at.get(b.id) || serial(a) - serial(b))
          .map(stored);
      },
      outage() {
        relay.down();
        return relay.up;
      },
    };
  },
});

const RECORDS = `CREATE TABLE records (id text, origin text, topic text, time bigint, attrs jsonb,
  data jsonb NOT NULL DEFAULT 'null', PRIMARY KEY (id, time))`;

const STORED = "SELECT (data->>'n')::int FROM records ORDER BY 1";

/** Runs an engine with the Dataset `d` over these payloads. */
async function load(db, fields, payloads, config = {}) {
  const datasets = [{ id: "d", match: { topic: "/d" }, fields }];
  const started = await db.start(config, { datasets }, ["d"]);
  for (const payload of payloads) await started.engine.emit("/d", payload);
  return started;
}

const field = (id, name, type = "i32") => ({ id, name, type });

describe("dc-engine's tables", () => {
  test("records has jsonb, the time in its key, and received_at", async () => {
    const db = await database();
    const { engine } = await db.start();
    await engine.emit("/a", null, { time: 1_700_000_000_999_999_999n });
    await settled(engine);
    const row =
      "time, pg_typeof(data)::text, data = 'null', attrs, received_at > now() - '1h'::interval";
    expect(await db.column(`SELECT (${row})::text FROM records`)).toEqual([
      "(1700000000999999999,jsonb,t,,t)",
    ]);
    expect(
      await db.column(
        "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'records'::regclass AND contype = 'p'",
      ),
    ).toEqual(['PRIMARY KEY (id, "time")']);
  });

  test("every field type keeps its value", async () => {
    const db = await database();
    const cases = {
      bool: [true, "true"],
      i64: [-(2n ** 63n), "-9223372036854775808"],
      u64: [2n ** 64n - 1n, "18446744073709551615"],
      f32: [Number.NaN, "NaN"],
      f64: [5e-324, "5e-324"],
      str: ["\\u0000 '\"", "\\u0000 '\""],
      bytes: [Uint8Array.of(0, 255), "\\x00ff"],
      ts: [2n ** 60n + 1n, "1152921504606846977"],
      "list<f64>": [[1.5, -Infinity, null], "{1.5,-Infinity,NULL}"],
      "list<str>": [["a,b"], '{"a,b"}'],
      "list<bytes>": [[Uint8Array.of(1)], '["AQ=="]'],
      "list<list<u8>>": [[[1], [2, 3]], "[[1], [2, 3]]"],
    };
    const fields = Object.keys(cases).map((type, at) => field(1000 + at, `f${at}`, type));
    const payload = Object.fromEntries(fields.map(({ name, type }) => [name, cases[type][0]]));
    await settled((await load(db, fields, [payload])).engine);
    const [row] = await db.sql(`SELECT ${fields.map(({ name }) => `${name}::text`)} FROM d`);
    expect(Object.values(row)).toEqual(Object.values(cases).map(([, text]) => text));
  });

  test("names that PostgreSQL reserves or would cut short get columns of their own", async () => {
    const db = await database();
    const long = "ü".repeat(40);
    const names = ["xmin", "time", "id", `${long}a`, `${long}b`, 'x"; DROP TABLE d; -- $1'];
    const fields = names.map((name, at) => ({ ...field(1000 + at, name), from: `v${at}` }));
    const payload = Object.fromEntries(names.map((_, at) => [`v${at}`, at]));
    for (const _ of ["made", "found"]) await settled((await load(db, fields, [payload])).engine);
    const rows = await db.sql("SELECT * FROM d");
    expect(Object.keys(rows[0]).slice(0, 7)).toEqual([
      "_id",
      "origin",
      "topic",
      "_time",
      "_xmin",
      "time",
      "id",
    ]);
    expect(rows.map((row) => Object.values(row).slice(4).map(Number))).toEqual([
      range(6),
      range(6),
    ]);
  });

  test("added, renamed, swapped and removed fields keep their rows", async () => {
    const db = await database();
    const steps = [
      [[field(1000, "a"), field(1001, "b"), field(1002, "c")], { a: 1, b: 2, c: 3 }],
      [
        [field(1000, "b", "i64"), field(1001, "a"), field(1003, "c", "str")],
        { b: 4, a: 5, c: "x" },
      ],
      [[field(1000, "time"), field(1002, "back")], { time: 6, back: 7 }],
    ];
    for (const [fields, payload] of steps)
      await settled((await load(db, fields, [payload])).engine);
    expect(await db.column("SELECT (time, a, back, c)::text FROM d ORDER BY _time")).toEqual([
      "(1,2,3,)",
      "(4,5,,x)",
      "(6,,7,)",
    ]);
    const { outage } = await load(db, [field(1000, "time", "str")], [{ time: "x" }]);
    expect(await outage("give it a new id")).toMatchObject({ pending: 1, dead: 0 });
  });

  const volts = { ...field(1000, "v", "f64"), unit: "V" };
  const millivolts = { ...volts, convert_to: "mV" };

  test("a field's unit cannot change, and a new id gets a new column", async () => {
    const db = await database();
    await settled((await load(db, [volts], [{ v: 1 }])).engine);
    const { engine, outage } = await load(db, [millivolts], [{ v: 2 }]);
    expect(await outage("is stored in V and cannot change to mV")).toMatchObject({ dead: 0 });
    await engine.stop();
    await settled((await load(db, [{ ...millivolts, id: 1001 }], [{ v: 3 }])).engine);
    expect(await db.column("SELECT (_v_1000, v)::text FROM d ORDER BY time")).toEqual([
      "(1,)",
      "(,3000)",
    ]);
  });

  /** A Dataset's table as the first release made it, without units. */
  const WITHOUT_UNITS = `CREATE TABLE d (id text COLLATE "C", origin text, topic text, time bigint,
      v double precision, PRIMARY KEY (id, time));
    COMMENT ON TABLE d IS 'dc-engine format 1';
    COMMENT ON COLUMN d.id IS 'dc-engine field -1 str';
    COMMENT ON COLUMN d.origin IS 'dc-engine field -2 str';
    COMMENT ON COLUMN d.topic IS 'dc-engine field -3 str';
    COMMENT ON COLUMN d.time IS 'dc-engine field -4 ts';
    COMMENT ON COLUMN d.v IS 'The pack''s. dc-engine field 1000 f64 Ask Ann.';
    INSERT INTO d VALUES ('old', 'r17', '/d', 0, 1000)`;

  test("a column without a unit takes its field's, and keeps the user's comment", async () => {
    const db = await database();
    await db.sql(WITHOUT_UNITS);
    await settled((await load(db, [millivolts], [{ v: 2 }])).engine);
    await (await load(db, [volts], [{ v: 3 }])).outage("is stored in mV and cannot change to V");
    expect(await db.column("SELECT v FROM d ORDER BY time")).toEqual([1000, 2000]);
    expect(await db.column("SELECT col_description('d'::regclass, 5)")).toEqual([
      `The pack's. dc-engine field 1000 f64 unit "mV (converted)" Ask Ann.`,
    ]);
  });

  test.each([
    ["of a role that only inserts", (db) => ({ url: db.urlWith({ username: db.name }) })],
    ["named in table", () => ({ table: "d" })],
  ])("the units of a table %s are kept in the data folder", async (_, configOf) => {
    const db = await database();
    await db.sql(`${WITHOUT_UNITS}; GRANT INSERT ON d TO ${db.name}`);
    const { engine, setUp } = await load(db, [millivolts], [{ v: 2 }], configOf(db));
    await settled(engine);
    await engine.stop();
    setUp.datasets[0].fields = [volts];
    const again = await watch(setUp);
    await again.engine.emit("/d", { v: 3 });
    await again.outage("is stored in mV and cannot change to V");
    expect(await db.column("SELECT v FROM d ORDER BY time")).toEqual([1000, 2000]);
  });

  test.each(["integer", "numeric(6,1)"])(
    "a column changed to %s parks 1.75, in a running engine and after a restart",
    async (type) => {
      const db = await database();
      const running = await load(db, [volts], [{ v: 1 }]);
      await settled(running.engine);
      await db.sql(`ALTER TABLE d ALTER v TYPE ${type}`);
      for (const { engine, setUp } of [running, await load(db, [volts], [])]) {
        await Promise.all([1.75, 3].map((v) => engine.emit("/d", { v })));
        expect(await settled(engine)).toMatchObject({ dead: 1 });
        expect(await deadReasons(setUp)).toContain(`of type ${type} cannot hold`);
      }
      expect(await db.column("SELECT v::float FROM d ORDER BY time")).toEqual([1, 3, 3]);
    },
  );

  test("COPY does not go on into a time column that has become a float", async () => {
    const db = await database();
    const { engine, emit, outage } = await db.start();
    await emit([0]);
    await settled(engine);
    await db.sql("ALTER TABLE records ALTER time TYPE double precision");
    await emit([1]);
    await outage("of type bigint");
    expect(await db.column(STORED)).toEqual([0]);
  });

  test("engines that start at once make each table once", async () => {
    const db = await database();
    const datasets = [{ id: "d", match: { topic: "/n" }, fields: [field(1000, "n")] }];
    const all = await Promise.all(range(6).map(() => db.start({}, { datasets }, ["d", "/n"])));
    await Promise.all(all.map(({ emit }, n) => emit([n])));
    for (const { engine } of all) await settled(engine);
    expect(all.flatMap(({ warnings }) => warnings())).toEqual([]);
    expect([await db.column(STORED), await db.column("SELECT n::int FROM d ORDER BY n")]).toEqual([
      range(6),
      range(6),
    ]);
  });

  test("a role waits for the tables and its grant, and then needs only INSERT", async () => {
    const db = await database();
    const rest = { datasets: [{ id: "d", match: { topic: "/n" }, fields: [field(1000, "n")] }] };
    const limited = await db.start({ url: db.urlWith({ username: db.name }) }, rest, ["d", "/n"]);
    await limited.emit([1]);
    await limited.outage(/cannot create the table records: .*permission denied for schema/);
    await (await db.start({}, rest, ["d", "/n"])).emit([0]);
    await limited.outage("permission denied for table records");
    await db.sql(`GRANT INSERT ON records, d TO ${db.name}`);
    expect(await settled(limited.engine)).toMatchObject({ delivered: 1, dead: 0 });
    expect(await db.column(STORED)).toEqual([0, 1]);
  });

  test("a partitioned records is used, and a missing partition is an outage", async () => {
    const db = await database();
    await db.sql(`CREATE TABLE records (id text, origin text, topic text, time bigint, attrs jsonb,
      data jsonb, PRIMARY KEY (id, time)) PARTITION BY RANGE (time)`);
    const { engine, emit, outage } = await db.start();
    await emit(range(3));
    await outage("no partition");
    await db.sql("CREATE TABLE rest PARTITION OF records DEFAULT");
    expect(await settled(engine)).toMatchObject({ delivered: 3, dead: 0 });
  });

  test.each([
    ["CREATE TABLE records (id serial, title text)", "not laid out for dc-engine"],
    ["CREATE TABLE records (); COMMENT ON TABLE records IS 'dc-engine format 3'", "has format 3"],
  ])("after %s, the table is left alone", async (statement, cause) => {
    const db = await database();
    await db.sql(statement);
    const { emit, outage } = await db.start();
    await emit([0]);
    expect(await outage(cause)).toMatchObject({ pending: 1, dead: 0 });
  });

  test("COPY stores the rows that INSERT does, which row security makes it use", async () => {
    const text = fc.string({ unit: "grapheme", maxLength: 6 }).filter((s) => !s.includes("\0"));
    const value = fc.jsonValue({ maxDepth: 2, stringUnit: "grapheme-composite" });
    const content = fc.oneof(
      value.map((data) => ["msgpack", packValue(data)]),
      value.map((data) => ["json", Buffer.from(JSON.stringify(data))]),
    );
    const samples = fc.sample(
      fc.tuple(text, content, fc.option(text), fc.bigInt(-(2n ** 62n), 2n ** 62n)),
      600,
    );
    const records = samples.map(([name, [encoding, payload], attr, time], serial) => ({
      channel: { topic: `/${name}`, origin: name, idPrefix: name, encoding, attrNames: ["é"] },
      ...{ payload, time, serial, attrValues: [attr] },
    }));
    const stored = async (change) => {
      const db = await database();
      await db.sql(`${RECORDS}; ${change}`);
      await (await db.start({}, rawSource(records))).engine.finished();
      return db.sql("SELECT *, data::text AS json, attrs IS NULL AS bare FROM records ORDER BY id");
    };
    const copied = await stored("");
    expect(copied).toHaveLength(records.length);
    expect(copied).toEqual(await stored("ALTER TABLE records ENABLE ROW LEVEL SECURITY"));
  });

  test("a role under row security can store", async () => {
    const db = await database();
    await db.sql(`${RECORDS}; ALTER TABLE records ENABLE ROW LEVEL SECURITY;
      CREATE POLICY anyone ON records USING (true); GRANT INSERT ON records TO ${db.name}`);
    const { engine, emit } = await db.start({ url: db.urlWith({ username: db.name }) });
    await emit(range(3));
    expect(await settled(engine)).toMatchObject({ delivered: 3, dead: 0 });
  });

  test("Records that are there already are skipped, and the rest of their batch stored", async () => {
    const db = await database();
    const channel = { topic: "/n", encoding: "msgpack", idPrefix: "run" };
    const recordOf = (n) => ({ channel, serial: n, time: 1n, payload: packValue({ n }) });
    for (const serials of [[1, 3], range(5)]) {
      const { engine } = await db.start({}, rawSource(serials.map(recordOf)));
      await engine.finished();
      expect(await settled(engine)).toMatchObject({ delivered: serials.length, dead: 0 });
    }
    expect(await db.column(STORED)).toEqual(range(5));
  });

  test("a dropped table is made again", async () => {
    const db = await database();
    const { engine, emit } = await db.start();
    await emit([0]);
    await settled(engine);
    await db.sql("DROP TABLE records");
    await emit([1]);
    await settled(engine);
    expect(await db.column(STORED)).toEqual([1]);
  });

  test("a NUL, a lone surrogate, a huge number and a huge key are each parked alone", async () => {
    const db = await database();
    const channel = { topic: "/n", encoding: "json" };
    const record = (text, own = {}) => ({
      channel: { ...channel, ...own },
      time: 1n,
      payload: Buffer.from(text),
    });
    const noise = range(1000).map((n) => String.fromCodePoint(0x4e00 + ((n * n * 7919) % 20_000)));
    const bad = [
      ...['{"a":"\\u0000"}', '{"\\u0000":1}', '["\\uD800"]', '"\\udc00\\ud800"', "1e999999"].map(
        (text) => record(text),
      ),
      record("1", { attrs: { a: "\0" } }),
      record("1", { topic: `/${noise.join("")}` }),
    ];
    const good = (n) => record(`{"n":${n},"ok":"\\\\u0000 \\uD83E\\uDD16"}`);
    const { engine, setUp } = await db.start(
      {},
      rawSource(bad.flatMap((one, n) => [one, good(n)])),
    );
    await engine.finished();
    expect(await settled(engine)).toMatchObject({ delivered: bad.length, dead: bad.length });
    expect(await db.column(STORED)).toEqual(range(bad.length));
    expect(await deadReasons(setUp)).toMatch(/has a NUL.*a lone surrogate.*overflows.*index row/s);
  });
});

describe("a server that", () => {
  test("is silent is an outage, whether it connects or has committed", async () => {
    const [db, relay] = [await database(), await tcpRelay(serverUrl.port)];
    relay.onAnswer = () => false;
    const { engine, emit, outage } = await db.start({
      url: db.urlWith({ port: relay.port }),
      timeout: "500ms",
    });
    await emit([0]);
    await outage("no answer within 500 ms");
    relay.onAnswer = () => true;
    await settled(engine);
    relay.onAnswer = (bytes) => !bytes.includes("COMMIT");
    await emit([1]);
    await outage("no answer within 500 ms");
    relay.onAnswer = () => true;
    expect(await settled(engine)).toMatchObject({ delivered: 2, dead: 0 });
    expect(await db.column(STORED)).toEqual([0, 1]);
  });

  test("is silent is left at the deadline for stopping", async () => {
    const [db, relay] = [await database(), await tcpRelay(serverUrl.port)];
    const config = { url: db.urlWith({ port: relay.port }), timeout: "1h" };
    const { engine, emit } = await db.start(config, { shutdown_timeout: "200ms" });
    await emit([0]);
    await settled(engine);
    relay.onRequest = () => false;
    await emit([1]);
    await engine.stop();
    await vi.waitFor(() => expect(relay.sockets.size).toBe(0), 30_000);
  });

  test("holds a lock is an outage", async () => {
    const db = await database();
    const { engine, emit, outage } = await db.start({ timeout: "1s" });
    await emit([0]);
    await settled(engine);
    const holder = await db.open();
    onTestFinished(() => holder.end());
    await holder.query("BEGIN; LOCK records");
    await emit([1]);
    await outage("lock timeout");
    await holder.query("COMMIT");
    expect(await settled(engine)).toMatchObject({ delivered: 2, dead: 0 });
  });

  test("is read-only is an outage", async () => {
    const db = await database();
    await db.sql(`GRANT CREATE ON SCHEMA ${db.name} TO ${db.name};
      ALTER ROLE ${db.name} SET default_transaction_read_only = on`);
    const { engine, emit, outage } = await db.start({ url: db.urlWith({ username: db.name }) });
    await emit([0]);
    await outage("read-only transaction");
    await db.sql(`ALTER ROLE ${db.name} RESET ALL`);
    expect(await settled(engine)).toMatchObject({ delivered: 1, dead: 0 });
  });

  test("ends an idle connection is connected to again", async () => {
    const db = await database();
    const { engine, emit, warnings } = await db.start();
    await emit([0]);
    await settled(engine);
    await db.sql(
      `SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = '${db.name}'`,
    );
    await emit([1]);
    expect(await settled(engine)).toMatchObject({ delivered: 2, dead: 0 });
    expect(warnings().join()).toContain("administrator command");
  });

  test("refuses the password is an outage that tells no secret", async () => {
    const db = await database();
    const [rules] = await db.column("SHOW hba_file");
    const before = readFileSync(rules, "utf8");
    const setRules = (text) => {
      writeFileSync(rules, text);
      return db.sql("SELECT pg_reload_conf()");
    };
    onTestFinished(() => setRules(before));
    await setRules(`host all ${db.name} 127.0.0.1/32 scram-sha-256\n${before}`);
    await db.sql(`ALTER ROLE ${db.name} PASSWORD 'old' ; ALTER ROLE ${db.name} SET search_path = ${db.name};
      GRANT CREATE ON SCHEMA ${db.name} TO ${db.name}`);
    const password = "p/ss @#%+secret";
    const { hostname: host, port, pathname } = serverUrl;
    const all = await Promise.all(
      [
        { url: db.urlWith({ username: db.name, password: encodeURIComponent(password) }) },
        { url: db.urlWith({ username: db.name }), password },
        { url: undefined, host, port, user: db.name, password, database: pathname.slice(1) },
      ].map((config) => db.start(config)),
    );
    for (const { emit, outage, told } of all) {
      await emit([0]);
      await outage("password authentication failed");
      expect(await told()).not.toContain("secret");
    }
    const without = await db.start({ url: db.urlWith({ username: db.name }) });
    await without.emit([0]);
    await without.outage("the server asks for a password, and none is given");
    await without.engine.stop();
    await db.sql(`ALTER ROLE ${db.name} PASSWORD '${password}'`);
    for (const { engine } of all) expect(await settled(engine)).toMatchObject({ delivered: 1 });
  });
});
