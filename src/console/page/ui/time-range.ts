/** The range of time that plots show. In a link it is `from` and `to`, in milliseconds since 1970. */

export type TimeRange = readonly [fromMs: number, toMs: number];

export function rangeIn(
  params: Readonly<Record<string, string | undefined>>,
): TimeRange | undefined {
  const [from, to] = [Number(params.from || "none"), Number(params.to || "none")];
  return Number.isFinite(to - from) && from < to ? [from, to] : undefined;
}
