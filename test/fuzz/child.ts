/** Runs the inputs of one `Job` after another. `fuzzer.ts` starts it, and outlives it. */
import { openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { getHeapStatistics } from "node:v8";
import { Worker } from "node:worker_threads";
import { CAPS, type Job } from "./fuzzer.js";
import { Random } from "./mutate.js";
import { TARGETS } from "./targets.js";

/** Time is CPU time, so that a busy machine finds nothing. The long wait is for a lost promise. */
const WATCHDOG = `
const { workerData: { turn, caps } } = require("node:worker_threads");
const cpuMs = () => (process.cpuUsage().user + process.cpuUsage().system) / 1000;
let [seen, startCpuMs, ticks] = [0, 0, 0];
setInterval(() => {
  const now = Atomics.load(turn, 0);
  if (now !== seen || now === 0) [seen, startCpuMs, ticks] = [now, cpuMs(), 0];
  const broken = cpuMs() - startCpuMs > caps.cpuMs ? "time"
    : ++ticks * 50 > caps.waitMs ? "waiting"
    : process.memoryUsage.rss() > caps.residentMib * 2 ** 20 ? "resident memory" : undefined;
  if (!broken) return;
  require("node:fs").writeSync(2, "over the cap on " + broken);
  process.kill(process.pid, "SIGKILL");
}, 50);`;

const [dir, overrides] = process.argv.slice(2);
const caps = { ...CAPS, ...JSON.parse(overrides) };
const turn = new Int32Array(new SharedArrayBuffer(4));
new Worker(WATCHDOG, { eval: true, workerData: { turn, caps }, execArgv: [] }).unref();
const progress = openSync(join(dir, "progress"), "w");
const trials = new Map();
let turns = 0;

async function tryOne(trial, random: Random) {
  const before = getHeapStatistics().external_memory;
  const accepted = await trial(random);
  // Pages that are never written are not resident, so the watchdog would miss these.
  const grownMib = (getHeapStatistics().external_memory - before) / 2 ** 20;
  if (grownMib > caps.externalMib) throw new Error("over the cap on external memory");
  return accepted;
}

process.on("message", async ({ target, module, seed, from, to }: Job) => {
  if (!trials.has(target)) {
    const exported = await (module ? import(module) : TARGETS[target].load());
    trials.set(target, await exported[target](dir));
  }
  let accepted = 0;
  for (let input = from; input < to; input++) {
    writeSync(progress, String(input).padEnd(16), 0);
    Atomics.store(turn, 0, ++turns);
    try {
      if (await tryOne(trials.get(target), new Random(seed, input))) accepted++;
    } catch (error) {
      process.send({ finding: { input, error: String(error?.stack ?? error).slice(0, 1500) } });
    }
  }
  Atomics.store(turn, 0, 0);
  writeSync(progress, "none".padEnd(16), 0);
  process.send({ accepted });
});
