/** On a server: keeps the fetched files within their retention, and their share of the disk. */
import { join } from "node:path";
import type { IngestSettings } from "../../config/ingest.js";
import type { Config } from "../../config/model.js";
import { keepsAll, type Retention } from "../../plugins/api/options.js";
import { millisOf } from "../../record/record.js";
import { unlessMissing } from "../../storage/disk.js";
import { retainedBytesMax } from "../../storage/disk-share.js";
import type { FetchStore } from "../../storage/fetches.js";
import { fileBytes } from "../../storage/sqlite.js";
import type { Runtime } from "../runtime.js";

const SWEEP_MS = 60_000;

export class FetchRetention {
  readonly #store: FetchStore;
  readonly #retention: Retention;
  readonly #minFreeBytes: number;
  readonly #runtime: Runtime;
  #sweptMs = Number.NEGATIVE_INFINITY;

  constructor(store: FetchStore, { ingest, shipper }: Config, runtime: Runtime) {
    this.#store = store;
    this.#retention = (ingest as IngestSettings).fetches.retention;
    this.#minFreeBytes = shipper.min_free;
    this.#runtime = runtime;
  }

  get isDue(): boolean {
    const sinceMs = this.#runtime.clock.monotonicMs() - this.#sweptMs;
    return sinceMs >= Math.min(SWEEP_MS, this.#retention.max_age);
  }

  /** Makes a sweep due. */
  fileAdded(): void {
    this.#sweptMs = Number.NEGATIVE_INFINITY;
  }

  isOld(time: string | null): boolean {
    const ageMs = millisOf(this.#runtime.clock.wallNs()) - Date.parse(time ?? "");
    return ageMs > this.#retention.max_age;
  }

  /** Throws if the disk has no space for so many bytes, even after a sweep. */
  async makeSpace(bytes: number): Promise<void> {
    const fits = (): boolean =>
      this.#runtime.disk.freeBytes(this.#store.dir) - this.#minFreeBytes >= bytes;
    if (!fits()) await this.sweep(bytes);
    if (!fits()) throw new Error(`the server's disk has no space for ${bytes} bytes`);
  }

  async sweep(incomingBytes = 0): Promise<void> {
    this.#sweptMs = this.#runtime.clock.monotonicMs();
    await this.#removeParts();
    if (!keepsAll(this.#retention)) await this.#removeOldest(incomingBytes);
  }

  /** Removes what cancelled and failed fetches have left. */
  async #removeParts(): Promise<void> {
    const { disk } = this.#runtime;
    const store = this.#store;
    const names = (await unlessMissing(disk.list(store.dir))) ?? [];
    const parts = new Set(store.unfinished().map((fetch) => `${store.pathOf(fetch)}.part`));
    for (const path of names.map((name) => join(store.dir, name))) {
      if (path.endsWith(".mcap.part") && !parts.has(path)) await disk.remove(path);
    }
  }

  async #removeOldest(incomingBytes: number): Promise<void> {
    const { disk, log } = this.#runtime;
    const store = this.#store;
    const files = store.withFiles();
    if (files.length === 0) return;
    const sizes = files.map((fetch) => fileBytes(store.pathOf(fetch)));
    let total = sizes.reduce((sum, bytes) => sum + bytes, 0);
    const freeBytes = disk.freeBytes(store.dir) - incomingBytes;
    const share = retainedBytesMax(total, freeBytes, this.#minFreeBytes);
    const allowed = Math.min(this.#retention.max_size, share);
    for (const [index, fetch] of files.entries()) {
      // The newest file stays whatever its size, since someone has just asked for it.
      const isCrowded = total > allowed && index < files.length - 1;
      if (!isCrowded && !this.isOld(fetch.finished_at)) break;
      await disk.remove(store.pathOf(fetch));
      store.markRemoved(fetch.id);
      total -= sizes[index] ?? 0;
      log.info({ fetch: fetch.id }, `the retention has removed the file of fetch ${fetch.id}`);
    }
  }
}
