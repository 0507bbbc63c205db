/** One field over time, with a line for each origin. */
import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import UPlot from "uplot";
import type { Series } from "../../api.js";
import { clock, dateTime, preciseClock, reading } from "../format.js";
import { token, useDark, useSize } from "./hooks.js";
import { IconButton } from "./icon.js";
import { listenToGestures, type Steering } from "./plot-gestures.js";
import { type TimeRange, timeAt } from "./time-range.js";

export interface PlotProps {
  readonly topic: string;
  readonly field: string;
  readonly series: readonly Series[];
  /** The origins of all the plots, whose order gives each its colour. */
  readonly origins: readonly (string | undefined)[];
  readonly steering: Steering;
  /** A moment to draw a line at. */
  readonly mark?: number | undefined;
  /** Shares of the width: where the pointer is, and what a drag has selected. */
  readonly pointed: number | undefined;
  readonly selected: readonly [number, number] | undefined;
  /** All the plots give their values' axis one width, so that their times line up. */
  readonly axisWidth: number;
  needAxisWidth(width: number): void;
  /** What to say in place of a reading when there is no point. */
  readonly nothing: string;
  onRemove?: (() => void) | undefined;
}

const COLORS = 8;
const RIGHT_PX = 14;

/** uPlot's mode that extends a gap over the times at which only other lines have a point. */
const EXPAND_GAPS = 2;

const DAY_MS = 86_400_000;

/** Each is at most twice the one before, so an axis with room for four labels has two or more. */
const TICK_STEPS_MS: number[] = (
  [
    [1, [1, 2, 4, 5, 10, 20, 25, 50, 100, 200, 250, 500]],
    [1000, [1, 2, 3, 5, 10, 15, 30]],
    [60_000, [1, 2, 3, 5, 10, 15, 30]],
    [3_600_000, [1, 2, 3, 6, 12]],
    [DAY_MS, [1, 2, 4, 7, 10, 15]],
    [30 * DAY_MS, [1, 2, 3, 6]],
    [365 * DAY_MS, [1, 2, 4, 5, 10, 20, 25, 50, 100, 200, 250]],
  ] as const
).flatMap(([unitMs, counts]) => counts.map((count) => count * unitMs));

function tickText(tickMs: number, stepMs: number): string {
  // A tick can lie just before its round time, and would read as the second or minute before.
  const unitMs = Math.min(stepMs, 1000);
  const ms = Math.round(tickMs / unitMs) * unitMs;
  if (stepMs >= 28 * DAY_MS) return dateTime(ms).replace(/^\d+ |,.*/g, "");
  if (stepMs >= DAY_MS) return dateTime(ms).replace(/ \d+,.*/, "");
  if (stepMs >= 60_000) return clock(ms).slice(0, 5);
  return stepMs >= 1000 ? clock(ms) : preciseClock(ms).slice(3);
}

/** A value that stands still, or differs only by rounding, is drawn level and in the middle. */
function valueRange(_plot: UPlot, min: number | null, max: number): UPlot.Range.MinMax {
  if (min === null) return [-1, 1];
  const isLevel = max - min <= Math.max(1e-12, Math.abs(max) * 1e-10);
  const margin = isLevel ? Math.max(1, Math.abs(max) / 10) : (max - min) / 12;
  return [min - margin, max + margin];
}

function axesOf(props: () => PlotProps): UPlot.Axis[] {
  const shared = {
    stroke: token("muted"),
    font: `11px ${token("sans")}`,
    grid: { stroke: token("line"), width: 1 },
    ticks: { show: false },
  };
  const size = (_plot: UPlot, texts: string[] | null): number => {
    props().needAxisWidth(
      Math.ceil(14 + 6.6 * Math.max(4, ...(texts ?? []).map((text) => text.length))),
    );
    return props().axisWidth;
  };
  return [
    {
      ...shared,
      size: 24,
      incrs: TICK_STEPS_MS,
      space: (_plot, _axis, _min, _max, width) => Math.min(84, width / 4.2),
      values: (_plot, ticks, _axis, _space, step) => ticks.map((ms) => tickText(ms, step)),
    },
    {
      ...shared,
      size,
      space: 28,
      values: (_plot, ticks) => ticks.map((tick) => reading(tick, 12)),
    },
  ];
}

/** A null breaks a line. uPlot takes one value for each time, so those of one time are set apart. */
function tableOf({ times_ms, values, gaps_ms }: Series): UPlot.AlignedData {
  const ends = new Map(gaps_ms);
  const [xs, ys]: [number[], (number | null)[]] = [[], []];
  for (const [at, timeMs] of times_ms.entries()) {
    xs.push(Math.max(timeMs, (xs.at(-1) ?? Number.NEGATIVE_INFINITY) + 0.001));
    ys.push(values[at] as number);
    const end = ends.get(timeMs);
    if (end === undefined || times_ms[at + 1] !== end) continue;
    xs.push((timeMs + end) / 2);
    ys.push(null);
  }
  return [xs, ys];
}

function colorOf({ origins }: PlotProps, { origin }: Series): string {
  return `line-${origins.indexOf(origin) % COLORS}`;
}

/** The Alert's moment. It lies under the lines, since a spike of one reading is just there. */
function drawMark(plot: UPlot, { mark, steering }: PlotProps): void {
  if (mark === undefined || mark < steering.range[0] || mark > steering.range[1]) return;
  const { ctx, bbox } = plot;
  const width = 5 * devicePixelRatio;
  ctx.save();
  ctx.fillStyle = token("bad");
  ctx.globalAlpha = 0.4;
  ctx.fillRect(plot.valToPos(mark, "x", true) - width / 2, bbox.top, width, bbox.height);
  ctx.restore();
}

/** A dot at each end of a line, without which a lone point would not show. */
function drawEnds(plot: UPlot, props: PlotProps): void {
  const { ctx } = plot;
  const [from, to] = props.steering.range;
  ctx.save();
  for (const series of props.series) {
    const { times_ms, values, gaps_ms } = series;
    const ends = new Set([times_ms[0], ...gaps_ms.flat(), times_ms.at(-1)]);
    ctx.fillStyle = token(colorOf(props, series));
    for (const [at, time] of times_ms.entries()) {
      if (!ends.has(time) || time < from || time > to) continue;
      const [x, y] = [
        plot.valToPos(time, "x", true),
        plot.valToPos(values[at] as number, "y", true),
      ];
      ctx.beginPath();
      ctx.arc(x, y, 2 * devicePixelRatio, 0, 2 * Math.PI);
      ctx.fill();
    }
  }
  ctx.restore();
}

function indexesWithin({ times_ms }: Series, [from, to]: TimeRange): number[] {
  return [...times_ms.keys()].filter(
    (at) => (times_ms[at] as number) >= from && (times_ms[at] as number) <= to,
  );
}

/** The point that is nearest to the pointer, or else the last. */
function readingOf(series: Series, range: TimeRange, pointed: number | undefined): string {
  const timeMs = timeAt(range, pointed ?? 1);
  const distanceOf = (at: number): number => Math.abs((series.times_ms[at] as number) - timeMs);
  const at = indexesWithin(series, range).reduce(
    (best, at) => (best < 0 || distanceOf(at) <= distanceOf(best) ? at : best),
    -1,
  );
  const margin = (range[1] - range[0]) / 100;
  const isInGap = series.gaps_ms.some(
    ([from, to]) => timeMs > from + margin && timeMs < to - margin,
  );
  if (at < 0 || (isInGap && pointed !== undefined)) return "no Records";
  return `${reading(series.values[at] as number, 6)} at ${preciseClock(series.times_ms[at] as number)}`;
}

function Caption(props: PlotProps): JSX.Element {
  const { topic, field, series, origins, steering, pointed, onRemove } = props;
  const values = series.flatMap((one) =>
    indexesWithin(one, steering.range).map((at) => one.values[at] as number),
  );
  const [low, high] = [Math.min, Math.max].map((pick) =>
    reading(
      values.reduce((a, b) => pick(a, b), values[0] ?? 0),
      6,
    ),
  );
  return (
    <figcaption>
      <span class="plot-name clip" title={`${field} on ${topic}`}>
        {field} <span class="muted">{topic}</span>
      </span>
      {onRemove && <IconButton icon="close" label={`Remove ${field}`} onClick={onRemove} />}
      <span class="plot-readings">
        <span>{values.length > 0 ? `min ${low}, max ${high}` : props.nothing}</span>
        {values.length > 0 &&
          series.map((one) => (
            <span key={one.origin}>
              {origins.length > 1 && (
                <span class="plot-key" style={{ color: `var(--${colorOf(props, one)})` }}>
                  {one.origin}{" "}
                </span>
              )}
              {readingOf(one, steering.range, pointed)}
            </span>
          ))}
      </span>
    </figcaption>
  );
}

export function FieldChart(props: PlotProps): JSX.Element {
  const { field, series, steering, pointed, selected, axisWidth, mark } = props;
  const [box, area] = [useRef<HTMLDivElement>(null), useRef<HTMLDivElement>(null)];
  const plot = useRef<UPlot | null>(null);
  const latest = useRef(props);
  latest.current = props;
  const { width, height } = useSize(box);
  const colors = series.map((one) => colorOf(props, one));
  const look = `${useDark()} ${colors} ${axisWidth}`;
  const data = useMemo(
    (): UPlot.AlignedData =>
      series.length > 0
        ? UPlot.join(
            series.map(tableOf),
            series.map(() => [EXPAND_GAPS, EXPAND_GAPS]),
          )
        : [[], []],
    [series],
  );
  useLayoutEffect(
    () => listenToGestures(area.current as HTMLElement, () => latest.current.steering),
    [],
  );
  useLayoutEffect(() => {
    const lines = (colors.length > 0 ? colors : ["line-0"]).map((color) => {
      return { stroke: token(color), width: 1.25, pxAlign: 0, points: { size: 5, space: 24 } };
    });
    const made = new UPlot(
      {
        ...{ width, height, ms: 1, legend: { show: false }, cursor: { show: false } },
        padding: [6, RIGHT_PX, 0, 0],
        scales: {
          x: { range: () => [...latest.current.steering.range] },
          y: { range: valueRange },
        },
        axes: axesOf(() => latest.current),
        series: [{}, ...lines],
        hooks: {
          drawAxes: [(self) => drawMark(self, latest.current)],
          draw: [(self) => drawEnds(self, latest.current)],
        },
      },
      data,
      box.current ?? undefined,
    );
    plot.current = made;
    return () => made.destroy();
  }, [look]);
  useLayoutEffect(() => {
    const [min, max] = steering.range;
    plot.current?.batch((self: UPlot) => {
      self.setSize({ width, height });
      self.setData(data, false);
      self.setScale("x", { min, max });
    });
  }, [look, data, width, height, mark, ...steering.range]);
  const percent = (share: number): string => `${100 * share}%`;
  return (
    <figure class="plot">
      <Caption {...props} />
      <div class="plot-box" ref={box} role="img" aria-label={`Plot of ${field}`}>
        <div
          class="plot-area"
          ref={area}
          style={{ left: `${axisWidth}px`, right: `${RIGHT_PX}px` }}
        >
          {pointed !== undefined && <div class="plot-cursor" style={{ left: percent(pointed) }} />}
          {selected && (
            <div
              class="plot-selection"
              style={{ left: percent(selected[0]), right: percent(1 - selected[1]) }}
            />
          )}
        </div>
      </div>
    </figure>
  );
}
