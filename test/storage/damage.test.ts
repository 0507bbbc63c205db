import {
  appendFileSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { defineSource } from "../../src/index.js";
import { systemDisk } from "../../src/storage/disk.js";
import { padding, range, until } from "../support/basics.js";
import { cli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { textMessage } from "../support/recordings.js";
import {
  configFor,
  emitEach,
  ledger,
  makeEngine,
  memoryStore,
  segmentsIn,
  started,
} from "../support/rig.js";

const COUNT = 30;

/** A data folder with COUNT Records pending, a block each, in several segments. */
async function backlog(emit = (engine) => emitEach(engine, range(COUNT), { pad: 200 })) {
  const [dir, store] = [scratch(), memoryStore()];
  store.down = true;
  const engine = await started(configFor(dir, [store], { shipper: { max_size: "128KiB" } }));
  await emit(engine);
  await engine.stop();
  return dir;
}

async function drain(dir, extras) {
  const store = memoryStore();
  const engine = await started(configFor(dir, [store], extras));
  await engine.finished();
  const { memory } = await ledger(engine);
  await engine.stop();
  return { values: store.values(), memory, logged: engine.logged };
}

function flip(path, at) {
  const bytes = readFileSync(path);
  bytes[at % bytes.length] ^= 0x55;
  writeFileSync(path, bytes);
}

const verify = (dir) => cli(["buffer", "verify", "--data-dir", dir]);

test("one damaged byte anywhere costs one block, which counts as dead", async () => {
  const original = await backlog();
  const property = fc.asyncProperty(fc.nat(), fc.nat(), async (which, at) => {
    const dir = scratch();
    cpSync(original, dir, { recursive: true });
    const segments = segmentsIn(dir);
    flip(segments[which % segments.length], at);
    const { values, memory } = await drain(dir);
    expect(values).toEqual(range(COUNT).filter((n) => values.includes(n)));
    expect(memory).toMatchObject({
      routed: COUNT,
      delivered: COUNT - 1,
      causes: { dead: { damaged: 1 } },
    });
  });
  await fc.assert(property, { numRuns: 40 });
});

test.each([
  ["a damaged block", (paths) => flip(paths[1], 2000), 1],
  ["a torn tail", (paths) => truncateSync(paths.at(-1), statSync(paths.at(-1)).size - 7), 1],
  [
    "garbage after the last block",
    (paths) => appendFileSync(paths.at(-1), Buffer.alloc(99, 0xdc)),
    0,
  ],
  ["a segment of zeros", (paths) => writeFileSync(paths[0], Buffer.alloc(statSync(paths[0]).size))],
  ["a missing segment", (paths) => rmSync(paths[1])],
  ["a missing last segment", (paths) => rmSync(paths.at(-1))],
])("buffer verify exits 3 on %s, and tells what the next run loses", async (_, damage, lost) => {
  const dir = await backlog();
  expect(await verify(dir)).toMatchObject({
    code: 0,
    stdout: `${COUNT} Records in ${COUNT} blocks are intact.\n`,
  });
  damage(segmentsIn(dir));
  const { code, stdout } = await cli(["buffer", "verify", "--json", "--data-dir", dir]);
  const foretold = JSON.parse(stdout).lost.default.memory ?? 0;
  const { values, memory } = await drain(dir);
  expect(code).toBe(3);
  expect(foretold).toBe(lost ?? Math.max(1, foretold));
  expect(memory).toMatchObject({
    routed: COUNT,
    delivered: values.length,
    dead: foretold,
    pending: 0,
  });
  expect((await verify(dir)).code).toBe(0);
});

test("Records that follow a torn tail are delivered", async () => {
  const dir = await backlog();
  const last = segmentsIn(dir).at(-1);
  truncateSync(last, statSync(last).size - 7);
  const store = memoryStore();
  const engine = await started(configFor(dir, [store]));
  await emitEach(engine, [100]);
  await engine.stop();
  expect(store.values()).toEqual([...range(COUNT - 1), 100]);
});

test("a block inside a Record's payload is never taken for one of the log", async () => {
  const foreign = readFileSync(segmentsIn(await backlog())[0]);
  const dir = await backlog(async (engine) => {
    await engine.emit("/a", { n: -1, foreign });
    await engine.emit("/a", { n: 77 });
  });
  flip(segmentsIn(dir)[0], 40);
  expect((await drain(dir)).values).toEqual([77]);
});

test.each(["state.0", "state.1"])("the loss of %s loses nothing", async (name) => {
  const dir = await backlog();
  flip(join(dir, name), 30);
  expect((await drain(dir)).values).toEqual(range(COUNT));
});

test("with both checkpoints lost, the backlog is still delivered", async () => {
  const dir = await backlog();
  for (const name of ["state.0", "state.1"]) writeFileSync(join(dir, name), "");
  const { values, logged } = await drain(dir);
  expect(values).toEqual(range(COUNT));
  expect(logged.join()).toMatch(/both checkpoints are lost/);
});

test("a damaged schema parks its Records, which are retried once it is known again", async () => {
  const schema = { name: "std_msgs/msg/String", encoding: "ros2msg", text: "string data" };
  const channel = { topic: "/a", encoding: "cdr", schema };
  const sourceOf = (records) => ({
    sources: [{ id: "raw", kind: "raw" }],
    plugins: [
      defineSource({
        kind: "raw",
        create: (_, context) => ({
          configure: () => context.announce(channel),
          async *read() {
            yield { records };
          },
        }),
      }),
    ],
  });
  const [dir, store] = [scratch(), memoryStore()];
  store.down = true;
  const first = await started(
    configFor(dir, [store], sourceOf([{ ...textMessage("/a", 1, "hi"), channel }])),
  );
  await first.stop();
  flip(join(dir, "schemas", readdirSync(join(dir, "schemas"))[0]), 45);
  expect(await verify(dir)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("a damaged schema"),
  });
  expect((await drain(dir)).memory.causes.dead).toEqual({ undecodable: 1 });
  store.down = false;
  const second = await started(configFor(dir, [store], sourceOf([])));
  await cli(["dead-letters", "retry", "--data-dir", dir]);
  await second.finished();
  expect(store.records.map(({ data }) => data)).toEqual([{ data: "hi" }]);
});

test("a folder of a newer format is refused untouched", async () => {
  const dir = scratch();
  writeFileSync(join(dir, "format"), "dc-engine data folder, format 3\n");
  const engine = await makeEngine(configFor(dir, [memoryStore()]));
  await expect(engine.start()).rejects.toThrow(
    /has format 3, and this dc-engine reads up to format 2/,
  );
  expect(readdirSync(dir)).toEqual(["format"]);
});

test("two copies of one data folder never give one id to different Records", async () => {
  const original = await backlog();
  const ids = [];
  for (const n of [100, 200]) {
    const [dir, store] = [scratch(), memoryStore()];
    cpSync(original, dir, { recursive: true });
    const engine = await started(configFor(dir, [store]));
    await emitEach(engine, [n]);
    await engine.stop();
    ids.push(...store.records.map(({ id, data }) => [id, data.n]));
  }
  expect(new Map(ids).size).toBe(COUNT + 2);
  expect(new Set(ids.map(String)).size).toBe(COUNT + 2);
});

test("a segment that is being freed is not reported as damaged", async () => {
  const [dir, store] = [scratch(), memoryStore()];
  let finish;
  const remove = async (path) => {
    await systemDisk.remove(path);
    if (!finish) await new Promise((resolve) => (finish = resolve));
  };
  const config = configFor(dir, [store], { shipper: { max_size: "64KiB" } });
  const engine = await started(config, { disk: { ...systemDisk, remove } });
  await Promise.all(range(10).map((n) => engine.emit("/a", { n, pad: padding(1000) })));
  await until(() => expect(finish).toBeDefined());
  const verified = await cli(["buffer", "verify", "--data-dir", dir]);
  finish();
  expect(verified).toMatchObject({ code: 0, stderr: "" });
});

test("what others keep in the log folder is left alone, and is no lane", async () => {
  const dir = scratch();
  mkdirSync(join(dir, "log/latest_build"), { recursive: true });
  writeFileSync(join(dir, "log/COLCON_IGNORE"), "");
  const engine = await started(configFor(dir, [memoryStore()]));
  await engine.emit("/a", { n: 0 });
  expect(Object.keys((await engine.status()).lanes)).toEqual(["default"]);
  await engine.stop();
  expect(readdirSync(join(dir, "log")).sort()).toEqual([
    "COLCON_IGNORE",
    "default",
    "latest_build",
  ]);
});
