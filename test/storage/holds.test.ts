import { expect, onTestFinished, test } from "vitest";
import { systemRuntime } from "../../src/actors/runtime.js";
import { DiskQuota } from "../../src/actors/shipper/commit/disk-quota.js";
import { FolderWriter } from "../../src/storage/folder-writer.js";
import { SILENT_LOG } from "../../src/support/logger.js";
import { noise } from "../support/basics.js";
import { scratch } from "../support/files.js";

const channel = {
  topic: "/a",
  encoding: "json",
  origin: "r",
  idPrefix: "p",
  lane: "default",
  routes: [],
};
const lanes = [{ id: "default", max_size: 16_384, when_full: "block", priority: 0 }];

test("a hold keeps segments across a restart, and yields at the size limit", async () => {
  const [dir, runtime] = [scratch(), await systemRuntime(SILENT_LOG)];
  const first = await FolderWriter.open(dir, runtime);
  first.ledger.holds.set("capture", { lane: "default", offset: 0 });
  for (let serial = 0; serial < 4; serial++) {
    const records = [{ channel, serial, time: 0n, payload: noise(3000) }];
    await first.commit([{ repeatable: false, records }], { segmentBytes: () => 4096 });
  }
  await first.close();

  const writer = await FolderWriter.open(dir, runtime);
  onTestFinished(() => writer.close());
  const lane = writer.ledger.lane("default");
  const starts = lane.segments.map(({ start }) => start);
  expect(starts).toHaveLength(4);
  const quota = new DiskQuota(writer, { lanes, min_free: 0 }, runtime);
  const demand = { lane, bytes: 4000, destinations: new Set(), mayEvict: () => false };
  expect(await quota.reserve(demand)).toBeUndefined();
  expect(lane.segments.map(({ start }) => start)).toEqual(starts.slice(1));
  expect(writer.ledger.holds.get("capture").offset).toBe(starts[1]);
});
