/** What the live mix writes to disk, beside its payload: the log alone, and with SQLite. Linux only. */
import { execFileSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { Rig, stop, totalsOf } from "./live-rig.js";
import { interleave, median, report, rounded, side } from "./measure.js";
import { CLI } from "./processes.js";

const ROUNDS = 2;

/** Longer than the time between two checkpoints. */
const ROUND_SECONDS = 11;
const SECTOR_BYTES = 512;

/** All that any process has sent to the disk: data, rewritten pages, inodes and the journal. */
function bytesWrittenUnder(dir: string): number {
  execFileSync("sync", ["--file-system", dir]);
  const { dev } = statSync(dir);
  const numbers = `${(dev >> 8) & 0xfff}:${(dev & 0xff) | ((dev >> 12) & 0xfff00)}`;
  const fields = readFileSync(`/sys/dev/block/${numbers}/stat`, "utf8").trim().split(/\s+/);
  return Number(fields[6]) * SECTOR_BYTES;
}

/** Bytes for each byte of payload, from the first message until the engine has stopped. */
function writtenWith(kind: string): Promise<number> {
  return Rig.use(async (rig) => {
    const engine = await rig.engine("flash", kind);
    const before = bytesWrittenUnder(rig.dir);
    const [published, payloadBytes = 0] = await totalsOf(await rig.python("mix", ROUND_SECONDS));
    await stop(engine);
    const bytes = bytesWrittenUnder(rig.dir) - before;
    const args = [CLI, "status", "--json", "--data-dir", dirname(engine.store)];
    const status = JSON.parse(execFileSync(process.execPath, args).toString());
    const { delivered } = status.destinations.local;
    if (delivered !== published) throw new Error(`${delivered} of ${published} were delivered`);
    return bytes / payloadBytes;
  });
}

export async function run(): Promise<void> {
  // The console Destination reads the log as any other does, and writes to a pipe.
  const tasks = ["console", "sqlite"].map((kind) => () => writtenWith(kind));
  const [log = [], stored = []] = await interleave(tasks, ROUNDS);
  const perByte = { unit: "bytes", peer: side("payload", [1]), ratio: "ours/peer" } as const;
  report({
    ...perByte,
    job: "Bytes that the log writes to disk, on the live mix",
    ours: side("dc-engine", log),
    target: { atMost: 1.3 },
    note: "counted at the device, so other programs' writes count too",
  });
  report({
    ...perByte,
    job: "Bytes that the log and SQLite write, on the live mix",
    ours: side("dc-engine", stored),
    note: `the store adds ${rounded(median(stored) - median(log))}`,
  });
}
