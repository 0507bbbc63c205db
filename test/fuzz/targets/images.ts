import assert from "node:assert/strict";
import { crc32, deflateSync } from "node:zlib";
import jpeg from "jpeg-js";
import { frameOfCompressed } from "../../../src/formats/image/compressed.js";
import { imagesOf } from "../../../src/formats/image/occupancy.js";
import { rotated } from "../../../src/formats/image/picture.js";
import { pictureOfRaw } from "../../../src/formats/image/raw.js";
import { mutateBytes } from "../mutate.js";
import { attempt, hexes, type Target } from "../target.js";

const ENCODINGS = "rgb8 BGRA16 mono8 mono16 bayer_grbg8 bayer_rggb16 16UC1 32FC1 uyvy yuyv nv12 x";
const SIZES = [0, 1, 2, 2, 3, 4, 4, 6, 8, 8, 16, 65_500, 65_501, 2 ** 31, 2 ** 32 - 1];

function checkPicture(random, picture) {
  assert.equal(picture.data.length, 4 * picture.width * picture.height);
  rotated(picture, 1 + random.below(3));
}

export const rawImage: Target = () => (random) => {
  const [width, height] = [random.pick(SIZES), random.pick(SIZES)];
  const step = random.pick([0, 0, random.pick(SIZES), width * random.below(9)]);
  const size = Math.min(2000, width * height * random.below(9)) + random.below(3);
  // At an odd place in its buffer, as a payload in a block may be.
  const data = random.bytes(size + 1).subarray(1);
  const encoding = random.pick(ENCODINGS.split(" "));
  const image = { width, height, step, data, encoding, isBigEndian: random.oneIn(2) };
  attempt(() => imagesOf({ width, height, cells: data }));
  const [picture] = attempt(() => pictureOfRaw(image));
  if (picture) checkPicture(random, picture);
  return picture !== undefined;
};

/** The chunks with the lengths and checksums that fit them. */
export function pngOf(chunks: [string, Buffer][]) {
  const sealed = chunks.map(([name, data]) => {
    const chunk = Buffer.concat([Buffer.alloc(4), Buffer.from(name), data, Buffer.alloc(4)]);
    chunk.writeUInt32BE(data.length);
    chunk.writeUInt32BE(crc32(chunk.subarray(4, -4)), chunk.length - 4);
    return chunk;
  });
  return Buffer.concat([Buffer.from("\x89PNG\r\n\x1a\n", "latin1"), ...sealed]);
}

function changedPng(random) {
  const [colour, channels] = random.pick([0, 2, 3, 6].map((type, at) => [type, [1, 3, 1, 4][at]]));
  const depth = colour === 3 ? 8 : random.pick([8, 16]);
  const layer = random.pick(["IHDR", "IHDR", "PLTE", "tRNS", "IDAT", "rows", "order", "file"]);
  const at = (name, bytes) => (name === layer ? mutateBytes(random, bytes) : bytes);
  const rows = at("rows", Buffer.alloc(4 * (1 + (4 * channels * depth) / 8), 1));
  const chunks = Object.entries({
    IHDR: Buffer.of(0, 0, 0, 4, 0, 0, 0, 4, depth, colour, 0, 0, 0),
    PLTE: Buffer.alloc(30, 9),
    tRNS: Buffer.alloc(6),
    IDAT: deflateSync(rows),
    IEND: Buffer.alloc(0),
  }).map(([name, data]) => [name, at(name, data)]);
  if (layer === "order") chunks.splice(random.below(5), random.below(2), random.pick(chunks));
  return at("file", pngOf(chunks));
}

export const compressedImage: Target = () => {
  const photo = jpeg.encode({ width: 8, height: 8, data: Buffer.alloc(256, 90) }).data;
  const markers = hexes("ff ffc0 ffc2 ffc4 ffd9 ffda ffff");
  return (random) => {
    const bytes = random.oneIn(3) ? mutateBytes(random, photo, markers) : changedPng(random);
    const [frame] = attempt(() => frameOfCompressed("any", bytes));
    if (frame?.picture) checkPicture(random, frame.picture);
    return frame !== undefined;
  };
};
