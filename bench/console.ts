/** A fleet's readings into SQLite at full speed, with the console off and with its views open. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { askControl } from "../src/protocols/local/control.js";
import type { Status } from "../src/record/ledger.js";
import { interleave, report, side } from "./measure.js";
import { CLI, cpuSecondsOf, freePort, inScratch, rowsIn } from "./processes.js";

const ROUNDS = 5;
/** Enough that a round lasts some ten seconds, and is not mostly V8's warming up. */
const RECORDS = 1_000_000;
const ROBOTS = 100;
const TOPIC = "/robot_odom";

/** It waits for a signal, so that no start-up is measured. Its Records cost it next to nothing. */
const SOURCE: string = `
  const signalled = new Promise((resolve) => process.once("SIGUSR2", resolve));
  const channels = Array.from({ length: ${ROBOTS} }, (_, robot) => (
    { topic: "${TOPIC}", encoding: "json", origin: "r" + robot }));
  const payloads = Array.from({ length: 100 * ${ROBOTS} }, (_, n) => Buffer.from(JSON.stringify({
    robot_id: "r" + (n % ${ROBOTS}), position: { x: 40 * Math.cos(n), y: 25 * Math.sin(n), z: 0 },
    orientation: { z: Math.sin(n / 2), w: Math.cos(n / 2) }, linear_velocity: { x: 0.5, y: 0 } })));
  async function* read(signal) {
    await signalled;
    for (let first = 0; first < ${RECORDS}; first += 1000) {
      const time = BigInt(Date.now()) * 1000000n;
      yield { records: Array.from({ length: 1000 }, (_, n) => ({
        channel: channels[n % ${ROBOTS}], time, payload: payloads[(first + n) % payloads.length] })) };
    }
    await new Promise((resolve) => signal.addEventListener("abort", resolve));
  }
  export default { role: "source", kind: "readings", create: () => ({ read }) };`;

interface Cost {
  readonly seconds: number;
  readonly cpuSeconds: number;
}

async function deliveredIn(dir: string): Promise<number | undefined> {
  const status = (await askControl(dir, { command: "status" }))?.result as Status | undefined;
  return status?.sources.fleet?.state === "active"
    ? status.destinations.local?.delivered
    : undefined;
}

/** Every stream and a plot at once, which is more than any one view of the page asks for. */
async function watch(url: string, signal: AbortSignal): Promise<() => Promise<void>> {
  const streams = `streams=fleet,alerts,pipeline,topics,tail,inspector&topic=${TOPIC}`;
  const { body } = await fetch(`${url}/api/events?${streams}`, { signal });
  let [text, points] = ["", 0];
  const listening = async (): Promise<void> => {
    for await (const chunk of body?.pipeThrough(new TextDecoderStream()) ?? []) text += chunk;
  };
  const plotting = async (): Promise<void> => {
    for (; ; await delay(1000, undefined, { signal })) {
      const reply = await fetch(`${url}/api/series?topic=${TOPIC}&field=position.x`, { signal });
      points = ((await reply.json()) as { values: number[] }).values.length;
    }
  };
  const ended = Promise.allSettled([listening(), plotting()]);
  return async () => {
    await ended;
    if (text.includes("event: fault") || !text.includes(`"id":"r${ROBOTS - 1}"`) || points === 0) {
      throw new Error("the console did not show the fleet and its plot");
    }
  };
}

async function round(dir: string, isOpen: boolean): Promise<Cost> {
  const config = {
    plugins: ["./source.mjs"],
    shipper: { data_dir: "data" },
    sources: [{ id: "fleet", kind: "readings" }],
    destinations: [{ id: "local", kind: "sqlite", inputs: ["/**"] }],
  };
  writeFileSync(join(dir, "source.mjs"), SOURCE);
  writeFileSync(join(dir, "config.yaml"), JSON.stringify(config));
  const address = `127.0.0.1:${await freePort()}`;
  const args = [CLI, "run", join(dir, "config.yaml"), ...(isOpen ? ["--listen", address] : [])];
  const child = spawn(process.execPath, args, { stdio: "ignore" });
  const [exited, over] = [once(child, "exit"), new AbortController()];
  const reach = async (count: number): Promise<void> => {
    while ((await deliveredIn(join(dir, "data"))) !== count) {
      if (child.exitCode !== null) throw new Error(`dc-engine exited with ${child.exitCode}`);
      await delay(50);
    }
  };
  try {
    await reach(0);
    const check = isOpen ? await watch(`http://${address}`, over.signal) : undefined;
    await delay(500);
    const [beganMs, cpuBefore] = [performance.now(), cpuSecondsOf(child)];
    child.kill("SIGUSR2");
    await reach(RECORDS);
    const seconds = (performance.now() - beganMs) / 1000;
    const cpuSeconds = cpuSecondsOf(child) - cpuBefore;
    over.abort();
    await check?.();
    if (rowsIn(join(dir, "data/dc.sqlite")) !== RECORDS) throw new Error("rows are missing");
    return { seconds, cpuSeconds };
  } finally {
    over.abort();
    child.kill("SIGKILL");
    await exited;
  }
}

export async function run(): Promise<void> {
  const sides = [true, false].map((isOpen) => () => inScratch((dir) => round(dir, isOpen)));
  const [open = [], off = []] = await interleave(sides, ROUNDS);
  for (const [key, unit] of [
    ["seconds", "second"],
    ["cpuSeconds", "CPU second"],
  ] as const) {
    const rates = (costs: Cost[]): number[] => costs.map((cost) => RECORDS / cost[key]);
    report({
      job: `The console open, Records per ${unit}`,
      unit: "Records",
      ours: side("open", rates(open)),
      peer: side("the console off", rates(off)),
      ratio: "ours/peer",
      target: key === "seconds" ? { atLeast: 0.95 } : undefined,
    });
  }
}
