/** Real recordings into SQLite, as whole processes, beside Python's mcap, rosbags and sqlite3. */
import { execFileSync } from "node:child_process";
import { basename, join } from "node:path";
import { interleave, report, side } from "./measure.js";
import { CLI, type Finished, inScratch, pathOf, peerPython, timed } from "./processes.js";
import { digestOf } from "./replay-rows.js";

const ROUNDS = 3;
export const MESSAGES = 150_000;

/** Of real robots. None is long enough, so they are joined end to end, and repeated. */
const PARTS: readonly string[] = [
  "ardrone-flight",
  "wheel-and-stereo-odometry",
  "husky-parking-lot",
];

const ROWS = "SELECT origin, topic, time, attrs, data FROM _dc_ordered ORDER BY rowid";

export function joinParts(python: string, path: string, messages = MESSAGES): string {
  const parts = PARTS.map((name) => pathOf(`../../shared/recordings/${name}.mcap`));
  execFileSync(python, [pathOf("replay-join.py"), path, `${messages}`, ...parts]);
  return path;
}

async function compare(python: string, recording: string, about: string): Promise<void> {
  const digests = new Set<string>();
  const contender = (program: string, args: (dir: string) => string[]) => (): Promise<Finished> =>
    inScratch(async (dir) => {
      const finished = await timed(program, args(dir));
      digests.add(digestOf(join(dir, "dc.sqlite"), ROWS));
      return finished;
    });
  const [ours = [], theirs = []] = await interleave(
    [
      contender(process.execPath, (dir) => [CLI, "replay", recording, "--data-dir", dir]),
      contender(python, (dir) => [pathOf("replay.py"), recording, join(dir, "dc.sqlite")]),
    ],
    ROUNDS,
  );
  if (digests.size !== 1) throw new Error(`the stores differ: ${[...digests].join("; ")}`);
  const seconds = (rounds: Finished[]): number[] => rounds.map((round) => round.seconds);
  const peak = (rounds: Finished[]): number => Math.max(...rounds.map((one) => one.peakMebibytes));
  report({
    job: "A recording into SQLite, the whole process",
    unit: "s",
    ours: side("dc-engine", seconds(ours)),
    peer: side("Python", seconds(theirs)),
    ratio: "peer/ours",
    target: { atLeast: 4 },
    note: `${about}; both stores: ${[...digests]}; ${peak(ours)} and ${peak(theirs)} MiB`,
  });
}

export function run(): Promise<void> {
  const python = peerPython();
  const given = process.env.DC_BENCH_RECORDING;
  if (given) return compare(python, given, basename(given));
  return inScratch((dir) =>
    compare(python, joinParts(python, join(dir, "joined.mcap")), "real recordings, joined"),
  );
}
