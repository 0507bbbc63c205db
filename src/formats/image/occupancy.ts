/** An occupancy grid as the files that Nav2's `map_saver` writes, in its `trinary` mode. */
import { PNG } from "pngjs";
import { BadRecordError } from "../../support/errors.js";
import { checkSize } from "./picture.js";

export interface Grid {
  readonly width: number;
  readonly height: number;
  /** Metres a cell. */
  readonly resolution: number;
  /** The pose of the first cell. */
  readonly origin: { readonly x: number; readonly y: number; readonly yaw: number };
  /** Row by row from the bottom: 0 to 100, and anything else for unknown. */
  readonly cells: Uint8Array;
}

const FREE_PERCENT = 25;
const OCCUPIED_PERCENT = 65;
const [FREE, OCCUPIED, UNKNOWN] = [254, 0, 205];

/**
 * A loader reads the grey of an unknown cell as 0.19608 occupied. With `map_saver`'s own 0.25 in
 * the file, it would take those cells for free.
 */
const FREE_THRESHOLD = 0.196;

const GREYS = Uint8Array.from({ length: 256 }, (_, cell) => {
  if (cell <= FREE_PERCENT) return FREE;
  return cell >= OCCUPIED_PERCENT && cell <= 100 ? OCCUPIED : UNKNOWN;
});

/** Throws `BadRecordError`. */
export function checkGrid({ width, height, cells }: Grid): void {
  checkSize(width, height);
  if (cells.length !== width * height) {
    throw new BadRecordError(`the map is ${width} by ${height} cells, but has ${cells.length}`);
  }
}

/** Throws `BadRecordError`. */
export function imagesOf(grid: Grid): { pgm: Buffer; png: Buffer } {
  checkGrid(grid);
  const { width, height, cells } = grid;
  const head = `P5\n${width} ${height}\n255\n`;
  const pgm = Buffer.alloc(head.length + cells.length);
  const data = pgm.subarray(pgm.write(head));
  for (let y = 0, to = 0; y < height; y++) {
    const row = (height - 1 - y) * width;
    for (let x = 0; x < width; x++) data[to++] = GREYS[cells[row + x] as number] as number;
  }
  // A map is runs of three greys, so trying each filter on each row would gain nothing.
  const grey = { colorType: 0, inputColorType: 0, inputHasAlpha: false, filterType: 0 } as const;
  return { pgm, png: PNG.sync.write({ width, height, data } as PNG, grey) };
}

/** YAML 1.1 readers take `1e-7` for text. */
function decimal(value: number): string {
  return String(value).replace(/^(-?\d)e/, "$1.0e");
}

export function yamlOf({ resolution, origin }: Omit<Grid, "cells">, image: string): string {
  const isPlain = /^\w[\w.:-]*$/.test(image);
  return [
    `image: ${isPlain ? image : JSON.stringify(image)}`,
    "mode: trinary",
    `resolution: ${decimal(resolution)}`,
    `origin: [${[origin.x, origin.y, origin.yaw].map(decimal).join(", ")}]`,
    "negate: 0",
    `occupied_thresh: ${OCCUPIED_PERCENT / 100}`,
    `free_thresh: ${FREE_THRESHOLD}\n`,
  ].join("\n");
}
