/** From `emit()` to durable at 1,000 Records a second, beside a bare write and fsync. */
import { closeSync, fsyncSync, openSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { createEngine } from "../src/index.js";
import { SILENT_LOG } from "../src/record/log.js";
import { interleave, median, report, rounded, side } from "./measure.js";
import { inScratch } from "./processes.js";
import { odometryReading } from "./readings.js";
import { checkLines, fileDestination } from "./running.js";

const ROUNDS = 5;
const RECORDS = 3000;

/** Starts one a millisecond, whether or not the last has ended. Gives their times, in order. */
async function latenciesOf(store: (seq: number) => unknown): Promise<number[]> {
  const timed = async (seq: number): Promise<number> => {
    const beganMs = performance.now();
    const storing = store(seq);
    if (storing instanceof Promise) await storing;
    return performance.now() - beganMs;
  };
  const started: Promise<number>[] = [];
  for (const firstMs = performance.now(); started.length < RECORDS; await delay(1)) {
    const due = Math.min(performance.now() - firstMs, RECORDS);
    while (started.length < due) started.push(timed(started.length));
  }
  return (await Promise.all(started)).sort((a, b) => a - b);
}

async function engineRound(dir: string): Promise<number[]> {
  const config = { shipper: { data_dir: "data" }, destinations: [fileDestination("out")] };
  writeFileSync(join(dir, "config.yaml"), JSON.stringify(config));
  const engine = await createEngine(join(dir, "config.yaml"), { logger: SILENT_LOG });
  await engine.start();
  const latencies = await latenciesOf((seq) => engine.emit("/odom", odometryReading(seq)));
  await engine.stop();
  await checkLines(join(dir, "out.jsonl"), RECORDS);
  return latencies;
}

async function bareRound(dir: string): Promise<number[]> {
  const file = openSync(join(dir, "out.jsonl"), "a");
  const latencies = await latenciesOf((seq) => {
    writeSync(file, `${JSON.stringify({ data: odometryReading(seq) })}\n`);
    fsyncSync(file);
  });
  closeSync(file);
  await checkLines(join(dir, "out.jsonl"), RECORDS);
  return latencies;
}

export async function run(): Promise<void> {
  const tasks = [() => inScratch(engineRound), () => inScratch(bareRound)];
  await interleave(tasks, 1);
  const [ours = [], bare = []] = await interleave(tasks, ROUNDS);
  const quantiles = (rounds: number[][], share: number): number[] =>
    rounds.map((latencies) => latencies[Math.floor(share * RECORDS)] ?? NaN);
  const peer = side("a write and fsync", quantiles(bare, 0.99));
  const medians = [ours, bare].map((rounds) => rounded(median(quantiles(rounds, 0.5))));
  report({
    job: "emit() to durable, p99 at 1,000 Records/s",
    unit: "ms",
    ours: side("dc-engine", quantiles(ours, 0.99)),
    peer,
    ratio: "ours/peer",
    target: { atMost: 3 + 1 / peer.median },
    note: `the target is 3 times, plus 1 ms; p50 ${medians.join(" and ")} ms`,
  });
}
