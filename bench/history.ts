/** What `record` writes and costs beside an rclpy recorder, its highest rate, and `export`. Linux only. */
import { execFileSync } from "node:child_process";
import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { DdsRig, lastLineOf, type Program, sharesOf } from "./dds.js";
import { interleave, report, reportLimit, side, type Target } from "./measure.js";
import { bytesWrittenBy, CLI, inScratch, mebibytesOf, timed } from "./processes.js";

/** The first round has the compiler's work too, and the median leaves it out. */
const ROUND_SECONDS = 5;
const SECONDS: number = 5 * ROUND_SECONDS;
/** V8 goes on compiling for about this long after those rounds. */
const WARM_UP_SECONDS = 70;
const FLOOD_MEGABYTES = 1000;
const FLOOD_ROUNDS = 3;

function reportBeside(
  job: string,
  unit: string,
  ours: readonly number[],
  [name, ...peer]: readonly [string, ...number[]],
  target?: Target,
): void {
  const sides = { ours: side("dc-engine", ours), peer: side(name, peer) };
  report({ job, unit, ...sides, ratio: "ours/peer", target });
}

interface Recorded {
  readonly shares: number[];
  readonly written: number;
  readonly peakMebibytes: number;
  readonly payloadBytes: number;
}

/** Throws unless `record` has all that the publisher sent. */
async function recorded(ours: Program, publisher: Program): Promise<Recorded> {
  const before = bytesWrittenBy(ours.child.pid);
  const shares = await sharesOf(ours, ROUND_SECONDS);
  const [published, payloadBytes = 0] = (await lastLineOf(publisher)).split(" ").map(Number);
  await delay(1000);
  const written = bytesWrittenBy(ours.child.pid) - before;
  const peakMebibytes = mebibytesOf(ours.child, "VmHWM");
  ours.child.kill("SIGINT");
  const { records } = JSON.parse(await ours.ended);
  if (records !== published) throw new Error(`${records} of ${published} were recorded`);
  return { shares, written, peakMebibytes, payloadBytes };
}

async function reportExport(job: string, dir: string, payloadBytes: number): Promise<void> {
  const args = [CLI, "export", join(dir, "out.mcap"), "--force", "--data-dir", join(dir, "data")];
  const [rounds = []] = await interleave([() => timed(process.execPath, args)], 3);
  const rates = rounds.map(({ seconds }) => payloadBytes / 1e6 / seconds);
  const peaks = rounds.map(({ peakMebibytes }) => peakMebibytes);
  reportBeside(`${job}: payload`, "MB/s", rates, ["the target", 100], { atLeast: 1 });
  reportLimit(`${job}: memory`, peaks, 150, "MiB");
}

async function mix(rig: DdsRig): Promise<void> {
  const path = join(rig.dir, "rival.mcap");
  const [ours, rival] = await Promise.all([
    rig.record(),
    rig.rclpy(["record", path], "subscribed"),
  ]);
  const seconds = 2 * SECONDS + WARM_UP_SECONDS;
  const publisher = await rig.rclpy(["mix", `${seconds}`], "publishing", 2);
  const [{ shares, written }, warm] = await Promise.all([
    recorded(ours, publisher),
    delay((SECONDS + WARM_UP_SECONDS) * 1000).then(() => sharesOf(ours, ROUND_SECONDS)),
  ]);
  rival.child.kill("SIGINT");
  await rival.ended;
  const mcap = ["rclpy's zstd MCAP", statSync(path).size] as const;
  reportBeside("The live mix into the history: written", "bytes", [written], mcap, { atMost: 1.5 });
  for (const [when, cpu] of Object.entries({ first: shares, last: warm })) {
    const job = `The same: CPU in the ${when} ${SECONDS} s of ${seconds}`;
    reportLimit(job, cpu, 4, "% of a core");
  }
}

async function noise(rig: DdsRig): Promise<void> {
  const ours = await rig.record();
  const publisher = await rig.rclpy(["robot", `${SECONDS}`], "publishing");
  const { shares, written, peakMebibytes, payloadBytes } = await recorded(ours, publisher);
  const job = "30 Hz of 1 MB noise beside 200 Hz odometry: written";
  reportBeside(job, "bytes", [written], ["payload", payloadBytes], { atMost: 1.15 });
  reportLimit("The same: CPU", shares, 20, "% of a core");
  reportLimit("The same: memory", [peakMebibytes], 200, "MiB");
  await reportExport("`export` of that", rig.dir, payloadBytes);
}

/** A live Source that always has another image, so that no publisher is the bound. */
const FLOOD = `import { randomBytes } from "node:crypto";
const channel = { topic: "/image", encoding: "cdr" };
const frames = Array.from({ length: 8 }, () => randomBytes(1e6));
async function* read() {
  for (let count = 0; count < ${FLOOD_MEGABYTES}; count++) {
    yield { records: [{ channel, time: BigInt(Date.now()) * 1000000n, payload: frames[count % 8] }] };
  }
}
export const flood = { role: "source", kind: "flood", create: () => ({ live: true, read }) };`;

function floodRate(): Promise<number> {
  return inScratch(async (dir) => {
    const sources = [{ id: "flood", kind: "flood" }];
    const config = {
      plugins: ["./flood.mjs"],
      sources,
      history: {},
      shipper: { data_dir: "data" },
    };
    writeFileSync(join(dir, "flood.mjs"), FLOOD);
    writeFileSync(join(dir, "config.yaml"), JSON.stringify(config));
    await timed(process.execPath, [CLI, "run", join(dir, "config.yaml"), "--log-level", "warn"]);
    const args = [CLI, "history", "--json", "--data-dir", join(dir, "data")];
    const { records, first_time, last_time } = JSON.parse(
      `${execFileSync(process.execPath, args)}`,
    );
    if (records !== FLOOD_MEGABYTES) throw new Error(`only ${records} images were kept`);
    return FLOOD_MEGABYTES / ((last_time - first_time) / 1e9);
  });
}

function ddRate(): Promise<number> {
  return inScratch(async (dir) => {
    const sizes = ["bs=1MB", `count=${FLOOD_MEGABYTES}`];
    const args = ["if=/dev/zero", `of=${join(dir, "dd")}`, ...sizes, "conv=fsync", "status=none"];
    return FLOOD_MEGABYTES / (await timed("dd", args)).seconds;
  });
}

async function flood(): Promise<void> {
  const [ours = [], dd = []] = await interleave([floodRate, ddRate], FLOOD_ROUNDS);
  const job = "The highest rate of 1 MB messages, from a live Source to the disk";
  reportBeside(job, "MB/s", ours, ["dd with fsync", ...dd], { atLeast: 0.5 });
}

export async function run(): Promise<void> {
  const jobs = { mix: () => DdsRig.use(mix), noise: () => DdsRig.use(noise), flood };
  for (const [name, job] of Object.entries(jobs)) {
    if (process.env.ONLY?.split(",").includes(name) ?? true) await job();
  }
}
