import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { scratch } from "../support/files.js";
import { MemoryDisk } from "../support/memory-disk.js";
import { writeMcap } from "../support/recordings.js";
import { ledger, makeEngine, started } from "../support/rig.js";
import {
  at,
  bag,
  boxed,
  drive,
  essence,
  FAULT,
  readMcap,
  staticTransform,
  within,
} from "./support.js";

/** Boots, and cuts the power at that disk operation. Resolves to the disk of the next boot. */
async function bootUntil(config, disk, cutAt, random) {
  let next;
  const { promise: cut, resolve } = withResolvers();
  const pull = () => {
    next ??= disk.cutPower(random);
    resolve();
    return "ENODEV";
  };
  disk.fault = () => (disk.operations.length >= cutAt ? pull() : undefined);
  const engine = await makeEngine(config, { disk });
  await Promise.race([cut, engine.start().then(() => engine.finished())]).catch(() => {});
  pull();
  await engine.stop().catch(() => {});
  return next;
}

function withResolvers() {
  let resolve;
  const promise = new Promise((given) => {
    resolve = given;
  });
  return { promise, resolve };
}

test("each trigger of a replay makes one exact File and one Record, through any power cuts", async () => {
  const transform = staticTransform(at(0), "laser");
  const messages = drive(24, [5, 6, 7, 14, 22]);
  const path = await writeMcap(join(scratch(), "run.mcap"), [transform, ...messages]);
  const keys = { topics: ["/scan"], before: 3, after: 2, cooldown: 0, ...FAULT.trigger };
  const shipper = { lanes: [{ id: "alerts", max_size: "256KiB" }] };
  const rest = {
    conditions: FAULT.conditions,
    sources: [bag(path)],
    shipper,
    shutdown_timeout: "50ms",
  };
  const cuts = fc.array(fc.integer({ min: 10, max: 200 }), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(cuts, fc.nat(), async (operations, seed) => {
    const stream = fc.sample(fc.nat(999), { seed, numRuns: 500, unbiased: true });
    const random = () => (stream.pop() ?? 0) / 1000;
    const box = boxed(scratch(), keys, rest);
    let disk = new MemoryDisk();
    for (const cutAt of operations) disk = await bootUntil(box.config, disk, cutAt, random);
    const engine = await started(box.config, { disk });
    await engine.finished();
    expect((await ledger(engine)).captures.accepted).toBe(3);
    await engine.stop();
    expect(box.reports().map(({ time }) => time)).toEqual([at(5), at(14), at(22)]);
    const files = [...disk.entries.keys()].filter((file) => file.includes(".mcap"));
    expect(files.sort()).toEqual(box.reports().map((report) => report.local_paths.mcap));
    for (const report of box.reports()) {
      const [first, ...others] = await readMcap(disk.entries.get(report.local_paths.mcap).bytes);
      const scans = within(messages, report).filter(({ topic }) => topic === "/scan");
      expect(first.topic).toBe("/tf_static");
      expect(essence(others)).toEqual(essence(scans));
      expect(report.truncated).toEqual([]);
    }
  });
  await fc.assert(property, { numRuns: 15 });
});
