import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { systemDisk } from "../../src/storage/disk.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { ledger, started } from "../support/rig.js";
import { at, boxed, fileOf, filesIn, hurried, numbersIn } from "./support.js";

const MIB = 1024 * 1024;
const MIN_FREE = 64 * MIB;

/** An engine on a disk where the captures' Files take from `space.bytes` above `min_free`. */
async function onSmallDisk(clock = hurried(10), after = 0) {
  const dir = scratch();
  const folder = join(dir, "captures", "box");
  const sizeOf = (name) => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
  const used = () =>
    (existsSync(folder) ? readdirSync(folder) : []).reduce((sum, name) => sum + sizeOf(name), 0);
  const space = { bytes: 1000 * MIB, least: Number.POSITIVE_INFINITY, used };
  const freeBytes = () => {
    const spare = space.bytes - used();
    space.least = Math.min(space.least, spare);
    return MIN_FREE + spare;
  };
  const box = boxed(dir, { topics: ["/a"], before: 10, after });
  const engine = await started(box.config, { disk: { ...systemDisk, freeBytes }, clock });
  let count = 0;
  /** Makes a File of about so many MiB. `meanwhile` runs once its Records are in the log. */
  const capture = async (mebibytes, meanwhile) => {
    const base = (100 + after) * ++count;
    for (const n of range(12)) {
      const pad = n < 11 ? randomBytes(Math.round((mebibytes * MIB) / 11)).toString("base64") : "";
      await engine.emit("/a", { n, pad }, { time: at(base + (n < 11 ? n : 11 + after)) });
    }
    meanwhile?.();
    await engine.capture("box", { time: at(base + 10) });
    return box.reported(count);
  };
  const ids = () => filesIn(dir).map((name) => name.replace(".mcap", ""));
  return { engine, space, capture, ids };
}

test("the oldest Files go when the disk gets tight, while none is being written", async () => {
  const { engine, space, capture, ids } = await onSmallDisk();
  const reports = [];
  for (const _ of range(4)) reports.push(await capture(2));
  space.bytes = space.used() + 0.5 * MIB;
  await until(() => expect(ids()).toEqual(reports.slice(1).map(({ id }) => id)));
  await until(async () =>
    expect((await ledger(engine)).captures.causes.faults).toEqual({ removed_min_free: 1 }),
  );
  expect(engine.logged).toContainEqual(expect.stringContaining(`removed ${reports[0].id}`));
  space.bytes = 1000 * MIB;
  expect((await capture(1)).displaced).toEqual([reports[0].id]);
});

test("no File goes in vain, and the newest only when the log has no space", async () => {
  const { space, capture, ids } = await onSmallDisk();
  const [older, newest] = [await capture(1), await capture(4)];
  const looked = async () => {
    for (const _ of range(5)) {
      space.least = Number.POSITIVE_INFINITY;
      await until(() => expect(space.least).toBeLessThan(MIB));
    }
  };
  space.bytes = -MIB;
  await looked();
  expect(ids()).toEqual([older.id, newest.id]);
  space.bytes = newest.bytes + 0.3 * MIB;
  await until(() => expect(ids()).toEqual([newest.id]));
  await looked();
  expect(ids()).toEqual([newest.id]);
  space.bytes = newest.bytes;
  await until(() => expect(ids()).toEqual([]));
});

test("an open window takes the space of an older File before its own is written", async () => {
  const { engine, space, capture, ids } = await onSmallDisk(hurried(10), 3600);
  const [, newer] = [await capture(2), await capture(2)];
  space.bytes = space.used() + MIB;
  await engine.capture();
  await until(() => expect(ids()).toEqual([newer.id]));
});

test("a File on a full disk removes older ones, waits for others to give way, and is whole", async () => {
  const { space, capture, ids } = await onSmallDisk(hurried(2));
  const older = await capture(2);
  const report = await capture(12, () => {
    space.bytes = space.used() + 3 * MIB;
    // As a store does, it deletes until some space is free again.
    const store = setInterval(() => {
      space.bytes = Math.max(space.bytes, space.used() + (ids().includes(older.id) ? 0 : 3 * MIB));
    }, 400);
    onTestFinished(() => clearInterval(store));
  });
  expect(report).toMatchObject({ truncated: [], displaced: [older.id] });
  expect(numbersIn(await fileOf(report))).toEqual(range(11));
  expect(space.least).toBeGreaterThan(0);
});

test("a File for which no space comes is reported as failed", async () => {
  const { space, capture, ids } = await onSmallDisk(hurried(50));
  const report = await capture(4, () => {
    space.bytes = 2 * MIB;
  });
  expect(report.error).toContain("min_free");
  expect(report.truncated).toEqual(["no_messages"]);
  expect(ids()).toEqual([]);
  expect(space.least).toBeGreaterThanOrEqual(0);
});
