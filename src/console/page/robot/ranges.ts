/** The arithmetic of choosing a window of time. */
import type { TimeRange } from "../ui/time-range.js";

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;

/** Seconds between two ticks. Each divides a day. */
const STEPS: readonly number[] = [
  1, 2, 3, 5, 10, 15, 30, 60, 120, 180, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200,
];

export function inWholeSeconds([from, to]: TimeRange): TimeRange {
  const start = Math.floor(from / 1000) * 1000;
  return [start, Math.max(start + 1000, Math.ceil(to / 1000) * 1000)];
}

/** It holds `ms`, and ends by `latestMs` where it can, so that a fetch need not wait for the future. */
export function minuteAround(
  ms: number,
  latestMs: number,
  afterMs: number = MINUTE_MS / 2,
): TimeRange {
  const end =
    Math.max(Math.ceil(ms / 1000), Math.floor(Math.min(ms + afterMs, latestMs) / 1000)) * 1000;
  return [end - MINUTE_MS, end];
}

/**
 * What the button on an Alert fetches. An Alert opens after its cause began, so most of its minute is
 * before it. Zoomed plots choose the minute around them, or all that they show where that is more.
 */
export function windowOfAlert(
  openedMs: number,
  zoomed: TimeRange | undefined,
  nowMs: number,
): TimeRange {
  if (!zoomed) return minuteAround(openedMs, nowMs, MINUTE_MS / 4);
  const [from, to] = [zoomed[0], Math.max(zoomed[0], Math.min(zoomed[1], nowMs))];
  if (to - from > MINUTE_MS - 2000) return inWholeSeconds([from, to]);
  return minuteAround(to, nowMs, (MINUTE_MS - (to - from)) / 2);
}

/** At most so many round times of the browser's zone. */
export function ticksIn(
  [from, to]: TimeRange,
  countMax: number,
): { times: number[]; areDays: boolean } {
  const leastMs = (to - from) / Math.max(1, countMax);
  const stepMs =
    1000 * (STEPS.find((step) => step * 1000 >= leastMs) ?? 0) ||
    Math.ceil(leastMs / DAY_MS) * DAY_MS;
  const offsetMs = (ms: number): number => new Date(ms).getTimezoneOffset() * MINUTE_MS;
  const times: number[] = [];
  for (
    let local = Math.ceil((from - offsetMs(from)) / stepMs) * stepMs;
    local + offsetMs(local) <= to;
    local += stepMs
  ) {
    times.push(local + offsetMs(local + offsetMs(local)));
  }
  return { times, areDays: stepMs >= DAY_MS };
}
