import { basename, dirname, join } from "node:path";
import type { CaptureEntry } from "../../config/captures.js";
import { CAPTURES_FOLDER } from "../../record/capture.js";
import { type Disk, makeDirDurably, unlessMissing, withFile } from "../../storage/disk.js";
import { diskShareBytes } from "../../storage/disk-share.js";
import { sleep } from "../../support/clock.js";
import { Mutex } from "../../support/mutex.js";
import type { BlackBoxDeps } from "./deps.js";
import { type Serials, uploadedKey } from "./trigger-store.js";

/**
 * A File that is being written leaves the log half of the space above `min_free`, up to this size.
 */
const RESERVE_BYTES_MAX: number = 16 * 1024 * 1024;

/**
 * The disk's other users free space within about a second. After this time, the reserve is halved.
 */
const RESERVE_WAIT_MS = 1500;

/** A write that has found no space for this long fails. */
const SPACE_WAIT_MS = 10_000;
const SPACE_POLL_MS = 100;

/** The newest File is removed only when the log has had no space for this long. */
const FULL_DISK_MS = 3000;

/** Bounds the removed ids in a Record, and the ranges of uploaded serials in the trigger store. */
const LISTED_MAX = 256;

interface StoredFile {
  readonly id: string;
  readonly serial: number;
  readonly bytes: number;
}

function withSerial(ranges: Serials, serial: number): Serials {
  const touching = ranges.filter(([from, to]) => from <= serial + 1 && to >= serial - 1).flat();
  const joined = [Math.min(serial, ...touching), Math.max(serial, ...touching)] as const;
  const before = ranges.filter(([, to]) => to < serial - 1);
  return [...before, joined, ...ranges.filter(([from]) => from > serial + 1)].slice(-LISTED_MAX);
}

const FILE_NAME = /^(.+-(\d{6,})-\d+T\d+Z-[0-9a-f]{8})\.mcap(\.part)?$/;

/** Such as `incident-000003-20240517T093000Z-9f2c41aa`. */
export function captureId(capture: string, serial: number, time: bigint, hash: string): string {
  const stamp = new Date(Number(time / 1_000_000n)).toISOString().replace(/[-:]|\.\d+/g, "");
  // A file's name has at most 255 bytes.
  const name = [...capture].slice(0, 48).join("");
  return `${name}-${String(serial).padStart(6, "0")}-${stamp}-${hash.slice(0, 8)}`;
}

/**
 * Keeps one capture's folder within `folder_size` and its share of the disk. Only files with a
 * capture's name are touched.
 */
export class CaptureDirectory {
  readonly dir: string;
  /**
   * A window is open, so space for its File is freed now: the window's Records need that space
   * first.
   */
  expectsFile = false;
  readonly #disk: Disk;
  readonly #entry: CaptureEntry;
  readonly #deps: BlackBoxDeps;
  readonly #mutex = new Mutex();
  /** Oldest first. Others may delete Files, so the folder is listed again before any removal. */
  #files: StoredFile[] | undefined;
  #partBytes = 0;
  #removed: string[] = [];
  #fullSinceMs: number | undefined;

  constructor(entry: CaptureEntry, deps: BlackBoxDeps) {
    this.#disk = deps.files.disk;
    this.#entry = entry;
    this.#deps = deps;
    this.dir = join(deps.files.dir, CAPTURES_FOLDER, entry.id);
  }

  pathOf(id: string): string {
    return join(this.dir, `${id}.mcap`);
  }

  partOf(id: string): string {
    return `${this.pathOf(id)}.part`;
  }

  /** Makes the folder, and removes the files that a crash has left half written. */
  async prepare(isWhole: (id: string) => boolean): Promise<void> {
    await makeDirDurably(this.#disk, this.dir);
    for (const { id, isPart } of await this.#list()) {
      if (isPart && !isWhole(id)) await this.#disk.remove(this.partOf(id));
    }
  }

  /**
   * Runs the writing of a File. `willWrite` frees space for each part: it removes older Files, and
   * then waits for the disk's other users to free space.
   */
  async writing<Value>(
    signal: AbortSignal,
    write: (willWrite: (position: number, bytes: number) => Promise<void>) => Promise<Value>,
  ): Promise<Value> {
    const { clock } = this.#deps.runtime;
    let reserve = Math.max(0, Math.min(this.#spareBytes() / 2, RESERVE_BYTES_MAX));
    const willWrite = async (position: number, bytes: number): Promise<void> => {
      const beganMs = clock.monotonicMs();
      this.#partBytes = position;
      for (let halvings = 1; ; await sleep(clock, SPACE_POLL_MS, signal)) {
        signal.throwIfAborted();
        await this.trim(bytes);
        const left = this.#spareBytes() - bytes;
        const waitedMs = clock.monotonicMs() - beganMs;
        if (left >= (waitedMs < SPACE_WAIT_MS ? reserve : 0)) break;
        if (waitedMs >= SPACE_WAIT_MS) {
          const { min_free } = this.#deps.config.shipper;
          throw new Error(`the disk is down to min_free (${min_free} bytes)`);
        }
        if (waitedMs < halvings * RESERVE_WAIT_MS) continue;
        reserve /= 2;
        halvings++;
      }
      this.#partBytes = position + bytes;
    };
    return write(willWrite).finally(() => {
      this.#partBytes = 0;
    });
  }

  /**
   * Gives a File its final name. The call can be repeated after a crash, even if the File has gone.
   */
  place(id: string): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      await unlessMissing(this.#disk.rename(this.partOf(id), this.pathOf(id)));
      this.#files = undefined;
      await this.#disk.syncDir(this.dir);
    });
  }

  /** Removes Files until the folder is within its limits, with `comingBytes` more to be written. */
  trim(comingBytes: number = 0): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      this.#files ??= await this.#measure();
      if (this.#excess(this.#files, comingBytes).length === 0) return;
      const files = await this.#measure();
      this.#files = undefined;
      for (const { file, cause } of this.#excess(files, comingBytes))
        await this.#remove(file, cause);
    });
  }

  /** The ids of the Files that were removed since the last call. */
  takeRemoved(): string[] {
    return this.#removed.splice(0);
  }

  /** The change goes to disk with the trigger store's next flush. */
  noteUploaded(path: string): void {
    const [, , serial] = FILE_NAME.exec(basename(path)) ?? [];
    if (serial === undefined || dirname(path) !== this.dir) return;
    const uploaded = withSerial(this.#uploaded, Number(serial));
    this.#deps.triggerStore.note({ [uploadedKey(this.#entry.id)]: uploaded });
  }

  get #uploaded(): Serials {
    return (this.#deps.triggerStore.entries.get(uploadedKey(this.#entry.id)) ?? []) as Serials;
  }

  #isUploaded({ serial }: StoredFile): boolean {
    return this.#uploaded.some(([from, to]) => from <= serial && serial <= to);
  }

  #spareBytes(): number {
    const { files, config } = this.#deps;
    return this.#disk.freeBytes(files.dir) - config.shipper.min_free;
  }

  #excess(
    files: readonly StoredFile[],
    comingBytes: number,
  ): { file: StoredFile; cause: string }[] {
    const { folder_size } = this.#entry;
    const { batchBytes, runtime } = this.#deps;
    const nowMs = runtime.clock.monotonicMs();
    const spare = this.#spareBytes();
    this.#fullSinceMs = spare < batchBytes ? (this.#fullSinceMs ?? nowMs) : undefined;
    let total = files.reduce((sum, { bytes }) => sum + bytes, this.#partBytes + comingBytes);
    const isWriting = this.#partBytes + comingBytes > 0;
    const newestBytes = files.at(-1)?.bytes ?? 0;
    const expectedBytes = this.expectsFile && !isWriting && total + spare > 0 ? newestBytes : 0;
    const limit = Math.min(folder_size, diskShareBytes(total, spare - comingBytes) - expectedBytes);
    if (total <= limit) return [];
    // The newest File is kept, or one large File would be removed as soon as it was written.
    const isLastResort = files.length === 1 && nowMs - (this.#fullSinceMs ?? nowMs) >= FULL_DISK_MS;
    const isIdle = !isWriting && expectedBytes === 0;
    const sparesNewest = isIdle && !isLastResort && newestBytes <= folder_size;
    const uploaded = files.filter((file) => this.#isUploaded(file));
    const others = (sparesNewest ? files.slice(0, -1) : files).filter(
      (file) => !this.#isUploaded(file),
    );
    return [...uploaded, ...others].flatMap((file) => {
      if (total <= limit) return [];
      const cause = total > folder_size ? "folder_size" : "min_free";
      total -= file.bytes;
      return [{ file, cause }];
    });
  }

  async #remove(file: StoredFile, cause: string): Promise<void> {
    const { triggerStore, runtime } = this.#deps;
    const isUploaded = this.#isUploaded(file);
    await this.#disk.remove(this.pathOf(file.id));
    this.#removed = [...this.#removed, file.id].slice(-LISTED_MAX);
    triggerStore.note(
      {},
      { faults: { [isUploaded ? "removed_uploaded" : `removed_${cause}`]: 1 } },
    );
    void triggerStore.flush();
    const message = `removed ${file.id} for ${cause}; it was ${isUploaded ? "" : "not "}uploaded`;
    runtime.log[isUploaded ? "info" : "warn"]({ capture: this.#entry.id }, message);
  }

  async #measure(): Promise<StoredFile[]> {
    const files: StoredFile[] = [];
    for (const { id, serial, isPart } of await this.#list()) {
      if (isPart) continue;
      const size = withFile(this.#disk.open(this.pathOf(id), "r"), (file) => file.size());
      const bytes = await unlessMissing(size);
      if (bytes !== undefined) files.push({ id, serial, bytes });
    }
    return files.sort((left, right) => left.serial - right.serial);
  }

  async #list(): Promise<{ id: string; serial: number; isPart: boolean }[]> {
    return ((await unlessMissing(this.#disk.list(this.dir))) ?? []).flatMap((name) => {
      const [, id, serial, part] = FILE_NAME.exec(name) ?? [];
      return id === undefined ? [] : [{ id, serial: Number(serial), isPart: part !== undefined }];
    });
  }
}
