/** One file of the bag. It has `.part` after its name until it is finished. */
import { dirname, join } from "node:path";
import { InputFile } from "../../../formats/recordings/input-file.js";
import { reindex } from "../../../formats/recordings/mcap/reindex.js";
import { RecordWriter } from "../../../formats/recordings/mcap/writer.js";
import { type DiskFile, systemDisk, withFile } from "../../../storage/disk.js";

export const PART_ENDING = ".part";

/** In a split's metadata: when it was finished, by the data folder's clock, which never jumps. */
export const FINISHED_KEY = "finished_at_folder_age_ms";

const NAME = /^(\d{6,15})_\d{8}T\d{6}Z\.mcap$/;

/** Undefined for a name that is not a finished split's. */
export function splitNumberOf(name: string): number | undefined {
  const [, digits] = NAME.exec(name) ?? [];
  return digits === undefined ? undefined : Number(digits);
}

/** Such as `000017_20260131T120000Z.mcap`. The number gives the order, since clocks can be wrong. */
function splitName(number: number, firstTime: bigint): string {
  const stamp = new Date(Number(firstTime / 1_000_000n)).toISOString().replace(/[-:]|\.\d+/g, "");
  return `${String(number).padStart(6, "0")}_${stamp}.mcap`;
}

function finishedAt(ageMs: number): Record<string, string> {
  return { [FINISHED_KEY]: String(Math.round(ageMs)) };
}

/** Gives a part its final name, which offers it to readers and to the Uploader. */
export async function publishPart(part: string): Promise<void> {
  await systemDisk.rename(part, part.slice(0, -PART_ENDING.length));
  await systemDisk.syncDir(dirname(part));
}

/** Ends a part that a crash has left, after its first `bytes`. Throws `DamageError`. */
export async function endPart(part: string, bytes: number, ageMs: number): Promise<void> {
  await withFile(systemDisk.open(part, "r+"), async (file) => {
    const kept = Math.min(bytes, await file.size());
    await file.truncate(kept);
    const input = new InputFile(part, kept);
    const index = await reindex(input).finally(() => input.close());
    await file.write(kept, index.ending(kept, finishedAt(ageMs)));
    await file.sync();
  });
}

export class OpenSplit {
  readonly number: number;
  readonly part: string;
  readonly firstTime: bigint;
  readonly writer: RecordWriter;
  readonly #file: DiskFile;
  readonly #inode: bigint | undefined;
  #isClosed = false;

  private constructor(
    number: number,
    part: string,
    time: bigint,
    file: DiskFile,
    writer: RecordWriter,
  ) {
    this.number = number;
    this.part = part;
    this.firstTime = time;
    this.writer = writer;
    this.#file = file;
    this.#inode = systemDisk.stat(part)?.ino;
  }

  static async create(dir: string, number: number, firstTime: bigint): Promise<OpenSplit> {
    const part = join(dir, splitName(number, firstTime) + PART_ENDING);
    const file = await systemDisk.open(part, "w");
    try {
      await systemDisk.syncDir(dir);
      return new OpenSplit(number, part, firstTime, file, await RecordWriter.start(file));
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  /** Throws if the file has been deleted or moved, since no one would find what was written. */
  async sync(): Promise<void> {
    await this.writer.flush();
    await this.#syncInPlace();
  }

  /** Writes the indexes, durably. */
  async end(ageMs: number): Promise<void> {
    await this.writer.end(finishedAt(ageMs));
    await this.#syncInPlace();
    await this.close();
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    await this.#file.close();
  }

  async #syncInPlace(): Promise<void> {
    await this.#file.sync();
    if (systemDisk.stat(this.part)?.ino !== this.#inode) throw new Error(`${this.part} is gone`);
  }
}
