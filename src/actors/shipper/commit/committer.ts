/** The batches that wait for the log, and the commit that takes them. */

import { Subject } from "rxjs";
import type { Actor, EventFrom, StateValueFrom } from "xstate";
import { committerMachine } from "../../../machines/committer.js";
import { type Counts, plus, totalOf } from "../../../record/ledger.js";
import {
  forEachStretch,
  type RoutedBatch,
  type RoutedChannel,
  type RoutedRecord,
  routedChannel,
  weightOf,
} from "../../../record/routed.js";
import type { FolderWriter } from "../../../storage/folder-writer.js";
import type { DestinationState } from "../../../storage/ledger/destination-state.js";
import { type Change, HEAD_BYTES, listsOf } from "../../../storage/log/commit.js";
import { Notifier } from "../../../support/notifier.js";
import { OutageLog } from "../../../support/outage-log.js";
import type { Runtime } from "../../runtime.js";
import { spawn } from "../../spawn.js";
import type { DiskQuota, Shortage } from "./disk-quota.js";

/** No event says that a disk has space again, or works again, so the Committer polls. */
const RETRY_MS = 1000;

/** How long live Records wait at `min_free`. A store takes about a second to free some space. */
const LIVE_WAIT_MS = 2000;

/** A batch's Records in one lane. */
interface LanePart {
  bytes: number;
  readonly destinations: Set<string>;
}

function lanePartsOf(change: Change): Map<string, LanePart> {
  const parts = new Map<string, LanePart>();
  for (const records of listsOf(change))
    forEachStretch(records, ({ lane, routes }, start, end) => {
      const part = parts.get(lane) ?? { bytes: HEAD_BYTES, destinations: new Set() };
      for (let at = start; at < end; at++) part.bytes += weightOf(records[at] as RoutedRecord);
      for (const { destination } of routes) part.destinations.add(destination);
      parts.set(lane, part);
    });
  return parts;
}

/** A batch that waits for its commit. */
class PendingBatch {
  readonly serial: number;
  readonly acknowledge: (stored: boolean) => void;
  lanes: ReadonlyMap<string, LanePart>;
  batch: RoutedBatch & Pick<Change, "skipped" | "copies">;
  isDropped = false;
  /** Whether the history's Records have their lanes. */
  isPlaced = false;

  constructor(serial: number, batch: RoutedBatch, acknowledge: (stored: boolean) => void) {
    this.serial = serial;
    this.batch = batch;
    this.acknowledge = acknowledge;
    this.lanes = lanePartsOf(batch);
  }

  place(records: readonly RoutedRecord[], copies: readonly RoutedRecord[]): void {
    this.batch = { ...this.batch, records, copies };
    this.lanes = lanePartsOf(this.batch);
    this.isPlaced = true;
  }

  /**
   * Takes the Destination out of the routes of the lane's Records, and counts them for it. A
   * Record with no route left is written only if the history or the black box may want it.
   */
  skip(lane: string, destination: string, cause: string, isLaneHeld: boolean): void {
    const channels = new Map<RoutedChannel, RoutedChannel>();
    let count = 0;
    const records = this.batch.records.flatMap((record) => {
      const { channel: given } = record;
      const routes = given.routes.filter((route) => route.destination !== destination);
      if (given.lane !== lane || routes.length === given.routes.length) return record;
      count++;
      const channel = channels.get(given) ?? routedChannel({ ...given, routes });
      channels.set(given, channel);
      return routes.length > 0 || isLaneHeld || channel.kept ? { ...record, channel } : [];
    });
    const skipped = new Map<string, Counts>(this.batch.skipped);
    skipped.set(destination, plus(skipped.get(destination) ?? {}, { [cause]: count }));
    this.batch = { ...this.batch, records, skipped };
    this.lanes = lanePartsOf(this.batch);
  }

  /**
   * Gives up the Records, since there is no space for them. A Source that reads them again must
   * not see its position move; for any other they are overflow.
   */
  giveUp(): void {
    const { counts, repeatable, positions } = this.batch;
    const overflow = (counts.overflow ?? 0) + (counts.accepted ?? 0) + totalOf(counts.dead ?? {});
    this.batch = {
      ...this.batch,
      records: [],
      copies: [],
      parked: [],
      skipped: undefined,
      counts: repeatable ? {} : { ...counts, accepted: 0, dead: {}, overflow },
      positions: repeatable ? undefined : positions,
    };
    this.lanes = new Map();
    this.isDropped = true;
  }
}

/** The batches that wait, oldest first. Each Source's credits bound it. */
class CommitQueue {
  #entries: PendingBatch[] = [];
  /** Streams that gave up a batch. What follows it must not move their position either. */
  readonly #cutOff = new Set<string>();
  #serial = 0;
  #dueUpTo = 0;
  #undueBytes = 0;

  get entries(): readonly PendingBatch[] {
    return this.#entries;
  }

  /** What has come since the last `makeDue`. */
  get undueBytes(): number {
    return this.#undueBytes;
  }

  /** Resolves to whether its Records were stored. */
  add(batch: RoutedBatch): Promise<boolean> {
    return new Promise((acknowledge) => {
      const entry = new PendingBatch(++this.#serial, batch, acknowledge);
      if (this.#cutOff.has(batch.stream)) entry.giveUp();
      this.#entries.push(entry);
      this.#undueBytes += batch.bytes;
    });
  }

  makeDue(): void {
    this.#dueUpTo = this.#serial;
    this.#undueBytes = 0;
  }

  isDue(entry: PendingBatch | undefined): boolean {
    return entry !== undefined && entry.serial <= this.#dueUpTo;
  }

  giveUpStream(stream: string): void {
    if (this.#cutOff.has(stream)) return;
    this.#cutOff.add(stream);
    for (const entry of this.#entries) if (entry.batch.stream === stream) entry.giveUp();
  }

  remove(entries: readonly PendingBatch[]): void {
    const gone = new Set(entries);
    this.#entries = this.#entries.filter((entry) => !gone.has(entry));
    if (this.#entries.length === 0) this.#undueBytes = 0;
  }
}

interface CommitterOptions {
  readonly intervalMs: number;
  /** When this many bytes wait, the commit comes at once. */
  readonly batchBytes: number;
  /** Gets the reason why Records are not taken, or undefined when they are. */
  refusing(cause: string | undefined): void;
}

/** Group commit: all the batches that wait and fit share one write and one fsync. */
export class Committer {
  /** Emits after each commit. */
  readonly committed: Subject<void> = new Subject();
  /** By lane: why the lane has no space. */
  readonly blocked = new Map<string, string>();
  readonly #writer: FolderWriter;
  readonly #quota: DiskQuota;
  readonly #runtime: Runtime;
  readonly #options: CommitterOptions;
  readonly #queue = new CommitQueue();
  readonly #changed = new Notifier();
  readonly #diskOutage: OutageLog;
  readonly #spaceOutage: OutageLog;
  readonly #actor: Actor<typeof committerMachine>;
  readonly #running: Promise<void>;
  #timer: unknown;
  /** Counts the events that may have freed space, so that none is missed during `#admit`. */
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
    this.#actor = spawn(committerMachine, { name: "committer" }, runtime).actor;
    this.#running = this.#run();
  }

  get diskFault(): string | undefined {
    return this.#diskOutage.cause;
  }

  /** Resolves to true after fsync, and to false when its Records were given up for lack of space. */
  append(batch: RoutedBatch): Promise<boolean> {
    if (this.#isClosing) return Promise.resolve(false);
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

  /** Looks again at the batches that had no space. */
  reconsider(): void {
    this.#changes++;
    this.#changed.notify();
  }

  /** From now on, a batch is given up unless a delivery frees its space before the deadline. */
  drain(deadline: AbortSignal): void {
    this.#send({ type: "drain" });
    if (deadline.aborted) this.#send({ type: "deadline" });
    else deadline.addEventListener("abort", () => this.#send({ type: "deadline" }));
  }

  /** Like `drain`, but only for the streams with this prefix: their Bridge has disconnected. */
  release(streamPrefix: string): void {
    this.#send({ type: "release", streamPrefix });
  }

  async close(): Promise<void> {
    this.#send({ type: "close" });
    await this.#running;
    this.#send({ type: "emptied" });
  }

  #send(event: EventFrom<typeof committerMachine>): void {
    if (this.#actor.getSnapshot().status === "active") this.#actor.send(event);
    this.flush();
  }

  get #state(): StateValueFrom<typeof committerMachine> {
    return this.#actor.getSnapshot().value;
  }

  get #isClosing(): boolean {
    return this.#state === "closing" || this.#state === "closed";
  }

  /** Whether the batch's Source is stopping, or has disconnected. */
  #isReleased({ stream }: RoutedBatch): boolean {
    if (this.#state !== "running") return true;
    const { releasedPrefix } = this.#actor.getSnapshot().context;
    return releasedPrefix !== undefined && stream.startsWith(releasedPrefix);
  }

  #report(): void {
    this.#options.refusing(this.#diskOutage.cause ?? this.#spaceOutage.cause);
  }

  async #run(): Promise<void> {
    const anyDue = (): boolean => this.#queue.isDue(this.#queue.entries[0]);
    for (;;) {
      await this.#changed.until(() => anyDue() || this.#isClosing);
      if (!anyDue()) return;
      const seen = this.#changes;
      const taken = await this.#admit();
      if (this.#queue.isDue(taken[0])) await this.#commit(taken);
      else await this.#pauseUnless(() => this.#changes !== seen);
    }
  }

  /** Waits for `RETRY_MS`, or until the condition holds. */
  async #pauseUnless(condition: () => boolean): Promise<void> {
    const { clock } = this.#runtime;
    const over = new AbortController();
    const timer = clock.setTimeout(() => over.abort(), RETRY_MS);
    await this.#changed.until(condition, over.signal);
    clock.clearTimeout(timer);
  }

  /** Chooses the batches of the next commit. Either all of them are repeatable, or none is. */
  async #admit(): Promise<PendingBatch[]> {
    const taken: PendingBatch[] = [];
    const staged = new Map<string, number>();
    const passedOver = new Set<string>();
    const blocked = new Map<string, string>();
    this.#quota.placement?.place(this.#queue.entries);
    for (const entry of [...this.#queue.entries]) {
      const { stream, repeatable } = entry.batch;
      if (passedOver.has(stream)) continue;
      const alike = repeatable === (taken[0]?.batch.repeatable ?? repeatable);
      if (alike && (await this.#fits(entry, staged, blocked))) taken.push(entry);
      else passedOver.add(stream);
    }
    this.blocked.clear();
    for (const [lane, why] of blocked) this.blocked.set(lane, why);
    // A batch that was given up no longer waits, but the space is still missing.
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
      const isOverdue = this.#state === "overdue" || this.#isClosing;
      if (this.#isReleased(entry.batch) && (isOverdue || !shortage.isDraining)) {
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

  /** Live Records skip a Destination whose backlog is full, so only a full disk stops them. */
  async #reserve(entry: PendingBatch, id: string, bytes: number): Promise<Shortage | undefined> {
    const { ledger } = this.#writer;
    const { repeatable, live } = entry.batch;
    const lane = ledger.lane(id);
    const destinations = entry.lanes.get(id)?.destinations ?? new Set();
    // A Source that can wait loses nothing by waiting, so it never evicts what is being delivered.
    const mayEvict = (state: DestinationState): boolean =>
      live || !repeatable || !this.#quota.isWorking(state);
    try {
      const shortage = await this.#quota.reserve({ lane, bytes, destinations, mayEvict });
      if (!live || shortage?.isDiskFull) return shortage;
      const isHeld = [...ledger.holds.values()].some((hold) => hold.lane === id);
      for (const [{ key }, cause] of this.#quota.skip(lane, shortage?.full)) {
        if (destinations.has(key)) entry.skip(id, key, cause, isHeld);
      }
      return undefined;
    } catch (error) {
      return { reason: String(error), isDiskFull: true, full: new Map(), isDraining: false };
    }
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
      const writes = await writer.commit(batches, this.#quota);
      this.#quota.placement?.learn(writes);
      this.#quota.history.wrote(writes.reduce((bytes, { size }) => bytes + size, 0));
    });
    if (!written) {
      for (const { stream } of batches) this.#queue.giveUpStream(stream);
      return;
    }
    this.#queue.remove(taken);
    const hasBlocks = batches.some((batch) => listsOf(batch).length > 0);
    const durable = hasBlocks || (await this.#persist(() => writer.checkpoint()));
    for (const entry of taken) entry.acknowledge(durable && !entry.isDropped);
    this.committed.next();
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

  /** Repeats the task until it works. False when the engine stops first. */
  async #persist(task: () => Promise<void>): Promise<boolean> {
    for (;;) {
      const lastTry = this.#state !== "running";
      try {
        await task();
        this.#diskOutage.worked();
        this.#report();
        return true;
      } catch (error) {
        this.#diskOutage.failed(error);
        this.#report();
        if (lastTry) return false;
        await this.#pauseUnless(() => this.#state !== "running");
      }
    }
  }
}
