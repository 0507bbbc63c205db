/** The room in which the demo's robots drive, and what their sensors make of it. */
import { PNG } from "pngjs";
import type { Pose } from "../mock/motion.js";

type Colour = readonly [red: number, green: number, blue: number];

/** In metres. */
type Box = readonly [left: number, bottom: number, right: number, top: number, colour: Colour];

const [LEFT, BOTTOM, RIGHT, TOP] = [-4.5, -2.2, 4.5, 4.2];
const WALL_M = 0.1;
const WALL: Colour = [196, 202, 212];
const SHELF: Colour = [62, 104, 168];
const PALLET: Colour = [204, 148, 76];

const BOXES: readonly Box[] = [
  [LEFT, BOTTOM, RIGHT, BOTTOM + WALL_M, WALL],
  [LEFT, TOP - WALL_M, RIGHT, TOP, WALL],
  [LEFT, BOTTOM, LEFT + WALL_M, TOP, WALL],
  [RIGHT - WALL_M, BOTTOM, RIGHT, TOP, WALL],
  ...[-0.6, 1, 2.6].map((y): Box => [-3.7, y, -1.6, y + 0.4, SHELF]),
  ...[1.8, 3.1].map((x): Box => [x, 0.8, x + 0.4, 3.3, SHELF]),
  [0.9, -1.3, 1.5, -0.7, PALLET],
  [2.9, -1.5, 3.5, -0.9, PALLET],
];

const CELL_M = 0.05;
const [BEAMS, RANGE_MAX_M] = [180, 8];
const [PICTURE_WIDTH, PICTURE_HEIGHT] = [240, 160];

/** In pixels, for a view of 90 degrees. */
const FOCAL_LENGTH: number = PICTURE_WIDTH / 2;
const [CAMERA_HEIGHT_M, WALL_HEIGHT_M] = [0.3, 1];
const CEILING: Colour = [236, 238, 242];
const FLOOR: Colour = [128, 132, 138];

interface Hit {
  readonly metres: number;
  readonly colour: Colour;
}

function cast({ x, y }: Pose, bearing: number): Hit {
  const [east, north] = [Math.cos(bearing), Math.sin(bearing)];
  let nearest: Hit = { metres: Number.POSITIVE_INFINITY, colour: WALL };
  for (const [left, bottom, right, top, colour] of BOXES) {
    const [toLeft, toRight] = [(left - x) / east, (right - x) / east];
    const [toBottom, toTop] = [(bottom - y) / north, (top - y) / north];
    const [entersX, entersY] = [Math.min(toLeft, toRight), Math.min(toBottom, toTop)];
    const metres = Math.max(entersX, entersY);
    const leaves = Math.min(Math.max(toLeft, toRight), Math.max(toBottom, toTop));
    if (!(metres > 0 && metres <= leaves && metres < nearest.metres)) continue;
    const [red, green, blue] = colour;
    const shaded: Colour = [0.8 * red, 0.8 * green, 0.8 * blue];
    nearest = { metres, colour: entersX > entersY ? colour : shaded };
  }
  return nearest;
}

/** An OccupancyGrid without its header. */
export function roomGrid(): object {
  const width = Math.round((RIGHT - LEFT) / CELL_M);
  const height = Math.round((TOP - BOTTOM) / CELL_M);
  const data = Array.from({ length: width * height }, (_, at) => {
    const x = LEFT + ((at % width) + 0.5) * CELL_M;
    const y = BOTTOM + (Math.floor(at / width) + 0.5) * CELL_M;
    const covers = ([left, bottom, right, top]: Box): boolean =>
      x > left && x < right && y > bottom && y < top;
    return BOXES.some(covers) ? 100 : 0;
  });
  const origin = { position: { x: LEFT, y: BOTTOM }, orientation: { w: 1 } };
  return { info: { resolution: CELL_M, width, height, origin }, data };
}

/** A LaserScan without its header. */
export function scanFrom(pose: Pose): object {
  const angle_increment = (2 * Math.PI) / BEAMS;
  const ranges = Array.from({ length: BEAMS }, (_, beam) => {
    const { metres } = cast(pose, pose.yaw + beam * angle_increment);
    return Math.round(Math.min(metres, RANGE_MAX_M) * 1000) / 1000;
  });
  const angles = { angle_min: 0, angle_max: (BEAMS - 1) * angle_increment, angle_increment };
  return { ...angles, range_min: 0.12, range_max: RANGE_MAX_M, ranges };
}

/** A CompressedImage without its header. */
export function pictureFrom(pose: Pose): object {
  const [width, height] = [PICTURE_WIDTH, PICTURE_HEIGHT];
  const data = Buffer.alloc(3 * width * height);
  for (let column = 0; column < width; column++) {
    const angle = Math.atan((width / 2 - column) / FOCAL_LENGTH);
    const { metres, colour } = cast(pose, pose.yaw + angle);
    const pixelsPerMetre = FOCAL_LENGTH / (metres * Math.cos(angle));
    const foot = height / 2 + CAMERA_HEIGHT_M * pixelsPerMetre;
    const head = foot - WALL_HEIGHT_M * pixelsPerMetre;
    for (let row = 0; row < height; row++) {
      const shown = row < head ? CEILING : row < foot ? colour : FLOOR;
      const at = 3 * (row * width + column);
      for (let channel = 0; channel < 3; channel++) data[at + channel] = shown[channel] as number;
    }
  }
  const rgb = { colorType: 2, inputColorType: 2, inputHasAlpha: false, filterType: 0 } as const;
  const png = PNG.sync.write({ width, height, data } as PNG, { ...rgb, deflateStrategy: 0 });
  return { format: "png", data: png };
}
