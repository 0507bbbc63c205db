import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import zstd from "@foxglove/wasm-zstd";
import snappy from "snappyjs";
import { crc32c, readBatches } from "../../../src/protocols/kafka/batches.js";
import { integers } from "../../../src/protocols/kafka/cursor.js";
import { join, varint } from "../../../src/protocols/zenoh/encode.js";
import { lz4Frame } from "../../support/recordings.js";
import { mutateBytes } from "../mutate.js";
import { checkClear, hexes, refused, type Target } from "../target.js";

const TOKENS = hexes("00 01 80 ff feffffff0f ffffffff0f ffffffffffffffffff01");

const zigzag = (value: number) => varint(2 * value);
const sized = (bytes: Buffer) => join([...zigzag(bytes.length), bytes]);

export function recordOf(index: number) {
  const [key, value, name, text] = ["key", `{"n":${index}}`, "name", "text"].map((part) =>
    sized(Buffer.from(part)),
  );
  return sized(join([0, ...zigzag(index), ...zigzag(index), key, value, ...zigzag(1), name, text]));
}

/** What the checksum covers, up to the records. */
export const headOf = (codec: number, count: number) =>
  integers([2, codec], [4, count - 1], [8, 1000], [8, 1003], [8, 7], [2, 0], [4, 0], [4, count]);

export function sealed(checked: Buffer) {
  const prefix = integers(
    [8, 10],
    [4, 9 + checked.length],
    [4, 0],
    [1, 2],
    [4, crc32c(checked) | 0],
  );
  return Buffer.concat([prefix, checked]);
}

function framedSnappy(bytes: Buffer) {
  const block = snappy.compress(bytes);
  const sizes = integers([4, 1], [4, 1], [4, block.length]);
  return Buffer.concat([Buffer.from("\x82SNAPPY\0", "latin1"), sizes, block]);
}

export const kafka: Target = async () => {
  await zstd.isLoaded;
  const same = (bytes) => bytes;
  const codecs = [
    ...[same, same, same].map((compress) => [0, compress]),
    [1, gzipSync],
    [2, snappy.compress],
    [2, framedSnappy],
    [3, lz4Frame],
    [4, zstd.compress],
  ];
  const records = Buffer.concat([0, 1, 2, 3].map(recordOf));
  return async (random) => {
    const [codec, compress] = random.pick(codecs);
    const layer = random.pick(["head", "records", "records", "stored", "batch"]);
    const at = (name, bytes) => (name === layer ? mutateBytes(random, bytes, TOKENS) : bytes);
    const given = at("records", records);
    const stored = at("stored", given.length > 0 ? compress(given) : given);
    const batch = at("batch", sealed(Buffer.concat([at("head", headOf(codec, 4)), stored])));
    const aborted = [{ producer: 7, firstOffset: 10 }];
    const wanted = { offset: 10, aborted, withLabels: random.oneIn(2) };
    const read = await readBatches(batch, wanted).catch((error) => refused(error, Error));
    if (!read) return false;
    for (const { offset, timeMs, fault } of read.messages) {
      if (fault) checkClear(fault);
      // These become a Record's serial and time, and the offset that is committed.
      assert(Number.isInteger(timeMs), `the time ${timeMs}`);
      assert(Number.isInteger(offset) && offset < read.next, `the offset ${offset}`);
    }
    return read.messages.every(({ fault }) => fault === undefined);
  };
};
