import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import UPlot from "uplot";
import { clock, dateTime, preciseClock, reading } from "../format.js";
import { token, useDark, useSize } from "./hooks.js";

interface PlotProps {
  readonly label: string;
  /** In milliseconds, rising. */
  readonly times: readonly number[];
  readonly values: readonly (number | null)[];
  /** A moment to draw a line at. */
  readonly mark?: number;
  /** The times at its ends, where they are not those of the first and last value. */
  readonly span?: readonly [number, number];
}

function tickText(ms: number, stepMs: number): string {
  if (stepMs >= 86_400_000) return dateTime(ms).replace(/ \d+,.*/, "");
  if (stepMs >= 60_000) return clock(ms).slice(0, 5);
  return stepMs >= 1000 ? clock(ms) : preciseClock(ms).slice(3);
}

function timeRange(_plot: UPlot, min: number | null, max: number): UPlot.Range.MinMax {
  return min !== null && max - min < 10 ? [min - 5000, max + 5000] : [min, max];
}

/** A value that stands still, or differs only by rounding, is drawn level and in the middle. */
function valueRange(_plot: UPlot, min: number | null, max: number): UPlot.Range.MinMax {
  if (min === null) return [-1, 1];
  const isLevel = max - min <= Math.max(1e-12, Math.abs(max) * 1e-10);
  const margin = isLevel ? Math.max(1, Math.abs(max) / 10) : (max - min) / 12;
  return [min - margin, max + margin];
}

function axes(): UPlot.Axis[] {
  const shared = {
    stroke: token("muted"),
    font: `11px ${token("sans")}`,
    grid: { stroke: token("line"), width: 1 },
    ticks: { show: false },
  };
  return [
    {
      ...shared,
      size: 28,
      space: 84,
      values: (_plot, ticks, _axis, _space, step) => ticks.map((ms) => tickText(ms, step)),
    },
    {
      ...shared,
      space: 28,
      values: (_plot, ticks) => ticks.map((tick) => reading(tick, 12)),
      size: (_plot, texts) => 22 + 6.6 * Math.max(4, ...(texts ?? []).map((text) => text.length)),
    },
  ];
}

function drawMark(plot: UPlot, ms: number | undefined): void {
  if (ms === undefined) return;
  const { left, top, width, height } = plot.bbox;
  const x = plot.valToPos(ms, "x", true);
  if (x < left || x > left + width) return;
  plot.ctx.save();
  plot.ctx.fillStyle = token("bad");
  plot.ctx.fillRect(x - devicePixelRatio, top, 1.5 * devicePixelRatio, height);
  plot.ctx.restore();
}

/** One number over time. It reads out the value under the pointer, or else the last. */
export function Plot({ label, times, values, mark, span }: PlotProps): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<UPlot | null>(null);
  const { width, height } = useSize(box);
  const dark = useDark();
  const [pointed, setPointed] = useState<number | null>(null);
  useEffect(() => {
    const made = new UPlot(
      {
        width,
        height,
        ms: 1,
        padding: [30, 26, 0, 0],
        legend: { show: false },
        cursor: { y: false, drag: { x: false } },
        scales: { x: { range: timeRange }, y: { range: valueRange } },
        axes: axes(),
        series: [
          {},
          { stroke: token("accent"), width: 1.5, pxAlign: 0, points: { size: 5, space: 24 } },
        ],
        hooks: {
          draw: [(self) => drawMark(self, mark)],
          setCursor: [(self) => setPointed(self.cursor.idx ?? null)],
        },
      },
      [[], []],
      box.current ?? undefined,
    );
    plot.current = made;
    return () => made.destroy();
  }, [dark, mark, width, height]);
  useEffect(() => {
    plot.current?.setData([[...times], [...values]]);
    if (span) plot.current?.setScale("x", { min: span[0], max: span[1] });
  }, [times, values, dark, mark, width, height]);

  const [time, value] = [times.at(pointed ?? -1), values.at(pointed ?? -1)];
  return (
    <div class="plot" ref={box} role="img" aria-label={`Plot of ${label}`}>
      {time !== undefined && typeof value === "number" && (
        <span class="plot-reading">
          {reading(value)} at {preciseClock(time)}
        </span>
      )}
    </div>
  );
}
