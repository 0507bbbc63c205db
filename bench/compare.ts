/** `compare PATH [NAME…]`: this checkout beside another built one, in alternating rounds. */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { median, rounded, summarize } from "./measure.js";
import { cliOf, pathOf } from "./processes.js";
import { type Figures, WORKLOADS, type WorkloadName } from "./workloads.js";

/** Together they take about twelve minutes. */
const ROUNDS = {
  forward: 10,
  "forward-single": 8,
  "forward-senders": 6,
  replay: 14,
  live: 4,
  fleet: 7,
  emit: 24,
} satisfies Partial<Record<WorkloadName, number>>;

const COST_MAX = 1.05;

/** Student's t for a two-sided 95 % interval, from one degree of freedom up. Then it is near 2.1. */
const T_95: readonly number[] = [
  12.71, 4.3, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.2, 2.18, 2.16,
];

export interface Size {
  readonly rounds?: number;
  readonly scale: number;
}

export interface Build {
  readonly name: string;
  readonly path: string;
}

export function checkNames(names: readonly string[], known: readonly string[]): void {
  const unknown = names.find((name) => !known.includes(name));
  if (unknown) throw new Error(`there is no "${unknown}", only ${known.join(", ")}`);
}

/** The 95 % interval of the ratios' geometric mean. */
function intervalOf(ratios: readonly number[]): [low: number, high: number] {
  const logs = ratios.map(Math.log);
  const mean = logs.reduce((sum, log) => sum + log, 0) / logs.length;
  const variance = logs.reduce((sum, log) => sum + (log - mean) ** 2, 0) / (logs.length - 1);
  const margin = (T_95[logs.length - 2] ?? 2.1) * Math.sqrt(variance / logs.length);
  return [Math.exp(mean - margin), Math.exp(mean + margin)];
}

/** The interval pairs the figures of each round, which cancels a slow drift of the machine. */
function lineOf(unit: string, base: number[], other: number[], threshold: number): string {
  const costOf = (from: number, to: number): number =>
    unit.endsWith("/s") ? from / to : to / from;
  const [from, to] = [base, other].map((samples) => {
    const { median, spread } = summarize(samples);
    return `${rounded(median)} (spread ${Math.round(spread * 100)}%)`;
  });
  const line = `${unit}: ${from} -> ${to}; cost ${costOf(median(base), median(other)).toFixed(3)}`;
  if (base.length < 2) return line;
  const [low, high] = intervalOf(base.map((from, at) => costOf(from, other[at] as number)));
  const verdict = high < threshold ? "under" : low > threshold ? "OVER" : "cannot be told from";
  return `${line}, interval ${low.toFixed(3)} to ${high.toFixed(3)}: ${verdict} ${threshold}`;
}

/** Prints each build's cost as a multiple of the first build's. Every other round is in reverse. */
export async function compareBuilds(
  workload: WorkloadName,
  builds: readonly [Build, ...Build[]],
  { rounds, scale }: Required<Size>,
  threshold: number,
): Promise<void> {
  const beganMs = performance.now();
  const results: Figures[][] = [];
  const paths = builds.map(({ path }) => path);
  try {
    await WORKLOADS[workload](scale, async (round) => {
      while (results.length < rounds) {
        const isReversed = results.length % 2 === 1;
        results.push(isReversed ? (await round(paths.toReversed())).reverse() : await round(paths));
      }
    });
  } catch (error) {
    // The rounds so far, and the other workloads, are still worth their minutes.
    console.error(`${workload} FAILED:`, error);
    process.exitCode = 1;
  }
  const seconds = Math.round((performance.now() - beganMs) / 1000);
  console.log(`\n${workload}, ${results.length} rounds in ${seconds} s`);
  for (const [index, { name }] of [...builds.entries()].slice(1)) {
    console.log(`  ${builds[0].name} -> ${name}`);
    for (const unit of Object.keys(results[0]?.[0] ?? {})) {
      const samplesOf = (at: number): number[] => results.map((round) => round[at]?.[unit] ?? NaN);
      console.log(`    ${lineOf(unit, samplesOf(0), samplesOf(index), threshold)}`);
    }
  }
}

export async function run([path, ...names]: string[], { rounds, scale }: Size): Promise<void> {
  if (!path || !existsSync(cliOf(path)))
    throw new Error("compare needs the path of a built checkout");
  checkNames(names, Object.keys(ROUNDS));
  const other = { name: path, path: resolve(path) };
  const own = { name: "this checkout", path: pathOf("..") };
  for (const name of (names.length > 0 ? names : Object.keys(ROUNDS)) as (keyof typeof ROUNDS)[]) {
    await compareBuilds(name, [other, own], { rounds: rounds ?? ROUNDS[name], scale }, COST_MAX);
  }
}
