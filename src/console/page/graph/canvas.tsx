/** A sheet for a graph: fitted at first, then zoomed with buttons and moved by scroll or drag. */
import type { ComponentChildren, CSSProperties, JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { useSize } from "../ui/hooks.js";
import { ZoomTools } from "../ui/icon.js";
import type { Box, Layout, Route } from "./layout.js";

/** A graph that fits only below the least scale starts at the other, and scrolls. */
const LEAST_SCALE = 0.66;
const SCROLLING_SCALE = 0.8;
const CORNER_RADIUS = 8;

export function placed({ x, y, width, height }: Box): CSSProperties {
  return { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` };
}

type Point = Route["points"][number];

function towards(from: Point, to: Point, distance: number): string {
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const share = Math.min(distance / length, 0.5);
  return `${from.x + (to.x - from.x) * share} ${from.y + (to.y - from.y) * share}`;
}

function rounded(points: readonly Point[]): string {
  const steps = points.map((point, index) => {
    const [before, after] = [points[index - 1], points[index + 1]];
    if (!before || !after) return `${before ? "L" : "M"}${point.x} ${point.y}`;
    const [enter, leave] = [before, after].map((other) => towards(point, other, CORNER_RADIUS));
    return `L${enter}Q${point.x} ${point.y} ${leave}`;
  });
  return steps.join("");
}

export function Edge({ route, look = "" }: { route?: Route; look?: string }): JSX.Element | null {
  const [before, end] = route?.points.slice(-2) ?? [];
  if (!route || !before || !end) return null;
  const degrees = (Math.atan2(end.y - before.y, end.x - before.x) * 180) / Math.PI;
  return (
    <g class={`edge ${look}`}>
      <path d={rounded(route.points)} />
      <path
        class="head"
        d="M-1 0l-5.5-2.8v5.6z"
        transform={`translate(${end.x} ${end.y}) rotate(${degrees})`}
      />
    </g>
  );
}

interface CanvasProps {
  readonly label: string;
  readonly layout: Layout;
  /** Kept in sight. */
  readonly focus?: Box | undefined;
  /** In CSS. Without it, the canvas fills its panel. */
  readonly height?: string;
  readonly children: ComponentChildren;
}

function drag(event: PointerEvent & { currentTarget: HTMLElement }): void {
  if (event.pointerType === "mouse" && event.buttons === 1) {
    event.currentTarget.scrollBy(-event.movementX, -event.movementY);
  }
}

export function Canvas(props: CanvasProps): JSX.Element {
  const { label, layout, focus, children } = props;
  const box = useRef<HTMLElement>(null);
  const size = useSize(box);
  const [zoom, setZoom] = useState<number | "fit">();
  const fit = Math.min(1.1, (size.width - 2) / layout.width, (size.height - 2) / layout.height);
  const scale = zoom === "fit" ? fit : (zoom ?? (fit < LEAST_SCALE ? SCROLLING_SCALE : fit));
  useEffect(() => {
    if (!focus) return;
    const left = (focus.x + focus.width / 2) * scale - size.width / 2;
    const top = (focus.y + focus.height / 2) * scale - size.height / 2;
    box.current?.scrollTo({ left, top });
  }, [focus, scale, size.width, size.height]);
  const [width, height] = [`${layout.width * scale}px`, `${layout.height * scale}px`];
  return (
    <div class="canvas" style={{ minHeight: props.height }}>
      <figure class="canvas-scroll" ref={box} aria-label={label} onPointerMove={drag}>
        <div style={{ width, height, overflow: "clip" }}>
          <div
            class="canvas-sheet"
            style={{ ...placed({ ...layout, x: 0, y: 0 }), transform: `scale(${scale})` }}
          >
            {children}
          </div>
        </div>
      </figure>
      <ZoomTools
        zoom={(factor) => setZoom(Math.min(3, Math.max(0.1, scale * factor)))}
        fit={() => setZoom("fit")}
      />
    </div>
  );
}
