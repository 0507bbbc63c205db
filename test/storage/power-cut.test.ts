import { expect, test } from "vitest";
import { DataFolder } from "../../src/storage/data-folder.js";
import { makeDirDurably } from "../../src/storage/disk.js";
import { FolderWriter } from "../../src/storage/folder-writer.js";
import { CheckpointFiles } from "../../src/storage/ledger/checkpoint-files.js";
import { LedgerState } from "../../src/storage/ledger/ledger-state.js";
import { Lane } from "../../src/storage/log/lane.js";
import { systemClock } from "../../src/support/clock.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { failure, MemoryDisk } from "../support/memory-disk.js";
import { configFor, emitEach, ledger, memoryStore, started } from "../support/rig.js";

/** With this as its chance, a power cut loses all that was not synced. */
const LOSE_ALL = () => 0;

const checkpoint = (commit) => JSON.stringify({ ...new LedgerState().toJSON(), commit });

/** The disk as one process has it. After `kill` that can do nothing more, and the cache stays. */
function processOn(disk) {
  let isDead = false;
  const guarded = (target) =>
    new Proxy(target, {
      get(_, name) {
        if (typeof target[name] !== "function") return target[name];
        if (name === "stat" || name === "freeBytes") return target[name].bind(target);
        return (...args) => {
          if (isDead) return Promise.reject(failure("ENODEV"));
          const result = target[name](...args);
          return name === "open" ? result.then(guarded) : result;
        };
      },
    });
  return { disk: guarded(disk), kill: () => (isDead = true) };
}

/** Fails the next such call with the code, and then runs `after`. */
function failOnce(disk, step, ending, code, after = () => {}) {
  disk.fault = (name, path) => {
    if (name !== step || !path.endsWith(ending)) return undefined;
    disk.fault = () => undefined;
    after();
    return code;
  };
}

test("folders that a failed or killed attempt has left are made durable, all the way up", async () => {
  const disk = new MemoryDisk();
  await disk.makeDir("/data/log/default");
  await makeDirDurably(disk, "/data/log/default");
  expect([...disk.folders.values()]).not.toContain(false);
});

test("a folder above that cannot be synced is passed over, unless a new one lies in it", async () => {
  const disk = new MemoryDisk();
  await disk.makeDir("/mnt/data");
  disk.fault = (name, path) => (name === "syncDir" && path === "/" ? "EINVAL" : undefined);
  await makeDirDurably(disk, "/mnt/data/log");
  await expect(makeDirDurably(disk, "/other")).rejects.toThrow("EINVAL");
});

test("freeing the empty segment of a failed commit spares the retry's, which has its name", async () => {
  const disk = new MemoryDisk();
  const lane = new Lane(disk, "/data", "default");
  const bytes = Buffer.from("a commit");
  failOnce(disk, "append", ".log", "ENOSPC");
  await expect(lane.write([bytes], lane.channelsFor(8, 4096))).rejects.toThrow("ENOSPC");
  await lane.abandon();
  const [empty] = lane.segments;
  await lane.write([bytes], lane.channelsFor(8, 4096));
  lane.advance(bytes.length);
  await lane.free(empty);
  expect(disk.entries.get(empty.path)?.bytes).toEqual(bytes);
  expect(lane.bytes).toBe(bytes.length);
});

test("a checkpoint that only the cache has is made durable before the other is overwritten", async () => {
  const disk = new MemoryDisk();
  const killed = new CheckpointFiles(disk, "/data");
  await killed.write(checkpoint(1));
  failOnce(disk, "sync", "state.0", "EIO");
  await expect(killed.write(checkpoint(2))).rejects.toThrow("EIO");
  const slots = new CheckpointFiles(disk, "/data");
  expect(await slots.read()).toBe(checkpoint(2));
  failOnce(disk, "sync", "state.1", "EIO");
  await expect(slots.write(checkpoint(3))).rejects.toThrow("EIO");
  const next = disk.cutPower(LOSE_ALL);
  await next.remove("/data/state.1");
  expect(await new CheckpointFiles(next, "/data").read()).toBe(checkpoint(2));
});

test("a checkpoint's file that a killed process has made gets its entry in the folder", async () => {
  const disk = new MemoryDisk();
  failOnce(disk, "syncDir", "/data", "ENODEV");
  await expect(new CheckpointFiles(disk, "/data").write(checkpoint(1))).rejects.toThrow("ENODEV");
  const slots = new CheckpointFiles(disk, "/data");
  await slots.read();
  failOnce(disk, "create", "state.0", "ENODEV");
  await expect(slots.write(checkpoint(2))).rejects.toThrow("ENODEV");
  expect([...disk.durableEntries.keys()]).toEqual(["/data/state.1"]);
});

test("a commit that is found after a failed fsync and a kill is written again", async () => {
  const [disk, store, dir] = [new MemoryDisk(), memoryStore(), scratch()];
  store.down = true;
  const first = processOn(disk);
  const killed = await started(configFor(dir, [store]), { disk: first.disk });
  failOnce(disk, "sync", ".log", "EIO", first.kill);
  emitEach(killed, [0]).catch(() => {});
  await until(() => expect(killed.logged.join()).toContain("EIO"));
  await killed.stop().catch(() => {});
  const second = await started(configFor(dir, [store]), { disk });
  expect((await ledger(second)).memory.pending).toBe(1);
  const next = disk.cutPower(LOSE_ALL);
  await second.stop().catch(() => {});
  store.down = false;
  await (await started(configFor(dir, [store]), { disk: next })).finished();
  expect(store.values()).toEqual([0]);
});

test("a failed commit that could not be cut off is not found among later ones", async () => {
  const [disk, store, dir] = [new MemoryDisk(), memoryStore(), scratch()];
  store.down = true;
  const first = await started(configFor(dir, [store]), { disk });
  await emitEach(first, [0]);
  const isLog = (name, path) => path.endsWith(".log") && name !== "append" && name !== "open";
  disk.fault = (name, path) => (isLog(name, path) ? "EIO" : undefined);
  const refused = expect(emitEach(first, [1])).rejects.toThrow("no room");
  await until(() => expect(first.logged.join()).toContain("EIO"));
  await first.stop();
  await refused;
  disk.fault = () => undefined;
  store.down = false;
  const second = await started(configFor(dir, [store]), { disk });
  await until(() => expect(store.values()).toContain(0));
  expect(await ledger(second)).toMatchObject({ emit: { overflow: 1 }, memory: { delivered: 1 } });
  expect(store.values()).toEqual([0]);
});

test("a failed commit is cut off for good before another takes its number", async () => {
  const [disk, dir] = [new MemoryDisk(), scratch()];
  const machine = { disk, clock: systemClock, bootId: "boot" };
  const writer = await FolderWriter.open(dir, machine);
  const commit = (lane) => {
    const routes = [{ destination: "store", plain: true, datasets: [] }];
    const channel = { topic: "/a", encoding: "json", origin: "r", idPrefix: lane, lane, routes };
    const records = [{ channel, time: 0n, serial: 0, payload: Buffer.from("{}") }];
    return writer.commit([{ repeatable: false, records }], { segmentBytes: () => 4096 });
  };
  disk.random = () => 0.99;
  failOnce(disk, "sync", ".log", "EIO");
  await expect(commit("first")).rejects.toThrow("EIO");
  await commit("second");
  const { ledger: state } = await DataFolder.read(dir, {
    ...machine,
    disk: disk.cutPower(LOSE_ALL),
  });
  await writer.release();
  expect([state.lane("first").routed, state.lane("second").routed]).toEqual([{}, { store: 1 }]);
});

test("a read that fails once costs no Record", async () => {
  const [disk, store] = [new MemoryDisk(), memoryStore()];
  const open = disk.open.bind(disk);
  let failures = 1;
  disk.open = async (path, mode) => {
    const file = await open(path, mode);
    const fails = () => path.endsWith(".log") && failures-- > 0;
    return {
      ...file,
      read: (...at) => (fails() ? Promise.reject(failure("EIO")) : file.read(...at)),
    };
  };
  const engine = await started(configFor(scratch(), [store]), { disk });
  await emitEach(engine, [0]);
  await engine.finished();
  expect(store.values()).toEqual([0]);
});

test("a commit whose fsync failed is written anew in another segment", async () => {
  const [disk, store, dir] = [new MemoryDisk(), memoryStore(), scratch()];
  store.down = true;
  const engine = await started(configFor(dir, [store]), { disk });
  await emitEach(engine, [0]);
  let failures = 1;
  disk.fault = (name, path) =>
    name === "sync" && path.endsWith(".log") && failures-- > 0 ? "EIO" : undefined;
  await emitEach(engine, [1, 2]);
  const next = disk.cutPower(() => 0.99);
  await engine.stop().catch(() => {});
  store.down = false;
  await (await started(configFor(dir, [store]), { disk: next })).finished();
  expect(store.values()).toEqual([0, 1, 2]);
  expect(engine.logged).toContain("cannot write to the log: EIO: simulated");
});

test("on a full disk it withholds acknowledgements, goes on draining, and recovers", async () => {
  const [disk, store] = [new MemoryDisk(), memoryStore()];
  store.down = true;
  const engine = await started(configFor(scratch(), [store]), { disk });
  await emitEach(engine, range(5));
  disk.fault = (name) => (name === "append" || name === "create" ? "ENOSPC" : undefined);
  let acknowledged = false;
  const waiting = emitEach(engine, [5]).then(() => (acknowledged = true));
  await until(async () => expect((await ledger(engine)).lanes.default.blocked).toMatch(/ENOSPC/));
  store.down = false;
  await until(() => expect(store.values()).toEqual(range(5)));
  expect(acknowledged).toBe(false);
  disk.fault = () => undefined;
  await waiting;
  await engine.finished();
  expect(store.values()).toEqual(range(6));
});

test("below min_free the log takes nothing, and evicts nothing in vain", async () => {
  const [disk, store] = [new MemoryDisk(), memoryStore()];
  store.down = true;
  const shipper = { min_free: "1MiB", when_full: "drop_oldest" };
  const engine = await started(configFor(scratch(), [store], { shipper }), { disk });
  await emitEach(engine, [0]);
  disk.free = 1000;
  const waiting = emitEach(engine, [1]);
  await until(async () => expect((await ledger(engine)).lanes.default.blocked).toMatch(/min_free/));
  disk.free = 2 ** 30;
  await waiting;
  expect((await ledger(engine)).memory).toMatchObject({ pending: 2, evicted: 0 });
});

test("emits that come together share one fsync", async () => {
  const disk = new MemoryDisk();
  const engine = await started(configFor(scratch(), [memoryStore()]), { disk });
  await Promise.all(range(1000).map((n) => engine.emit("/a", { n })));
  expect(disk.operations.filter((operation) => /^sync .*\.log$/.test(operation))).toHaveLength(1);
});

test("an idle engine writes nothing", async () => {
  const [disk, timers] = [new MemoryDisk(), new Map()];
  let [now, last] = [0, 0];
  const clock = {
    wallNs: () => BigInt(now) * 1_000_000n,
    monotonicMs: () => now,
    setTimeout: (callback, delay) => timers.set(++last, { callback, at: now + delay }) && last,
    clearTimeout: (timer) => timers.delete(timer),
  };
  const pass = async (ms) => {
    now += ms;
    for (const [id, { callback, at }] of [...timers])
      if (at <= now && timers.delete(id)) callback();
    await new Promise(setImmediate);
  };
  const engine = await started(configFor(scratch(), [memoryStore()]), { disk, clock });
  await emitEach(engine, [0]);
  await engine.finished();
  await pass(2000);
  const busy = disk.operations.length;
  for (let hour = 0; hour < 48; hour++) await pass(3_600_000);
  expect(disk.operations.slice(busy)).toEqual([]);
});
