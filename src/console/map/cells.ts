/** Makes an occupancy grid small enough to send and to draw. */
import { setImmediate as nextTurn } from "node:timers/promises";
import { promisify } from "node:util";
import { deflate } from "node:zlib";
import { checkGrid, type Grid } from "../../formats/image/occupancy.js";
import { BadRecordError } from "../../support/errors.js";
import type { MapGrid } from "../api.js";

/** A phone's canvas holds no more without trouble. */
const SIDE_MAX = 2048;

/** The engine's thread is given back after about this many cells. */
const SLICE_CELLS = 1_000_000;

const OCCUPIED = 100;

type Cells = Pick<MapGrid, "width" | "height" | "resolution" | "pose" | "cells">;

async function forEachRow(
  { width, height, cells }: Grid,
  visit: (row: Uint8Array, y: number) => void,
): Promise<void> {
  const sliceRows = Math.ceil(SLICE_CELLS / width);
  for (let y = 0; y < height; y++) {
    visit(cells.subarray(y * width, (y + 1) * width), y);
    if ((y + 1) % sliceRows === 0) await nextTurn();
  }
}

/** The cells that are known, with both ends included. SLAM often leaves most of a grid unknown. */
async function knownPart(grid: Grid): Promise<Record<"left" | "right" | "bottom" | "top", number>> {
  const part = { left: grid.width, right: -1, bottom: grid.height, top: -1 };
  await forEachRow(grid, (row, y) => {
    let [first, last] = [0, row.length - 1];
    while (first <= last && (row[first] as number) > OCCUPIED) first++;
    while (last > first && (row[last] as number) > OCCUPIED) last--;
    if (first > last) return;
    [part.left, part.right] = [Math.min(part.left, first), Math.max(part.right, last)];
    [part.bottom, part.top] = [Math.min(part.bottom, y), y];
  });
  if (part.top < 0) throw new BadRecordError("none of its cells is known yet");
  return part;
}

/** Where cells are merged, the most occupied one counts, so that no thin wall is lost. */
export async function cellsOf(grid: Grid): Promise<Cells> {
  checkGrid(grid);
  const { resolution, origin } = grid;
  if (!(resolution > 0)) throw new BadRecordError(`its resolution is ${resolution}`);
  const { left, right, bottom, top } = await knownPart(grid);
  const step = Math.ceil((Math.max(right - left, top - bottom) + 1) / SIDE_MAX);
  const width = Math.ceil((right - left + 1) / step);
  const height = Math.ceil((top - bottom + 1) / step);
  const merged = new Int8Array(width * height).fill(-1);
  await forEachRow(grid, (row, y) => {
    if (y < bottom || y > top) return;
    const start = Math.floor((y - bottom) / step) * width;
    for (let x = left; x <= right; x++) {
      const [cell, at] = [row[x] as number, start + Math.floor((x - left) / step)];
      if (cell <= OCCUPIED && cell > (merged[at] as number)) merged[at] = cell;
    }
  });
  const [cos, sin] = [Math.cos(origin.yaw) * resolution, Math.sin(origin.yaw) * resolution];
  const [x, y] = [origin.x + left * cos - bottom * sin, origin.y + left * sin + bottom * cos];
  const cells = (await promisify(deflate)(merged)).toString("base64");
  return { width, height, resolution: resolution * step, pose: { x, y, yaw: origin.yaw }, cells };
}
