/** Forward to JSON lines, beside itself with a tenth of the Records, topics, robots and so on. */
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { interleave, median, report, reportLimit, rounded, side } from "./measure.js";
import { cpuSecondsOf, freePort, inScratch, mebibytesOf } from "./processes.js";
import {
  beside,
  checkLines,
  drained,
  fileDestination,
  forwardSource,
  readyEngine,
} from "./running.js";
import { framesOf, type Sending, send } from "./sender.js";

const ROUNDS = 3;
const MEBIBYTES_MAX = 150;
const BULK: Sending = { senders: 1, window: 8 };

interface Round {
  readonly seconds: number;
  readonly cpuSeconds: number;
  readonly mebibytes: number;
}

type Task = () => Promise<Round>;

interface Load extends Partial<Sending> {
  readonly records: number;
  readonly perFrame?: number;
  readonly topics?: number;
  readonly destinations?: number;
}

/** From the engine's ready to its last delivery. */
function timeDelivery(dir: string, config: object, feed?: () => Promise<void>): Promise<Round> {
  return readyEngine(dir, config).then((engine) =>
    beside(engine, async () => {
      const [beganMs, cpuBefore] = [performance.now(), cpuSecondsOf(engine)];
      await feed?.();
      await drained(dir);
      return {
        seconds: (performance.now() - beganMs) / 1000,
        cpuSeconds: cpuSecondsOf(engine) - cpuBefore,
        mebibytes: mebibytesOf(engine, "VmHWM"),
      };
    }),
  );
}

function flow({ records, perFrame = 500, topics = 1, destinations = 1, ...how }: Load): Task {
  const frames = framesOf(records, perFrame, (frame) => `topic${frame % topics}`);
  const ids = Array.from({ length: destinations }, (_, at) => `out${at}`);
  return () =>
    inScratch(async (dir) => {
      const port = await freePort();
      const sources = [forwardSource(port, how.key)];
      const config = { sources, destinations: ids.map(fileDestination) };
      const round = await timeDelivery(dir, config, () => send(port, frames, { ...BULK, ...how }));
      for (const id of ids) await checkLines(join(dir, `${id}.jsonl`), records);
      return round;
    });
}

/** Fills a log while its Destination is away. Each round starts on a copy of it, after a kill. */
async function backlog(home: string, records: number): Promise<Task> {
  const [full, port] = [join(home, `${records}`), await freePort()];
  const config = { shipper: { max_size: "2GiB" }, destinations: [fileDestination("out")] };
  mkdirSync(join(full, "out.jsonl"), { recursive: true });
  const filling = await readyEngine(full, { ...config, sources: [forwardSource(port)] });
  await beside(filling, () => send(port, framesOf(records, 500), BULK));
  // A socket cannot be copied.
  const filter = (path: string): boolean => !path.endsWith(".sock");
  return () =>
    inScratch(async (dir) => {
      cpSync(join(full, "data"), join(dir, "data"), { recursive: true, filter });
      // Or the engine's fsyncs would wait for the copy to reach the disk.
      execFileSync("sync", ["--file-system", dir]);
      const round = await timeDelivery(dir, config);
      await checkLines(join(dir, "out.jsonl"), records);
      return round;
    });
}

/** Each makes its task at a scale of 1 or 10. The work grows by that scale too. */
const GROWING: Record<string, (scale: number, home: string) => Task | Promise<Task>> = {
  "Records, to a million": (scale) => flow({ records: 1e5 * scale }),
  "topics, to 1,000": (scale) =>
    flow({ records: 5e4 * scale, topics: 100 * scale, perFrame: 10, window: 400 }),
  "robots, to 1,000": (scale) =>
    flow({ records: 5e4 * scale, senders: 100 * scale, perFrame: 10, window: 4, key: "fleet" }),
  "Destinations, to 10": (scale) => flow({ records: 1e5, destinations: scale }),
  "backlog, to 2 million": (scale, home) => backlog(home, 2e5 * scale),
};

export async function run(): Promise<void> {
  const peaks: { what: string; samples: number[] }[] = [];
  const all = (rounds: Round[], key: keyof Round): number[] => rounds.map((one) => one[key]);
  for (const [what, taskOf] of Object.entries(GROWING)) {
    const [large = [], small = []] = await inScratch(async (home) =>
      interleave([await taskOf(10, home), await taskOf(1, home)], ROUNDS),
    );
    const both = (key: keyof Round): string =>
      [large, small].map((rounds) => rounded(median(all(rounds, key)))).join(" and ");
    peaks.push({ what, samples: all(large, "mebibytes") });
    report({
      job: `Time at ten times the ${what}`,
      unit: "s",
      ours: side("ten times", all(large, "seconds")),
      peer: side("a tenth", all(small, "seconds")),
      ratio: "ours/peer",
      target: { atMost: 10 },
      note: `${both("cpuSeconds")} CPU seconds; ${both("mebibytes")} MiB`,
    });
  }
  const highest = peaks.reduce((a, b) => (median(b.samples) > median(a.samples) ? b : a));
  reportLimit(
    "Peak memory at ten times, the highest",
    highest.samples,
    MEBIBYTES_MAX,
    "MiB",
    highest.what,
  );
}
