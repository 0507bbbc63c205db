/** Windows of this data folder's own history. Each is written in turn, and kept a while for download. */
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { exportLog } from "../../actors/black-box/export.js";
import { newFetch } from "../../actors/link/fetch-requests.js";
import { contentsOf } from "../../actors/link/fetch-window.js";
import { type Ask, askEngine } from "../../actors/requests.js";
import type { Runtime } from "../../actors/runtime.js";
import type { Config } from "../../config/model.js";
import { parseTime } from "../../formats/recordings/selection.js";
import { isoTime } from "../../record/alert.js";
import { isFinished } from "../../record/fetch.js";
import { millisOf } from "../../record/record.js";
import { makeDirDurably, unlessMissing } from "../../storage/disk.js";
import { sleep } from "../../support/clock.js";
import { messageOf } from "../../support/errors.js";
import { Mutex } from "../../support/mutex.js";
import type { Export, FetchBody } from "../api.js";
import { HttpError } from "../http/reply.js";
import type { CaptureFile } from "./capture-file.js";
import { numberOf } from "./refusals.js";

/** In the data folder. */
const EXPORTS_FOLDER = "exports";

/** A robot's disk is for its history, so few exports are kept, and not for long. */
const EXPORTS_MAX = 8;
const KEPT_MS = 3_600_000;
const BYTES_MAX: number = 2 ** 30;

/** Stands for `min_free`, which a data folder does not keep. */
const MIN_FREE_BYTES: number = 64 * 2 ** 20;

/** An engine that does not answer must not keep its data from being read. */
const ASK_MS = 2000;

interface ExportDeps {
  readonly dataDir: string;
  readonly config?: Config;
  readonly runtime: Runtime;
}

interface Job {
  shown: Export;
  readonly path: string;
  /** Ends the writing, or the keeping of the file. */
  readonly stop: AbortController;
  /** Resolves when the file is gone. */
  ended?: Promise<void>;
}

export class ExportsView {
  readonly #deps: ExportDeps;
  readonly #dir: string;
  readonly #writing = new Mutex();
  /** Newest first. */
  #jobs: Job[] = [];
  #lastId = 0;

  constructor(deps: ExportDeps) {
    this.#deps = deps;
    this.#dir = join(deps.dataDir, EXPORTS_FOLDER);
    void this.#writing.runExclusive(() => this.#removeLeftovers()).catch(() => undefined);
  }

  list(robot?: string): { exports: Export[] } {
    const all = this.#jobs.map(({ shown }) => shown);
    return { exports: all.filter(({ robot_id }) => robot_id === (robot ?? robot_id)) };
  }

  /** Throws a `ConfigError` for a window that is none. */
  add({ robot_id, ...window }: FetchBody, origins: readonly string[]): Export {
    const request = newFetch(robot_id, window);
    if (origins.length === 0)
      throw new HttpError(404, `this data folder's history has nothing of ${robot_id}`);
    if (this.#jobs.length >= EXPORTS_MAX) this.#removeOldest();
    const id = ++this.#lastId;
    const name = `${robot_id.replace(/[^\w-]/g, "_").slice(0, 64)}-${id}-${randomBytes(8).toString("hex")}`;
    const shown: Export = {
      ...{ id, ...request, state: "preparing", requested_at: this.#now(), share: 0 },
      ...{ finished_at: null, alert_id: null, bytes: null, sha256: null, contents: null },
      ...{ received_bytes: 0, path: null, error: null },
    };
    const job: Job = { shown, path: join(this.#dir, `${name}.mcap`), stop: new AbortController() };
    job.ended = this.#run(job, origins);
    this.#jobs.unshift(job);
    return shown;
  }

  cancel(id: string): Export {
    const job = this.#job(id);
    if (isFinished(job.shown))
      throw new HttpError(409, `cannot cancel export ${id}: it is ${job.shown.state}`);
    this.#finish(job, { state: "cancelled" });
    job.stop.abort();
    return job.shown;
  }

  file(id: string): CaptureFile {
    const { path, bytes } = this.#job(id).shown;
    if (path === null || bytes === null) throw new HttpError(404, `export ${id} has no file`);
    return { path, bytes };
  }

  /** Removes every file. */
  async close(): Promise<void> {
    for (const { stop } of this.#jobs) stop.abort();
    await Promise.all(this.#jobs.map(({ ended }) => ended));
  }

  #job(id: string): Job {
    const number = numberOf(id, "export");
    const job = this.#jobs.find(({ shown }) => shown.id === number);
    if (!job) throw new HttpError(404, `there is no export ${id}`);
    return job;
  }

  #removeOldest(): void {
    const oldest = this.#jobs.findLast(({ shown }) => isFinished(shown));
    if (!oldest)
      throw new HttpError(409, "there are too many unfinished exports; cancel one, or wait");
    oldest.stop.abort();
    this.#jobs = this.#jobs.filter((job) => job !== oldest);
  }

  /** Those of a console that was killed. A newer file may be another console's. */
  async #removeLeftovers(): Promise<void> {
    const { disk, clock } = this.#deps.runtime;
    for (const name of (await unlessMissing(disk.list(this.#dir))) ?? []) {
      const path = join(this.#dir, name);
      const ageMs = millisOf(clock.wallNs() - (disk.stat(path)?.mtimeNs ?? 0n));
      if (ageMs > KEPT_MS && /-[0-9a-f]{16}\.mcap(\.part)?$/.test(name)) await disk.remove(path);
    }
  }

  async #run(job: Job, origins: readonly string[]): Promise<void> {
    const { disk, clock } = this.#deps.runtime;
    try {
      await this.#writing.runExclusive(() => this.#write(job, origins));
      await sleep(clock, KEPT_MS, job.stop.signal);
    } catch (error) {
      this.#finish(job, { state: "failed", error: messageOf(error) });
    }
    job.shown = { ...job.shown, path: null };
    for (const path of [job.path, `${job.path}.part`])
      await disk.remove(path).catch(() => undefined);
  }

  async #write(job: Job, origins: readonly string[]): Promise<void> {
    const { runtime, dataDir, config } = this.#deps;
    const { path, shown, stop } = job;
    stop.signal.throwIfAborted();
    await this.#removeLeftovers();
    await makeDirDurably(runtime.disk, this.#dir);
    const ask: Ask<"pinHistory" | "unpinHistory"> = async (name, args) =>
      (await askEngine(dataDir, name, args, AbortSignal.timeout(ASK_MS)))?.result as never;
    const willWrite = async (position: number, bytes: number): Promise<void> => {
      const spareBytes =
        runtime.disk.freeBytes(this.#dir) - (config?.shipper.min_free ?? MIN_FREE_BYTES);
      if (position + bytes <= BYTES_MAX && bytes <= spareBytes) return;
      const cause =
        bytes > spareBytes ? "the disk has no space for the window" : "the window is over 1 GiB";
      throw new Error(`${cause}; ask for less, or use dc-engine export`);
    };
    const exported = await exportLog(runtime, dataDir, {
      ...{ path, origins, ask, willWrite, signal: stop.signal, topics: shown.topics ?? undefined },
      ...{ start: parseTime(shown.start) as bigint, end: parseTime(shown.end) as bigint },
      progress(share) {
        job.shown = { ...job.shown, share };
      },
    });
    // A robot need not have Records under each of its origins.
    const unmatched = exported.unmatched.filter((name) => !origins.includes(name));
    const { bytes } = exported;
    const contents = contentsOf({ ...exported, unmatched });
    this.#finish(job, { state: "done", share: 1, bytes, received_bytes: bytes, contents, path });
  }

  #finish(job: Job, changes: Partial<Export>): void {
    if (!isFinished(job.shown)) job.shown = { ...job.shown, ...changes, finished_at: this.#now() };
  }

  #now(): string {
    return isoTime(this.#deps.runtime.clock.wallNs());
  }
}
