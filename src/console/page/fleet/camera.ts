/** Which part of the floor the map shows. */
import type { Robot } from "../../api.js";
import type { Size } from "../ui/hooks.js";

export interface Camera {
  /** The centre, in metres. */
  readonly x: number;
  readonly y: number;
  readonly pixelsPerMetre: number;
}

export type Point = readonly [x: number, y: number];

const MARGIN_PX = 44;
const LEAST_SPAN_M = 4;
const FLOOR_ZOOM_MAX = 6;

/** The least of 1, 2 and 5 times a power of ten that is not below `least`. */
export function roundStep(least: number): number {
  const power = 10 ** Math.floor(Math.log10(least));
  return ([1, 2, 5].find((digit) => digit * power >= least) ?? 10) * power;
}

/** The ends are rounded outwards, so that the map holds still while robots move within it. */
function extent(values: readonly number[]): { centre: number; span: number } {
  const low = values.reduce((a, b) => Math.min(a, b), values[0] ?? 0);
  const high = values.reduce((a, b) => Math.max(a, b), values[0] ?? 0);
  const step = roundStep(Math.max(LEAST_SPAN_M, high - low) / 20);
  // A turned floor's corners have rounding errors, which must not cost a whole step.
  const [from, to] = [Math.floor(low / step + 1e-6) * step, Math.ceil(high / step - 1e-6) * step];
  return { centre: (from + to) / 2, span: Math.max(LEAST_SPAN_M, to - from) };
}

function around(points: readonly Point[], { width, height }: Size): Camera {
  const [x, y] = [extent(points.map(([at]) => at)), extent(points.map(([, at]) => at))];
  const room = (pixels: number): number => Math.max(1, pixels - 2 * MARGIN_PX);
  const pixelsPerMetre = Math.min(room(width) / x.span, room(height) / y.span);
  return { x: x.centre, y: y.centre, pixelsPerMetre };
}

/** Shows every robot and trail, and the floor's corners too unless the trails would become specks. */
export function fitted(robots: readonly Robot[], corners: readonly Point[], size: Size): Camera {
  const points = robots.flatMap(({ pose, trail }): Point[] =>
    pose ? [[pose.x, pose.y], ...trail] : [],
  );
  const [near, whole] = [around(points, size), around([...points, ...corners], size)];
  return near.pixelsPerMetre <= FLOOR_ZOOM_MAX * whole.pixelsPerMetre ? whole : near;
}

/** The floor's y is up, as in ROS. */
export function toScreen(camera: Camera, size: Size, [x, y]: Point): Point {
  return [
    size.width / 2 + (x - camera.x) * camera.pixelsPerMetre,
    size.height / 2 - (y - camera.y) * camera.pixelsPerMetre,
  ];
}

export function moved(camera: Camera, [right, down]: Point): Camera {
  const { x, y, pixelsPerMetre } = camera;
  return { x: x - right / pixelsPerMetre, y: y + down / pixelsPerMetre, pixelsPerMetre };
}

/** The point at this offset from the centre stays where it is. */
export function zoomed(camera: Camera, factor: number, [right, down]: Point = [0, 0]): Camera {
  const pixelsPerMetre = Math.min(5000, Math.max(1e-4, camera.pixelsPerMetre * factor));
  return moved({ ...moved(camera, [-right, -down]), pixelsPerMetre }, [right, down]);
}
