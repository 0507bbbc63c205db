/** The range of time that plots show. In a link it is `from` and `to`, in milliseconds since 1970. */
import { type TimeRange, WHOLE_TIME } from "../../data/points.js";

export type { TimeRange };

export function rangeIn(
  params: Readonly<Record<string, string | undefined>>,
): TimeRange | undefined {
  const [from, to] = [Number(params.from || "none"), Number(params.to || "none")];
  return Number.isFinite(to - from) && from < to ? [from, to] : undefined;
}

export function paramsOf(range: TimeRange | undefined): Record<"from" | "to", string | undefined> {
  return { from: range && String(Math.floor(range[0])), to: range && String(Math.ceil(range[1])) };
}

const SPAN_MS_MIN = 10;

/** The range of that length which has the time at that share of its width, within the limits. */
export function rangeAround(timeMs: number, share: number, spanMs: number): TimeRange {
  const [earliest, latest] = WHOLE_TIME;
  const span = Math.max(SPAN_MS_MIN, Math.min(latest - earliest, spanMs));
  const from = Math.max(earliest, Math.min(latest - span, timeMs - share * span));
  return [from, from + span];
}

export function timeAt([from, to]: TimeRange, share: number): number {
  return from + share * (to - from);
}

/** A factor above 1 zooms in. The time at that share of the width stays where it is. */
export function zoomed(range: TimeRange, factor: number, share = 0.5): TimeRange {
  return rangeAround(timeAt(range, share), share, (range[1] - range[0]) / factor);
}

/** Later by that share of its width. */
export function panned(range: TimeRange, share: number): TimeRange {
  return rangeAround(timeAt(range, share), 0, range[1] - range[0]);
}
