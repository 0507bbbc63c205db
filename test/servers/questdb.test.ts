import { createServer, request as forward } from "node:http";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { parseJson } from "../../src/formats/json/json.js";
import { destinationContract } from "../destinations/contract.js";
import { deadReasons, settled } from "../destinations/engine.js";
import { range } from "../support/basics.js";
import { pipeline, serve, services, watch } from "./delivery-rig.js";
import { column, port, scratchTable, sql, tcp_port, url } from "./questdb-rig.js";
import { tcpRelay } from "./tcp-relay.js";

destinationContract({
  kind: "questdb",
  exactlyOnce: true,
  refusedText: "\ud800",
  async setUp() {
    const [table, relay] = [scratchTable(), await tcpRelay(port)];
    scratchTable("poses");
    const stored = ({ id, origin, topic, ns, attrs, data, at_x, ticks, frame }) => ({
      ...{ id, origin, topic, time: BigInt(ns), attrs: attrs ? JSON.parse(attrs) : undefined },
      data: data ? parseJson(data) : { "at.x": at_x, ticks, frame },
    });
    return {
      config: { url: `http://${relay.address}`, table },
      read: async (name = table) => (await sql(`SELECT *, time::long ns FROM ${name}`)).map(stored),
      outage() {
        relay.down();
        return relay.up;
      },
    };
  },
});

/** An engine whose plain topics go to a table of their own. */
async function start(config = {}) {
  const table = scratchTable();
  const setUp = pipeline("questdb", { url, table, ...config });
  const stored = () => column(`SELECT json_extract(data, '.n')::int n FROM ${table} ORDER BY n`);
  return { table, setUp, stored, ...(await watch(setUp)) };
}

/** An engine that has been given these payloads, all at one time, for a Dataset. */
async function load(id, fields, payloads, config = {}) {
  const numbered = fields.map((field, at) => ({ id: 1000 + at, type: "i32", ...field }));
  const datasets = [{ id, match: { topic: "/d" }, fields: numbered }];
  const setUp = pipeline("questdb", { url, ...config }, { datasets });
  setUp.destinations[0].inputs = [id];
  const started = await watch(setUp);
  await Promise.all(payloads.map((data) => started.engine.emit("/d", data, { time: 1500n })));
  return { setUp, ...started };
}

describe("tables", () => {
  test("keep every Record of one time", async () => {
    const { engine, stored } = await start();
    await Promise.all(range(50).map((n) => engine.emit("/n", { n }, { time: 7n })));
    await settled(engine);
    expect(await stored()).toEqual(range(50));
  });

  test("keep every field type's value, and text as text", async () => {
    const text = 'a,b=c d\\\n\r"\0🤖" 1\nother x=1\\';
    const cases = {
      bool: [true, true],
      i64: [1n - 2n ** 63n, 1n - 2n ** 63n],
      u64: [2n ** 64n - 1n, "18446744073709551615"],
      f64: [1e21, 1e21],
      f32: [Number.NaN, null],
      str: [text, text],
      bytes: [Uint8Array.of(0, 255), "AP8="],
      ts: [2n ** 60n + 1n, "2006-07-14T23:58:24.606846977Z"],
      "list<i64>": [[2n ** 63n - 1n], "[9223372036854775807]"],
    };
    const fields = Object.keys(cases).map((type, at) => ({ name: `f${at}`, type }));
    const payload = Object.fromEntries(fields.map(({ name, type }) => [name, cases[type][0]]));
    const table = scratchTable();
    await settled((await load(table, fields, [payload], { time_key: "at" })).engine);
    const [row] = await sql(
      `SELECT "at"::long ns, ${fields.map(({ name }) => name)} FROM ${table}`,
    );
    expect(Object.values(row)).toEqual([1500, ...Object.values(cases).map(([, kept]) => kept)]);
  });

  test("give each field a column of its own, whatever its name", async () => {
    const long = "ü".repeat(100);
    const columns = {
      "pose.x": "pose_x",
      "a.b": "a_b_1001_1001",
      A_b: "A_b_1002",
      a_b_1001: "a_b_1001_1003",
      Time: "_Time",
      id: "_id",
      'x="y", z': "x=_y__ z",
      [`${long}a`]: `${long.slice(45)}_1007`,
      [`${long}b`]: `${long.slice(45)}_1008`,
    };
    const fields = Object.keys(columns).map((name, at) => ({ name, from: `v${at}` }));
    const payload = Object.fromEntries(fields.map(({ from }, at) => [from, at]));
    const table = scratchTable("_sys@a@@b");
    await settled((await load("sys.a..b", fields, [payload])).engine);
    const [row] = await sql(`SELECT * FROM "${table}"`);
    expect(Object.entries(row).slice(4)).toEqual(
      Object.values(columns).map((name, at) => [name, at]),
    );
    expect(row.time).toBe("1970-01-01T00:00:00.000001500Z");
  });

  test("gain the columns of new fields, and wait while one has the wrong type", async () => {
    const table = scratchTable();
    await settled((await load(table, [{ name: "a" }], [{ a: 1 }])).engine);
    const fields = [{ name: "a", type: "str" }, { name: "b" }];
    const { engine, outage } = await load(table, fields, [{ a: "x", b: 2 }]);
    await outage("is LONG, and its values are VARCHAR");
    await sql(`ALTER TABLE ${table} RENAME COLUMN a TO old`);
    expect(await settled(engine)).toMatchObject({ delivered: 1, dead: 0 });
    expect(await sql(`SELECT old, a, b FROM ${table} ORDER BY old`)).toEqual([
      { old: null, a: "x", b: 2 },
      { old: 1, a: null, b: null },
    ]);
  });

  test("never mix units in a column, also when it is renamed, or was made without a note", async () => {
    const table = scratchTable();
    await sql(
      `CREATE TABLE ${table} (v DOUBLE, time TIMESTAMP_NS) TIMESTAMP(time) PARTITION BY DAY WAL`,
    );
    const put = (keys, v) => load(table, [{ name: "v", from: "v", type: "f64", ...keys }], [{ v }]);
    const millivolts = { unit: "V", convert_to: "mV" };
    await settled((await put({}, 1)).engine);
    const converted = await put(millivolts, 2);
    expect(await converted.outage("own unit and cannot change to mV")).toMatchObject({ dead: 0 });
    await sql(`ALTER TABLE ${table} RENAME COLUMN v TO old`);
    await settled(converted.engine);
    await sql(`ALTER TABLE ${table} RENAME COLUMN v TO w`);
    await settled((await put({ name: "w", ...millivolts }, 3)).engine);
    await (await put({ name: "w", unit: "V" }, 4)).outage("is stored in mV and cannot change to V");
    expect(await sql(`SELECT old, w FROM ${table} ORDER BY w`)).toEqual([
      { old: null, w: 2000 },
      { old: null, w: 3000 },
      { old: 1, w: null },
    ]);
  });

  test("get no row from a running engine once its column has another unit", async () => {
    const table = scratchTable();
    const volts = await load(table, [{ name: "v", unit: "V" }], [{ v: 1 }]);
    await settled(volts.engine);
    await sql(`ALTER TABLE ${table} RENAME COLUMN v TO old`);
    await settled(
      (await load(table, [{ name: "v", unit: "V", convert_to: "mV" }], [{ v: 2 }])).engine,
    );
    await volts.engine.emit("/d", { v: 3 });
    await volts.outage("is stored in mV and cannot change to V");
    expect(await column(`SELECT v FROM ${table} WHERE v != NULL`)).toEqual([2000]);
  });

  test("that exist park a value that their type would change", async () => {
    const table = scratchTable();
    await sql(`CREATE TABLE ${table} (f FLOAT, i INT, d DOUBLE, g GEOHASH(2c), time TIMESTAMP_NS)
      TIMESTAMP(time) PARTITION BY DAY WAL`);
    const types = { f: "f64", i: "i32", d: "i64", g: "str" };
    const fields = Object.entries(types).map(([name, type]) => ({ name, type }));
    const good = { f: 0.1, i: -5, d: 2 ** 52, g: "u3" };
    const bad = [{ f: 1e300 }, { f: 1e-60 }, { i: -(2 ** 31) }, { d: 2n ** 53n + 1n }, { g: "u" }];
    const { engine, setUp } = await load(table, fields, [...bad, good]);
    expect(await settled(engine)).toMatchObject({ delivered: 1, dead: bad.length });
    expect(await sql(`SELECT f, i, d, g FROM ${table}`)).toEqual([good]);
    expect(await deadReasons(setUp)).toContain("of type FLOAT cannot hold 1e+300 unchanged");
  });

  test("that exist keep their timestamp, types and keys, and park what does not fit", async () => {
    const table = scratchTable();
    await sql(`CREATE TABLE ${table} (robot SYMBOL, n BYTE, timestamp TIMESTAMP) TIMESTAMP(timestamp)
      PARTITION BY DAY WAL DEDUP UPSERT KEYS(timestamp, robot)`);
    const payloads = [1, 300, 2].map((n) => ({ robot: `tb ${n}`, n }));
    const { engine, setUp, warnings } = await load(
      table,
      [{ name: "robot", type: "str" }, { name: "n" }],
      payloads,
    );
    expect(await settled(engine)).toMatchObject({ delivered: 2, dead: 1 });
    expect(await sql(`SELECT robot, n FROM ${table}`)).toEqual([payloads[0], payloads[2]]);
    expect(await deadReasons(setUp)).toContain("300 is out bounds");
    expect(warnings().join()).toMatch(
      /only the last Record for each robot and timestamp.*microseconds/,
    );
  });

  test("that do not deduplicate are changed to only while they are empty", async () => {
    const [empty, used, plain] = [scratchTable(), scratchTable(), scratchTable()];
    for (const table of [empty, used, plain]) {
      await sql(
        `CREATE TABLE ${table} (n LONG, ts TIMESTAMP) TIMESTAMP(ts) PARTITION BY DAY ${table === plain ? "BYPASS" : ""} WAL`,
      );
    }
    await sql(`INSERT INTO ${used} VALUES (1, 1)`);
    const into = (table) => load(table, [{ name: "n" }], [{ n: 1 }]);
    await settled((await into(empty)).engine);
    expect(await column(`SELECT "column" FROM table_columns('${empty}') WHERE upsertKey`)).toEqual([
      "ts",
      "id",
    ]);
    expect(await (await into(used)).outage("DEDUP ENABLE")).toMatchObject({ dead: 0 });
    expect(await (await into(plain)).outage("SET TYPE WAL")).toMatchObject({ dead: 0 });
  });

  test("that are dropped are made again, with their keys", async () => {
    const { engine, emit, table, stored } = await start();
    await emit([0]);
    await settled(engine);
    await sql(`DROP TABLE ${table}`);
    await emit([1]);
    await settled(engine);
    expect(await stored()).toEqual([1]);
    expect(await column(`SELECT dedup FROM tables() WHERE table_name = '${table}'`)).toEqual([
      true,
    ]);
  });

  test("that are suspended in the midst of a write are an outage, and get no more", async () => {
    let [writes, beforeWrite] = [0, () => {}];
    const { address } = await gateway(async ({ method }) => {
      if (method === "POST" && ++writes) await beforeWrite();
    });
    const { engine, emit, outage, table, stored } = await start({ url: `http://${address}` });
    await emit([0]);
    await settled(engine);
    beforeWrite = () => sql(`ALTER TABLE ${table} SUSPEND WAL`).then(() => {});
    await emit([1]);
    expect(await outage(/is suspended.*RESUME WAL/)).toMatchObject({ delivered: 1, pending: 1 });
    beforeWrite = () => {};
    expect([await stored(), writes]).toEqual([[0], 2]);
    await sql(`ALTER TABLE ${table} RESUME WAL`);
    await settled(engine);
    expect(await stored()).toEqual([0, 1]);
  });
});

test("a Record that QuestDB cannot hold is parked alone", async () => {
  const { engine, emit, stored, setUp } = await start();
  await Promise.all([
    emit([0]),
    engine.emit("/n", { n: 9 }, { time: -1n }),
    engine.emit("/n", { n: 9 }, { time: 2n ** 63n - 1n }),
    engine.emit("/n", { n: 9, large: "x".repeat(16 * 2 ** 20) }),
    emit([1], "/a b,c=\0\n"),
  ]);
  expect(await settled(engine)).toMatchObject({ delivered: 2, dead: 3 });
  expect(await stored()).toEqual([0, 1]);
  expect(await deadReasons(setUp)).toMatch(/1970 to 2261.*too large/s);
  const least = await load(
    scratchTable(),
    [{ name: "n", type: "i64" }],
    [{ n: -(2n ** 63n) }, { n: 1 }],
  );
  expect(await settled(least.engine)).toMatchObject({ delivered: 1, dead: 1 });
});

test("rows go over TCP on request, into the same kind of table", async () => {
  const relay = await tcpRelay(tcp_port);
  relay.down();
  const { engine, emit, outage, stored, table } = await start({
    transport: "tcp",
    tcp_port: relay.port,
  });
  await emit(range(3000), '/a b"\n');
  await outage("ECONNREFUSED");
  await relay.up();
  await settled(engine);
  await vi.waitFor(async () => expect(await stored()).toEqual(range(3000)), {
    timeout: 30_000,
    interval: 200,
  });
  expect(await column(`SELECT DISTINCT topic FROM ${table}`)).toEqual(['/a b"\n']);
});

/** A reverse proxy before QuestDB. `refuse` may give a status and a body to answer with. */
function gateway(refuse) {
  const handle = async (request, response) => {
    const refusal = await refuse(request);
    if (refusal) return response.writeHead(refusal[0]).end(refusal[1]);
    const { method, headers } = request;
    const onward = forward(url + request.url.replace(/^\/quest/, ""), {
      method,
      headers,
      agent: false,
    });
    onward.on("response", (answer) => answer.pipe(response.writeHead(answer.statusCode)));
    request.pipe(onward.on("error", () => response.destroy()));
  };
  return serve(createServer(handle));
}

describe("a server that", () => {
  test.each([
    [
      { user: "me", password: "pä:ss-secret" },
      `Basic ${Buffer.from("me:pä:ss-secret").toString("base64")}`,
    ],
    [{ token: "token-secret" }, "Bearer token-secret"],
  ])("refuses %j is an outage that tells no secret", async (login, header) => {
    let allowed;
    const { address } = await gateway(({ headers: { authorization } }) =>
      authorization === allowed ? undefined : [401, `no ${authorization} ${login.password}`],
    );
    const { engine, emit, outage, told } = await start({
      url: `http://${address}/quest/`,
      ...login,
    });
    await emit([0]);
    await outage("401 Unauthorized");
    expect(await told()).not.toMatch(new RegExp(`secret|${header.slice(7)}`));
    allowed = header;
    expect(await settled(engine)).toMatchObject({ delivered: 1, dead: 0 });
  });

  test.each([
    [200, "<html>Sign in</html>"],
    [400, "<html>Plain HTTP was sent to an HTTPS port</html>"],
    [500, '{"code":"internal error","message":"no space","line":1}'],
  ])("answers a write with %i %s is an outage", async (status, body) => {
    const { address } = await gateway(({ method }) => method === "POST" && [status, body]);
    const { emit, outage } = await start({ url: `http://${address}` });
    await emit([0]);
    expect(await outage(`answered ${status}`)).toMatchObject({ pending: 1, dead: 0 });
  });

  test("acknowledges rows that it does not store is an outage", async () => {
    const { address } = await gateway(({ method }) => method === "POST" && [204]);
    const { emit, outage } = await start({ url: `http://${address}` });
    await emit([0]);
    expect(await outage("did not reach the table")).toMatchObject({ pending: 1, dead: 0 });
  });

  test("is silent after accepting is an outage, and gets no duplicate", async () => {
    const relay = await tcpRelay(port);
    relay.onAnswer = (bytes) => !bytes.includes("HTTP/1.1 204");
    const { engine, emit, outage, stored } = await start({
      url: `http://${relay.address}`,
      timeout: "1s",
    });
    await emit(range(5));
    await outage("no answer within 1000 ms");
    await vi.waitFor(async () => expect(await stored()).toContain(0), 30_000);
    relay.onAnswer = () => true;
    await settled(engine);
    expect(await stored()).toEqual(range(5));
  });

  test("is killed, comes back read-only and is restarted gets every Record once", async () => {
    const { engine, emit, outage, stored } = await start();
    onTestFinished(() => services("start", "questdb"));
    await emit(range(100));
    await settled(engine);
    await Promise.all([emit(range(2000, 100)), services("kill", "questdb")]);
    await emit([2100]);
    await outage("ECONNREFUSED");
    vi.stubEnv("QDB_HTTP_SECURITY_READONLY", "true");
    await services("start", "questdb").finally(vi.unstubAllEnvs);
    await outage("cannot receive writes").finally(() => services("kill", "questdb"));
    await services("start", "questdb");
    expect(await settled(engine)).toMatchObject({ delivered: 2101, dead: 0 });
    expect(await stored()).toEqual(range(2101));
  }, 240_000);
});
