/** Forward in, fsync, acknowledge, JSON lines out, beside the OpenTelemetry Collector. Linux only. */
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { interleave, median, report, rounded, side, type Target } from "./measure.js";
import { cpuSecondsOf, freePort, inScratch, mebibytesOf, pathOf } from "./processes.js";
import { beside, checkLines, fileDestination, forwardSource, readyEngine } from "./running.js";
import { dial, framesOf, type Sending, send } from "./sender.js";

const ROUNDS = 3;

export interface Load extends Sending {
  readonly title: string;
  readonly perFrame: number;
  /** How many Records each side gets: enough for some seconds of work. */
  readonly ours: number;
  readonly theirs: number;
  readonly target?: Target;
}

export const LOADS: readonly Load[] = [
  {
    title: "500 Records a frame",
    target: { atLeast: 5 },
    senders: 1,
    perFrame: 500,
    window: 8,
    ours: 1e6,
    theirs: 2e5,
  },
  {
    title: "one Record a frame",
    target: { atLeast: 50 },
    senders: 1,
    perFrame: 1,
    window: 1000,
    ours: 3e5,
    theirs: 3000,
  },
  { title: "100 senders", senders: 100, perFrame: 10, window: 8, ours: 3e5, theirs: 3e4 },
];

interface Server {
  start(dir: string, port: number): Promise<ChildProcess>;
  /** The `seq` of each Record in a line of its output. */
  sequencesIn?(line: string): number[];
}

interface Round {
  readonly perSecond: number;
  readonly perCpuSecond: number;
  readonly mebibytes: number;
}

export function engine(cli?: string): Server {
  const destinations = [fileDestination("out")];
  return {
    start: (dir, port) => readyEngine(dir, { sources: [forwardSource(port)], destinations }, cli),
  };
}

function collector(program: string): Server {
  return {
    async start(dir: string, port: number): Promise<ChildProcess> {
      const env = { DIR: dir, FORWARD_PORT: `${port}`, OTLP_PORT: `${await freePort()}` };
      const args = ["--config", pathOf("../scripts/collector/durable.yaml")];
      return spawn(program, args, { env, stdio: "ignore" });
    },
    sequencesIn: (line) =>
      Array.from(line.matchAll(/"key":"seq","value":\{"intValue":"(\d+)"/g), ([, n]) => Number(n)),
  };
}

/** When the file last grew, once it has stood still for a second. */
async function lastGrowthMs(path: string): Promise<number> {
  let [size, grewMs] = [-1, performance.now()];
  while (performance.now() - grewMs < 1000) {
    const now = statSync(path).size;
    if (now !== size) [size, grewMs] = [now, performance.now()];
    await delay(10);
  }
  return grewMs;
}

export function round(server: Server, load: Load, frames: readonly Buffer[]): Promise<Round> {
  return inScratch(async (dir) => {
    const [port, records] = [await freePort(), frames.length * load.perFrame];
    return beside(await server.start(dir, port), async (child) => {
      (await dial(port)).destroy();
      const [beganMs, cpuBefore] = [performance.now(), cpuSecondsOf(child)];
      await send(port, frames, load);
      const seconds = ((await lastGrowthMs(join(dir, "out.jsonl"))) - beganMs) / 1000;
      const perCpuSecond = records / (cpuSecondsOf(child) - cpuBefore);
      const mebibytes = mebibytesOf(child, "VmHWM");
      await checkLines(join(dir, "out.jsonl"), records, server.sequencesIn);
      return { perSecond: records / seconds, perCpuSecond, mebibytes };
    });
  });
}

export async function run(): Promise<void> {
  const program = execFileSync(pathOf("../scripts/collector/build"), { encoding: "utf8" }).trim();
  const all = (rounds: Round[], key: keyof Round): number[] => rounds.map((one) => one[key]);
  for (const load of LOADS) {
    const frames = framesOf(load.ours, load.perFrame);
    const fewer = frames.slice(0, load.theirs / load.perFrame);
    const tasks = [
      () => round(engine(), load, frames),
      () => round(collector(program), load, fewer),
    ];
    const [ours = [], theirs = []] = await interleave(tasks, ROUNDS);
    const both = (key: keyof Round): string =>
      [ours, theirs].map((rounds) => rounded(median(all(rounds, key)))).join(" and ");
    report({
      job: `Forward to JSON lines, ${load.title}`,
      unit: "Records/s",
      ours: side("dc-engine", all(ours, "perSecond")),
      peer: side("the Collector", all(theirs, "perSecond")),
      ratio: "ours/peer",
      target: load.target,
      note: `${both("perCpuSecond")} a CPU second; ${both("mebibytes")} MiB`,
    });
  }
}
