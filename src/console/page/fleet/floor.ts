/** The occupancy grid under the robots, and the robots in its frame. */
import { useEffect, useState } from "preact/hooks";
import type { FloorMap, MapGrid, PlanePose, Robot } from "../../api.js";
import { request } from "../client.js";
import { queryOf } from "../route.js";
import type { Point } from "./camera.js";

const REFRESH_MS = 1000;

export interface Floor extends FloorMap {
  /** The grid's, inflated. */
  readonly cells?: Int8Array | undefined;
}

async function inflate(base64: string): Promise<Int8Array> {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Int8Array(await new Response(stream).arrayBuffer());
}

/** The map of this robot, or of the first that has one. A failure keeps the last. */
export function useFloor(robot: string | undefined): Floor | undefined {
  const [floor, setFloor] = useState<Floor>();
  useEffect(() => {
    const stop = new AbortController();
    let [last, lastText] = [floor, ""];
    let timer: number | undefined;
    const load = async (): Promise<void> => {
      const path = `/api/map${queryOf({ robot, known: last?.grid?.version })}`;
      const text = await (await request(path, { signal: stop.signal })).text();
      if (text === lastText) return;
      const map: FloorMap = JSON.parse(text);
      const cells = map.grid?.cells ? await inflate(map.grid.cells) : last?.cells;
      [last, lastText] = [{ ...map, cells: map.grid ? cells : undefined }, text];
      if (!stop.signal.aborted) setFloor(last);
    };
    const repeat = async (): Promise<void> => {
      // The page says already that its server is away.
      if (!document.hidden) await load().catch(() => undefined);
      if (!stop.signal.aborted) timer = setTimeout(repeat, REFRESH_MS);
    };
    void repeat();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [robot]);
  return floor;
}

/** A point of the frame that has this pose, in the frame's parent. */
function inParent({ x, y, yaw }: PlanePose, [along, across]: Point): Point {
  const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
  return [x + along * cos - across * sin, y + along * sin + across * cos];
}

export function cornersOf({ pose, width, height, resolution }: MapGrid): Point[] {
  return [0, width].flatMap((x) =>
    [0, height].map((y) => inParent(pose, [x * resolution, y * resolution])),
  );
}

export function frameOf(floor: FloorMap | undefined, robot: string): PlanePose | undefined {
  return floor && Object.hasOwn(floor.frames, robot) ? floor.frames[robot] : undefined;
}

/** A robot that localisation has not placed stays where its odometry says. */
export function onFloor<Placed extends Robot>(robot: Placed, floor: FloorMap | undefined): Placed {
  const frame = frameOf(floor, robot.id);
  if (!frame || !robot.pose) return robot;
  const [x, y] = inParent(frame, [robot.pose.x, robot.pose.y]);
  const pose = { ...robot.pose, x, y, heading: robot.pose.heading + frame.yaw };
  return { ...robot, pose, trail: robot.trail.map((point) => inParent(frame, point)) };
}
