/** Paints the map. A canvas, since a thousand trails are too many for SVG. */
import type { MapGrid } from "../../api.js";
import { reading } from "../format.js";
import { shortNames } from "../short-names.js";
import { type Size, token } from "../ui/hooks.js";
import { type Camera, type Point, roundStep, toScreen } from "./camera.js";
import { ALERT_TONES, type Standing, WELL } from "./standing.js";

export interface Scene {
  readonly camera: Camera;
  readonly size: Size;
  readonly robots: readonly Standing[];
  readonly chosen: string | undefined;
  readonly dark: boolean;
  readonly floor: { readonly grid: MapGrid; readonly picture: HTMLCanvasElement } | undefined;
}

interface Marker {
  readonly robot: Standing;
  readonly at: Point;
}

type Pen = CanvasRenderingContext2D;

/** With more in sight, those that are well shrink, fade and lose their names. */
const CROWD = 60;
const LABEL_CHARS = 20;
/** It shows on a light floor and on a dark one. */
const GREY = "#78818f";

export function gridStep({ pixelsPerMetre }: Camera): number {
  return roundStep(56 / pixelsPerMetre);
}

export function markers({ camera, size, robots }: Scene): Marker[] {
  return robots
    .flatMap((robot) =>
      robot.pose ? [{ robot, at: toScreen(camera, size, [robot.pose.x, robot.pose.y]) }] : [],
    )
    .filter(({ at: [x, y] }) => x > -20 && y > -20 && x < size.width + 20 && y < size.height + 20);
}

/** Red, green and blue of `#rrggbb`. */
function channelsOf(colour: string): number[] {
  return [1, 3, 5].map((at) => Number.parseInt(colour.slice(at, at + 2), 16));
}

/** A robot's colour for lines, or grey where that would vanish into the floor. */
function inkOf({ color }: Standing, dark: boolean): string {
  const [red = 0, green = 0, blue = 0] = channelsOf(color);
  const lightness = (0.3 * red + 0.59 * green + 0.11 * blue) / 255;
  return (dark ? lightness < 0.11 : lightness > 0.89) ? GREY : color;
}

/** A pixel for each cell, from the colour of a free cell to that of a wall. Unknown ones are clear. */
export function pictureOf({ width, height }: MapGrid, cells: Int8Array): HTMLCanvasElement {
  const [free, wall] = [channelsOf(token("floor")), channelsOf(token("wall"))];
  const palette = Uint8Array.from({ length: 4 * 101 }, (_, at) => {
    const [from = 255, to = 255] = [free[at % 4], wall[at % 4]];
    return from + ((to - from) * Math.floor(at / 4)) / 100;
  });
  const image = new ImageData(width, height);
  const [colours, pixels] = [new Uint32Array(palette.buffer), new Uint32Array(image.data.buffer)];
  for (let at = 0; at < pixels.length; at++) pixels[at] = colours[cells[at] ?? -1] ?? 0;
  const picture = Object.assign(document.createElement("canvas"), { width, height });
  picture.getContext("2d")?.putImageData(image, 0, 0);
  return picture;
}

function drawFloor(pen: Pen, { camera, size, floor }: Scene): void {
  if (!floor) return;
  const { pose, resolution } = floor.grid;
  const cellPixels = resolution * camera.pixelsPerMetre;
  pen.save();
  pen.translate(...toScreen(camera, size, [pose.x, pose.y]));
  pen.rotate(-pose.yaw);
  // The grid's first row is its lowest.
  pen.scale(cellPixels, -cellPixels);
  pen.imageSmoothingEnabled = cellPixels < 1.5;
  pen.imageSmoothingQuality = "high";
  pen.drawImage(floor.picture, 0, 0);
  pen.restore();
}

function drawGrid(pen: Pen, { camera, size }: Scene): void {
  const step = gridStep(camera);
  const lines = (centre: number, pixels: number): number[] => {
    const reach = Math.ceil(pixels / 2 / camera.pixelsPerMetre / step);
    const first = Math.round(centre / step) - reach;
    return Array.from({ length: 2 * reach + 1 }, (_, index) => (first + index) * step);
  };
  const [line, muted] = [token("grid-line"), token("muted")];
  pen.font = `10.5px ${token("sans")}`;
  for (const metres of lines(camera.x, size.width)) {
    const x = Math.round(toScreen(camera, size, [metres, 0])[0]);
    pen.fillStyle = line;
    pen.fillRect(x, 0, 1, size.height);
    pen.fillStyle = muted;
    if (x > 30 && x < size.width - 30) pen.fillText(reading(metres), x + 4, 13);
  }
  for (const metres of lines(camera.y, size.height)) {
    const y = Math.round(toScreen(camera, size, [0, metres])[1]);
    pen.fillStyle = line;
    pen.fillRect(0, y, size.width, 1);
    pen.fillStyle = muted;
    if (y > 30 && y < size.height - 40) pen.fillText(reading(metres), 5, y - 4);
  }
}

function drawTrail(pen: Pen, { camera, size, chosen, dark }: Scene, robot: Standing): void {
  if (!robot.pose) return;
  pen.beginPath();
  for (const point of robot.trail) pen.lineTo(...toScreen(camera, size, point));
  pen.lineTo(...toScreen(camera, size, [robot.pose.x, robot.pose.y]));
  pen.strokeStyle = inkOf(robot, dark);
  pen.globalAlpha = robot.id === chosen ? 1 : dark ? 0.75 : 0.5;
  pen.lineWidth = robot.id === chosen ? 3 : 2;
  pen.stroke();
  pen.globalAlpha = 1;
}

function drawRing(pen: Pen, [x, y]: Point, radius: number, colour: string): void {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fillStyle = pen.strokeStyle = colour;
  pen.lineWidth = 1.5;
  pen.stroke();
  pen.globalAlpha = 0.13;
  pen.fill();
  pen.globalAlpha = 1;
}

/** An arrowhead along its heading, or a dot where that is unknown. It is hollow when it is offline. */
function drawRobot(pen: Pen, { robot, at }: Marker, radius: number, dark: boolean): void {
  pen.save();
  pen.translate(...at);
  pen.rotate(-(robot.pose?.heading ?? 0));
  pen.scale(radius, radius);
  pen.beginPath();
  if (robot.pose?.has_heading === false) pen.arc(0, 0, 0.7, 0, 2 * Math.PI);
  else {
    pen.moveTo(1.1, 0);
    pen.lineTo(-0.8, 0.75);
    pen.lineTo(-0.4, 0);
    pen.lineTo(-0.8, -0.75);
  }
  pen.closePath();
  pen.restore();
  pen.fillStyle = robot.color;
  pen.strokeStyle = inkOf(robot, dark);
  pen.lineWidth = 1.5;
  if (robot.online) pen.fill();
  pen.stroke();
}

/** A name goes right of its robot or else left. One that would cover another is left out. */
function drawNames(pen: Pen, named: readonly Marker[], radius: number, size: Size): void {
  const taken = named.map(({ at: [x, y] }) => ({ x: x - radius, y, width: 2 * radius }));
  const shortened = shortNames(
    named.map(({ robot }) => robot.id),
    LABEL_CHARS,
  );
  const gap = radius * 1.8 + 7;
  pen.font = `550 12px ${token("sans")}`;
  pen.fillStyle = token("text");
  pen.strokeStyle = token("sunken");
  pen.lineWidth = 5;
  for (const { robot, at } of named) {
    const text = shortened(robot.id);
    const { width } = pen.measureText(text);
    const y = at[1];
    const isFree = (x: number): boolean =>
      x > 0 &&
      x + width < size.width &&
      taken.every((o) => Math.abs(o.y - y) > 13 || x > o.x + o.width + 3 || o.x > x + width + 3);
    const x = [at[0] + gap, at[0] - gap - width].find(isFree);
    if (x === undefined || y < 8 || y > size.height - 8) continue;
    taken.push({ x, y, width });
    pen.strokeText(text, x, y + 4);
    pen.fillText(text, x, y + 4);
  }
}

export function drawMap(canvas: HTMLCanvasElement, scene: Scene): void {
  const pen = canvas.getContext("2d");
  if (!pen || scene.size.width === 0) return;
  canvas.width = scene.size.width * devicePixelRatio;
  canvas.height = scene.size.height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.lineJoin = pen.lineCap = "round";
  drawFloor(pen, scene);
  drawGrid(pen, scene);
  for (const robot of scene.robots) drawTrail(pen, scene, robot);

  const rank = ({ robot }: Marker): number => (robot.id === scene.chosen ? -1 : robot.rank);
  const inSight = markers(scene).sort((a, b) => rank(a) - rank(b));
  const crowded = inSight.length > CROWD;
  const radius = crowded ? 6 : 10;
  const prominent = inSight.filter((marker) => !crowded || rank(marker) < WELL);
  pen.globalAlpha = prominent.length > 0 ? 0.4 : 1;
  for (const marker of inSight.slice(prominent.length)) drawRobot(pen, marker, 3.5, scene.dark);
  pen.globalAlpha = 1;
  for (const marker of prominent.toReversed()) {
    const { alert, id } = marker.robot;
    if (alert) drawRing(pen, marker.at, radius * 1.8, token(ALERT_TONES[alert.status]));
    if (id === scene.chosen) drawRing(pen, marker.at, radius * 1.8 + 4, token("accent"));
    drawRobot(pen, marker, radius, scene.dark);
  }
  drawNames(pen, prominent.slice(0, CROWD), radius, scene.size);
}
