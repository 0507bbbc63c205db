import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { systemRuntime } from "../../src/actors/runtime.js";
import { loadZstd } from "../../src/formats/zstd.js";
import { FolderWriter } from "../../src/storage/folder-writer.js";
import { encodeHead, parseHeader } from "../../src/storage/log/block.js";
import { LogIndex } from "../../src/storage/log/log-index.js";
import { Compressor, packBody, unpackBody } from "../../src/storage/log/packed-body.js";
import { laneRanges, logFilesIn } from "../../src/storage/log/range.js";
import { scanSegment } from "../../src/storage/log/scan.js";
import { SILENT_LOG } from "../../src/support/logger.js";
import { noise, range } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { bytesOf, segmentsIn } from "../support/rig.js";

const runtime = await systemRuntime(SILENT_LOG);
const channels = range(3).map((n) => {
  return {
    topic: `/t${n}`,
    encoding: "cdr",
    origin: "r",
    idPrefix: "p",
    lane: "default",
    routes: [],
  };
});
const recordOf = (serial, payload, channel = channels[serial % 3]) => {
  return { channel, serial, time: BigInt(serial), payload };
};

/** A folder with one segment, which has a commit for each list. */
async function logOf(commits) {
  const dir = scratch();
  const writer = await FolderWriter.open(dir, runtime);
  for (const records of commits) {
    await writer.commit([{ repeatable: false, records }], { segmentBytes: () => 2 ** 26 });
  }
  await writer.release();
  return dir;
}

async function serialsIn(dir) {
  const all = { start: 0n, end: 2n ** 62n, isWanted: () => true };
  const [lane] = await laneRanges(logFilesIn(runtime.disk, dir), all);
  const serials = [];
  for await (const records of lane.blocks()) serials.push(...records.map(({ serial }) => serial));
  return serials;
}

test("any Records come out of a body as they went in, compressed or not", async () => {
  const compressor = new Compressor(await loadZstd());
  const record = fc.record({
    channel: fc.constantFrom(...channels),
    time: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
    serial: fc.maxSafeNat(),
    payload: fc.oneof(
      fc.uint8Array({ maxLength: 40 }),
      fc.nat(40_000).map((size) => new Uint8Array(size).fill(size)),
    ),
    attrValues: fc.option(fc.array(fc.option(fc.string({ unit: "binary" }))), { nil: undefined }),
  });
  const property = fc.asyncProperty(fc.array(record), fc.boolean(), async (records, packs) => {
    const { shares, pieces, size } = packBody(records, packs ? compressor : undefined);
    const body = Buffer.concat(pieces);
    const used = shares.map(({ channel }) => channel);
    const read = await unpackBody(body, used);
    const plain = (one) => ({ ...one, payload: Buffer.from(one.payload).toString("latin1") });
    expect(body).toHaveLength(size);
    expect(read.records.map(plain)).toEqual(records.map(plain));
    for (const wanted of used) {
      const part = await unpackBody(body, used, (channel) => channel === wanted);
      const own = records.filter(({ channel }) => channel === wanted);
      expect(part.records.map(plain)).toEqual(own.map(plain));
    }
  });
  await fc.assert(property, { numRuns: 200 });
});

test.each([
  [{}, {}],
  [{ file: { at: 1, origins: { last: {}, before: 2 } } }, { in: { r1: { accepted: 1 } } }],
])("a header is read without its origins, unless the positions %j have that key", (file, left) => {
  const commit = { number: 1, blocks: 1, ticket: 0, routed: {}, requeued: {}, sources: {} };
  const headerOf = (origins) => ({
    commit: { ...commit, positions: { in: file }, origins },
    ...{ before: { a: 1, before: 2 }, after: {}, records: 1, times: ["1", "2"] },
    defines: { 0: '{"a":{},"before":1,"origins":2}' },
  });
  const whole = headerOf({ in: { r1: { accepted: 1 } } });
  const head = encodeHead(whole, 0, { size: 0, crc: 0 }, true);
  expect([parseHeader(head), parseHeader(head, true)]).toEqual([whole, headerOf(left)]);
});

test("an index adopts an earlier one's summary, unless the segment has been written anew", async () => {
  const dir = await logOf([[recordOf(0, noise(50))]]);
  const [path] = segmentsIn(dir);
  const newIndex = () => new LogIndex(runtime.disk, dir, logFilesIn(runtime.disk, dir).blocks);
  const segment = () => ({ path, start: 0, end: bytesOf([path]) });
  const earlier = newIndex();
  const summary = await earlier.complete(segment());
  const adopted = async () => {
    const index = newIndex();
    await index.adopt(earlier, segment());
    return index.of(segment());
  };
  expect(await adopted()).toBe(summary);
  cpSync(segmentsIn(await logOf([[recordOf(0, noise(5000))]]))[0], path);
  expect(await adopted()).toBeUndefined();
});

test("what compresses takes little space, and what does not is stored as it is", async () => {
  const [image, flat] = [noise(1_000_000), Buffer.alloc(1_000_000, 7)];
  const dir = await logOf([[recordOf(0, image), recordOf(1, flat)]]);
  expect(readFileSync(segmentsIn(dir)[0]).includes(image)).toBe(true);
  expect(bytesOf(segmentsIn(dir))).toBeLessThan(1_002_000);
  expect(await serialsIn(dir)).toEqual([0, 1]);
});

test("few blocks of a segment define a channel, and any block can go without cost to another", async () => {
  const count = 300;
  const original = await logOf(range(count).map((n) => [recordOf(n, noise(50))]));
  const [path] = segmentsIn(original);
  const blocks = [];
  for await (const block of scanSegment(runtime.disk, { path, start: 0, end: bytesOf([path]) })) {
    blocks.push(block);
  }
  const defining = blocks.filter(({ header }) => header.defines);
  expect(defining.length).toBeLessThan(count / 12);
  const lostSets = [...defining.map((block) => [block]), blocks.slice(0, 40)];
  for (const lost of lostSets) {
    const dir = scratch();
    cpSync(original, dir, { recursive: true });
    const bytes = readFileSync(path).fill(0, lost[0].start, lost.at(-1).end);
    writeFileSync(join(segmentsIn(dir)[0]), bytes);
    expect(await serialsIn(dir)).toEqual(range(count).filter((n) => !lost.includes(blocks[n])));
  }
});
