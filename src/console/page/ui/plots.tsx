/** Fields on one time axis, to zoom and pan. The range that is chosen goes into the link. */
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Plot, PlotLine, PlotRange, Series } from "../../api.js";
import { useGet } from "../client.js";
import { clock, dateTime, duration, preciseClock } from "../format.js";
import { go, linkWith, type Params, queryOf, useRoute } from "../route.js";
import { useSize } from "./hooks.js";
import { IconButton } from "./icon.js";
import { Notice, Pending } from "./parts.js";
import { FieldChart, type PlotProps } from "./plot.js";
import type { Steering } from "./plot-gestures.js";
import { panned, paramsOf, rangeAround, rangeIn, type TimeRange, zoomed } from "./time-range.js";

/** A gesture's range goes into the link, and is loaded, once it has rested this long. */
const REST_MS = 80;

/** A plot of more time than this changes little in a second. */
const SHORT_MS = 600_000;

const HINT = "Drag to zoom, or use the wheel. Shift and drag to pan. A double click resets.";

interface PlotsProps {
  readonly lines: readonly PlotLine[];
  /** What is shown while the link has no range. */
  readonly usual: Omit<PlotRange, "points">;
  /** Whether new Records may come. */
  readonly live: boolean;
  readonly mark?: number;
  /** Shown until the server's come, or in their place if `fixed`. */
  readonly first?: Plot;
  readonly fixed?: boolean;
  readonly children?: ComponentChildren;
  removerOf?(line: PlotLine): (() => void) | undefined;
}

function rangeText([from, to]: TimeRange): string {
  const time = to - from < 10_000 ? preciseClock : clock;
  const [firstDay, lastDay] = [from, to].map((ms) => dateTime(ms).replace(/,.*/, ""));
  const length = to - from < 10_000 ? `${Math.round(to - from) / 1000} s` : duration(to - from);
  return `${firstDay}, ${time(from)} to ${lastDay === firstDay ? "" : `${lastDay}, `}${time(to)} (${length})`;
}

function keyOf({ topic, field }: PlotLine): string {
  return JSON.stringify([topic, field]);
}

/** The last reply stays while that of another range is on its way. */
function usePlot(
  props: PlotsProps,
  linked: TimeRange | undefined,
  width: number,
): { plot?: Plot | undefined; error?: string | undefined; isLoading: boolean } {
  const lines = JSON.stringify(props.lines);
  const range = linked ? { from_ms: linked[0], to_ms: linked[1] } : props.usual;
  // Two points a pixel, in steps, so that a scroll bar's coming asks for nothing new.
  const points = Math.min(5000, 500 * Math.ceil(Math.max(1, width) / 250));
  const spanMs = range.span_ms ?? (range.to_ms ?? 0) - (range.from_ms ?? 0);
  const everyMs = props.live && spanMs > 0 && spanMs <= SHORT_MS ? 1000 : 5000;
  const isWanted = width > 0 && !props.fixed;
  const path = isWanted ? `/api/plot${queryOf({ lines, ...range, points })}` : undefined;
  const { reply, error } = useGet<Plot>(path, everyMs);
  const last = useRef<Plot | undefined>(undefined);
  last.current = reply ?? last.current;
  const plot = props.fixed ? props.first : (last.current ?? props.first);
  return { plot, error: error ?? reply?.error, isLoading: !props.fixed && !reply && !error };
}

function useSteering(
  resting: TimeRange,
  params: Params,
): Pick<PlotProps, "steering" | "pointed" | "selected"> & { isMoving: boolean } {
  const [moving, setMoving] = useState<TimeRange>();
  const [pointed, point] = useState<number>();
  const [selected, select] = useState<readonly [number, number]>();
  const isReplacing = useRef(false);
  useEffect(() => {
    if (!moving) return;
    const { from, to } = paramsOf(moving);
    if (from === params.from && to === params.to) return setMoving(undefined);
    // Back undoes all the turns of a wheel at once.
    const timer = setTimeout(() => {
      location[isReplacing.current ? "replace" : "assign"](linkWith({ from, to }));
      isReplacing.current = true;
    }, REST_MS);
    return () => clearTimeout(timer);
  }, [moving, params.from, params.to]);

  const range = moving ?? resting;
  const steering: Steering = {
    ...{ range, point, select },
    move(next) {
      // Several events can come before the next drawing.
      Object.assign(steering, { range: next });
      setMoving(next);
    },
    choose(next) {
      isReplacing.current = false;
      setMoving(undefined);
      go(paramsOf(next));
    },
  };
  return { steering, pointed, selected, isMoving: moving !== undefined };
}

export function Plots(props: PlotsProps): JSX.Element {
  const { lines, usual, mark, children } = props;
  const box = useRef<HTMLDivElement>(null);
  const { params } = useRoute();
  const linked = rangeIn(params);
  const { plot, error, isLoading } = usePlot(props, linked, useSize(box).width);
  const [axisWidth, setAxisWidth] = useState(44);
  const [from = 0, to = 0] = [usual.from_ms ?? plot?.from_ms, usual.to_ms ?? plot?.to_ms];
  const usualRange = to - from < 10 ? rangeAround(from, 0.5, 10_000) : ([from, to] as const);
  const { isMoving, ...pointing } = useSteering(linked ?? usualRange, params);
  const { steering } = pointing;
  const { range } = steering;
  const steps = {
    left: () => steering.choose(panned(range, -0.5)),
    right: () => steering.choose(panned(range, 0.5)),
    out: () => steering.choose(zoomed(range, 0.5)),
    in: () => steering.choose(zoomed(range, 2)),
    reset: () => steering.choose(undefined),
  };
  const fields = new Map(lines.map((line) => [keyOf(line), line]));
  const seriesByField = useMemo(() => {
    const isAsked = (one: Series): boolean =>
      lines.some(
        (line) => keyOf(line) === keyOf(one) && (line.origin ?? one.origin) === one.origin,
      );
    const all = plot?.series.filter(isAsked) ?? [];
    return new Map([...fields.keys()].map((key) => [key, all.filter((one) => keyOf(one) === key)]));
  }, [plot, JSON.stringify(lines)]);
  const origins = [...new Set([...seriesByField.values()].flat().map(({ origin }) => origin))];
  const shared = {
    ...{ ...pointing, origins, mark, axisWidth },
    needAxisWidth: (width: number) =>
      width > axisWidth && setAxisWidth((old) => Math.max(old, width)),
    nothing: isLoading ? "Loading…" : error ? "Not known" : "No values in this range",
  };
  return (
    <div class="plots" ref={box} aria-busy={isLoading || isMoving}>
      {!plot && <Pending error={error} />}
      {plot && (
        <>
          <div class="plot-tools">
            <span class="muted" title={HINT}>
              {rangeText(range)}
            </span>
            {children}
            <span class="plot-steps">
              <IconButton icon="left" label="Earlier" onClick={steps.left} />
              <IconButton icon="right" label="Later" onClick={steps.right} />
              <IconButton icon="minus" label="Zoom out" onClick={steps.out} />
              <IconButton icon="plus" label="Zoom in" onClick={steps.in} />
              <IconButton
                icon="fit"
                label="Reset the range"
                disabled={!linked}
                onClick={steps.reset}
              />
            </span>
          </div>
          {error && <Notice tone="warn">Some Records may be missing here: {error}</Notice>}
          {plot.truncated && (
            <Notice tone="warn">More origins have this field than are drawn.</Notice>
          )}
          <div class="plot-stack">
            {[...fields].map(([key, line]) => (
              <FieldChart
                key={key}
                {...line}
                {...shared}
                series={seriesByField.get(key) as Series[]}
                onRemove={props.removerOf?.(line)}
              />
            ))}
          </div>
        </>
      )}
    </div>
  );
}
