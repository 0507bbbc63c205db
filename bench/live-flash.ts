/** What the live mix writes to disk, beside its payload: the log alone, and with SQLite. Linux only. */
import { execFileSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { Rig, stop, totalsOf } from "./live-rig.js";
import { interleave, median, report, rounded, side, type Target } from "./measure.js";
import { bytesWrittenBy, CLI } from "./processes.js";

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
interface Written {
  readonly byEngine: number;
  readonly atDevice: number;
}

function writtenWith(kind: string): Promise<Written> {
  return Rig.use(async (rig) => {
    const engine = await rig.engine("flash", kind);
    const [deviceBefore, atStart] = [bytesWrittenUnder(rig.dir), bytesWrittenBy(engine.child.pid)];
    const [published, payloadBytes = 0] = await totalsOf(await rig.python("mix", ROUND_SECONDS));
    const withoutEngine = bytesWrittenBy(process.pid);
    await stop(engine);
    const byEngine = (bytesWrittenBy(process.pid) - withoutEngine - atStart) / payloadBytes;
    const atDevice = (bytesWrittenUnder(rig.dir) - deviceBefore) / payloadBytes;
    const args = [CLI, "status", "--json", "--data-dir", dirname(engine.store)];
    const status = JSON.parse(execFileSync(process.execPath, args).toString());
    const { delivered } = status.destinations.local;
    if (delivered !== published) throw new Error(`${delivered} of ${published} were delivered`);
    return { byEngine, atDevice };
  });
}

function reportWritten(job: string, rounds: readonly Written[], target?: Target): void {
  const atDevice = rounded(median(rounds.map((round) => round.atDevice)));
  const byEngine = rounds.map((round) => round.byEngine);
  report({
    job,
    unit: "bytes",
    ours: side("dc-engine", byEngine),
    peer: side("payload", [1]),
    ratio: "ours/peer",
    target,
    note: `${atDevice} at the device, with the file system's own writes and other programs'`,
  });
}

export async function run(): Promise<void> {
  // The console Destination reads the log as any other does, and writes to a pipe.
  const tasks = ["console", "sqlite"].map((kind) => () => writtenWith(kind));
  const [log = [], stored = []] = await interleave(tasks, ROUNDS);
  reportWritten("Bytes that the log writes to disk, on the live mix", log, { atMost: 1.3 });
  reportWritten("Bytes that the log and SQLite write, on the live mix", stored);
}
