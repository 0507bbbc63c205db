import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { createMcapSource, mcapConfig } from "../../src/plugins/sources/mcap/source.js";
import { systemClock } from "../../src/support/clock.js";
import { scratch } from "../support/files.js";
import { db3Bytes, mcapBytes, textMessage } from "../support/recordings.js";

/** The Source with an engine's side of the contract around it. `positions` is updated in place. */
export function openSource(config, { positions = {}, again = false, ...overrides } = {}) {
  const seen = { unreadable: [], warnings: [], announced: [], shares: [] };
  const context = {
    id: "bag",
    log: { warn: (_, message) => seen.warnings.push(message) },
    clock: systemClock,
    batchBytes: 1 << 20,
    resolvePath: (path) => path,
    positions: () => positions,
    announce: (channel) => seen.announced.push(channel),
    reportUnreadable: (message) => seen.unreadable.push(message),
    reportProgress: (share) => seen.shares.push(share),
    ...overrides,
  };
  const source = createMcapSource(mcapConfig.parse(config), context, { again });
  return { source, positions, ...seen };
}

/** Runs the Source to its end, or as if it was killed once `batchesMax` batches were on disk. */
export async function replay(config, { batchesMax = Number.POSITIVE_INFINITY, ...options } = {}) {
  const opened = openSource(typeof config === "string" ? { paths: [config] } : config, options);
  await opened.source.configure();
  const batches = [];
  for await (const batch of opened.source.read(new AbortController().signal)) {
    if (batches.length === batchesMax) break;
    batches.push(batch);
    Object.assign(opened.positions, JSON.parse(JSON.stringify(batch.positions)));
  }
  const records = batches.flatMap((batch) => batch.records);
  return { ...opened, batches, records, counts: opened.source.counts() };
}

export const idOf = (record) => `${record.channel.idPrefix}-${record.serial}`;

/** What a test message and the Record made of it have in common. */
export const gist = ({ topic, channel, time, payload }) =>
  `${topic ?? channel.topic} ${time} ${Buffer.from(payload).toString("hex")}`;

export const byTime = (messages) =>
  messages.toSorted((left, right) => Number(left.time - right.time));

/** Writes files into one scratch folder, and returns their paths. */
export function scratchFiles() {
  const dir = scratch();
  const write = (name, bytes) => {
    // ext4 flushes a file that is written over.
    rmSync(join(dir, name), { force: true });
    writeFileSync(join(dir, name), bytes);
    return join(dir, name);
  };
  return { dir, write };
}

/** The top-level records of a sound MCAP file. */
export function mcapRecords(bytes) {
  const records = [];
  for (let offset = 8; offset < bytes.length - 8; ) {
    const end = offset + 9 + Number(bytes.readBigUInt64LE(offset + 1));
    records.push({ opcode: bytes[offset], offset, end });
    offset = end;
  }
  return records;
}

export const mcapChunks = (bytes) => mcapRecords(bytes).filter(({ opcode }) => opcode === 6);

const mcap = (options) => (messages) => mcapBytes(messages, { chunkSize: 400, ...options });

/** The ways in which messages can be laid out in a file. */
export const layouts = {
  plain: mcap({}),
  zstd: mcap({ compression: "zstd" }),
  lz4: mcap({ compression: "lz4" }),
  unchunked: mcap({ useChunks: false }),
  "no summary": mcap({ compression: "zstd", summary: false }),
  "unchunked, no summary": mcap({ useChunks: false, summary: false }),
  "no message indexes": mcap({ useMessageIndex: false }),
  "no chunk indexes": mcap({ useChunkIndex: false }),
  "no statistics": mcap({ useStatistics: false }),
  "no channels in the summary": mcap({ repeatChannels: false, repeatSchemas: false }),
  db3: (messages) => db3Bytes(messages, { pageSize: 512 }),
};

/** Out of order, with many equal times. */
export const shuffledMessages = fc
  .array(fc.tuple(fc.constantFrom("/a", "/b", "/c"), fc.nat(40), fc.nat(90)), {
    maxLength: 60,
    size: "max",
  })
  .map((entries) =>
    entries.map(([topic, time, length], index) =>
      textMessage(topic, time, `${index}`.padEnd(length, ".")),
    ),
  );
