/** Damage that passes the checksums too, as a faulty writer would leave it. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { DataFolder } from "../../../src/storage/data-folder.js";
import { FolderWriter } from "../../../src/storage/folder-writer.js";
import { LogContents } from "../../../src/storage/history/contents.js";
import { withLimits } from "../../../src/storage/ledger/history-state.js";
import { headerJson, PREFIX_BYTES } from "../../../src/storage/log/block.js";
import { encodeBody } from "../../../src/storage/log/body.js";
import { laneRanges } from "../../../src/storage/log/range.js";
import { systemClock } from "../../../src/support/clock.js";
import { MemoryDisk } from "../../support/memory-disk.js";
import { mutateBytes, mutateValue } from "../mutate.js";
import { checkClear, type Target } from "../target.js";

const clock = { ...systemClock, monotonicMs: () => 1000, wallNs: () => 0n };
const SLOT_PREFIX_BYTES = 20;

const channels = ["a", "b"].map((lane) => ({
  ...{ topic: "/t", encoding: "cdr", origin: "o", idPrefix: lane, attrNames: ["x"], lane },
  schema: { name: "p/msg/A", encoding: "ros2msg", text: "int8 a" },
  kept: true,
  routes: [{ destination: "d", plain: true, datasets: [] }],
}));

function recordsOf(serial: number, of = channels) {
  const row = { serial, time: BigInt(serial), payload: Buffer.alloc(80), attrValues: ["v"] };
  return [...of, ...of].map((channel) => ({ ...row, channel }));
}

/** By path. Two lanes, a hold, a history, and commits before and after the checkpoint, half of them compressed. */
export async function logFiles(dir: string): Promise<Map<string, Buffer>> {
  const disk = new MemoryDisk();
  const writer = await FolderWriter.open(dir, { disk, clock, bootId: "boot" });
  writer.ledger.nameDestinations([{ id: "d" }]);
  writer.ledger.history = withLimits(undefined, { max_size: 1e9, max_age: 1e9 });
  writer.ledger.holds.set("hold", { lane: "a", offset: 0 });
  for (let serial = 0; serial < 4; serial++) {
    const counts = { received: 4, accepted: 4 };
    const change = { repeatable: serial % 2 === 1, source: "s", positions: { at: serial } };
    const policy = {
      segmentBytes: () => (serial === 2 ? 0 : 4000),
      isDelivering: () => true,
    };
    // Records that only pass through are not compressed.
    const of = channels.map((channel) => ({ ...channel, kept: serial % 2 === 0 }));
    await writer.commit([{ ...change, records: recordsOf(serial, of), counts }], policy);
    if (serial === 1) await writer.checkpointBoth();
  }
  await writer.saveIndex();
  await writer.release();
  return new Map([...disk.entries].map(([path, { bytes }]) => [path, bytes]));
}

/** Rewrites one block of a segment, with the lengths, offsets and checksums that then fit. */
export function rewriteBlock(segment: Buffer, which: number, change) {
  const blocks = [];
  for (let at = 0; at < segment.length; ) {
    const bodyAt = at + PREFIX_BYTES + segment.readUInt32LE(at + 20);
    const end = bodyAt + segment.readUInt32LE(at + 24);
    const [header, body] = [
      headerJson(segment.subarray(at, bodyAt)),
      segment.subarray(bodyAt, end),
    ];
    blocks.push({ header, body });
    at = end;
  }
  Object.assign(blocks[which % blocks.length], change(blocks[which % blocks.length]));
  let offset = segment.readDoubleLE(12);
  const sealed = blocks.flatMap(({ header, body }) => {
    const head = Buffer.concat([segment.subarray(0, PREFIX_BYTES), header]);
    head.writeUInt16LE(0, 10);
    head.writeDoubleLE(offset, 12);
    head.writeUInt32LE(header.length, 20);
    head.writeUInt32LE(body.length, 24);
    head.writeUInt32LE(crc32(body), 28);
    head.writeUInt32LE(crc32(head.subarray(8)), 4);
    offset += head.length + body.length;
    return [head, body];
  });
  return Buffer.concat(sealed);
}

export function rewriteSlot(slot: Buffer, change: (json: Buffer) => Buffer) {
  const json = change(slot.subarray(SLOT_PREFIX_BYTES, SLOT_PREFIX_BYTES + slot.readUInt32LE(16)));
  const bytes = Buffer.concat([slot.subarray(0, SLOT_PREFIX_BYTES), json]);
  bytes.writeUInt32LE(json.length, 16);
  bytes.writeUInt32LE(crc32(bytes.subarray(4)), 0);
  return bytes;
}

const changeJson = (random, json: Buffer) =>
  random.oneIn(5)
    ? mutateBytes(random, json)
    : Buffer.from(JSON.stringify(mutateValue(random, JSON.parse(json.toString()))));

function changeFlatBody(random, body: Buffer) {
  const rowsAt = 4 + body.readUInt32LE(0);
  const rows = body.subarray(rowsAt);
  if (random.oneIn(3)) return Buffer.concat([body.subarray(0, rowsAt), mutateBytes(random, rows)]);
  const [channels, attributes] = JSON.parse(body.toString("utf8", 4, rowsAt));
  const json = random.oneIn(2)
    ? changeJson(random, body.subarray(4, rowsAt))
    : Buffer.from(
        JSON.stringify([[`${changeJson(random, Buffer.from(channels[0]))}`], attributes]),
      );
  const changed = Buffer.concat([Buffer.alloc(4), json, rows]);
  changed.writeUInt32LE(json.length);
  return random.oneIn(10) ? mutateBytes(random, changed) : changed;
}

/** The block as format 1 has it. */
export function inFormat1({ header }, lane = "a") {
  const { channels: _, defines: __, ...rest } = JSON.parse(header);
  const own = channels.filter((channel) => channel.lane === lane);
  return { header: Buffer.from(JSON.stringify(rest)), body: encodeBody(recordsOf(0, own)) };
}

/** Changes one part, and gives it lengths that fit, so that the change reaches the part's reader. */
function changePart(random, body: Buffer) {
  const lengths = Buffer.from(body.subarray(0, 4 + 8 * body.readUInt32LE(0)));
  const entry = 4 + 8 * random.below(body.readUInt32LE(0));
  let at = lengths.length;
  for (let before = 4; before < entry; before += 8) at += lengths.readUInt32LE(before);
  const end = at + lengths.readUInt32LE(entry);
  const part = mutateBytes(random, body.subarray(at, end));
  if (end - at === lengths.readUInt32LE(entry + 4)) lengths.writeUInt32LE(part.length, entry + 4);
  lengths.writeUInt32LE(part.length, entry);
  return Buffer.concat([lengths, body.subarray(lengths.length, at), part, body.subarray(end)]);
}

function changeBlock(random, path: string, block) {
  if (random.oneIn(3)) return { header: changeJson(random, block.header) };
  if (random.oneIn(2)) {
    return { body: (random.oneIn(4) ? mutateBytes : changePart)(random, block.body) };
  }
  const { header, body } = inFormat1(block, path.includes("/log/a/") ? "a" : "b");
  return { header, body: changeFlatBody(random, body) };
}

function changeIndex(random, bytes: Buffer) {
  const lines = bytes.toString().split("\n").slice(1);
  const json = `${changeJson(random, Buffer.from(random.pick(lines).slice(8)))}`;
  return Buffer.from(`${bytes}\n${crc32(json).toString(16).padStart(8, "0")}${json}`);
}

function changeFile(random, path: string, bytes: Buffer) {
  if (random.oneIn(5) || path.endsWith(".json")) return mutateBytes(random, bytes);
  if (path.endsWith("/index")) return changeIndex(random, bytes);
  if (!path.endsWith(".log")) return rewriteSlot(bytes, (json) => changeJson(random, json));
  return rewriteBlock(bytes, random.below(8), (block) => changeBlock(random, path, block));
}

/** What a start, `status`, `buffer verify`, `history` and `export` do, and then the reading of the whole backlog. */
export async function readLog(dir: string, files: Map<string, Buffer>) {
  const disk = new MemoryDisk();
  for (const [path, bytes] of files) disk.entries.set(path, { bytes, durable: bytes });
  const folder = await DataFolder.read(dir, { disk, clock, bootId: "boot" });
  const { damage } = await folder.survey();
  const contents = await LogContents.read(folder);
  assert(Number.isFinite(contents.history().records));
  const window = { start: 1n, end: 2n, steps: contents.steps, isWanted: () => true };
  for (const lane of await laneRanges(folder.files, window)) for await (const _ of lane.blocks());
  const records = [];
  for (const account of folder.ledger.destinations) {
    for (const lane of folder.ledger.lanes) {
      while (account.pendingIn(lane) > 0) {
        const from = account.cursor(lane.id);
        const take = (block) => records.push(...block) > 0;
        const run = await folder.readRun(lane, { key: account.key, from, take });
        const { consumed } = from;
        const count = run.first + run.count - consumed;
        assert(count > 0, "reading makes no progress");
        account.settle({ lane: lane.id, first: consumed, count }, {});
        account.seek(lane.id, run.nextOffset);
      }
    }
  }
  return { records, damage, status: folder.ledger.status() };
}

export const log: Target = async (dir) => {
  const files = await logFiles(dir);
  const paths = [...files.keys()].filter((path) => path !== join(dir, "format"));
  return async (random) => {
    const path = random.pick(paths);
    const changed = new Map(files).set(path, changeFile(random, path, files.get(path)));
    const { records, damage, status } = await readLog(dir, changed);
    for (const { cause } of damage) checkClear(cause);
    for (const { channel } of records) assert.equal(typeof channel.topic, "string");
    for (const counts of Object.values(status.destinations)) assert(Number.isFinite(counts.routed));
    return records.length === 16 && damage.length === 0;
  };
};
