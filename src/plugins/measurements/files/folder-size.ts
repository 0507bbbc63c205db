/** How much space the Measurements' Files take, without a walk of the folder for each new File. */
import { lstat, opendir, stat, statfs } from "node:fs/promises";
import { extname, join } from "node:path";

/** A user may save into a folder that has other things in it. */
const EXTENSIONS = [".jpg", ".pgm", ".png", ".yaml"];

/** A walk is followed by a pause this many times as long. */
const REST_FACTOR = 20;

/** What cannot be read, or goes meanwhile, counts as nothing. */
async function bytesBelow(dir: string, device: number): Promise<number> {
  let bytes = 0;
  for await (const entry of await opendir(dir).catch(() => [])) {
    if (!entry.isDirectory() && !EXTENSIONS.includes(extname(entry.name))) continue;
    const path = join(dir, entry.name);
    const stats = await lstat(path).catch(() => undefined);
    if (stats?.dev !== device) continue;
    bytes += stats.isDirectory() ? await bytesBelow(path, device) : stats.size;
  }
  return bytes;
}

export class FolderSize {
  static readonly #byFolder = new Map<string, FolderSize>();
  readonly #dir: string;
  /** An upper bound: between walks, new Files are added, but deleted Files are not subtracted. */
  #bytes: number | undefined;
  #walking: Promise<void> | undefined;
  #restUntilMs = 0;

  private constructor(dir: string) {
    this.#dir = dir;
  }

  /** Measurements that save into one folder share its count. */
  static of(dir: string): FolderSize {
    const size = FolderSize.#byFolder.get(dir) ?? new FolderSize(dir);
    FolderSize.#byFolder.set(dir, size);
    return size;
  }

  add(bytes: number): void {
    this.#bytes = (this.#bytes ?? 0) + bytes;
  }

  /** Walks the folder only when the upper bound does not fit. At first, that is all of its disk. */
  async fits(isWithin: (bytes: number) => boolean): Promise<boolean> {
    this.#bytes ??= await statfs(this.#dir).then(
      ({ blocks, bfree, bsize }) => (blocks - bfree) * bsize,
      () => 0,
    );
    if (!isWithin(this.#bytes) && performance.now() >= this.#restUntilMs) {
      this.#walking ??= this.#walk().finally(() => {
        this.#walking = undefined;
      });
      await this.#walking;
    }
    return isWithin(this.#bytes);
  }

  async #walk(): Promise<void> {
    const beganMs = performance.now();
    this.#bytes = await bytesBelow(this.#dir, (await stat(this.#dir)).dev);
    const endedMs = performance.now();
    this.#restUntilMs = endedMs + REST_FACTOR * (endedMs - beganMs);
  }
}
