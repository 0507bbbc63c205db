/** When a Destination gets its next batch, from which lane, and how large that batch is. */
import type { AnyDestination } from "../../../plugins/api/destination.js";
import type { DestinationState } from "../../../storage/ledger/destination-state.js";
import type { LedgerState } from "../../../storage/ledger/ledger-state.js";
import type { Lane } from "../../../storage/log/lane.js";
import type { Clock } from "../../../support/clock.js";
import { withTimeout } from "../../../support/deadline.js";
import type { Notifier } from "../../../support/notifier.js";
import { Throttle } from "../../../support/throttle.js";
import type { DiskQuota } from "../commit/disk-quota.js";

/** Large enough that a write's fixed cost is small, and small enough not to stall the process. */
const BATCH_BYTES: number = 1024 * 1024;

/** The objects of a larger batch outlive the young generation, which costs memory and time. */
const BATCH_RECORDS = 1024;

/** Each batch on a link costs a round trip and an fsync at both ends. */
const LINK_RECORDS = 4096;
const LINK_ENCODED_RECORDS = 16_384;

/**
 * An encoded batch is mostly bytes, so more Records fit. The Destinations share this number, since
 * their batches are in memory at the same time.
 */
const ENCODED_RECORDS = 4096;

/** An encoded batch may be far larger than its Records are in the log, as with long attributes. */
const ENCODED_BYTES: number = 4 * 1024 * 1024;

/** The least time between two small writes, since each costs the store an fsync. */
const LINGER_MS = 100;

/** How large a Destination's batches are, and when the next is due. */
export class BatchPolicy {
  /** Measured in the log. Reading stops with the block that reaches either limit. */
  readonly size: { readonly bytes: number; readonly records: number };
  /** How many Records make the largest batch. */
  readonly fullRecords: number;
  readonly #clock: Clock;
  readonly #ageMs: number | undefined;
  readonly #throttle: Throttle;
  readonly #link: AnyDestination["link"];
  #beganMs = Number.NEGATIVE_INFINITY;
  #wroteMs = Number.NEGATIVE_INFINITY;

  constructor(
    clock: Clock,
    destination: AnyDestination,
    bytesPerSecond: number | undefined,
    destinations: number,
  ) {
    const { batching, beginBatch } = destination;
    this.#clock = clock;
    this.#link = destination.link;
    this.#ageMs = batching?.ageMs;
    this.#throttle = new Throttle(clock, bytesPerSecond);
    // JSON is a few times the size of what the log holds, so this is about a second's worth.
    const metered = this.#throttle.bytesPerSecond / 4;
    this.size = batching
      ? { bytes: batching.bytes, records: Number.POSITIVE_INFINITY }
      : { bytes: Math.min(BATCH_BYTES, metered), records: BATCH_RECORDS };
    const share = beginBatch && !this.#link ? Math.floor(ENCODED_RECORDS / destinations) : 0;
    this.fullRecords = Math.max(share, this.size.records);
  }

  fillsCheckedBatch(records: number, loggedBytes: number): boolean {
    const paced = this.#link?.pace?.bytes;
    if (paced === undefined) return records >= this.size.records || loggedBytes >= this.size.bytes;
    return records >= LINK_RECORDS || loggedBytes >= paced;
  }

  /** Where this is set, a batch ends at that size, even inside a block. */
  get cutBytes(): number | undefined {
    const paced = this.#link?.pace?.bytes;
    if (paced !== undefined) return paced < BATCH_BYTES ? paced : undefined;
    return this.metered ? this.size.bytes : undefined;
  }

  /** An encoded batch cannot be cut. Without a pace, a link's server may be a plain one. */
  get mayEncode(): boolean {
    const isUnpacedLink = this.#link !== undefined && this.#link.pace === undefined;
    return !this.metered && !isUnpacedLink && this.cutBytes === undefined;
  }

  fillsEncodedBatch(records: number, loggedBytes: number, encodedBytes: number): boolean {
    const paced = this.#link?.pace?.bytes;
    if (paced !== undefined) return records >= LINK_ENCODED_RECORDS || loggedBytes >= paced;
    return (
      records >= this.fullRecords || loggedBytes >= this.size.bytes || encodedBytes >= ENCODED_BYTES
    );
  }

  get metered(): boolean {
    return this.#throttle.isLimited;
  }

  /** How long a batch that has just begun may gather more Records. */
  gatherMs(urgent: boolean): number {
    const lingerMs = this.#wroteMs + LINGER_MS - this.#clock.monotonicMs();
    const intervalMs = this.#link?.pace?.intervalMs;
    if (urgent || intervalMs === undefined) return urgent ? lingerMs : (this.#ageMs ?? lingerMs);
    return this.#beganMs + intervalMs - this.#clock.monotonicMs();
  }

  /** How long until `max_rate` allows the next write. */
  owedMs(): number {
    return this.#throttle.owedMs();
  }

  began(): void {
    this.#beganMs = this.#clock.monotonicMs();
    this.#throttle.begin();
  }

  sent(bytes: number): void {
    this.#throttle.charge(bytes);
  }

  wrote(): void {
    this.#wroteMs = this.#clock.monotonicMs();
  }
}

/** What the scheduler reads of its Destination. */
export interface DeliveryConditions {
  /** A small batch must not wait to grow. */
  readonly isFlushing: boolean;
  /** Delivery ends as soon as nothing is pending. */
  readonly isStopping: boolean;
  /** Delivery ends now. */
  readonly isHalted: boolean;
}

interface SchedulerDeps {
  readonly clock: Clock;
  readonly ledger: LedgerState;
  readonly state: DestinationState;
  readonly quota: DiskQuota;
  readonly policy: BatchPolicy;
  readonly conditions: DeliveryConditions;
  /** Notified when Records have arrived, or the conditions have changed. */
  readonly wakeUp: Notifier;
  /** No turn begins after it has aborted. */
  readonly deadline: AbortSignal;
  /** Whether the lane is this scheduler's. */
  serves(lane: Lane): boolean;
}

/** Gives the lanes their turns. A turn is the delivery of one batch. */
export class DeliveryScheduler {
  /** Undefined between turns. */
  turnBeganMs: number | undefined;
  readonly #deps: SchedulerDeps;
  #lastLane: Lane | undefined;

  constructor(deps: SchedulerDeps) {
    this.#deps = deps;
  }

  /** Resolves to a lane when its batch is due, and to undefined when delivery is over. */
  async nextTurn(): Promise<Lane | undefined> {
    const { clock, policy, conditions, wakeUp, deadline } = this.#deps;
    for (;;) {
      await wakeUp.until(() => !!this.preferredLane() || conditions.isStopping, deadline);
      if (!this.preferredLane() || deadline.aborted || conditions.isHalted) return undefined;
      await this.#gather();
      if (policy.owedMs() > 0) {
        const untilHalted = (over: AbortSignal): Promise<void> =>
          wakeUp.until(() => conditions.isHalted, over);
        await withTimeout(clock, policy.owedMs(), untilHalted, deadline);
      }
      const lane = this.preferredLane();
      if (!lane || deadline.aborted || conditions.isHalted) continue;
      this.#lastLane = lane;
      this.turnBeganMs = clock.monotonicMs();
      policy.began();
      return lane;
    }
  }

  endTurn(): void {
    this.turnBeganMs = undefined;
    this.#deps.policy.wrote();
  }

  /** The lane of a write that must be repeated comes first. Lanes of equal priority take turns. */
  preferredLane(): Lane | undefined {
    const { state, quota } = this.#deps;
    const lanes = this.#pendingLanes();
    const priorityOf = ({ id }: Lane): number =>
      state.remembered.has(id) ? Number.POSITIVE_INFINITY : quota.settingsOf(id).priority;
    const highest = Math.max(...lanes.map(priorityOf));
    const equals = lanes.filter((lane) => priorityOf(lane) === highest);
    return equals[(equals.indexOf(this.#lastLane as Lane) + 1) % equals.length];
  }

  #pendingLanes(): Lane[] {
    const { ledger, state, serves } = this.#deps;
    return ledger.lanes.filter((lane) => state.pendingIn(lane) > 0 && serves(lane));
  }

  /** Whether the lane's pending Records fill a batch, or began in an older segment. */
  #hasBacklog(lane: Lane): boolean {
    const { state, quota, policy } = this.#deps;
    const { offset } = state.cursor(lane.id);
    const full = Math.min(policy.size.bytes, quota.segmentBytes(lane.id));
    if (state.pendingIn(lane) >= policy.fullRecords) return true;
    return offset < (lane.activeSegment?.start ?? lane.end) || lane.end - offset >= full;
  }

  /** Lets a small batch grow. */
  async #gather(): Promise<void> {
    const { clock, quota, policy, conditions, wakeUp, deadline } = this.#deps;
    const isDue = (): boolean =>
      deadline.aborted ||
      conditions.isFlushing ||
      this.#pendingLanes().some((lane) => this.#hasBacklog(lane));
    const isUrgent = (): boolean =>
      this.#pendingLanes().some((lane) => quota.settingsOf(lane.id).priority > 0);
    const urgent = isUrgent();
    const waitMs = policy.gatherMs(urgent);
    if (waitMs <= 0 || isDue()) return;
    const over = new AbortController();
    const timer = clock.setTimeout(() => over.abort(), waitMs);
    await wakeUp.until(() => isDue() || isUrgent() !== urgent, over.signal);
    clock.clearTimeout(timer);
  }
}
