import type { JSX } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { plural, reading } from "../format.js";
import { go } from "../route.js";
import { useDark, useSize } from "../ui/hooks.js";
import { ZoomTools } from "../ui/icon.js";
import { type Camera, fitted, moved, type Point, zoomed } from "./camera.js";
import { drawMap, gridStep, markers, pictureOf, type Scene } from "./draw.js";
import { cornersOf, type Floor, frameOf, onFloor, useFloor } from "./floor.js";
import type { Standing } from "./standing.js";

const REACH_PX = 24;
const KEY_MOVES: ReadonlyMap<string, Point> = new Map([
  ["ArrowLeft", [48, 0]],
  ["ArrowRight", [-48, 0]],
  ["ArrowUp", [0, 48]],
  ["ArrowDown", [0, -48]],
]);

function robotAt(scene: Scene, { offsetX, offsetY }: MouseEvent): string | undefined {
  return markers(scene)
    .map(({ robot, at: [x, y] }) => ({ robot, away: Math.hypot(x - offsetX, y - offsetY) }))
    .filter(({ away }) => away < REACH_PX)
    .sort((a, b) => a.away - b.away)[0]?.robot.id;
}

function Scale({ camera }: { camera: Camera }): JSX.Element {
  const metres = gridStep(camera);
  return (
    <span class="scale" style={{ width: `${metres * camera.pixelsPerMetre}px` }}>
      {reading(metres)} m
    </span>
  );
}

function Caption({ floor }: { floor: Floor | undefined }): JSX.Element | null {
  if (!floor?.robot) return null;
  const name = `${floor.topic} of ${floor.robot}`;
  const caveat = frameOf(floor, floor.robot) ? "" : ", with no transform to its odometry";
  return (
    <span class={floor.error || caveat ? "map-caption toned warn" : "map-caption muted"}>
      {floor.error ? `${name} cannot be drawn: ${floor.error}` : name + caveat}
    </span>
  );
}

/** It keeps the whole fleet in sight until it is moved or zoomed. */
export function FleetMap(props: Pick<Scene, "robots" | "chosen">): JSX.Element {
  const { chosen } = props;
  const canvas = useRef<HTMLCanvasElement>(null);
  const dragged = useRef(0);
  const size = useSize(canvas);
  const dark = useDark();
  const [held, hold] = useState<Camera>();
  const floor = useFloor(chosen);
  const { grid, cells } = floor ?? {};
  const picture = useMemo(() => grid && cells && pictureOf(grid, cells), [cells, dark]);
  const robots = useMemo(
    () => props.robots.map((robot) => onFloor(robot, floor)),
    [props.robots, floor],
  );
  const camera = held ?? fitted(robots, grid ? cornersOf(grid) : [], size);
  const under = grid && picture ? { grid, picture } : undefined;
  const scene: Scene = { camera, size, robots, chosen, dark, floor: under };
  const change = (next: (from: Camera) => Camera): void => hold((last) => next(last ?? camera));
  useEffect(() => {
    if (canvas.current) drawMap(canvas.current, scene);
  }, [robots, chosen, held, size, dark]);
  useEffect(() => {
    const pose = robots.find((robot: Standing) => robot.id === chosen)?.pose;
    if (held && pose) hold({ ...held, x: pose.x, y: pose.y });
  }, [chosen]);

  const onWheel = (event: WheelEvent): void => {
    event.preventDefault();
    const offset: Point = [event.offsetX - size.width / 2, event.offsetY - size.height / 2];
    change((from) => zoomed(from, Math.exp(-event.deltaY / 500), offset));
  };
  const onPointerMove = ({ buttons, movementX, movementY }: PointerEvent): void => {
    if (buttons !== 1) return;
    dragged.current += Math.hypot(movementX, movementY);
    if (dragged.current > 4) change((from) => moved(from, [movementX, movementY]));
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const move = KEY_MOVES.get(event.key);
    if (!move) return;
    event.preventDefault();
    change((from) => moved(from, move));
  };
  return (
    <div class="canvas">
      <canvas
        ref={canvas}
        class="map"
        tabIndex={0}
        aria-label={`Map of ${plural(robots.length, "robot")}. The arrow keys move it.`}
        onWheel={onWheel}
        onKeyDown={onKeyDown}
        onPointerMove={onPointerMove}
        onPointerDown={() => {
          dragged.current = 0;
        }}
        onClick={(event) => dragged.current <= 4 && go({ robot: robotAt(scene, event) })}
      />
      <Scale camera={camera} />
      <Caption floor={floor} />
      <ZoomTools
        zoom={(factor) => change((from) => zoomed(from, factor))}
        fit={() => hold(undefined)}
      />
    </div>
  );
}
