import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { RecordWriter } from "../../../src/formats/recordings/mcap/writer.js";
import { openRecordings, playRecordings } from "../../../src/formats/recordings/play.js";
import { damageOf } from "../../../src/formats/recordings/recording.js";
import { loadZstd } from "../../../src/formats/zstd.js";
import { endPart } from "../../../src/plugins/destinations/mcap/split.js";
import { OptionError } from "../../../src/support/errors.js";
import { db3Bytes, mcapBytes, textMessage, textMessages } from "../../support/recordings.js";
import { bagBytes, ros1Text } from "../../support/ros1-bag.js";
import { mutateBytes } from "../mutate.js";
import { checkClear, hexes, refused, type Target } from "../target.js";

const MESSAGES = textMessages(12, { topics: ["/a", "/b"] });
const MAGIC_BYTES = 8;

async function play(path: string, bytes: Buffer) {
  writeFileSync(path, bytes);
  const faults: string[] = [];
  try {
    const recordings = await openRecordings([path]);
    const onUnreadable = (fault: string) => faults.push(fault);
    for await (const messages of playRecordings(recordings, { onUnreadable })) {
      for (const { channel, time, payload, serial } of messages) {
        const types = [typeof channel.topic, typeof channel.encoding, typeof time];
        assert.deepEqual(types, ["string", "string", "bigint"]);
        assert(payload instanceof Uint8Array && Number.isSafeInteger(serial), `serial ${serial}`);
      }
    }
  } catch (error) {
    return refused(error, OptionError);
  }
  faults.forEach(checkClear);
  return faults.length === 0;
}

/** Changes one part and keeps its length, so that every offset in the file still holds. */
function changeWithin(random, file: Buffer, start: number, end: number, tokens?) {
  const bytes = Buffer.from(file);
  mutateBytes(random, file.subarray(start, end), tokens).copy(bytes, start, 0, end - start);
  return bytes;
}

/** Where each record starts. */
function recordsOf(file: Buffer) {
  const starts = [];
  for (let at = MAGIC_BYTES; at < file.length - MAGIC_BYTES; ) {
    starts.push(at);
    at += 9 + file.readUInt32LE(at + 1);
  }
  return starts;
}

/** A checksum of zero is none, and lets the damage reach what lies behind it. */
function withoutChecksums(given: Buffer) {
  const file = Buffer.from(given);
  for (const start of recordsOf(file)) {
    const at = { 2: 16, 6: 24, 15: 0 }[file[start]];
    if (at !== undefined) file.writeUInt32LE(0, start + 9 + at);
  }
  return file;
}

export const mcap: Target = async (dir) => {
  const files = [];
  for (const summary of [true, false]) {
    for (const layout of [
      {},
      { useChunks: false },
      { compression: "zstd" },
      { compression: "lz4" },
    ]) {
      const file = await mcapBytes(MESSAGES, { chunkSize: 200, summary, ...layout });
      files.push(file, withoutChecksums(file), withoutChecksums(file));
    }
  }
  return (random) => {
    const file = random.pick(files);
    const starts = recordsOf(file);
    const changed = random.repeat(file, (bytes) => {
      const at = random.below(starts.length);
      return changeWithin(random, bytes, starts[at], starts[at + 1] ?? file.length);
    });
    return play(join(dir, "run.mcap"), random.oneIn(4) ? mutateBytes(random, changed) : changed);
  };
};

/** A split of the `mcap` Destination as a crash leaves it, with wrapped payloads and QoS, is ended and played. */
export const ownMcap: Target = async (dir) => {
  const pieces = [];
  const writer = await RecordWriter.start({
    write: async (_, bytes) => pieces.push(Buffer.from(bytes)),
  });
  const attrs = { "ros2.qos": "transient_local depth=1" };
  for (const encoding of ["json", "protobuf", "cdr"]) {
    const schema = { name: "p/msg/A", encoding: "ros2msg", text: "int8 a" };
    const channel = { topic: `/${encoding}-1`, origin: "r1", encoding, schema, attrs };
    await writer.add({ channel, time: 5n, payload: Buffer.from('{"a":1}') });
    await writer.flush();
  }
  const [file, path] = [Buffer.concat(pieces), join(dir, "split.mcap")];
  return async (random) => {
    const start = random.below(file.length);
    const changed = changeWithin(random, file, start, Math.min(start + 24, file.length));
    writeFileSync(path, changed);
    const length = random.oneIn(6) ? start : file.length;
    await endPart(path, length, 0).catch((error) => checkClear(damageOf(error)));
    return play(path, readFileSync(path));
  };
};

export const db3: Target = (dir) => {
  const pageSize = 512;
  const long = textMessage("/a", 5000, "x".repeat(3 * pageSize));
  const messages = [...textMessages(60, { topics: ["/a", "/b"] }), long];
  const files = [true, false].map((definitions) => db3Bytes(messages, { pageSize, definitions }));
  // The kinds of page, and the types of a column.
  const tokens = hexes("02 05 0a 0d 00 01 06 07 08 0c 0d 81 ffffffffffffffffff 00000002");
  return (random) => {
    const changed = random.repeat(random.pick(files), (bytes) => {
      const page = random.below(bytes.length / pageSize) * pageSize;
      const [from, to] = random.pick([
        [0, page === 0 ? 112 : 16],
        [pageSize - 64, pageSize],
        [0, pageSize],
      ]);
      return changeWithin(random, bytes, page + from, page + to, tokens);
    });
    return play(join(dir, "run.db3"), random.oneIn(4) ? mutateBytes(random, changed) : changed);
  };
};

export const bag: Target = (dir) => {
  const messages = MESSAGES.map(({ topic, time }) => ros1Text(topic, time, `at ${time}`));
  const files = ["none", "lz4"].flatMap((compression) =>
    [false, true].map((unclosed) => bagBytes(messages, { compression, unclosed })),
  );
  files.push(readFileSync(new URL("../../fixtures/ros1/bz2.bag", import.meta.url)));
  return (random) => {
    const changed = random.repeat(random.pick(files), (bytes) => {
      const start = random.below(bytes.length);
      return changeWithin(random, bytes, start, Math.min(start + 24, bytes.length));
    });
    return play(join(dir, "run.bag"), random.oneIn(4) ? mutateBytes(random, changed) : changed);
  };
};

/** Compressed by file, and by message. */
export const packed: Target = async (dir) => {
  const zstd = await loadZstd();
  const file = Buffer.from(zstd.compress(await mcapBytes(MESSAGES)));
  return async (random) => {
    if (random.oneIn(2)) return play(join(dir, "run.mcap.zstd"), mutateBytes(random, file));
    const payload = mutateBytes(random, Buffer.from(zstd.compress(MESSAGES[0].payload)));
    return play(join(dir, "run.mcap"), await mcapBytes([{ ...MESSAGES[0], payload }]));
  };
};
