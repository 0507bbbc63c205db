/**
 * Keeps the history within `max_size`, `max_age` and its share of the disk, and its index up to date.
 *
 * The history's size is that of the segments which nothing else needs. A segment that waits for a
 * Destination, or that a capture holds, is counted once those are done with it.
 */
import type { HistorySettings } from "../../../config/history.js";
import type { ShipperSettings } from "../../../config/shipper.js";
import { TIME_MAX } from "../../../formats/recordings/recording.js";
import type { RemovalCause } from "../../../record/history.js";
import { diskCheckMs, retainedBytesMax } from "../../../storage/disk-share.js";
import type { FolderWriter } from "../../../storage/folder-writer.js";
import { type IndexedSegment, LogContents } from "../../../storage/history/contents.js";
import {
  afterRemovals,
  isPinned,
  nextToGo,
  type Removal,
} from "../../../storage/history/eviction.js";
import { HISTORY_LATCHED_FILE, Latched } from "../../../storage/latched.js";
import { type HistoryState, type Pin, withLimits } from "../../../storage/ledger/history-state.js";
import type { Lane, Segment } from "../../../storage/log/lane.js";
import { LogLimiter } from "../../../support/log-limiter.js";
import { Mutex } from "../../../support/mutex.js";
import { OutageLog } from "../../../support/outage-log.js";
import type { Runtime } from "../../runtime.js";

/** Several lanes are being written at a time, and all their segments are a small part of the quota. */
const SEGMENTS_PER_QUOTA = 32;
const SEGMENT_BYTES_MIN = 4096;

/** A segment goes when its newest Record is too old, so it must not span much of `max_age`. */
const SEGMENTS_PER_MAX_AGE = 16;
const SEGMENT_MS_MAX = 3_600_000;

const TRIM_MS = 1000;

/** Pins come from outside, and the checkpoint has them. */
const PINS_MAX = 256;

function sizeOf({ start, end }: Segment): number {
  return end - start;
}

export class HistoryQuota {
  readonly #writer: FolderWriter;
  readonly #settings: Pick<ShipperSettings, "min_free">;
  readonly #runtime: Runtime;
  readonly #outage: OutageLog;
  readonly #losses: LogLimiter;
  readonly #mutex = new Mutex();
  /** By lane: the bytes of the finished segments that only the history kept at the last look. */
  #finishedBytes = new Map<Lane, number>();
  #latched: Latched | undefined;
  #isLatchedSaved = true;
  #writtenBytes = 0;
  #timer: { readonly handle: unknown; readonly dueMs: number } | undefined;
  #isRunning = false;

  constructor(writer: FolderWriter, settings: Pick<ShipperSettings, "min_free">, runtime: Runtime) {
    this.#writer = writer;
    this.#settings = settings;
    this.#runtime = runtime;
    this.#outage = new OutageLog(runtime.log, runtime.clock, "keep up the history");
    this.#losses = new LogLimiter(runtime.log, runtime.clock);
  }

  get #state(): HistoryState | undefined {
    return this.#writer.ledger.history;
  }

  /** At least this much of the lane, or of all lanes, would be given up for a backlog. */
  reclaimableBytes(lane?: Lane): number {
    if (lane) return this.#finishedBytes.get(lane) ?? 0;
    return [...this.#finishedBytes.values()].reduce((sum, bytes) => sum + bytes, 0);
  }

  get segmentBytes(): number {
    const { maxBytes = Number.POSITIVE_INFINITY } = this.#state ?? {};
    return Math.max(SEGMENT_BYTES_MIN, maxBytes / SEGMENTS_PER_QUOTA);
  }

  /** Whether the lane's next commit should start a segment, since the present one is old. */
  hasAged({ activeSegment }: Lane): boolean {
    const { folder } = this.#writer;
    const summary = activeSegment && folder.index.of(activeSegment);
    if (!this.#state || !summary?.isKept) return false;
    const spanMs = Math.min(SEGMENT_MS_MAX, this.#state.maxAgeMs / SEGMENTS_PER_MAX_AGE);
    return folder.moment().ageMs - summary.agesMs[0] >= spanMs;
  }

  start(): void {
    this.#isRunning = true;
    this.#count();
    this.#trimIn(0);
  }

  /** For a reload. Resolves once the limits are on disk. */
  setLimits(limits: HistorySettings): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      const [before, after] = [this.#state, withLimits(this.#state, limits)];
      if (before?.maxBytes === after.maxBytes && before.maxAgeMs === after.maxAgeMs) return;
      this.#writer.ledger.history = after;
      this.#trimIn(0);
      await this.#writer.checkpoint();
    });
  }

  /** Call it after each commit. */
  wrote(bytes: number): void {
    this.#writtenBytes += bytes;
    this.#trimIn(this.#writtenBytes > this.segmentBytes / 2 ? 0 : TRIM_MS);
  }

  async close(): Promise<void> {
    this.#isRunning = false;
    this.#runtime.clock.clearTimeout(this.#timer?.handle);
    await this.#trim();
  }

  /** Gives up segments for Records that find the disk at `min_free`. False if that would not do. */
  makeSpace(missingBytes: number): Promise<boolean> {
    return this.#mutex.runExclusive(async () => {
      const own = this.#ownBytes();
      if (own === 0 || own < missingBytes) return false;
      for (const [, segment] of this.#own()) await this.#writer.folder.index.complete(segment);
      return this.#shrinkTo({ max_size: Number.POSITIVE_INFINITY, min_free: own - missingBytes });
    });
  }

  /** Gives up all of it that no backlog and no capture needs, and resolves to how many Records. */
  forget(): Promise<number> {
    return this.#mutex.runExclusive(async () => {
      const writer = this.#writer;
      await LogContents.read(writer.folder);
      for (const lane of writer.ledger.lanes) await writer.seal(lane);
      const contents = new LogContents(writer.folder);
      const removals = this.#ownOf(contents).map((of) => ({ of, cause: "forgotten" as const }));
      await this.#remove(removals, contents);
      await writer.folder.platform.disk.remove((await this.#latchedStore()).path);
      this.#latched = undefined;
      const entries = removals.flatMap(({ of }) => of.topics.filter(({ kept }) => kept));
      return entries.reduce((sum, { records }) => sum + records, 0);
    });
  }

  /** Without a pin, takes the one of that name away. Resolves once no removal can take its window. */
  pin(id: string, pin: Pin | undefined): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      const { ledger } = this.#writer;
      if (!ledger.history) return;
      const pins = this.#pins();
      if (pin) pins.set(id, pin);
      else pins.delete(id);
      if (pins.size > PINS_MAX) throw new Error(`the history has ${PINS_MAX} pins already`);
      ledger.history = { ...ledger.history, pins: Object.fromEntries(pins) };
      await this.#writer.checkpoint();
      this.#trimIn(0);
    });
  }

  #pins(): Map<string, Pin> {
    const { ageMs } = this.#writer.folder.moment();
    return new Map(Object.entries(this.#state?.pins ?? {}).filter(([, p]) => p.untilAgeMs > ageMs));
  }

  #trimIn(delayMs: number): void {
    const { clock } = this.#runtime;
    const dueMs = clock.monotonicMs() + delayMs;
    if (!this.#isRunning || !this.#state || (this.#timer && this.#timer.dueMs <= dueMs)) return;
    clock.clearTimeout(this.#timer?.handle);
    this.#timer = { dueMs, handle: clock.setTimeout(() => void this.#trim(), delayMs) };
  }

  #trim(): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      this.#timer = undefined;
      this.#writtenBytes = 0;
      if (!this.#state) return;
      try {
        this.#trimIn(await this.#trimOnce(this.#state));
        this.#outage.worked();
      } catch (error) {
        this.#outage.failed(error);
        this.#trimIn(TRIM_MS);
      }
    });
  }

  /** Resolves to the time until the next is due. */
  async #trimOnce({ maxBytes, maxAgeMs }: HistoryState): Promise<number> {
    const writer = this.#writer;
    const { index, platform, dir } = writer.folder;
    // One segment a lane at a time, so that a lost index does not keep the limits from holding.
    const unread = writer.ledger.lanes.flatMap(
      (lane) => lane.segments.find((one) => sizeOf(one) > 0 && !index.wholeOf(one)) ?? [],
    );
    if (this.#isRunning) for (const segment of unread) await index.complete(segment);
    const [own, freeBytes] = [this.#ownBytes(), platform.disk.freeBytes(dir)];
    const share = retainedBytesMax(own, freeBytes, this.#settings.min_free);
    // What is written until the next look must fit too.
    const limit = maxBytes - this.segmentBytes;
    const oldMs = writer.folder.moment().ageMs - maxAgeMs;
    const isOld = ([, one]: [Lane, Segment]): boolean =>
      (index.wholeOf(one)?.agesMs[1] ?? oldMs) < oldMs;
    if (own > Math.min(limit, share) || this.#own().some(isOld)) {
      await this.#shrinkTo({ max_size: limit, min_free: share }, oldMs);
    }
    this.#count();
    await writer.saveIndex();
    await this.#saveLatched();
    if (unread.length > 0) return 0;
    const idleMs = diskCheckMs(freeBytes - this.#settings.min_free);
    return Math.min(idleMs, Math.max(TRIM_MS, maxAgeMs / SEGMENTS_PER_MAX_AGE));
  }

  #own(): [Lane, Segment][] {
    return this.#writer.ledger.lanes.flatMap((lane) =>
      this.#writer.onlyKept(lane).map((segment): [Lane, Segment] => [lane, segment]),
    );
  }

  #ownBytes(): number {
    return this.#own().reduce((bytes, [, segment]) => bytes + sizeOf(segment), 0);
  }

  #ownOf({ segments }: LogContents): IndexedSegment[] {
    const own = new Set(this.#own().map(([, segment]) => segment));
    return segments.filter(
      ({ segment, summary }) => own.has(segment) && summary.end === segment.end,
    );
  }

  #count(): void {
    this.#finishedBytes = new Map();
    for (const [lane, segment] of this.#own()) {
      if (segment === lane.activeSegment) continue;
      this.#finishedBytes.set(lane, this.reclaimableBytes(lane) + sizeOf(segment));
    }
  }

  /** Resolves to whether anything went. */
  async #shrinkTo(
    limits: Record<"max_size" | "min_free", number>,
    oldMs: number = Number.NEGATIVE_INFINITY,
  ): Promise<boolean> {
    for (;;) {
      const contents = new LogContents(this.#writer.folder);
      const removals = this.#choose(this.#ownOf(contents), limits, oldMs);
      // A commit may come at any wait, and must not go into a segment that is about to go.
      const open = removals.filter(({ of }) => of.segment === of.lane.activeSegment);
      for (const { of } of open) await this.#writer.seal(of.lane);
      if (open.length > 0) continue;
      await this.#remove(removals, contents);
      return removals.length > 0;
    }
  }

  /** What is pinned does not count for `max_size`, and goes for the disk only after all else. */
  #choose(
    own: readonly IndexedSegment[],
    limits: Record<"max_size" | "min_free", number>,
    oldMs: number,
  ): Removal[] {
    const pins = [...this.#pins().values()];
    const pinned = new Set(own.filter((one) => pins.some((pin) => isPinned(one, pin))));
    const loose = new Set(own.filter((one) => !pinned.has(one)));
    const removals: Removal[] = [];
    const take = (of: IndexedSegment, cause: RemovalCause): void => {
      if (!loose.delete(of)) pinned.delete(of);
      removals.push({ of, cause });
    };
    const bytesOf = (set: Set<IndexedSegment>): number =>
      [...set].reduce((bytes, { segment }) => bytes + sizeOf(segment), 0);
    for (const one of [...loose]) if (one.summary.agesMs[1] < oldMs) take(one, "max_age");
    for (;;) {
      const isLarge = bytesOf(loose) > limits.max_size;
      const isOver = isLarge || bytesOf(loose) + bytesOf(pinned) > limits.min_free;
      const next = isOver && (nextToGo([...loose]) ?? nextToGo([...pinned]));
      if (!next) return removals;
      take(next, isLarge ? "max_size" : "min_free");
    }
  }

  async #remove(removals: readonly Removal[], contents: LogContents): Promise<void> {
    const writer = this.#writer;
    if (removals.length === 0) return;
    const going = removals.map(({ of }) => of);
    await this.#keepLatched(contents, going);
    const state = this.#state as HistoryState;
    writer.ledger.history = afterRemovals(state, removals, contents.segments);
    await writer.remove(going);
    this.#count();
    if (!removals.some(({ cause }) => cause === "min_free")) return;
    const message = "the disk is too small for the history's max_size, so it keeps less";
    this.#losses.warn({ cause: "min_free" }, message);
  }

  /** A latched message stays in force when its segment has gone, so it moves to a file. */
  async #keepLatched(contents: LogContents, going: readonly IndexedSegment[]): Promise<void> {
    const records = await contents.latchedAt(TIME_MAX, () => true, going);
    if (records.length === 0) return;
    const latched = await this.#latchedStore();
    const outcomes = records.map((record) => latched.offer(record));
    if (outcomes.some((outcome) => outcome !== "known")) this.#isLatchedSaved = false;
    if (outcomes.includes("crowded")) {
      this.#losses.warn({ cause: "latched" }, "some old latched messages are too large to keep");
    }
    // On a full disk the segments must go first. The next look saves the file.
    await this.#saveLatched().catch(() => undefined);
  }

  async #latchedStore(): Promise<Latched> {
    this.#latched ??= await Latched.read(this.#writer.folder.files, HISTORY_LATCHED_FILE);
    return this.#latched;
  }

  async #saveLatched(): Promise<void> {
    if (this.#isLatchedSaved) return;
    await this.#latched?.save(this.#latched.records);
    this.#isLatchedSaved = true;
  }
}
