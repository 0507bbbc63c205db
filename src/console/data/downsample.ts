export type Point = readonly [timeMs: number, value: number];

/** Keeps the lowest and the highest of each run of points, so that a spike stays visible. */
export function downsample(points: readonly Point[], pointsMax: number): readonly Point[] {
  if (points.length <= pointsMax) return points;
  const runs = Math.floor(pointsMax / 2);
  return Array.from({ length: runs }).flatMap((_, index) => {
    const [from, to] = [index, index + 1].map((run) => Math.floor((run * points.length) / runs));
    const run = points.slice(from, to);
    const lowest = run.reduce((low, point) => (point[1] < low[1] ? point : low));
    const highest = run.reduce((high, point) => (point[1] > high[1] ? point : high));
    return run.filter((point) => point === lowest || point === highest);
  });
}
