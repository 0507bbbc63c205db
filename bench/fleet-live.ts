/** 1,000 robots at 10 Hz from `fleet mock`: the lag, and the time from a reading to its effects. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { Admin } from "kafkajs";
import pg from "pg";
import { questdb, type Site, TIMEOUT_MS, until } from "./fleet-servers.js";
import { report, side } from "./measure.js";
import { CLI, cpuSecondsOf, inScratch, mebibytesOf } from "./processes.js";

const [ROBOTS, RATE_HZ] = [1000, 10];
const SECONDS: number = Number(process.env.DC_BENCH_FLEET_SECONDS ?? 20);
const READINGS: number = ROBOTS * RATE_HZ * SECONDS;

/** Each has one spike, and they are spread over the run. */
const SPIKING_ROBOTS = 100;

/** The latencies are too high by up to this, and by the time that a query takes. */
const POLL_MS = 20;

function percentiles(samples: readonly number[]): string {
  const sorted = samples.toSorted((left, right) => left - right);
  const at = (share: number): number =>
    Math.round(sorted[Math.ceil(share * sorted.length) - 1] ?? NaN);
  return `p50 ${at(0.5)} ms, p99 ${at(0.99)} ms`;
}

/** For each step of the fleet, how long after its time all of its rows could be read. */
async function rowLatencies(site: Site): Promise<number[]> {
  const latencies: number[] = [];
  let firstMs = Number.NaN;
  for (
    const endMs = Date.now() + 1000 * SECONDS + TIMEOUT_MS;
    latencies.length < RATE_HZ * SECONDS;
  ) {
    if (Date.now() > endMs) throw new Error(`only ${await site.rows()} of ${READINGS} rows came`);
    await delay(POLL_MS);
    const steps = Math.floor((await site.rows()) / ROBOTS);
    const nowMs = Date.now();
    if (steps > 0 && Number.isNaN(firstMs)) {
      firstMs = Date.parse(
        String((await questdb(`SELECT min(timestamp) FROM ${site.name}_odom`))[0]),
      );
    }
    while (latencies.length < steps)
      latencies.push(nowMs - firstMs - (1000 * latencies.length) / RATE_HZ);
  }
  return latencies;
}

/** An Alert is dated by the reading that opened it. */
async function alertLatencies(site: Site, isOver: () => boolean): Promise<number[]> {
  const client = new pg.Client({ connectionString: site.database.href });
  const latencies = new Map<string, number>();
  await client.connect();
  while (latencies.size < SPIKING_ROBOTS && !isOver()) {
    await delay(POLL_MS);
    const { rows } = await client.query(
      "SELECT id, created_at FROM alerts WHERE alert_type = 'velocity_spike'",
    );
    for (const { id, created_at } of rows)
      if (!latencies.has(id)) latencies.set(id, Date.now() - created_at);
  }
  await client.end();
  if (latencies.size < SPIKING_ROBOTS)
    throw new Error(`only ${latencies.size} spikes have an Alert`);
  return [...latencies.values()];
}

function startMock(file: string): ChildProcess {
  const faults = Array.from({ length: SPIKING_ROBOTS }, (_, index) => {
    const startMs = Math.round(1000 + (index * (SECONDS - 2) * 1000) / SPIKING_ROBOTS);
    return `--fault=spike:robot_${index + 1}@${startMs}ms`;
  });
  const flags = [`--robots=${ROBOTS}`, `--rate=${RATE_HZ}`, `--duration=${SECONDS}`, ...faults];
  return spawn(process.execPath, [CLI, "fleet", "mock", file, ...flags], {
    stdio: ["ignore", "ignore", "inherit"],
  });
}

export function runLive(admin: Admin, site: Site): Promise<void> {
  return inScratch(async (dir) => {
    const file = join(dir, "fleet.yaml");
    writeFileSync(file, JSON.stringify({ robots: [], ...site.endpoints() }));
    const flags = ["--role=storage,detection", "--log-level=error", `--data-dir=${dir}/data`];
    const engine = spawn(process.execPath, [CLI, "run", file, ...flags], { stdio: "inherit" });
    const [exit, children] = [once(engine, "exit"), [engine]];
    try {
      const groups = ["storage", "detection"].map((role) => `${site.name}_${role}`);
      await until("the groups", async () =>
        (await admin.describeGroups(groups)).groups.every(({ state }) => state === "Stable"),
      );
      await until(
        "the store",
        async () => (await site.sql("SELECT to_regclass('alerts') AS it"))[0]?.it !== null,
      );
      const [cpuBefore, endMs] = [cpuSecondsOf(engine), Date.now() + 1000 * SECONDS + TIMEOUT_MS];
      children.push(startMock(file));
      const [rows, alerts] = await Promise.all([
        rowLatencies(site),
        alertLatencies(site, () => Date.now() > endMs),
      ]);
      const share = Math.round((100 * (cpuSecondsOf(engine) - cpuBefore)) / SECONDS);
      const [quarter, peak] = [rows.length / 4, mebibytesOf(engine, "VmHWM")];
      const latencies = [
        `reading to stored row ${percentiles(rows)}`,
        `in the second quarter ${percentiles(rows.slice(quarter, 2 * quarter))}`,
        `in the last ${percentiles(rows.slice(-quarter))}`,
        `reading to Alert ${percentiles(alerts)}`,
      ];
      report({
        job: `${ROBOTS} robots at ${RATE_HZ} Hz for ${SECONDS} s`,
        unit: "%",
        ours: side("dc-engine", [share]),
        peer: side("one core", [100]),
        ratio: "ours/peer",
        note: [`${peak} MiB`, ...latencies].join("; "),
      });
    } finally {
      for (const child of children) child.kill();
      await exit;
    }
  });
}
