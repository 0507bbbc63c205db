/** Start to ready, and idle memory, with a Forward Source and SQLite, beside bare Node. */
import type { ChildProcess } from "node:child_process";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { interleave, report, side } from "./measure.js";
import { freePort, inScratch, mebibytesOf, rowsIn } from "./processes.js";
import { beside, drained, forwardSource, readyEngine, readyNode } from "./running.js";
import { framesOf, send } from "./sender.js";

const ROUNDS = 9;
const IDLE_MS = 1000;

const BARE = `process.stderr.write('"ready"'); setInterval(() => {}, 1e6)`;

interface Round {
  readonly ms: number;
  readonly MiB: number;
}

async function round(
  start: () => Promise<ChildProcess>,
  check?: () => Promise<void>,
): Promise<Round> {
  const beganMs = performance.now();
  return beside(await start(), async (child) => {
    const ms = performance.now() - beganMs;
    await delay(IDLE_MS);
    const MiB = mebibytesOf(child, "VmRSS");
    await check?.();
    return { ms, MiB };
  });
}

async function engineRound(dir: string): Promise<Round> {
  const port = await freePort();
  const destinations = [{ id: "out", kind: "sqlite", inputs: ["/**"] }];
  const check = async (): Promise<void> => {
    await send(port, framesOf(1, 1), { senders: 1, window: 1 });
    await drained(dir);
    if (rowsIn(join(dir, "data", "dc.sqlite")) !== 1) throw new Error("it stored no Record");
  };
  return round(() => readyEngine(dir, { sources: [forwardSource(port)], destinations }), check);
}

export async function run(): Promise<void> {
  const tasks = [() => inScratch(engineRound), () => round(() => readyNode(["-e", BARE]))];
  const [ours = [], bare = []] = await interleave(tasks, ROUNDS);
  for (const [job, unit, atMost] of [
    ["Start to ready", "ms", 5],
    ["Idle memory", "MiB", 1.8],
  ] as const) {
    const all = (rounds: Round[]): number[] => rounds.map((one) => one[unit]);
    const sides = { ours: side("dc-engine", all(ours)), peer: side("bare Node", all(bare)) };
    report({ job, unit, ...sides, ratio: "ours/peer", target: { atMost } });
  }
}
