import { setMaxListeners } from "node:events";
import type { CaptureEntry } from "../../config/captures.js";
import { RecordView } from "../../formats/record-view.js";
import { CAPTURES_SOURCE } from "../../record/capture.js";
import { type FileStatus, UPLOADER_SOURCE } from "../../record/files.js";
import { isLogged, type RoutedRecord } from "../../record/routed.js";
import { LATCHED_BYTES_MAX, Latched } from "../../storage/latched.js";
import { logFilesIn } from "../../storage/log/range.js";
import { sleep } from "../../support/clock.js";
import { within, withTimeout } from "../../support/deadline.js";
import { messageOf } from "../../support/errors.js";
import { LogLimiter } from "../../support/log-limiter.js";
import { Mutex } from "../../support/mutex.js";
import { Notifier } from "../../support/notifier.js";
import type { StageBatch, StageDeps } from "../bridge/stage.js";
import { Capture } from "./capture.js";
import type { BlackBoxDeps } from "./deps.js";
import { GRACE_MS, type Replay, type Span } from "./progress.js";
import { isWithin, RetentionPin } from "./retention.js";
import type { CaptureReports } from "./trigger-store.js";
import { type Trigger, TriggerStore } from "./trigger-store.js";
import type { OpenWindow } from "./window.js";

/** The pin advances this many times within the shortest `before`, but at most once a second. */
const SWEEPS_PER_WINDOW = 16;
const SWEEP_MS_MIN = 1000;

/** How often the folders are checked against the disk's free space. */
const TRIM_MS = 1000;

const ignore = (): void => undefined;

/** The captures of an engine, from its `configure` to its `cleanup`. */
export class Recorder {
  readonly captures: readonly Capture[];
  readonly deps: BlackBoxDeps;
  /** Notified when a window or a recording has advanced. */
  readonly changed = new Notifier();
  isClosed = false;
  readonly #replays = new Map<string, Replay>();
  /** The batches with Records for a capture, until they are on disk. */
  readonly #unstored = new Map<readonly RoutedRecord[], Promise<void>>();
  readonly #closing = new AbortController();
  #trimming: Promise<void> | undefined;
  readonly #latchWrites = new Mutex();
  readonly #sweepMs: number;
  /** Until this time, a trigger may need the Records that an earlier run pinned. */
  readonly #inheritedUntilMs: number;
  #sweep: { readonly timer: unknown } | undefined;

  private constructor(
    entries: readonly CaptureEntry[],
    shared: Omit<BlackBoxDeps, "stored" | "changed">,
  ) {
    const stored: BlackBoxDeps["stored"] = (span, waitMs) => this.#stored(span, waitMs);
    // Every window that waits for the log listens to this signal.
    setMaxListeners(0, this.#closing.signal);
    this.deps = { ...shared, stored, changed: () => this.changed.notify() };
    this.captures = entries.map((entry) => new Capture(entry, this.deps));
    const befores = entries.map(({ before }) => before);
    this.#sweepMs = Math.max(SWEEP_MS_MIN, Math.min(...befores) / SWEEPS_PER_WINDOW);
    this.#inheritedUntilMs = shared.runtime.clock.monotonicMs() + Math.max(...befores) + GRACE_MS;
  }

  static async open(deps: StageDeps, reports: CaptureReports): Promise<Recorder> {
    const { config, shipper, runtime } = deps;
    const files = logFilesIn(runtime.disk, config.shipper.data_dir);
    const recorder = new Recorder(config.captures?.entries ?? [], {
      ...deps,
      files,
      reports,
      writes: new Mutex(),
      triggerStore: new TriggerStore(
        shipper,
        await shipper.ask("positionsOf", { source: CAPTURES_SOURCE }),
      ),
      pin: await RetentionPin.open(shipper),
      latched: await Latched.read(files),
      losses: new LogLimiter(runtime.log, runtime.clock),
    });
    const { latched } = recorder.deps;
    if (latched.wasDamaged) {
      runtime.log.warn(
        {},
        `${latched.path} is damaged; its messages are kept when they come again`,
      );
    }
    recorder.#forgetRemoved();
    for (const { triggers } of recorder.captures) await triggers.check();
    recorder.#trimming = recorder.#keepTrimming();
    return recorder;
  }

  get windows(): OpenWindow[] {
    return this.captures.flatMap((capture) => capture.windows);
  }

  findRecordings(): void {
    for (const [source, { recorded, topics }] of this.deps.traits) {
      if (!recorded || this.#replays.has(source)) continue;
      const replay: Replay = { hasEnded: false };
      this.#replays.set(source, replay);
      for (const capture of this.captures) {
        if ([...topics].some(capture.keeps)) capture.progress.replays.set(source, replay);
      }
    }
  }

  beforeAppend(batch: StageBatch): Promise<void> | undefined {
    this.#noteLosses(batch);
    batch.afterAppend(({ resumed }) => {
      if (this.#isWriting) this.deps.shipper.flush();
      this.#noteHeldBack(batch.source, true);
      void resumed.then(() => this.#noteHeldBack(batch.source, false));
    });
    return batch.records.length > 0 ? this.#take(batch) : undefined;
  }

  afterLastBatch(source: string): void {
    const replay = this.#replays.get(source);
    if (replay) replay.hasEnded = true;
    this.review();
  }

  #noteHeldBack(source: string, isHeld: boolean): void {
    for (const { progress } of this.captures) progress.noteHeldBack(source, isHeld);
  }

  /** Notes the losses that a batch reports, even if the batch has no Records. */
  #noteLosses({ source, records, given }: StageBatch): void {
    const causes = (["overflow", "gaps"] as const).filter((cause) => given[cause]);
    for (const { progress, keeps } of this.captures) {
      progress.noteBatch(source, records, causes);
      for (const { record } of given.dead ?? []) {
        // These Records are as the plugin gave them, so they may be invalid.
        const isKept = typeof record?.channel?.topic === "string" && keeps(record.channel.topic);
        if (isKept && typeof record.time === "bigint") progress.noteDead(record.time);
      }
    }
  }

  /** Resolves when no File is being written. */
  written(): Promise<void> | undefined {
    if (!this.#isWriting) return undefined;
    return this.changed.until(() => !this.#isWriting, this.deps.deadline);
  }

  get #isWriting(): boolean {
    return this.windows.some(({ state }) => state === "writing");
  }

  /** Keeps the Records for the captures, and looks for triggers among them. */
  async #take(batch: StageBatch): Promise<void> {
    const { source, records } = batch;
    const replay = this.#replays.get(source);
    // A recording waits, so that it never runs ahead of the Files that are written from it.
    if (replay) await this.written();
    const nowMs = this.deps.runtime.clock.monotonicMs();
    const keeping = this.captures.filter((capture) => capture.keep(source, records, nowMs));
    if (keeping.length > 0) this.#trackUntilStored(batch);
    const waits: unknown[] = [this.#latch(records)];
    for (const capture of this.captures) {
      const candidates = records.filter(({ channel }) => capture.triggers.listensTo(channel.topic));
      await capture.triggers.find(candidates, (firing) => waits.push(capture.fire(firing).armed));
      capture.ring?.trimToSize();
      if (capture.ring?.isBehind) waits.push(capture.ring.spilled);
    }
    if (replay) [replay.evaluatedTime, replay.time] = [replay.time, records.at(-1)?.time];
    if (source === UPLOADER_SOURCE) this.#noteUploads(records);
    void this.deps.triggerStore.flush();
    this.review();
    this.#sweepSoon();
    await within(this.deps.deadline, Promise.all(waits));
  }

  review(): void {
    for (const window of this.windows) window.review();
    this.changed.notify();
  }

  async close(): Promise<void> {
    const { runtime, reports, writes, triggerStore, shipper, deadline } = this.deps;
    this.isClosed = true;
    this.#closing.abort();
    runtime.clock.clearTimeout(this.#sweep?.timer);
    for (const window of this.windows) window.send("stop");
    reports.clear();
    this.changed.notify();
    const spills = this.captures.map((capture) => capture.spilled());
    await within(deadline, this.#trimming);
    const left = [writes.runExclusive(async () => undefined), triggerStore.flush(), ...spills];
    shipper.flush();
    await within(deadline, Promise.all(left));
  }

  #trackUntilStored({ records, afterAppend }: StageBatch): void {
    const stored = new Promise<boolean>((resolve) => afterAppend((sent) => resolve(sent.stored)));
    const settle = (isStored: boolean): void => {
      this.#unstored.delete(records);
      if (isStored) return;
      for (const { progress, keeps } of this.captures) {
        const lost = records.filter(({ channel }) => isLogged(channel) && keeps(channel.topic));
        for (const record of lost) progress.noteDropped(record);
      }
    };
    this.#unstored.set(records, stored.then(settle));
  }

  async #stored(span: Span, waitMs: number): Promise<boolean> {
    const { shipper, runtime } = this.deps;
    const batches = [...this.#unstored].flatMap(([records, stored]) =>
      records.some((record) => isWithin(span, record)) ? [stored] : [],
    );
    if (batches.length === 0) return true;
    shipper.flush();
    const allStored = (): Promise<boolean> => Promise.all(batches).then(() => true);
    const isStored = await withTimeout(runtime.clock, waitMs, allStored, this.#closing.signal);
    return isStored === true;
  }

  #noteUploads(records: readonly RoutedRecord[]): void {
    for (const record of records) {
      const { outcome, local_path } = new RecordView(record).data as FileStatus;
      if (outcome !== "uploaded") continue;
      for (const { directory } of this.captures) directory.noteUploaded(local_path);
      void this.deps.triggerStore.flush();
    }
  }

  async #keepTrimming(): Promise<void> {
    const { runtime, losses } = this.deps;
    const { signal } = this.#closing;
    for (;;) {
      await sleep(runtime.clock, TRIM_MS, signal);
      if (signal.aborted) return;
      for (const { directory, windows } of this.captures) {
        directory.expectsFile = windows.some(({ state }) => state === "collecting");
        await directory.trim().catch((error) => {
          losses.warn(
            { cause: "disk" },
            `cannot make space in ${directory.dir}: ${messageOf(error)}`,
          );
        });
      }
    }
  }

  /** A latched message may never come again, so its batch waits until it is on disk. */
  #latch(records: readonly RoutedRecord[]): Promise<void> | undefined {
    const { latched, shipper, losses } = this.deps;
    const outcomes = records
      .filter(({ channel }) => this.captures.some(({ isLatched }) => isLatched(channel.topic)))
      .map((record) => latched.offer(record));
    if (outcomes.every((outcome) => outcome === "known")) return undefined;
    if (outcomes.includes("crowded")) {
      const limit = `${LATCHED_BYTES_MAX >> 20} MiB`;
      losses.warn({ cause: "latched" }, `some latched messages are not kept: they exceed ${limit}`);
    }
    const save = async (): Promise<void> => {
      const all = latched.records;
      for (const schema of new Set(all.map(({ channel }) => channel.schema))) {
        if (schema) await shipper.ask("storeSchema", { schema });
      }
      await latched.save(all);
    };
    return this.#latchWrites.runExclusive(save).catch((error) => {
      losses.warn({ cause: "disk" }, `cannot write ${latched.path}: ${messageOf(error)}`);
    });
  }

  #sweepSoon(): void {
    if (this.#sweep || this.isClosed) return;
    const { pin, runtime } = this.deps;
    const sweep = async (): Promise<void> => {
      const nowMs = runtime.clock.monotonicMs();
      const needed = this.captures.map((capture) => capture.release(nowMs));
      if (nowMs < this.#inheritedUntilMs) needed.push(0);
      // This fails only when the engine stops without its Shipper, and then the pin stays.
      await pin.keepFrom(Math.min(...needed)).catch(ignore);
      this.#sweep = undefined;
      if (needed.some(Number.isFinite)) this.#sweepSoon();
    };
    this.#sweep = { timer: runtime.clock.setTimeout(() => void sweep(), this.#sweepMs) };
  }

  #forgetRemoved(): void {
    const { triggerStore, runtime } = this.deps;
    for (const [key, value] of triggerStore.entries) {
      if (this.captures.some(({ entry }) => key.startsWith(`${entry.id}/`))) continue;
      const { id, cause } = value as Partial<Trigger>;
      if (cause) runtime.log.warn({}, `the trigger ${id} is dropped: its capture has been removed`);
      triggerStore.note({ [key]: null }, cause && { filtered: { removed: 1 } });
    }
    void triggerStore.flush();
  }
}
