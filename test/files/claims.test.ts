import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Claims } from "../../src/actors/uploads/uploader/claims.js";
import { systemDisk } from "../../src/storage/disk.js";
import { IntentQueue } from "../../src/storage/intents/queue.js";
import { smallDisk } from "../support/small-disk.js";

test("on a disk with no room for a claim, an intent goes on without one, unless it is claimed", async () => {
  const { outside } = await smallDisk("1m,nr_inodes=16");
  const claims = new Claims(new IntentQueue(systemDisk, outside));
  await claims.open();
  const releaseFirst = await claims.take("first", () => {});
  expect(() => {
    for (let n = 0; ; n++) mkdirSync(join(outside, `filler-${n}`));
  }).toThrow("ENOSPC");
  const releaseSecond = await claims.take("second", () => {});
  await expect(claims.take("first", () => {})).rejects.toThrow("another Uploader has claimed it");
  await Promise.all([releaseFirst(), releaseSecond()]);
});
