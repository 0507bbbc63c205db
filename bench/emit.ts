/** From `emit()` to durable at 1,000 Records a second, beside a bare write and fsync. */
import { closeSync, fsyncSync, openSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { Engine } from "../src/index.js";
import { SILENT_LOG } from "../src/support/logger.js";
import { interleave, median, report, rounded, side } from "./measure.js";
import { inScratch } from "./processes.js";
import { odometryReading } from "./readings.js";
import { checkLines, fileDestination } from "./running.js";

const ROUNDS = 5;
const RECORDS = 5000;

/** Starts one a millisecond, whether or not the last has ended. Gives their times, in order. */
export async function latenciesOf(store: () => unknown, records = RECORDS): Promise<number[]> {
  const timed = async (): Promise<number> => {
    const beganMs = performance.now();
    const storing = store();
    if (storing instanceof Promise) await storing;
    return performance.now() - beganMs;
  };
  const started: Promise<number>[] = [];
  for (const firstMs = performance.now(); started.length < records; await delay(1)) {
    const due = Math.min(performance.now() - firstMs, records);
    while (started.length < due) started.push(timed());
  }
  return (await Promise.all(started)).sort((a, b) => a - b);
}

/** An engine that writes `out.jsonl`. `library` is the module that has `createEngine`. */
export async function startEngine(dir: string, library = "../src/index.js"): Promise<Engine> {
  const config = { shipper: { data_dir: "data" }, destinations: [fileDestination("out")] };
  writeFileSync(join(dir, "config.yaml"), JSON.stringify(config));
  const { createEngine } = await import(library);
  const engine: Engine = await createEngine(join(dir, "config.yaml"), { logger: SILENT_LOG });
  await engine.start();
  return engine;
}

/** Both sides keep their files open through all rounds, as a robot would. */
async function roundsIn(dir: string): Promise<number[][][]> {
  const engine = await startEngine(dir);
  const file = openSync(join(dir, "bare.jsonl"), "a");
  let [emitted, written] = [0, 0];
  const emit = (): Promise<void> => engine.emit("/odom", odometryReading(emitted++));
  const write = (): void => {
    writeSync(file, `${JSON.stringify({ data: odometryReading(written++) })}\n`);
    fsyncSync(file);
  };
  const rounds = await interleave([() => latenciesOf(emit), () => latenciesOf(write)], 1 + ROUNDS);
  await engine.stop();
  closeSync(file);
  await checkLines(join(dir, "out.jsonl"), emitted);
  await checkLines(join(dir, "bare.jsonl"), written);
  return rounds;
}

export async function run(): Promise<void> {
  const [[cold = [], ...ours] = [], [, ...bare] = []] = await inScratch(roundsIn);
  const quantiles = (rounds: number[][], share: number): number[] =>
    rounds.map((latencies) => latencies[Math.floor(share * RECORDS)] ?? NaN);
  const peer = side("a write and fsync", quantiles(bare, 0.99));
  const medians = [ours, bare].map((rounds) => rounded(median(quantiles(rounds, 0.5))));
  const whileCold = `p99 ${rounded(quantiles([cold], 0.99)[0] ?? NaN)} ms while V8 compiles`;
  report({
    job: "emit() to durable, p99 at 1,000 Records/s",
    unit: "ms",
    ours: side("dc-engine", quantiles(ours, 0.99)),
    peer,
    ratio: "ours/peer",
    target: { atMost: 3 + 1 / peer.median },
    note: `the target is 3 times, plus 1 ms; p50 ${medians.join(" and ")} ms; ${whileCold}`,
  });
}
