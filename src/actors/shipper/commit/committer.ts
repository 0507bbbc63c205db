import type { RoutedBatch } from "../../../record/routed.js";
import type { FolderWriter } from "../../../storage/folder-writer.js";
import type { DestinationState } from "../../../storage/ledger/destination-state.js";
import { sleep } from "../../../support/clock.js";
import { Notifier } from "../../../support/notifier.js";
import { OutageLog } from "../../../support/outage-log.js";
import type { Runtime } from "../../runtime.js";
import { CommitQueue, type PendingBatch } from "./commit-queue.js";
import type { DiskQuota, Shortage } from "./disk-quota.js";

/** Nothing says when a disk has room again, or works again. */
const RETRY_MS = 1000;

/** How long live Records wait at `min_free`. A store takes about a second to free some space. */
const LIVE_WAIT_MS = 2000;

interface CommitterOptions {
  readonly intervalMs: number;
  /** With this much waiting, the commit comes at once. */
  readonly batchBytes: number;
  /** Whether the Destination is taking Records, so that to wait for it will make room. */
  isWorking(state: DestinationState): boolean;
  committed(): void;
  /** Told why Records are not taken, or undefined when they are. */
  refusing(cause: string | undefined): void;
}

/** Group commit: all the batches that wait and fit share one write and one fsync. */
export class Committer {
  /** By lane: why it has no room. */
  readonly blocked = new Map<string, string>();
  readonly #writer: FolderWriter;
  readonly #quota: DiskQuota;
  readonly #runtime: Runtime;
  readonly #options: CommitterOptions;
  readonly #queue = new CommitQueue();
  readonly #changed = new Notifier();
  readonly #diskOutage: OutageLog;
  readonly #spaceOutage: OutageLog;
  readonly #stopping = new AbortController();
  readonly #running: Promise<void>;
  #deadline: AbortSignal | undefined;
  /** Streams whose Bridge is leaving start with this. The empty text is all of them. */
  #released: string | undefined;
  #closed = false;
  #timer: unknown;
  /** Counts what could have made room, so that none goes unnoticed during a step. */
  #changes = 0;
  /** Since when live Records have found the disk at `min_free`. */
  #diskFullSinceMs: number | undefined;

  constructor(writer: FolderWriter, quota: DiskQuota, runtime: Runtime, options: CommitterOptions) {
    this.#writer = writer;
    this.#quota = quota;
    this.#runtime = runtime;
    this.#options = options;
    this.#diskOutage = new OutageLog(runtime.log, runtime.clock, "write to the log");
    this.#spaceOutage = new OutageLog(runtime.log, runtime.clock, "take Records");
    this.#running = this.#run();
  }

  get diskFault(): string | undefined {
    return this.#diskOutage.cause;
  }

  /** Resolves to true after fsync, and to false when its Records were given up for lack of space. */
  append(batch: RoutedBatch): Promise<boolean> {
    if (this.#closed) return Promise.resolve(false);
    const stored = this.#queue.add(batch);
    const { intervalMs, batchBytes } = this.#options;
    if (this.#queue.undueBytes >= batchBytes || this.#isReleased(batch)) this.flush();
    else this.#timer ??= this.#runtime.clock.setTimeout(() => this.flush(), intervalMs);
    return stored;
  }

  /** Someone waits for what has been appended, so it gets the next fsync. */
  flush(): void {
    if (this.#timer !== undefined) this.#runtime.clock.clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#queue.makeDue();
    this.reconsider();
  }

  /** A batch that had no room may have it now. */
  reconsider(): void {
    this.#changes++;
    this.#changed.notify();
  }

  /** From now on, a batch is given up once its room is not going to come. */
  beginStop(deadline: AbortSignal): void {
    this.#deadline = deadline;
    deadline.addEventListener("abort", () => this.reconsider());
    this.#stopping.abort();
    this.release("");
  }

  /** The same as a stop, for the streams that start so. */
  release(streamPrefix: string): void {
    if (this.#released !== "") this.#released = streamPrefix;
    this.flush();
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.beginStop(AbortSignal.abort());
    await this.#running;
  }

  #isReleased({ stream }: RoutedBatch): boolean {
    return this.#released !== undefined && stream.startsWith(this.#released);
  }

  #report(): void {
    this.#options.refusing(this.#diskOutage.cause ?? this.#spaceOutage.cause);
  }

  async #run(): Promise<void> {
    const { clock } = this.#runtime;
    const anyDue = (): boolean => this.#queue.isDue(this.#queue.entries[0]);
    for (;;) {
      await this.#changed.until(() => anyDue() || this.#closed);
      if (!anyDue()) return;
      const seen = this.#changes;
      const taken = await this.#admit();
      if (this.#queue.isDue(taken[0])) await this.#commit(taken);
      else {
        const poll = clock.setTimeout(() => this.reconsider(), RETRY_MS);
        await this.#changed.until(() => this.#changes !== seen);
        clock.clearTimeout(poll);
      }
    }
  }

  /** A commit is repeatable or it is not, so it takes the batches that are like its first. */
  async #admit(): Promise<PendingBatch[]> {
    const taken: PendingBatch[] = [];
    const staged = new Map<string, number>();
    const passedOver = new Set<string>();
    const blocked = new Map<string, string>();
    for (const entry of [...this.#queue.entries]) {
      const { stream, repeatable } = entry.batch;
      if (passedOver.has(stream)) continue;
      const alike = repeatable === (taken[0]?.batch.repeatable ?? repeatable);
      if (alike && (await this.#fits(entry, staged, blocked))) taken.push(entry);
      else passedOver.add(stream);
    }
    this.blocked.clear();
    for (const [lane, why] of blocked) this.blocked.set(lane, why);
    // To give a batch up ends its wait, but makes no room.
    if (blocked.size === 0 && !taken.some(({ isDropped }) => isDropped)) this.#spaceOutage.worked();
    this.#report();
    return taken;
  }

  async #fits(
    entry: PendingBatch,
    staged: Map<string, number>,
    blocked: Map<string, string>,
  ): Promise<boolean> {
    const totalOf = (id: string): number =>
      (entry.lanes.get(id)?.bytes ?? 0) + (staged.get(id) ?? 0);
    const lanes = [...entry.lanes.keys()];
    if (lanes.some((id) => staged.has(id) && totalOf(id) > this.#quota.segmentBytes(id))) {
      return false;
    }
    for (const id of lanes) {
      const shortage = await this.#reserve(entry, id, totalOf(id));
      if (!shortage) continue;
      if (this.#isReleased(entry.batch) && (this.#deadline?.aborted || !shortage.isDraining)) {
        this.#queue.giveUpStream(entry.batch.stream);
        return true;
      }
      if (!shortage.isDraining) this.#spaceOutage.failed(shortage.reason);
      blocked.set(id, shortage.reason);
      if (!this.#hasWaitedEnough(entry)) return false;
      entry.giveUp();
      return true;
    }
    if (entry.batch.live && !entry.batch.retained && lanes.length > 0) {
      this.#diskFullSinceMs = undefined;
    }
    for (const id of entry.lanes.keys()) staged.set(id, totalOf(id));
    return true;
  }

  /** Live Records pass a full backlog by, so they are short of space only on a full disk. */
  async #reserve(entry: PendingBatch, id: string, bytes: number): Promise<Shortage | undefined> {
    const { ledger } = this.#writer;
    const { repeatable, live } = entry.batch;
    const lane = ledger.lane(id);
    const destinations = entry.lanes.get(id)?.destinations ?? new Set();
    // A Source that can wait loses nothing by it, so it never evicts what is being delivered.
    const mayEvict = (state: DestinationState): boolean =>
      live || !repeatable || !this.#options.isWorking(state);
    const shortage = await this.#quota
      .reserve({ lane, bytes, destinations, mayEvict })
      .catch((error): Shortage => {
        return { reason: String(error), isDiskFull: true, full: new Map(), isDraining: false };
      });
    if (!live || shortage?.isDiskFull) return shortage;
    const isHeld = [...ledger.holds.values()].some((hold) => hold.lane === id);
    for (const [{ key }, cause] of this.#quota.skip(lane, shortage?.full)) {
      if (destinations.has(key)) entry.skip(id, key, cause, isHeld);
    }
    return undefined;
  }

  /** On a full disk live Records are dropped, so that their Source and the Rules go on. */
  #hasWaitedEnough({ batch }: PendingBatch): boolean {
    if (!batch.live || batch.retained) return false;
    const nowMs = this.#runtime.clock.monotonicMs();
    this.#diskFullSinceMs ??= nowMs;
    return nowMs - this.#diskFullSinceMs >= LIVE_WAIT_MS;
  }

  async #commit(taken: readonly PendingBatch[]): Promise<void> {
    const writer = this.#writer;
    const batches = taken.map((entry) => entry.batch);
    const written = await this.#persist(async () => {
      await this.#park(batches);
      await writer.commit(batches, this.#quota.segmentBytes);
    });
    if (!written) {
      for (const { stream } of batches) this.#queue.giveUpStream(stream);
      return;
    }
    this.#queue.remove(taken);
    const hasBlocks = batches.some((batch) => batch.records.length > 0);
    const durable = hasBlocks || (await this.#persist(() => writer.checkpoint()));
    for (const entry of taken) entry.acknowledge(durable && !entry.isDropped);
    this.#options.committed();
  }

  async #park(batches: readonly RoutedBatch[]): Promise<void> {
    const { folder, ledger } = this.#writer;
    const letters = batches.flatMap(({ source, parked }) =>
      parked.map((letter) => ({ ...letter, role: "source", owner: source }) as const),
    );
    if (letters.length === 0) return;
    await this.#writer.storeSchemasOf([letters.map((letter) => letter.record)]);
    const counted = letters.map((letter) => ({ ...letter, sequence: ledger.commit + 1 }));
    folder.deadLetters.park(counted, folder.moment().ageMs);
  }

  /** Tries until it works. False when the engine stops first. */
  async #persist(task: () => Promise<void>): Promise<boolean> {
    for (;;) {
      const lastTry = this.#stopping.signal.aborted;
      try {
        await task();
        this.#diskOutage.worked();
        this.#report();
        return true;
      } catch (error) {
        this.#diskOutage.failed(error);
        this.#report();
        if (lastTry) return false;
        await sleep(this.#runtime.clock, RETRY_MS, this.#stopping.signal);
      }
    }
  }
}
