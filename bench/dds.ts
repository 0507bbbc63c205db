/** `record` on DDS beside an rclpy recorder: the live mix, large images, and a large graph. Linux only. */
import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { Host, rosPython } from "../test/support/host.js";
import { report, reportLimit, side } from "./measure.js";
import { CLI, cpuSecondsOf, inScratch, mebibytesOf, pathOf } from "./processes.js";

const ROUNDS = 5;
const ROUND_SECONDS = 8;
const SECONDS: number = ROUNDS * ROUND_SECONDS;

export interface Program {
  readonly child: ChildProcessWithoutNullStreams;
  /** Resolves with all its standard output. */
  readonly ended: Promise<string>;
}

/** The programs of one test host. */
export class DdsRig {
  readonly dir: string;
  readonly #host: Host;

  static use<Result>(work: (rig: DdsRig) => Promise<Result>): Promise<Result> {
    return inScratch(async (dir) => {
      const host = await Host.create();
      return work(new DdsRig(dir, host)).finally(() => host.close());
    });
  }

  private constructor(dir: string, host: Host) {
    this.dir = dir;
    this.#host = host;
  }

  /** Resolves once the program has printed `readyText`. */
  start(program: string, args: readonly string[], readyText: string, env = {}): Promise<Program> {
    const child = this.#host.spawn(program, args, { env });
    const output = { stdout: "", stderr: "" };
    const started = { child, ended: once(child, "close").then(() => output.stdout) };
    return new Promise((resolve, reject) => {
      void started.ended.then(() => reject(new Error(`${args[0]} ended early: ${output.stderr}`)));
      for (const name of ["stdout", "stderr"] as const) {
        child[name].on("data", (bytes) => {
          output[name] += bytes;
          if (output[name].includes(readyText)) resolve(started);
        });
      }
    });
  }

  cli(args: readonly string[], readyText: string): Promise<Program> {
    return this.start(process.execPath, [CLI, ...args], readyText);
  }

  /** With its default settings. The node's own log and parameter topics are left out of the count. */
  record(): Promise<Program> {
    const excluded = ["--exclude", "/rosout", "--exclude", "/parameter_events"];
    const folder = ["--data-dir", join(this.dir, "data")];
    return this.cli(
      ["record", ...folder, ...excluded, "--json", "--log-level", "info"],
      "subscribed",
    );
  }

  rclpy(args: readonly string[], readyText: string, readers = 1): Promise<Program> {
    return this.start(rosPython("jazzy"), [pathOf("dds.py"), ...args], readyText, {
      READERS: `${readers}`,
    });
  }

  cyclone(mode: string): Promise<Program> {
    return this.start(
      rosPython("cyclone"),
      [pathOf("dds-cyclone.py"), mode, `${SECONDS}`],
      "publishing",
    );
  }
}

/** The share of a core, in percent, in each round. */
export async function sharesOf(
  { child }: Program,
  seconds: number = ROUND_SECONDS,
): Promise<number[]> {
  const shares: number[] = [];
  while (shares.length < ROUNDS) {
    const before = cpuSecondsOf(child);
    await delay(seconds * 1000);
    shares.push((100 * (cpuSecondsOf(child) - before)) / seconds);
  }
  return shares;
}

export async function lastLineOf({ ended }: Program): Promise<string> {
  return (await ended).trim().split("\n").at(-1) ?? "";
}

/** Stops `record`, and throws unless it has all that the publisher sent. Returns its peak in MiB. */
async function checkWhole(ours: Program, publisher: Program): Promise<number> {
  const published = Number.parseInt(await lastLineOf(publisher), 10);
  const peak = mebibytesOf(ours.child, "VmHWM");
  ours.child.kill("SIGINT");
  const { records } = JSON.parse(await ours.ended);
  if (records !== published)
    throw new Error(`${published} were published, and ${records} recorded`);
  return peak;
}

async function mix(rig: DdsRig): Promise<void> {
  const rivalStarted = rig.rclpy(["record", join(rig.dir, "rival.mcap")], "subscribed");
  const [ours, rival] = await Promise.all([rig.record(), rivalStarted]);
  const publisher = await rig.rclpy(["mix", `${SECONDS}`], "publishing", 2);
  const [ourShares, rivalShares] = await Promise.all([sharesOf(ours), sharesOf(rival)]);
  const rivalPeak = mebibytesOf(rival.child, "VmHWM");
  const peak = await checkWhole(ours, publisher);
  rival.child.kill("SIGINT");
  report({
    job: "The live mix on DDS, recorded: CPU",
    unit: "% of a core",
    ours: side("dc-engine", ourShares),
    peer: side("rclpy", rivalShares),
    ratio: "ours/peer",
    target: { atMost: 0.2 },
    note: `rclpy wrote ${await lastLineOf(rival)} messages`,
  });
  reportLimit("The same, as a share of one core", ourShares, 6, "% of a core");
  reportLimit("The same: memory", [peak], 120, "MiB", `rclpy took ${rivalPeak} MiB`);
}

async function images(rig: DdsRig, vendor: "Fast DDS" | "Cyclone"): Promise<void> {
  const ours = await rig.record();
  const publisher = await (vendor === "Cyclone"
    ? rig.cyclone("images")
    : rig.rclpy(["images", `${SECONDS}`], "publishing"));
  const shares = await sharesOf(ours);
  const note = `${await checkWhole(ours, publisher)} MiB`;
  reportLimit(`1 MB images at 30 Hz from ${vendor}, recorded`, shares, 20, "% of a core", note);
}

async function graph(rig: DdsRig): Promise<void> {
  await rig.rclpy(["graph"], "publishing");
  // The nodes first find each other.
  await delay(10_000);
  const seconds: number[] = [];
  while (seconds.length < 3) {
    const beganMs = performance.now();
    const lines = (await (await rig.cli(["topics", "--json"], "topic")).ended).split("\n");
    seconds.push((performance.now() - beganMs) / 1000);
    const listed = lines.filter((line) => /out_\d.*"node":"\/node_/.test(line)).length;
    if (listed !== 900) throw new Error(`${listed} of 900 topics were listed with their node`);
  }
  const job = "A graph of 100 nodes and 2,000 endpoints";
  reportLimit(`${job}: listing it`, seconds, 5, "s");
  const ours = await rig.record();
  await delay(10_000);
  const shares = await sharesOf(ours, 5);
  reportLimit(`${job}: idle, with every topic subscribed`, shares, 1, "% of a core");
}

export async function run(): Promise<void> {
  const jobs = {
    mix,
    fast: (rig: DdsRig) => images(rig, "Fast DDS"),
    cyclone: (rig: DdsRig) => images(rig, "Cyclone"),
    graph,
  };
  for (const [name, job] of Object.entries(jobs)) {
    if (process.env.ONLY?.split(",").includes(name) ?? true) await DdsRig.use(job);
  }
}
