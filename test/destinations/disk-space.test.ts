import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import Database from "better-sqlite3";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { fileDestination } from "../../src/plugins/destinations/file/destination.js";
import { sqliteDestination } from "../../src/plugins/destinations/sqlite/destination.js";
import { systemDisk } from "../../src/storage/disk.js";
import { BadRecordError } from "../../src/support/errors.js";
import { padding, range, until } from "../support/basics.js";
import { cli, cliPath, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { textMessage, writeMcap } from "../support/recordings.js";
import { configFor, memoryStore, started } from "../support/rig.js";
import { smallDisk } from "../support/small-disk.js";
import { Harness, record, records } from "./support.js";

const MIB = 2 ** 20;
const sizeOf = (path) => statSync(path, { throwIfNoEntry: false })?.size ?? 0;

/** Makes the folder seem to be a disk of that size, of which other programs have taken `taken`. */
function diskOf(dir, bytes) {
  const used = () =>
    readdirSync(dir, { recursive: true }).reduce((sum, name) => sum + sizeOf(join(dir, name)), 0);
  const disk = { taken: 0, free: () => bytes - disk.taken - used() };
  const spy = vi.spyOn(systemDisk, "freeBytes").mockImplementation(disk.free);
  onTestFinished(() => spy.mockRestore());
  return disk;
}

function harnessOn(definition, diskBytes = 2 ** 40) {
  const out = new Harness(definition, scratch());
  const path = join(out.dir, "dc.sqlite");
  const use = (work) => {
    const database = new Database(path);
    try {
      return work(database);
    } finally {
      database.close();
    }
  };
  let next = 0;
  return Object.assign(out, {
    ...{ path, use, minFreeBytes: 8 * MIB, disk: diskOf(out.dir, diskBytes) },
    column: (sql) => use((database) => database.prepare(sql).pluck().all()),
    written: () => next,
    /** About 250 kB a batch. */
    async fill(batches, afterEach = () => {}) {
      for (let batch = 0; batch < batches; batch++) {
        await out.write(records(next, next + 50, () => "x".repeat(5000)));
        next += 50;
        afterEach();
      }
    },
    idle() {
      for (let step = 0; step < 200; step++) out.fireTimers();
    },
  });
}

function expectNewestKept(db) {
  const ids = records(db.expired, db.written()).map(({ id }) => id);
  expect(db.column("SELECT id FROM _dc_ordered ORDER BY rowid")).toEqual(ids);
}

/** A store without `auto_vacuum` and the topics' sizes, as the first release made it. */
async function earlierStore(db, batches) {
  await db.open();
  await db.fill(batches);
  await db.close();
  db.use((database) =>
    database.exec(`DROP TABLE _dc_topics; DROP TABLE _dc_measured; DROP TABLE _dc_units;
      PRAGMA auto_vacuum = NONE; VACUUM`),
  );
}

describe("a store on a small disk", () => {
  test("leaves min_free, with the newest rows", async () => {
    const db = await harnessOn(sqliteDestination, 24 * MIB).open();
    await db.fill(160, () => expect(db.disk.free()).toBeGreaterThan(8 * MIB));
    expect(sizeOf(db.path)).toBeGreaterThan(11 * MIB);
    expectNewestKept(db);
  });

  test("gives space back while idle, and then writes nothing", async () => {
    const db = await harnessOn(sqliteDestination, 40 * MIB).open();
    await db.fill(100);
    db.disk.taken = db.disk.free();
    db.idle();
    expect(db.disk.free()).toBeGreaterThan(8 * MIB);
    expectNewestKept(db);
    const wal = readFileSync(`${db.path}-wal`);
    db.idle();
    expect(readFileSync(`${db.path}-wal`).equals(wal)).toBe(true);
  });

  test("with no retention, deletes nothing and waits above min_free", async () => {
    const db = harnessOn(sqliteDestination, 24 * MIB);
    await db.open({ retention: { max_age: "off", max_size: "off" } });
    await expect(db.fill(160)).rejects.toThrow(/share of it: free some space, or give the store/);
    db.idle();
    expect([db.expired, db.disk.free() > 8 * MIB]).toEqual([0, true]);
    db.disk.taken = -8 * MIB;
    await db.fill(1);
  });

  test("of an earlier version is converted when it is small", async () => {
    const db = harnessOn(sqliteDestination);
    await earlierStore(db, 8);
    db.use((database) => database.exec("DELETE FROM _dc_records WHERE rowid % 3 = 0"));
    const rows = () => db.column("SELECT rowid || id || data FROM _dc_ordered");
    const before = rows();
    await db.open();
    expect([db.column("PRAGMA auto_vacuum"), rows()]).toEqual([[2], before]);
  });

  test("of an earlier version that has filled the disk reuses its pages", async () => {
    const db = harnessOn(sqliteDestination);
    await earlierStore(db, 80);
    const bytes = sizeOf(db.path);
    db.disk.taken = db.disk.free() - 8 * MIB;
    await db.open();
    db.idle();
    expect(db.destination.reusableBytes()).toBeGreaterThan(2 * MIB);
    await db.fill(80);
    expect(sizeOf(db.path)).toBeLessThan(bytes + 65_536);
    expect(db.disk.free() + db.destination.reusableBytes()).toBeGreaterThan(8 * MIB);
    expectNewestKept(db);
  });
});

test("on a real disk, a store takes more than fits, and recovers from no free byte", async () => {
  const [disk, dir] = [await smallDisk("24m"), scratch()];
  const text = "x".repeat(50_000);
  const messages = range(600).map((n) => textMessage(n ? "/camera" : "/estop", n + 1, text));
  await writeMcap(join(dir, "run.mcap"), messages);
  const config = {
    shipper: {
      data_dir: disk.path,
      min_free: "4MiB",
      lanes: [{ id: "default", max_size: "1MiB" }],
    },
    sources: [
      { id: "bag", kind: "mcap", config: { paths: ["run.mcap"] } },
      // It keeps the engine running.
      { id: "in", kind: "forward", config: { listen: `127.0.0.1:${await freePort()}` } },
    ],
    destinations: [{ id: "local", kind: "sqlite", inputs: ["/**"] }],
  };
  writeFileSync(join(dir, "robot.yaml"), JSON.stringify(config));
  const [nsenter, ...enter] = [...disk.enter, process.execPath, cliPath];
  const argsOf = (...args) => [...enter, ...args, "--config", join(dir, "robot.yaml")];
  const ask = async (...args) =>
    JSON.parse((await promisify(execFile)(nsenter, argsOf(...args, "--json"))).stdout);
  const engine = spawn(nsenter, [...enter, "run", join(dir, "robot.yaml")], { stdio: "ignore" });
  const closed = once(engine, "close");
  onTestFinished(() => engine.kill("SIGKILL") && closed);
  // Each question starts a process, which would take a core from the engine.
  const slowly = (check) => vi.waitFor(check, { timeout: 120_000, interval: 1000 });
  await slowly(async () => expect((await ask("status")).destinations.local.delivered).toBe(600));
  expect(systemDisk.freeBytes(disk.outside)).toBeGreaterThan(4 * MIB);
  disk.fill();
  await until(() => expect(systemDisk.freeBytes(disk.outside)).toBeGreaterThan(4 * MIB));
  const sql = "SELECT count(*) AS kept, min(time) AS first, max(time) AS last FROM records";
  await slowly(async () => {
    const [rows, { destinations }] = [await ask("query", sql), await ask("status")];
    expect(rows).toEqual({ kept: 600 - destinations.local.expired, first: 1, last: 600 });
  });
}, 240_000);

describe("past max_size", () => {
  const capped = { retention: { max_size: "4MiB" } };
  const image = { s: "x".repeat(20_000) };
  const datasets = [{ id: "images", fields: [{ id: 1000, name: "s", type: "str" }] }];

  test.each([{ topic: "/camera" }, { dataset: "images" }])(
    "%j gives up its oldest rows, whatever their times, and the small topics none",
    async (heavy) => {
      const db = await harnessOn(sqliteDestination).open(capped, datasets);
      await db.write([record("stop", {}, { topic: "/estop" })]);
      for (let n = 0; n < 1500; n += 10) {
        await db.write(
          range(10).flatMap((at) => [
            record(n + at, image, { ...heavy, time: BigInt(-n) }),
            record(`odom${n + at}`, {}, { topic: "/odom" }),
          ]),
        );
      }
      const of = (topic) => db.column(`SELECT id FROM records WHERE topic = '${topic}'`);
      expect([of("/estop").length, of("/odom").length]).toEqual([1, 1500]);
      const kept = heavy.dataset ? db.column("SELECT id FROM images") : of("/camera");
      expect(kept.length).toBeGreaterThan(120);
      expect(new Set(kept)).toEqual(new Set(records(db.expired, 1500).map(({ id }) => id)));
      expect(sizeOf(db.path)).toBeLessThan(4.5 * MIB);
      db.ageMs = 31 * 24 * 3_600_000;
      db.idle();
      expect([db.expired, db.column("SELECT * FROM _dc_topics")]).toEqual([3001, []]);
    },
  );

  test("thousands of topics each keep their newest rows, and the notes stay few", async () => {
    const db = await harnessOn(sqliteDestination).open(capped);
    await db.write([record("stop", {}, { topic: "/estop" })]);
    const text = "x".repeat(200);
    for (let n = 0; n < 60_000; n += 500) {
      const topic = (at) => `/t${(n + at) % 2000}`;
      await db.write(range(500).map((at) => record(n + at, text, { topic: topic(at) })));
    }
    const ids = new Set(db.column("SELECT id FROM records"));
    expect(ids.size + db.expired).toBe(60_001);
    expect(
      ["r-stop", ...range(6000).map((n) => `r-${59_999 - n}`)].filter((id) => !ids.has(id)),
    ).toEqual([]);
    expect(sizeOf(db.path)).toBeLessThan(4.5 * MIB);
    expect(db.column("SELECT run FROM _dc_runs").length).toBeLessThan(100);
  });

  test("the rows of an earlier version are measured before any goes", async () => {
    const db = await harnessOn(sqliteDestination).open();
    await db.write(records(-900, 0, () => 1, { topic: "/odom" }));
    await earlierStore(db, 40);
    await db.open(capped);
    db.idle();
    expect(db.column("SELECT id FROM records WHERE topic = '/odom'")).toHaveLength(900);
    expect(sizeOf(db.path)).toBeLessThan(4.5 * MIB);
  });
});

describe("a reader", () => {
  const capped = { retention: { max_size: "4MiB" } };
  const walOf = (db) => sizeOf(`${db.path}-wal`);

  test("that keeps a snapshot makes the store wait, and the WAL stop growing", async () => {
    const db = await harnessOn(sqliteDestination).open(capped);
    await db.fill(1);
    const reader = new Database(db.path, { readonly: true });
    reader.exec("BEGIN; SELECT count(*) FROM records");
    await expect(db.fill(200)).rejects.toThrow(/another program keeps a read transaction open/);
    const bytes = walOf(db);
    expect(bytes).toBeLessThan(5 * MIB);
    db.idle();
    await expect(db.open(capped)).rejects.toThrow(/read transaction/);
    expect(walOf(db)).toBe(bytes);
    reader.close();
    await db.open(capped);
    await db.fill(40);
    expect(walOf(db)).toBeLessThan(3 * MIB);
    expectNewestKept(db);
  });

  /** Resolves once the query has begun, and has then let go of its snapshot. */
  async function pausedQuery(db, flags, env) {
    const args = ["query", "--data-dir", db.dir, ...flags, "SELECT id, data FROM records"];
    const query = startCli(args, { env });
    await new Promise((resolve) => query.child.stdout.once("data", resolve));
    query.child.stdout.pause();
    const checkpoint = () =>
      db.use(
        (database) =>
          database.pragma("busy_timeout = 0") && database.pragma("wal_checkpoint(TRUNCATE)"),
      );
    await until(async () => {
      await db.write([record(`more${Math.random()}`, "x".repeat(9000))]);
      expect(checkpoint()).toMatchObject([{ busy: 0 }]);
    });
    return query;
  }

  test.each([[[]], [["--json"]]])("of query %j can pause, and gets every row", async (flags) => {
    const db = await harnessOn(sqliteDestination).open();
    await db.fill(40);
    const spools = scratch();
    const { child, ended } = await pausedQuery(db, flags, { TMPDIR: spools });
    expect(readdirSync(spools)).toEqual([]);
    child.stdout.resume();
    const { code, stdout } = await ended;
    expect([code, stdout.match(/r-\w+/g)]).toEqual([0, range(2000).map((n) => `r-${n}`)]);
  });

  test("of query is told when the rest could not be kept", async () => {
    const db = await harnessOn(sqliteDestination).open();
    await db.fill(4);
    db.use((database) => database.pragma("wal_checkpoint(TRUNCATE)"));
    const { child, ended } = await pausedQuery(db, ["--json"], { TMPDIR: join(db.dir, "none") });
    child.stdout.resume();
    const { code, stdout, stderr } = await ended;
    expect([code, stderr]).toEqual([1, expect.stringContaining("the result is incomplete")]);
    expect(jsonLines(stdout).length).toBeLessThan(200);
  });
});

describe("a file on a small disk", () => {
  const idsIn = (out) =>
    readdirSync(out.dir)
      .sort((a, b) => Number(a === "out.jsonl") - Number(b === "out.jsonl") || a.localeCompare(b))
      .flatMap((name) => jsonLines(readFileSync(join(out.dir, name), "utf8")).map(({ id }) => id));
  const newest = (out) => records(out.expired, out.written()).map(({ id }) => id);

  test("with keep loses its oldest lines, also while idle", async () => {
    const out = harnessOn(fileDestination, 24 * MIB);
    await out.open({ path: "out.jsonl", rotation: { max_size: "256MiB", keep: 8 } });
    await out.fill(160, () => expect(out.disk.free()).toBeGreaterThan(8 * MIB));
    expect(idsIn(out).length).toBeGreaterThan(2000);
    out.disk.taken = 8 * MIB;
    await Promise.all([...out.timers].map((sweep) => out.timers.delete(sweep) && sweep()));
    expect(out.disk.free()).toBeGreaterThan(8 * MIB);
    expect(idsIn(out)).toEqual(newest(out));
    await out.close();
    expect(out.timers.size).toBe(0);
  });

  test.each([undefined, { max_size: "1MiB" }])(
    "with the rotation %j deletes nothing, and waits above min_free",
    async (rotation) => {
      const out = await harnessOn(fileDestination, 24 * MIB).open({ path: "out.jsonl", rotation });
      await expect(out.fill(160)).rejects.toThrow(/free some space, or set rotation.keep/);
      expect([out.expired, out.disk.free() > 8 * MIB]).toEqual([0, true]);
      out.disk.taken = -8 * MIB;
      await out.fill(1);
      expect(idsIn(out)).toEqual(newest(out));
    },
  );
});

describe("dead letters", () => {
  async function parked(shipper, diskBytes) {
    const [dir, store] = [scratch(), memoryStore()];
    const disk = diskOf(dir, diskBytes);
    store.before = () => {
      throw new BadRecordError("unwelcome");
    };
    const engine = await started(configFor(dir, [store], { shipper }));
    await engine.emit("/estop", {});
    await Promise.all(range(100).map((n) => engine.emit("/camera", { n, s: padding(80_000) })));
    await engine.finished();
    const expectRareOneKept = async () => {
      const { kept, expired } = (await engine.status()).dead_letters;
      expect([kept + expired, expired > 20, kept > 10]).toEqual([101, true, true]);
      const args = ["dead-letters", "list", "--json", "--data-dir", dir, "--topic", "/estop"];
      expect(jsonLines((await cli(args)).stdout)).toHaveLength(1);
    };
    return { disk, expectRareOneKept };
  }

  test("of the largest topic go first", async () => {
    const shipper = { dead_letters: { retention: { max_size: "2MiB" } } };
    const { expectRareOneKept } = await parked(shipper, 2 ** 40);
    await until(expectRareOneKept);
  });

  test("give space back to min_free while the engine is idle", async () => {
    const { disk, expectRareOneKept } = await parked({}, 200 * MIB);
    disk.taken = disk.free() - 58 * MIB;
    await until(() => expect(disk.free()).toBeGreaterThan(64 * MIB));
    await until(expectRareOneKept);
  });
});
