/**
 * A start, `status` and a minute's `export` with ten times the history. What they cost depends on the
 * number of segments, so the folders have as many as 5 GB and 50 GB have, and each is small.
 */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { systemRuntime } from "../src/actors/runtime.js";
import { historyLane } from "../src/record/history.js";
import { FolderWriter } from "../src/storage/folder-writer.js";
import { withLimits } from "../src/storage/ledger/history-state.js";
import { SILENT_LOG } from "../src/support/logger.js";
import { interleave, report, side } from "./measure.js";
import { CLI, inScratch, timed } from "./processes.js";
import { readyEngine } from "./running.js";

const ROUNDS = 5;
const SEGMENTS = [75, 750] as const;
const LIMITS = { max_size: 2 ** 40, max_age: 2 ** 40 };
const TOPICS = 30;
const START = 1_700_000_000n * 10n ** 9n;
const MINUTE = 60n * 10n ** 9n;

/** Each segment has a minute of every topic. */
async function fill(dir: string, segments: number): Promise<void> {
  const writer = await FolderWriter.open(dir, await systemRuntime(SILENT_LOG));
  writer.ledger.history = withLimits(undefined, LIMITS);
  const channels = Array.from({ length: TOPICS }, (_, index) => ({
    ...{ topic: `/robot/topic_${index}`, encoding: "cdr", origin: "r1", idPrefix: "bench" },
    ...{ lane: historyLane("small", 2), routes: [], kept: true },
    schema: { name: "bench/msg/Blob", encoding: "ros2msg", text: "uint8[96] data" },
  }));
  let serial = 0;
  for (let minute = 0n; minute < segments; minute++) {
    const records = Array.from({ length: 60 }, (_, second) =>
      channels.map((channel) => {
        const time = START + minute * MINUTE + BigInt(second) * 10n ** 9n;
        return { channel, time, serial: serial++, payload: randomBytes(100) };
      }),
    ).flat();
    await writer.commit([{ repeatable: false, records }], { segmentBytes: () => 0 });
  }
  await writer.close();
}

async function startSeconds(dir: string): Promise<number> {
  const beganMs = performance.now();
  const engine = await readyEngine(dir, { history: { max_size: "off", max_age: "off" } });
  const seconds = (performance.now() - beganMs) / 1000;
  engine.kill("SIGINT");
  await once(engine, "close");
  return seconds;
}

async function secondsOf(dir: string, ...args: string[]): Promise<number> {
  return (await timed(process.execPath, [CLI, ...args, "--data-dir", join(dir, "data")])).seconds;
}

export function run(): Promise<void> {
  return inScratch(async (root) => {
    const dirs = SEGMENTS.map((segments) => join(root, `${segments}`));
    for (const segments of SEGMENTS) await fill(join(root, `${segments}`, "data"), segments);
    const window = ["--start", `${START + 30n * MINUTE}`, "--end", `${START + 31n * MINUTE}`];
    const jobs = {
      "Start to ready": startSeconds,
      "`status`": (dir: string) => secondsOf(dir, "status"),
      "A minute's `export`": (dir: string) =>
        secondsOf(dir, "export", join(dir, "out.mcap"), "--force", ...window),
    };
    for (const [job, measure] of Object.entries(jobs)) {
      const tasks = dirs.map((dir) => () => measure(dir));
      const [small = [], large = []] = await interleave(tasks, ROUNDS);
      report({
        job: `${job}, with the segments of 50 GB of history`,
        unit: "s",
        ours: side("50 GB", large),
        peer: side("5 GB", small),
        ratio: "ours/peer",
        target: { atMost: 2 },
      });
    }
  });
}
