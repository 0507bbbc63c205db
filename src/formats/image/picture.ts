import { BadRecordError } from "../../support/errors.js";

/** Four bytes a pixel (red, green, blue, and one that is not used), row by row from the top. */
export interface Picture {
  readonly width: number;
  readonly height: number;
  /** Starts at a multiple of four bytes in its buffer. */
  readonly data: Uint8Array;
}

/** An 8K frame just fits. It takes 128 MiB as a Picture. */
export const PIXELS_MAX: number = 2 ** 25;

/** The most that libjpeg, and so most programs, will read. */
const SIDE_MAX = 65_500;

/** Comes before anything is allocated for an image. */
export function checkSize(width: number, height: number): void {
  const size = `the image is ${width} by ${height} pixels`;
  if (![width, height].every((side) => Number.isInteger(side) && side > 0)) {
    throw new BadRecordError(`${size}, which is no picture`);
  }
  if (width * height > PIXELS_MAX || Math.max(width, height) > SIDE_MAX) {
    throw new BadRecordError(`${size}; the limit is ${PIXELS_MAX} in all, and ${SIDE_MAX} a side`);
  }
}

function pixelsOf({ data, width, height }: Picture): Uint32Array {
  return new Uint32Array(data.buffer, data.byteOffset, width * height);
}

/** Turns the picture clockwise by 1, 2 or 3 quarters. */
export function rotated(picture: Picture, quarters: number): Picture {
  const { width, height } = picture;
  const [from, to] = [pixelsOf(picture), new Uint32Array(width * height)];
  const data = new Uint8Array(to.buffer);
  if (quarters === 2) {
    to.set(from);
    to.reverse();
    return { width, height, data };
  }
  const [corner, right, down] =
    quarters === 1 ? [height - 1, height, -1] : [(width - 1) * height, -height, 1];
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      to[corner + x * right + y * down] = from[y * width + x] as number;
    }
  }
  return { width: height, height: width, data };
}
