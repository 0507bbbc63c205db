/** Tells from a recorder's files whether the recorder has finished them. */
import { basename } from "node:path";
import { FRAME_BYTES, MCAP_MAGIC, Opcode } from "../../../formats/recordings/mcap/records.js";
import { systemDisk, withFile } from "../../../storage/disk.js";

/** A killed recorder's newest messages are in the journal. */
const RECORDING = /\.(mcap|db3|db3-wal|db3-journal)$/i;
const SPLIT = /^(.*)_(\d+)\.(?:mcap|db3)(?:\.\w+)?$/i;

const FOOTER_FIELD_BYTES = 20;
const TAIL_BYTES: number = FRAME_BYTES + FOOTER_FIELD_BYTES + MCAP_MAGIC.length;

/** Describes one folder. */
export interface Bag {
  /** rosbag2 writes `metadata.yaml` when it stops. */
  readonly isClosed: boolean;
  /** By the name before the number. */
  readonly lastSplits: ReadonlyMap<string, number>;
}

export function bagOf(names: readonly string[]): Bag {
  const lastSplits = new Map<string, number>();
  for (const name of names) {
    const [, stem = "", index] = SPLIT.exec(name) ?? [];
    if (index) lastSplits.set(stem, Math.max(lastSplits.get(stem) ?? 0, Number(index)));
  }
  return { isClosed: names.includes("metadata.yaml"), lastSplits };
}

/** Whether the file is a recording that may still get messages, judged by the names beside it. */
export function isLeftOpen(path: string, { isClosed, lastSplits }: Bag): boolean {
  if (isClosed || !RECORDING.test(path)) return false;
  const [, stem = "", index] = SPLIT.exec(basename(path)) ?? [];
  return !index || Number(index) === lastSplits.get(stem);
}

export async function hasMcapFooter(path: string, size: number): Promise<boolean> {
  if (!/\.mcap$/i.test(path) || size < MCAP_MAGIC.length + TAIL_BYTES) return false;
  const tail = await withFile(systemDisk.open(path, "r"), (file) =>
    file.read(size - TAIL_BYTES, TAIL_BYTES),
  );
  return (
    tail.subarray(TAIL_BYTES - MCAP_MAGIC.length).equals(MCAP_MAGIC) &&
    tail[0] === Opcode.footer &&
    tail.readBigUInt64LE(1) === BigInt(FOOTER_FIELD_BYTES)
  );
}
