import { join } from "node:path";
import { CAPTURES_FOLDER } from "../../record/capture.js";
import { type Disk, makeDirDurably, unlessMissing, withFile } from "../../storage/disk.js";

const FILE_NAME = /^(.+-(\d{6,})-\d+T\d+Z-[0-9a-f]{8})\.mcap(\.part)?$/;

/** Such as `incident-000003-20240517T093000Z-9f2c41aa`. */
export function captureId(capture: string, serial: number, time: bigint, hash: string): string {
  const stamp = new Date(Number(time / 1_000_000n)).toISOString().replace(/[-:]|\.\d+/g, "");
  // A file's name has at most 255 bytes.
  const name = [...capture].slice(0, 48).join("");
  return `${name}-${String(serial).padStart(6, "0")}-${stamp}-${hash.slice(0, 8)}`;
}

/** One capture's folder. It touches no file that it did not name. */
export class Shelf {
  readonly dir: string;
  readonly #disk: Disk;

  constructor(disk: Disk, dataDir: string, capture: string) {
    this.#disk = disk;
    this.dir = join(dataDir, CAPTURES_FOLDER, capture);
  }

  pathOf(id: string): string {
    return join(this.dir, `${id}.mcap`);
  }

  partOf(id: string): string {
    return `${this.pathOf(id)}.part`;
  }

  /** Makes the folder, without what a crash has left half written. */
  async prepare(isWhole: (id: string) => boolean): Promise<void> {
    await makeDirDurably(this.#disk, this.dir);
    for (const { id, isPart } of await this.#list()) {
      if (isPart && !isWhole(id)) await this.#disk.remove(this.partOf(id));
    }
  }

  /** The oldest Files that have to go, so that the rest take no more than this. */
  async excess(bytesMax: number): Promise<string[]> {
    const newestFirst = (await this.#list()).sort((left, right) => right.serial - left.serial);
    const ids: string[] = [];
    let total = 0;
    for (const { id, isPart } of newestFirst) {
      if (isPart) continue;
      const size = withFile(this.#disk.open(this.pathOf(id), "r"), (file) => file.size());
      total += (await unlessMissing(size)) ?? 0;
      if (total > bytesMax) ids.unshift(id);
    }
    return ids;
  }

  /** Gives a File its name. It can be repeated after a crash, even if the File has gone since. */
  async place(id: string, displaced: readonly string[]): Promise<void> {
    for (const old of displaced) await this.#disk.remove(this.pathOf(old));
    await unlessMissing(this.#disk.rename(this.partOf(id), this.pathOf(id)));
    await this.#disk.syncDir(this.dir);
  }

  async #list(): Promise<{ id: string; serial: number; isPart: boolean }[]> {
    return (await this.#disk.list(this.dir)).flatMap((name) => {
      const [, id, serial, part] = FILE_NAME.exec(name) ?? [];
      return id === undefined ? [] : [{ id, serial: Number(serial), isPart: part !== undefined }];
    });
  }
}
