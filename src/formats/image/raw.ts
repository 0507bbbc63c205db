/** The pixel encodings of `sensor_msgs/msg/Image`. */

import { dataViewOf } from "../../support/bytes.js";
import { BadRecordError } from "../../support/errors.js";
import { quoted } from "../payload-value.js";
import { checkSize, type Picture } from "./picture.js";

interface RawImage {
  readonly width: number;
  readonly height: number;
  readonly encoding: string;
  readonly isBigEndian: boolean;
  /** The bytes from one row to the next. */
  readonly step: number;
  readonly data: Uint8Array;
}

interface Encoding {
  readonly pixelBytes: number;
  /** Its pixels come in pairs or squares, so these sides must be even. */
  readonly even?: readonly ("width" | "height")[];
  /** The rows of data for each row of pixels. */
  readonly rows?: number;
  paint(image: RawImage, out: Uint8ClampedArray): void;
}

/** Of a 16-bit sample, a JPEG keeps the high byte. */
function highByte({ isBigEndian }: RawImage, sampleBytes: number): number {
  return isBigEndian ? 0 : sampleBytes - 1;
}

/** `order` names the channels, as `bgra` does. `m` is grey. */
function interleaved(order: string, sampleBytes: number): Encoding {
  const pixelBytes = order.length * sampleBytes;
  const offsets = [..."rgb"].map((name) => Math.max(0, order.indexOf(name)) * sampleBytes);
  return {
    pixelBytes,
    paint(image, out) {
      const { width, height, step, data } = image;
      const [red = 0, green = 0, blue = 0] = offsets.map(
        (offset) => offset + highByte(image, sampleBytes),
      );
      for (let y = 0, to = 0; y < height; y++) {
        for (let x = 0, from = y * step; x < width; x++, from += pixelBytes, to += 4) {
          out[to] = data[from + red] as number;
          out[to + 1] = data[from + green] as number;
          out[to + 2] = data[from + blue] as number;
        }
      }
    },
  };
}

/** Each pixel takes its colours from the square of four that starts at it. */
function bayer(pattern: string, sampleBytes: number): Encoding {
  const red = pattern.indexOf("r");
  return {
    pixelBytes: sampleBytes,
    even: ["width", "height"],
    paint(image, out) {
      const { width, height, step, data } = image;
      const high = highByte(image, sampleBytes);
      const at = (x: number, y: number): number =>
        data[y * step + x * sampleBytes + high] as number;
      for (let y = 0, to = 0; y < height; y++) {
        const nextY = y + 1 < height ? y + 1 : y - 1;
        const redY = (y & 1) === red >> 1 ? y : nextY;
        const blueY = y + nextY - redY;
        for (let x = 0; x < width; x++, to += 4) {
          const nextX = x + 1 < width ? x + 1 : x - 1;
          const redX = (x & 1) === (red & 1) ? x : nextX;
          const blueX = x + nextX - redX;
          out[to] = at(redX, redY);
          out[to + 1] = (at(redX, blueY) + at(blueX, redY)) / 2;
          out[to + 2] = at(blueX, blueY);
        }
      }
    },
  };
}

/** BT.601 with luma from 16 to 235, as OpenCV reads a camera's YUV. */
function paintYuv(out: Uint8ClampedArray, to: number, y: number, u: number, v: number): void {
  const luma = 1.164 * (y - 16);
  out[to] = luma + 1.596 * (v - 128);
  out[to + 1] = luma - 0.813 * (v - 128) - 0.391 * (u - 128);
  out[to + 2] = luma + 2.018 * (u - 128);
}

/** `order` names the four bytes of a pair of pixels. */
function packedYuv(order: string): Encoding {
  const [luma, u, v] = [order.indexOf("y"), order.indexOf("u"), order.indexOf("v")];
  return {
    pixelBytes: 2,
    even: ["width"],
    paint({ width, height, step, data }, out) {
      for (let y = 0, to = 0; y < height; y++) {
        for (let x = 0; x < width; x++, to += 4) {
          const pair = y * step + (x >> 1) * 4;
          paintYuv(
            out,
            to,
            data[y * step + x * 2 + luma] as number,
            data[pair + u] as number,
            data[pair + v] as number,
          );
        }
      }
    },
  };
}

/** All the luma, and then two bytes of colour for each square of four pixels. */
function planarYuv(order: string): Encoding {
  const [u, v] = [order.indexOf("u"), order.indexOf("v")];
  return {
    pixelBytes: 1,
    even: ["width", "height"],
    rows: 1.5,
    paint({ width, height, step, data }, out) {
      for (let y = 0, to = 0; y < height; y++) {
        for (let x = 0; x < width; x++, to += 4) {
          const pair = (height + (y >> 1)) * step + (x & ~1);
          paintYuv(
            out,
            to,
            data[y * step + x] as number,
            data[pair + u] as number,
            data[pair + v] as number,
          );
        }
      }
    },
  };
}

/** From black at the camera to white at the frame's farthest point. No reading is black too. */
function depth(pixelBytes: 2 | 4): Encoding {
  return {
    pixelBytes,
    paint({ width, height, step, data, isBigEndian }, out) {
      const view = dataViewOf(data);
      const distanceOf = (pixel: number): number => {
        const at = Math.floor(pixel / width) * step + (pixel % width) * pixelBytes;
        const value =
          pixelBytes === 2 ? view.getUint16(at, !isBigEndian) : view.getFloat32(at, !isBigEndian);
        return Number.isFinite(value) ? value : 0;
      };
      let farthest = Number.MIN_VALUE;
      for (let pixel = 0; pixel < width * height; pixel++) {
        farthest = Math.max(farthest, distanceOf(pixel));
      }
      for (let pixel = 0; pixel < width * height; pixel++) {
        const grey = (distanceOf(pixel) / farthest) * 255;
        out[pixel * 4] = out[pixel * 4 + 1] = out[pixel * 4 + 2] = grey;
      }
    },
  };
}

function inBothWidths(name: string, of: (sampleBytes: number) => Encoding): [string, Encoding][] {
  return [1, 2].map((sampleBytes) => [`${name}${sampleBytes * 8}`, of(sampleBytes)]);
}

const ENCODINGS: ReadonlyMap<string, Encoding> = new Map([
  ...["rgb", "bgr", "rgba", "bgra"].flatMap((order) =>
    inBothWidths(order, (bytes) => interleaved(order, bytes)),
  ),
  ...inBothWidths("mono", (bytes) => interleaved("m", bytes)),
  ...["rggb", "bggr", "gbrg", "grbg"].flatMap((pattern) =>
    inBothWidths(`bayer_${pattern}`, (bytes) => bayer(pattern, bytes)),
  ),
  ...Object.entries({
    "8uc1": interleaved("m", 1),
    "8uc3": interleaved("bgr", 1),
    "8uc4": interleaved("bgra", 1),
    "16uc1": depth(2),
    "32fc1": depth(4),
    uyvy: packedYuv("uyvy"),
    yuv422: packedYuv("uyvy"),
    yuyv: packedYuv("yuyv"),
    yuv422_yuy2: packedYuv("yuyv"),
    nv12: planarYuv("uv"),
    nv21: planarYuv("vu"),
  }),
]);

/** Throws `BadRecordError`. */
export function pictureOfRaw(given: RawImage): Picture {
  const { width, height, data } = given;
  const encoding = ENCODINGS.get(given.encoding.toLowerCase());
  if (!encoding) {
    const known = [...ENCODINGS.keys()].join(", ");
    throw new BadRecordError(`the encoding ${quoted(given.encoding)} is not one of ${known}`);
  }
  checkSize(width, height);
  const image = `a ${width} by ${height} image in ${given.encoding}`;
  const odd = encoding.even?.find((side) => given[side] % 2 === 1);
  if (odd) throw new BadRecordError(`${image} needs an even ${odd}`);
  const rowBytes = width * encoding.pixelBytes;
  // Some publishers never set it.
  const step = given.step || rowBytes;
  if (!Number.isInteger(step) || step < rowBytes) {
    throw new BadRecordError(`${image} has rows of ${rowBytes} bytes, but its step is ${step}`);
  }
  const needed = (height * (encoding.rows ?? 1) - 1) * step + rowBytes;
  if (data.length < needed) {
    throw new BadRecordError(`${image} needs ${needed} bytes, but its data has ${data.length}`);
  }
  const out = new Uint8ClampedArray(width * height * 4);
  encoding.paint({ ...given, step }, out);
  return { width, height, data: new Uint8Array(out.buffer) };
}
