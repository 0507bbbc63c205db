import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { parseConfigObject } from "../../src/config/parse.js";
import { parseJson } from "../../src/formats/json/json.js";
import { RecordView } from "../../src/formats/record-view.js";
import { openRecordings, playRecordings } from "../../src/formats/recordings/play.js";
import { mcapDestination } from "../../src/plugins/destinations/mcap/destination.js";
import { systemDisk } from "../../src/storage/disk.js";
import { numbersIn, readMcap } from "../blackbox/support.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { destinationContract } from "./contract.js";
import { settled, startEngine } from "./engine.js";
import { Harness } from "./support.js";

const splitsIn = (dir, ending = /\.mcap$/) =>
  fs
    .readdirSync(dir)
    .filter((name) => ending.test(name))
    .sort();

const bagIn = (dir) =>
  parse(fs.readFileSync(join(dir, "metadata.yaml"), "utf8")).rosbag2_bagfile_information;

/** For each finished split, through its indexes, with the MCAP project's reader. */
const numbersBySplit = (dir) =>
  Promise.all(splitsIn(dir).map(async (name) => numbersIn(await readMcap(join(dir, name)))));

/** In the order of the files, with the part that a crash has left. */
async function storedIn(dir, dataset) {
  const stored = [];
  for (const name of splitsIn(dir, /\.mcap(\.part)?$/)) {
    const path = join(dir, name);
    const origin = name.endsWith(".part") ? undefined : (await readMcap(path))[0].origin;
    const groups = playRecordings(await openRecordings([path]), { onUnreadable() {} });
    const messages = [];
    for await (const group of groups) messages.push(...group);
    for (const { channel, time, payload } of messages.sort((a, b) => a.serial - b.serial)) {
      const [, topic, id] = /^(.*?)(?:\/(poses))?$/.exec(channel.topic);
      const data = parseJson(Buffer.from(payload).toString());
      if (id === dataset) stored.push({ origin, topic, time, data });
    }
  }
  return stored;
}

destinationContract({
  kind: "mcap",
  exactlyOnce: true,
  keepsIds: false,
  setUp(dir) {
    const [path, away] = [join(dir, "bag"), join(dir, "away")];
    return {
      config: { path, max_size: "16KiB", flush_interval: "10ms" },
      read: (dataset) => storedIn(path, dataset),
      outage() {
        fs.renameSync(path, away);
        fs.writeFileSync(path, "");
        return () => {
          fs.rmSync(path);
          fs.renameSync(away, path);
        };
      },
    };
  },
});

/** Record `n` is at second `n`. */
const records = (from, to, padBytes = 0) =>
  range(to - from, from).map((n) => {
    const channel = { topic: `/t${n % 3}`, origin: "r17", encoding: "json" };
    const payload = Buffer.from(JSON.stringify({ n, pad: randomBytes(padBytes).toString("hex") }));
    return new RecordView({ channel, time: BigInt(n) * 1_000_000_000n, payload });
  });

async function opened(config, dir = scratch()) {
  const harness = await new Harness(mcapDestination, dir).open({ path: ".", ...config });
  const sweep = () =>
    Promise.all([...harness.timers].map((run) => harness.timers.delete(run) && run()));
  return Object.assign(harness, { sweep });
}

test("splits follow the Records' times, and metadata.yaml describes the finished ones", async () => {
  const bag = await opened({ max_duration: "10s" });
  await bag.write(records(0, 15));
  await bag.write(records(15, 25));
  expect(splitsIn(bag.dir, /\.mcap/)).toEqual([
    "000001_19700101T000000Z.mcap",
    "000002_19700101T000010Z.mcap",
    "000003_19700101T000020Z.mcap.part",
  ]);
  expect(bagIn(bag.dir).message_count).toBe(20);
  bag.ageMs += 15_000;
  await bag.sweep();
  expect(await numbersBySplit(bag.dir)).toEqual([range(10), range(10, 10), range(5, 20)]);
  fs.rmSync(join(bag.dir, splitsIn(bag.dir)[0]));
  await bag.sweep();
  expect(bagIn(bag.dir)).toMatchObject({
    starting_time: { nanoseconds_since_epoch: 10e9 },
    duration: { nanoseconds: 14e9 },
    relative_file_paths: splitsIn(bag.dir),
    files: [{ message_count: 10 }, { message_count: 5, duration: { nanoseconds: 4e9 } }],
    topics_with_message_count: range(3).map(() => ({ message_count: 5 })),
  });
});

test("a split is about max_size once it is compressed", async () => {
  const bag = await opened({ max_size: "100KiB", max_duration: "1d" });
  await bag.write(records(0, 400, 1000));
  await bag.close();
  const sizes = splitsIn(bag.dir).map((name) => fs.statSync(join(bag.dir, name)).size / 102_400);
  for (const share of sizes.slice(0, -1)) expect(share).toBeCloseTo(1, 0.9);
  expect((await numbersBySplit(bag.dir)).flat()).toEqual(range(400));
});

test("a crash at any step leaves each Record once, even if the finished splits are taken away", async () => {
  let [stepsLeft, crashes] = [Infinity, 0];
  const step = () => {
    if (stepsLeft-- <= 0) throw Object.assign(new Error("crashed"), { code: "EIO" });
  };
  const { open, rename } = systemDisk;
  vi.spyOn(systemDisk, "rename").mockImplementation(async (...paths) => {
    step();
    await rename(...paths);
    step();
  });
  vi.spyOn(systemDisk, "open").mockImplementation(async (...given) => {
    const file = await open(...given);
    const write = async (position, bytes) => {
      await file.write(
        position,
        bytes.subarray(0, stepsLeft > 0 ? bytes.length : bytes.length / 2),
      );
      step();
    };
    return { ...file, write };
  });
  onTestFinished(() => vi.restoreAllMocks());
  for (let hasCrashed = true; hasCrashed; crashes++) {
    const bag = await opened({ max_duration: "10s" });
    await bag.write(records(0, 5));
    stepsLeft = crashes;
    const work = bag.attempt(records(5, 25)).then(() => bag.destination.close());
    hasCrashed = await work.then(
      () => false,
      () => true,
    );
    stepsLeft = Infinity;
    await bag.open({ path: ".", max_duration: "10s" });
    const taken = await numbersBySplit(bag.dir);
    for (const name of splitsIn(bag.dir)) fs.rmSync(join(bag.dir, name));
    await bag.write(records(5, 25));
    await bag.close();
    expect([...taken, ...(await numbersBySplit(bag.dir))].flat()).toEqual(range(25));
    expect(splitsIn(bag.dir, /\.part$/)).toEqual([]);
  }
  expect(crashes).toBeGreaterThan(20);
});

test("the retention deletes the oldest splits by size and by age, and counts their Records", async () => {
  const config = { max_duration: "10s", retention: { max_size: "100KiB", max_age: "1h" } };
  const bag = await opened(config);
  fs.writeFileSync(join(bag.dir, "mine.mcap.txt"), "not ours");
  await bag.write(records(0, 100, 2000));
  await bag.close();
  const kept = (await numbersBySplit(bag.dir)).flat();
  expect([kept, bag.expired]).toEqual([range(40, 60), 60]);
  bag.ageMs += 3_599_000;
  await bag.open({ path: ".", ...config });
  expect(bag.expired).toBe(60);
  bag.ageMs += 1000;
  await bag.sweep();
  expect(bag.expired).toBe(100);
  expect(fs.readdirSync(bag.dir).sort()).toEqual([".dc-engine-commit", "mine.mcap.txt"]);
});

test("without a retention it deletes nothing, and stops at its share of a full disk", async () => {
  const bag = await opened({});
  await bag.write(records(0, 100, 2000));
  vi.spyOn(systemDisk, "freeBytes").mockReturnValue(1000);
  onTestFinished(() => vi.restoreAllMocks());
  await expect(bag.write(records(100, 101))).rejects.toThrow("or set a retention");
  await bag.open({ path: "." });
  expect(await numbersBySplit(bag.dir)).toEqual([range(100)]);
});

test("a damaged part is kept, and holds nothing up", async () => {
  const bag = await opened({});
  await bag.write(records(0, 5));
  const copy = scratch();
  fs.cpSync(bag.dir, copy, { recursive: true });
  fs.truncateSync(join(copy, splitsIn(copy, /\.part$/)[0]), 100);
  const next = await opened({}, copy);
  await next.write(records(5, 6));
  await next.close();
  expect([splitsIn(copy).length, bagIn(copy).message_count]).toEqual([2, 1]);
});

test("another recorder's bag, and one folder for two Destinations, are refused", async () => {
  const dir = scratch();
  fs.writeFileSync(join(dir, "metadata.yaml"), "theirs");
  await expect(opened({}, dir)).rejects.toThrow("holds another recorder's bag");
  expect(fs.readdirSync(dir)).toEqual(["metadata.yaml"]);
  const entry = (id, path) => ({ id, kind: "mcap", inputs: ["/**"], config: { path } });
  await expect(
    parseConfigObject({ destinations: [entry("a", "bag"), entry("b", "./bag/")] }),
  ).rejects.toThrow('"a" writes to that folder too');
});

test("a folder that is deleted under the engine is made anew", async () => {
  const dir = scratch();
  const path = join(dir, "bag");
  const config = { path, flush_interval: "10ms", max_duration: "1h" };
  const engine = await startEngine({
    shipper: { data_dir: join(dir, "data"), retry: { min_backoff: "5ms" } },
    destinations: [{ id: "out", kind: "mcap", inputs: ["/**"], config }],
  });
  await engine.emit("/a", { n: 0 });
  await settled(engine);
  fs.rmSync(path, { recursive: true });
  await engine.emit("/a", { n: 1 });
  await until(() => expect(splitsIn(path, /\.part$/)).toHaveLength(1));
  await engine.stop();
  expect(await numbersBySplit(path)).toEqual([[1]]);
});
