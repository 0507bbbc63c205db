/** Real recordings into Parquet, as whole processes, beside Python's rosbags and pyarrow. */
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { McapWriter } from "@mcap/core";
import { openRecordings, playRecordings } from "../src/formats/recordings/play.js";
import { interleave, report, reportLimit, side } from "./measure.js";
import { CLI, type Finished, inScratch, pathOf, peerPython, timed } from "./processes.js";
import { joinParts } from "./replay.js";

const ROUNDS = 3;
const LARGE_BYTES = 2e9;
const MEBIBYTES_MAX = 200;

/** Equal for two folders whose tables have the same columns, types and rows. */
const DIGEST = `
import duckdb, glob, hashlib, sys
ask = lambda sql: duckdb.sql(sql).fetchall()
files = sorted(glob.glob(sys.argv[1] + "/*.parquet"))
sums = [ask(f"SELECT count(*), sum(hash(t)) FROM '{file}' t")[0] for file in files]
types = [ask(f"DESCRIBE FROM '{file}'") for file in files]
digest = hashlib.sha256(repr([sums, types]).encode()).hexdigest()[:16]
print(f"{len(files)} files, {sum(rows for rows, _ in sums)} rows, {digest}", end="")`;

const catArgs = (recording: string, dir: string): string[] => [
  ...[CLI, "cat", recording],
  ...["--output", join(dir, "out.parquet")],
];

async function compareSpeed(python: string, recording: string): Promise<void> {
  const digests = new Set<string>();
  const contender = (program: string, args: (dir: string) => string[]) => (): Promise<Finished> =>
    inScratch(async (dir) => {
      const finished = await timed(program, args(dir));
      digests.add(execFileSync(python, ["-c", DIGEST, dir]).toString());
      return finished;
    });
  const [ours = [], theirs = []] = await interleave(
    [
      contender(process.execPath, (dir) => catArgs(recording, dir)),
      contender(python, (dir) => [pathOf("tables.py"), recording, dir]),
    ],
    ROUNDS,
  );
  if (digests.size !== 1) throw new Error(`the tables differ: ${[...digests].join("; ")}`);
  const seconds = (rounds: Finished[]): number[] => rounds.map((round) => round.seconds);
  const peak = (rounds: Finished[]): number => Math.max(...rounds.map((one) => one.peakMebibytes));
  report({
    job: "A recording into Parquet, the whole process",
    unit: "s",
    ours: side("dc-engine", seconds(ours)),
    peer: side("Python", seconds(theirs)),
    ratio: "peer/ours",
    target: { atLeast: 5 },
    note: `both: ${[...digests]}; ${peak(ours)} and ${peak(theirs)} MiB`,
  });
}

/** The recording over and over, without compression, until the file is that large. */
async function writeLarge(recording: string, path: string): Promise<void> {
  const file = await open(path, "w");
  let position = 0n;
  const write = async (bytes: Uint8Array): Promise<void> => {
    position += BigInt(bytes.length);
    await file.writeFile(bytes);
  };
  const writable = { position: () => position, write };
  const writer = new McapWriter({ writable, useMessageIndex: false });
  await writer.start({ profile: "ros2", library: "" });
  const recordings = await openRecordings([recording]);
  const ids = new Map<string, number>();
  for (let logTime = 0n; position < LARGE_BYTES; ) {
    for await (const messages of playRecordings(recordings, { onUnreadable: console.error })) {
      for (const { channel, payload: data } of messages) {
        const { topic, schema: { name = "", encoding = "", text = "" } = {} } = channel;
        if (!ids.has(topic)) {
          const schemaId = await writer.registerSchema({
            name,
            encoding,
            data: Buffer.from(`${text}`),
          });
          const added = { topic, schemaId, messageEncoding: "cdr", metadata: new Map() };
          ids.set(topic, await writer.registerChannel(added));
        }
        logTime += 1_000_000n;
        const channelId = ids.get(topic) as number;
        await writer.addMessage({ channelId, sequence: 0, logTime, publishTime: logTime, data });
      }
      if (position >= LARGE_BYTES) break;
    }
  }
  await writer.end();
  await file.close();
}

async function measureMemory(recording: string, dir: string): Promise<void> {
  const large = join(dir, "large.mcap");
  await writeLarge(recording, large);
  const { peakMebibytes, seconds } = await timed(process.execPath, catArgs(large, dir));
  const note = `${(statSync(large).size / 1e9).toFixed(2)} GB in ${seconds.toFixed(1)} s`;
  reportLimit(
    "A 2 GB recording into Parquet: peak memory",
    [peakMebibytes],
    MEBIBYTES_MAX,
    "MiB",
    note,
  );
}

export function run(): Promise<void> {
  const python = execFileSync(pathOf("../scripts/tables/python")).toString().trim();
  return inScratch(async (dir) => {
    const recording =
      process.env.DC_BENCH_RECORDING ?? joinParts(peerPython(), join(dir, "joined.mcap"));
    await compareSpeed(python, recording);
    await measureMemory(recording, dir);
  });
}
