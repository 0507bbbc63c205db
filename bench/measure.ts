/** One side of a comparison. A round does some work and returns how many items that was. */
export interface Contender {
  readonly name: string;
  round(): number | Promise<number>;
}

export interface Summary {
  readonly median: number;
  /** The range of the samples, as a share of their median. */
  readonly spread: number;
}

/** One side's figure, over its rounds. */
export interface Measured extends Summary {
  readonly name: string;
}

export type Target = { readonly atLeast: number } | { readonly atMost: number };

/** One row of the summary and of the plot. */
export interface Result {
  readonly job: string;
  readonly unit: string;
  readonly ours: Measured;
  readonly peer: Measured;
  /** "peer/ours" turns two costs into "times as fast". */
  readonly ratio: "ours/peer" | "peer/ours";
  /** Of the ratio. A result without one is listed, and not plotted. */
  readonly target?: Target;
  readonly note?: string;
}

export const LIMIT = "the limit";

const reported: Result[] = [];

/** User and system time of this process, with all its threads but not its children. */
export function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

export function median(samples: readonly number[]): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}

export function summarize(samples: readonly number[]): Summary {
  const middle = median(samples);
  return { median: middle, spread: (Math.max(...samples) - Math.min(...samples)) / middle };
}

export function side(name: string, samples: readonly number[]): Measured {
  return { name, ...summarize(samples) };
}

/** Runs the tasks in turn, so that a busy period slows them all. Gives each task's results. */
export async function interleave<T>(
  tasks: readonly (() => T | Promise<T>)[],
  rounds: number,
): Promise<T[][]> {
  const lanes = tasks.map((task) => ({ task, results: [] as T[] }));
  for (let round = 0; round < rounds; round++) {
    for (const { task, results } of lanes) results.push(await task());
  }
  return lanes.map(({ results }) => results);
}

/** CPU nanoseconds an item of contenders in this process, after one round each to warm up. */
export async function measure<const T extends readonly Contender[]>(
  contenders: T,
  rounds: number = 7,
): Promise<{ [K in keyof T]: Measured }> {
  const tasks = contenders.map((contender) => async (): Promise<number> => {
    const before = cpuSeconds();
    const items = await contender.round();
    return ((cpuSeconds() - before) * 1e9) / items;
  });
  await interleave(tasks, 1);
  const samples = await interleave(tasks, rounds);
  const measured = contenders.map(({ name }, at) => side(name, samples[at] ?? []));
  return measured as { [K in keyof T]: Measured };
}

/** Prints a result, and keeps it for the summary. */
export function report(result: Result): void {
  reported.push(result);
  console.log(lineOf(result));
}

/** Reports a figure that has no peer, against the most that it may be. */
export function reportLimit(
  job: string,
  samples: readonly number[],
  limit: number,
  unit: string,
  note?: string,
): void {
  const sides = { ours: side("dc-engine", samples), peer: side(LIMIT, [limit]) };
  report({ job, unit, ...sides, ratio: "ours/peer", target: { atMost: 1 }, note });
}

/** What was reported since the last call. */
export function takeReported(): Result[] {
  return reported.splice(0);
}

export function ratioOf({ ours, peer, ratio }: Result): number {
  return ratio === "ours/peer" ? ours.median / peer.median : peer.median / ours.median;
}

/** How many times better than its target a ratio is: 1 or more when the target is met. */
export function marginOf(ratio: number, target: Target): number {
  return "atLeast" in target ? ratio / target.atLeast : target.atMost / ratio;
}

export function rounded(value: number): string {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}

export function targetText(target: Target): string {
  return "atLeast" in target ? `≥ ${rounded(target.atLeast)}` : `≤ ${rounded(target.atMost)}`;
}

/** The target, and whether it was met. Empty without one. */
export function verdictOf(result: Result): string {
  const { target } = result;
  if (!target) return "";
  return `${targetText(target)}: ${marginOf(ratioOf(result), target) >= 1 ? "met" : "missed"}`;
}

export function figureOf({ name, median, spread }: Measured, unit: string): string {
  const range = spread > 0 ? ` (spread ${Math.round(spread * 100)}%)` : "";
  return `${name} ${rounded(median)} ${unit}${range}`;
}

function lineOf(result: Result): string {
  const { job, unit, ours, peer, target, note } = result;
  const verdict = target ? `, target ${verdictOf(result)}` : "";
  const figures = [figureOf(ours, unit), figureOf(peer, unit), ...(note ? [note] : [])];
  return `${job}: ${rounded(ratioOf(result))}x${verdict}\n    ${figures.join("; ")}`;
}
