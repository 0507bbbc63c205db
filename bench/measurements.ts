/** 20 Measurements at 1 Hz into SQLite, beside a Node process that only ticks. Linux only. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { report, side, type Target } from "./measure.js";
import { CLI, cpuSecondsOf, mebibytesOf, rowsIn } from "./processes.js";

const MEASUREMENTS = 20;
/** At one pass a second, V8 takes minutes to compile the code that runs. */
export const WARM_SECONDS = 240;
const SECONDS = 60;

const KINDS: readonly { kind: string; config?: object }[] = [
  { kind: "memory" },
  { kind: "uptime" },
  { kind: "os" },
  { kind: "storage", config: { path: "." } },
  { kind: "permissions", config: { path: "." } },
  { kind: "random" },
  { kind: "dummy" },
];

export function writeConfig(dir: string): string {
  const measurements = Array.from({ length: MEASUREMENTS }, (_, index) => ({
    id: `m${index}`,
    ...(index === 0 ? { kind: "cpu" } : KINDS[index % KINDS.length]),
  }));
  const destinations = [{ id: "local", kind: "sqlite", inputs: ["/dc/**"] }];
  const file = join(dir, "measurements.yaml");
  writeFileSync(
    file,
    JSON.stringify({ shipper: { data_dir: "data" }, measurements, destinations }),
  );
  return file;
}

interface Rig {
  readonly ours: ChildProcess;
  readonly bare: ChildProcess;
  readonly store: string;
}

async function watch(when: string, { ours, bare, store }: Rig, target?: Target): Promise<void> {
  const [oursBefore, bareBefore, rowsBefore] = [
    cpuSecondsOf(ours),
    cpuSecondsOf(bare),
    rowsIn(store),
  ];
  await delay(SECONDS * 1000);
  const percentOf = (one: ChildProcess, before: number): number =>
    (100 * (cpuSecondsOf(one) - before)) / SECONDS;
  const rows = rowsIn(store) - rowsBefore;
  if (rows < MEASUREMENTS * (SECONDS - 3)) throw new Error("samples are missing");
  const bareFigures = `${percentOf(bare, bareBefore).toFixed(2)} % and ${mebibytesOf(bare, "VmHWM")} MiB`;
  report({
    job: `${MEASUREMENTS} Measurements at 1 Hz, ${when}`,
    unit: "%",
    ours: side("dc-engine", [percentOf(ours, oursBefore)]),
    peer: side("one core", [100]),
    ratio: "ours/peer",
    target,
    note: `${mebibytesOf(ours, "VmHWM")} MiB; a Node that only ticks takes ${bareFigures}`,
  });
}

export async function run(): Promise<void> {
  const dir = mkdtempSync(join(tmpdir(), "dc-measurements-"));
  const ours = spawn(process.execPath, [CLI, "run", writeConfig(dir)]);
  const bare = spawn(process.execPath, ["-e", "setInterval(() => {}, 1000)"]);
  const closed = Promise.all([ours, bare].map((child) => once(child, "close")));
  try {
    const [firstLine] = await once(ours.stderr, "data");
    if (!String(firstLine).includes('"ready"')) throw new Error(`it did not start: ${firstLine}`);
    const store = join(dir, "data", "dc.sqlite");
    // The store is created a moment after the engine is ready.
    await delay(2000);
    await watch("from the start", { ours, bare, store });
    await delay((WARM_SECONDS - SECONDS) * 1000);
    await watch(`after ${WARM_SECONDS} s`, { ours, bare, store }, { atMost: 0.01 });
  } finally {
    for (const child of [ours, bare]) child.kill("SIGKILL");
    await closed;
    rmSync(dir, { recursive: true, force: true });
  }
}
