/** An image or a laser scan, in a form that the page can draw. */
import jpeg from "jpeg-js";
import { frameOfCompressed } from "../../formats/image/compressed.js";
import type { Picture as Pixels } from "../../formats/image/picture.js";
import { pictureOfRaw } from "../../formats/image/raw.js";
import { bufferOf } from "../../support/bytes.js";
import type { Picture } from "../api.js";
import { numberOf } from "./fields.js";
import { type Sample, shapeOf } from "./sample.js";

/** A larger raw image is scaled down, since it is sent every second and JPEG coding is slow. */
const SIDE_MAX = 960;
const QUALITY = 80;
const BEAMS_MAX = 8192;

function scaledDown(picture: Pixels): Pixels {
  const step = Math.ceil(Math.max(picture.width, picture.height) / SIDE_MAX);
  const [width, height] = [Math.ceil(picture.width / step), Math.ceil(picture.height / step)];
  const from = new Uint32Array(
    picture.data.buffer,
    picture.data.byteOffset,
    picture.width * picture.height,
  );
  const to = new Uint32Array(width * height);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++)
      to[y * width + x] = from[step * (y * picture.width + x)] as number;
  }
  return { width, height, data: new Uint8Array(to.buffer) };
}

/** JSON has bytes as base64, or as a list of numbers. */
function bytesOf(data: unknown): Uint8Array {
  if (data instanceof Uint8Array) return data;
  return typeof data === "string" ? Buffer.from(data, "base64") : Uint8Array.from(data as number[]);
}

function imageOf(message: Record<string, unknown>): Picture["image"] {
  const { format, encoding, width, height, step, is_bigendian } = message;
  const data = bytesOf(message.data);
  const sizes = { width: Number(width), height: Number(height), step: Number(step ?? 0) };
  const frame =
    typeof encoding === "string"
      ? { picture: pictureOfRaw({ ...sizes, encoding, isBigEndian: Boolean(is_bigendian), data }) }
      : frameOfCompressed(String(format), data);
  const bytes = "jpeg" in frame ? frame.jpeg : jpeg.encode(scaledDown(frame.picture), QUALITY).data;
  return { url: `data:image/jpeg;base64,${bufferOf(bytes).toString("base64")}` };
}

function scanOf(message: Record<string, unknown>): Picture["scan"] {
  const all = message.ranges as unknown[];
  const step = Math.ceil(all.length / BEAMS_MAX) || 1;
  const [least, most] = [
    numberOf(message.range_min) ?? 0,
    numberOf(message.range_max) || Number.POSITIVE_INFINITY,
  ];
  const ranges = all
    .filter((_, at) => at % step === 0)
    .map((given) => {
      const range = numberOf(given);
      return range && range >= least && range <= most ? Math.round(range * 1000) / 1000 : null;
    });
  return {
    angle_min: Number(message.angle_min),
    angle_increment: step * Number(message.angle_increment),
    ranges,
  };
}

/** Throws if the Record cannot be decoded, or is a damaged image. */
export function pictureOf(sample: Pick<Sample, "origin" | "timeMs" | "data">): Picture {
  const message = sample.data() as Record<string, unknown>;
  const shape = shapeOf(message);
  return {
    origin: sample.origin,
    time_ms: sample.timeMs,
    ...(shape === "image" && { image: imageOf(message) }),
    ...(shape === "scan" && { scan: scanOf(message) }),
  };
}
