/** Rows of time spans on one axis, across which a range is dragged. */
import type { ComponentChildren, JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { clock, day, period } from "../format.js";
import { useSize } from "../ui/hooks.js";
import type { Tone } from "../ui/parts.js";
import type { TimeRange } from "../ui/time-range.js";
import { inWholeSeconds, minuteAround, ticksIn } from "./ranges.js";

/** In pixels: the usual least between two ticks, and what a tick's label needs. */
const TICK_WIDTH = 96;
const LABEL_WIDTH = 56;

/** A narrow axis puts its ticks closer, since one alone tells no scale. */
const NARROW_TICKS = 4;

/** A drag of fewer pixels is a click. */
const DRAG_MIN = 4;

export interface TimelineRow {
  readonly key: string;
  readonly label: ComponentChildren;
  readonly tone: Tone;
  readonly spans: readonly TimeRange[];
}

interface TimelineProps {
  readonly rows: readonly TimelineRow[];
  readonly axis: TimeRange;
  readonly chosen: TimeRange;
  onChoose(range: TimeRange): void;
}

interface Drag {
  /** The history grows, and the axis must not move under the pointer. */
  readonly axis: TimeRange;
  readonly fromX: number;
  readonly toX: number;
}

function placeOf(
  [from, to]: TimeRange,
  [start, end]: TimeRange,
): { left: string; width: string } | undefined {
  if (to < start || from > end) return undefined;
  const percent = (ms: number): number =>
    (100 * (Math.min(end, Math.max(start, ms)) - start)) / (end - start);
  return { left: `${percent(from)}%`, width: `${percent(to) - percent(from)}%` };
}

function Track({ row, axis }: { row: TimelineRow; axis: TimeRange }): JSX.Element {
  const spans = row.spans.filter((span) => placeOf(span, axis));
  const label = spans.map((span) => period(...span)).join("; ") || "Nothing in this time";
  return (
    <div class={`track ${row.tone}`} role="img" aria-label={label}>
      {spans.map((span) => (
        <span key={span.join()} class="span" style={placeOf(span, axis)} />
      ))}
    </div>
  );
}

export function Timeline({ rows, chosen, onChoose, ...props }: TimelineProps): JSX.Element {
  const surface = useRef<HTMLDivElement>(null);
  const { width } = useSize(surface);
  const [drag, setDrag] = useState<Drag>();
  const axis = drag?.axis ?? props.axis;
  const xOf = ({ clientX }: PointerEvent): number =>
    Math.min(width, Math.max(0, clientX - (surface.current?.getBoundingClientRect().left ?? 0)));
  const timeAt = (x: number): number => axis[0] + (x / width) * (axis[1] - axis[0]);
  const between = (a: number, b: number): TimeRange =>
    inWholeSeconds([timeAt(Math.min(a, b)), timeAt(Math.max(a, b))]);
  const isDrag = (a: number, b: number): boolean => Math.abs(a - b) >= DRAG_MIN;
  const release = (event: PointerEvent): void => {
    if (!drag) return;
    const x = xOf(event);
    setDrag(undefined);
    onChoose(isDrag(drag.fromX, x) ? between(drag.fromX, x) : minuteAround(timeAt(x), axis[1]));
  };
  const marked = placeOf(
    drag && isDrag(drag.fromX, drag.toX) ? between(drag.fromX, drag.toX) : chosen,
    axis,
  );
  const narrowCount = Math.min(NARROW_TICKS, width / LABEL_WIDTH);
  const { times, areDays } = ticksIn(axis, Math.max(narrowCount, Math.floor(width / TICK_WIDTH)));
  const tickText = (ms: number): string =>
    areDays || clock(ms) === "00:00:00" ? day(ms) : clock(ms);
  const lines = times.map((ms) => ({ ms, left: placeOf([ms, ms], axis)?.left }));
  return (
    <div class="spans">
      <div class="spans-row spans-axis">
        <span class="clip">{day(axis[0])}</span>
        <div class="track">
          {lines.map(({ ms, left }) => (
            <span key={ms} class="tick" style={{ left }}>
              {(width * (axis[1] - ms)) / (axis[1] - axis[0]) >= LABEL_WIDTH && tickText(ms)}
            </span>
          ))}
        </div>
      </div>
      {rows.map((row) => (
        <div key={row.key} class="spans-row">
          {row.label}
          <Track row={row} axis={axis} />
        </div>
      ))}
      <div
        ref={surface}
        class="spans-surface"
        onPointerDown={(event) => {
          if (event.button !== 0) return;
          event.currentTarget.setPointerCapture(event.pointerId);
          setDrag({ axis, fromX: xOf(event), toX: xOf(event) });
        }}
        onPointerMove={(event) => drag && setDrag({ ...drag, toX: xOf(event) })}
        onPointerUp={release}
        onPointerCancel={() => setDrag(undefined)}
      >
        {lines.map(({ ms, left }) => (
          <span key={ms} class="tick" style={{ left }} />
        ))}
        {marked && <span class="spans-chosen" style={marked} />}
      </div>
    </div>
  );
}
