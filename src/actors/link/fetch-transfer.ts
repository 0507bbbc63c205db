/** On a server: brings one fetch's file from a robot, from wherever an earlier attempt got to. */
import { clamp } from "../../protocols/forward/link-meter.js";
import { type DiskFile, sha256Of, withFile } from "../../storage/disk.js";
import type { AnsweredBy, Ask } from "../requests.js";
import type { Runtime } from "../runtime.js";
import { READ_BYTES_MAX } from "./messages.js";

/** With this many reads on their way, the link stays full through a round trip of seconds. */
const READS_AHEAD = 16;

/** A read is stored when all of it has come, so it should take about this long. */
const READ_MS = 250;
const READ_BYTES_MIN = 4096;

/** After a power cut, at most so much of the file may be wrong. Its hash then starts it again. */
const SYNC_BYTES: number = 4 * 1024 * 1024;

export interface Transfer {
  readonly ask: Ask<AnsweredBy<"robot">>;
  readonly key: string;
  readonly bytes: number;
  readonly sha256: string;
  /** The part that has come so far. */
  readonly path: string;
  readonly signal: AbortSignal;
}

async function fill({ clock }: Runtime, file: DiskFile, transfer: Transfer): Promise<void> {
  const { ask, key, bytes, signal } = transfer;
  const first = await file.size();
  const beganMs = clock.monotonicMs();
  const reads: { readonly length: number; readonly data: Promise<Uint8Array> }[] = [];
  let [asked, written, synced, readBytes] = [first, first, first, READ_BYTES_MIN];
  while (written < bytes) {
    while (asked < bytes && reads.length < READS_AHEAD) {
      const length = Math.min(readBytes, bytes - asked);
      const data = ask("readFetch", { key, offset: asked, length }, signal);
      // When one read fails, the others are not awaited.
      data.catch(() => undefined);
      reads.push({ length, data });
      asked += length;
    }
    const { length, data } = reads.shift() as (typeof reads)[number];
    const part = await data;
    if (part.length !== length) throw new Error(`the robot sent ${part.length} of ${length} bytes`);
    await file.write(written, part);
    written += length;
    const fitting = ((written - first) * READ_MS) / (clock.monotonicMs() - beganMs + 1);
    // The first bytes of a slow link can come in a burst.
    const wanted = Math.min(fitting, (written - first) / 8);
    readBytes = Math.round(clamp(wanted, READ_BYTES_MIN, READ_BYTES_MAX));
    if (written - synced < SYNC_BYTES) continue;
    await file.sync();
    synced = written;
  }
  await file.sync();
}

/** Resolves to whether the whole file is there and durable. One that is wrong is removed. */
export async function transferFile(runtime: Runtime, transfer: Transfer): Promise<boolean> {
  const { disk } = runtime;
  const { path } = transfer;
  await withFile(disk.open(path, disk.stat(path) ? "r+" : "w"), (file) =>
    fill(runtime, file, transfer),
  );
  if ((await sha256Of(disk, path)) === transfer.sha256) return true;
  await disk.remove(path);
  return false;
}
