/**
 * Who may keep how much of the log.
 *
 * In each lane, every Destination's backlog has `max_size` to itself, and so has the black box.
 * On a small disk each of them has its share instead (`disk-share.ts`). So a Destination that is
 * unavailable fills only its own quota, and Records still pass through the lane to the others.
 * The history has what those leave (`history-quota.ts`).
 */
import type { LaneSettings, ShipperSettings } from "../../../config/shipper.js";
import { CAPTURES_LANE } from "../../../record/capture.js";
import { isHistoryLane } from "../../../record/history.js";
import { diskShareBytes } from "../../../storage/disk-share.js";
import type { FolderWriter } from "../../../storage/folder-writer.js";
import type { DestinationState } from "../../../storage/ledger/destination-state.js";
import type { CommitPolicy } from "../../../storage/log/commit.js";
import type { Lane, Segment } from "../../../storage/log/lane.js";
import { LogLimiter } from "../../../support/log-limiter.js";
import type { Runtime } from "../../runtime.js";
import { HistoryPlacement } from "./history-placement.js";
import { HistoryQuota } from "./history-quota.js";

/** Space is freed, and Records are evicted, a segment at a time. */
function segmentBytesOf({ max_size }: Pick<LaneSettings, "max_size">): number {
  return Math.min(Math.max(Math.floor(max_size / 16), 4096), 64 * 1024 * 1024);
}

/** On a nearly full disk, segments are a small part of the free space, but no smaller than this. */
const TIGHT_SEGMENT_BYTES_MIN: number = 64 * 1024;
const SEGMENTS_PER_SPARE = 8;

/** A Destination that keeps up reads the segment that is being written, or the one before. */
const IN_TRANSIT_SEGMENTS = 2;

/** What a Source's batch should weigh: enough to be cheap, and a small part of any lane. */
export function batchBytesOf({ lanes }: Limits): number {
  return Math.min(256 * 1024, ...lanes.map(segmentBytesOf));
}

/** For a lane that the configuration no longer has, which only drains. */
const FORMER_LANE = {
  max_size: Number.POSITIVE_INFINITY,
  when_full: "block",
  priority: 0,
} as const;

type Limits = Pick<ShipperSettings, "lanes" | "min_free">;

export type FullCause = "max_size" | "min_free";

/** What the running Destinations say of themselves. */
export interface DestinationProbe {
  /** Whether the Destination is taking Records, so that to wait for it will free space. */
  isWorking(state: DestinationState): boolean;
  /** Free space inside their files, which they cannot give back to the disk. */
  reusableBytes(): number;
}

const NONE_RUNNING: DestinationProbe = { isWorking: () => false, reusableBytes: () => 0 };

/** Records that are about to be appended to one lane. */
export interface Demand {
  readonly lane: Lane;
  readonly bytes: number;
  /** The keys of the Destinations that they are routed to. */
  readonly destinations: ReadonlySet<string>;
  /** Whether `drop_oldest` may evict that Destination's Records for them. */
  mayEvict(state: DestinationState): boolean;
}

/** Why a demand does not fit. */
export interface Shortage {
  readonly reason: string;
  /** The disk is at `min_free`, so the Records cannot be written for anyone. */
  readonly isDiskFull: boolean;
  /** The demand's Destinations whose backlog is at its limit. */
  readonly full: ReadonlyMap<DestinationState, FullCause>;
  /** Deliveries that are under way will end the shortage. */
  readonly isDraining: boolean;
}

function bytesOf(segments: readonly Segment[]): number {
  return segments.reduce((bytes, { start, end }) => bytes + end - start, 0);
}

/** Keeps each backlog within `max_size`, and the disk within `min_free`. */
export class DiskQuota implements CommitPolicy {
  readonly history: HistoryQuota;
  readonly #writer: FolderWriter;
  readonly #limits: Limits;
  readonly #probe: DestinationProbe;
  readonly #losses: LogLimiter;
  /** By lane: the Destinations that live Records pass by, since their backlog is full. */
  readonly #skipped = new Map<Lane, Shortage["full"]>();
  #placement: HistoryPlacement | undefined;
  #reading: { readonly commit: number; readonly spareBytes: number } | undefined;

  constructor(writer: FolderWriter, limits: Limits, runtime: Runtime, probe = NONE_RUNNING) {
    this.#writer = writer;
    this.#limits = limits;
    this.#probe = probe;
    this.#losses = new LogLimiter(runtime.log, runtime.clock);
    this.history = new HistoryQuota(writer, limits, runtime);
  }

  /** Undefined in a data folder that has never had a history. */
  get placement(): HistoryPlacement | undefined {
    const writer = this.#writer;
    if (this.#placement || !writer.ledger.history) return this.#placement;
    const { history, lanes } = writer.ledger;
    const newest = lanes.flatMap(({ segments }) => segments.slice(-2));
    const known = newest.flatMap((segment) => writer.folder.index.of(segment)?.topics ?? []);
    this.#placement = new HistoryPlacement(history.maxBytes, known);
    return this.#placement;
  }

  startsSegment(lane: string): boolean {
    if (!this.placement) return false;
    return (
      this.placement.restarting.has(lane) || this.history.hasAged(this.#writer.ledger.lane(lane))
    );
  }

  settingsOf(lane: string): Pick<LaneSettings, "max_size" | "when_full" | "priority"> {
    const own = this.#limits.lanes.find(({ id }) => id === lane);
    const isBuiltIn = lane === CAPTURES_LANE || isHistoryLane(lane);
    return own ?? (isBuiltIn ? this.settingsOf("default") : FORMER_LANE);
  }

  isWorking(state: DestinationState): boolean {
    return this.#probe.isWorking(state);
  }

  isDelivering(destination: string): boolean {
    return this.isWorking(this.#writer.ledger.destination(destination));
  }

  /** Never throws. When the disk cannot be measured, `reserve` reports that. */
  segmentBytes = (lane: string): number => {
    const usual = Math.min(segmentBytesOf(this.settingsOf(lane)), this.history.segmentBytes);
    try {
      const tight = Math.max(TIGHT_SEGMENT_BYTES_MIN, this.#spareBytes(lane) / SEGMENTS_PER_SPARE);
      return Math.min(usual, tight);
    } catch {
      return usual;
    }
  };

  /** Frees and evicts what the settings allow. Resolves to undefined once the Records fit. */
  async reserve(demand: Demand): Promise<Shortage | undefined> {
    const writer = this.#writer;
    const { lane, bytes, destinations } = demand;
    for (;;) {
      const missingBytes = bytes - this.#spareBytes(lane.id);
      const isDiskFull = missingBytes > 0;
      const neededBytes = lane.bytes - this.history.reclaimableBytes(lane);
      if (!isDiskFull && !this.#limitPassed(lane, neededBytes, bytes)) return undefined;
      this.#reading = undefined;
      const freeable = { active: isDiskFull };
      if (writer.unneeded(lane, freeable).length > 0) await writer.free(lane, freeable);
      else if (isDiskFull && (await this.history.makeSpace(missingBytes)))
        this.#reading = undefined;
      else if (this.#limitHolds(lane, bytes)) continue;
      else if (isDiskFull && (await this.#takeFromHolds(missingBytes))) continue;
      else if (!this.#evictFor(demand, missingBytes)) {
        const full = this.#fullAmong(this.#statesOf(destinations), lane, bytes);
        return isDiskFull || full.size > 0 ? this.#shortage(lane, full, isDiskFull) : undefined;
      }
    }
  }

  /** The Destinations that live Records must pass by, given those that are `full` now. */
  skip(lane: Lane, full: Shortage["full"] | undefined): ReadonlyMap<DestinationState, FullCause> {
    const skipped = new Map([...this.#stillSkipped(lane), ...(full ?? [])]);
    this.#skipped.set(lane, skipped);
    for (const [{ id }, cause] of skipped) {
      const message = "its backlog is full, so it loses new live Records; status counts them";
      this.#losses.warn({ lane: lane.id, destination: id, cause }, message);
    }
    return skipped;
  }

  /** Why live Records pass some Destination by at present, if they do. */
  whySkipped(lane: Lane): string | undefined {
    const skipped = this.#stillSkipped(lane);
    return skipped.size > 0 ? this.#shortage(lane, skipped, false).reason : undefined;
  }

  /**
   * A Destination stays skipped until it has space for a whole segment, so that small batches do not
   * slip in one by one. One that is down needs an eighth of its backlog: it never gives space back,
   * so it must not take what a store or a capture has left free for a moment.
   */
  #stillSkipped(lane: Lane): Shortage["full"] {
    const skipped = [...(this.#skipped.get(lane) ?? [])].filter(([state]) => {
      const backlog = this.#probe.isWorking(state) ? [] : this.#writer.backlogOf(state, lane);
      const bytes = Math.max(this.segmentBytes(lane.id), bytesOf(backlog) / 8);
      return this.#fullAmong([state], lane, bytes).size > 0;
    });
    return new Map(skipped);
  }

  #statesOf(keys: ReadonlySet<string>): DestinationState[] {
    return this.#writer.ledger.destinations.filter(({ key }) => keys.has(key));
  }

  /** The limit that one consumer of the lane would pass with so many more bytes, if any. */
  #limitPassed(lane: Lane, ownBytes: number, bytes: number): FullCause | undefined {
    // An empty quota takes a batch of any size, or that batch would wait for ever.
    if (ownBytes === 0) return undefined;
    if (ownBytes + bytes > this.settingsOf(lane.id).max_size) return "max_size";
    // The history yields, so a backlog has the share that it would have without one.
    const spareBytes = this.#spareBytes(lane.id) + this.history.reclaimableBytes();
    const share = diskShareBytes(ownBytes, spareBytes);
    return ownBytes + bytes > share ? "min_free" : undefined;
  }

  #fullAmong(
    states: Iterable<DestinationState>,
    lane: Lane,
    bytes: number,
  ): Map<DestinationState, FullCause> {
    const full = new Map<DestinationState, FullCause>();
    for (const state of states) {
      const backlog = this.#writer.backlogOf(state, lane);
      const cause = this.#limitPassed(lane, bytesOf(backlog), bytes);
      const keepsUp = backlog.length <= IN_TRANSIT_SEGMENTS && this.#probe.isWorking(state);
      if (cause === "max_size" || (cause && !keepsUp)) full.set(state, cause);
    }
    return full;
  }

  /** Gives up the black box's oldest segment if it keeps more than its quota. */
  #limitHolds(lane: Lane, bytes: number): boolean {
    const heldBytes = bytesOf(this.#writer.onlyHeld(lane));
    const cause = this.#limitPassed(lane, heldBytes, bytes);
    // When other programs have filled the disk, to give up all of it would gain nothing.
    const isInVain = cause === "min_free" && heldBytes + this.#spareBytes(lane.id) < bytes;
    return cause !== undefined && !isInVain && this.#writer.yieldHolds(lane);
  }

  /** The disk is shared, so what is merely held in any lane goes before a Record has to wait. */
  async #takeFromHolds(missingBytes: number): Promise<boolean> {
    const writer = this.#writer;
    const { lanes } = writer.ledger;
    if (lanes.reduce((sum, { bytes }) => sum + bytes, 0) < missingBytes) return false;
    const isSpent = (lane: Lane): boolean => writer.unneeded(lane, { active: true }).length > 0;
    const giving = lanes.find(isSpent) ?? lanes.find((lane) => writer.yieldHolds(lane));
    if (giving) await writer.free(giving, { active: true });
    return giving !== undefined;
  }

  /** Under `drop_oldest`, evicts the oldest segment of one full backlog. False if none may go. */
  #evictFor({ lane, bytes, destinations, mayEvict }: Demand, missingBytes: number): boolean {
    if (this.settingsOf(lane.id).when_full !== "drop_oldest") return false;
    const candidates =
      missingBytes > 0 ? this.#writer.ledger.destinations : this.#statesOf(destinations);
    for (const [state, cause] of this.#fullAmong(candidates.filter(mayEvict), lane, bytes)) {
      // When other programs have filled the disk, to give up the whole lane would gain nothing.
      if (lane.bytes < missingBytes) return false;
      this.#writer.evictOldest(state, lane, cause);
      const message = "the log is full, so the oldest Records are evicted; status counts them";
      this.#losses.warn({ lane: lane.id, destination: state.id, cause }, message);
      return true;
    }
    return false;
  }

  /** The free space above `min_free`. The batches of one commit share a look at the disk. */
  #spareBytes(lane: string): number {
    const { ledger, platform, dir } = this.#writer.folder;
    const { min_free } = this.#limits;
    if (this.#reading?.commit !== ledger.commit) {
      // A store that cannot shrink would else keep the disk at `min_free` for good.
      const reusable = Math.min(this.#probe.reusableBytes(), min_free / 2);
      const spareBytes = platform.disk.freeBytes(dir) + reusable - min_free;
      this.#reading = { commit: ledger.commit, spareBytes };
    }
    // An Alert must reach its pager from a full disk too, and its lane is small.
    return this.#reading.spareBytes + (lane === "alerts" ? min_free / 4 : 0);
  }

  #shortage(lane: Lane, full: Shortage["full"], isDiskFull: boolean): Shortage {
    const writer = this.#writer;
    const isBehind = (state: DestinationState): boolean => writer.backlogOf(state, lane).length > 0;
    const awaited = isDiskFull ? writer.ledger.destinations.filter(isBehind) : [...full.keys()];
    const working = awaited.map(this.#probe.isWorking);
    const evicts = this.settingsOf(lane.id).when_full === "drop_oldest";
    const isDraining = working.includes(true) && (evicts || !working.includes(false));
    const names = awaited.map(({ id }) => `"${id}"`);
    const limit = [...full.values()].includes("max_size")
      ? "max_size"
      : "its share of a disk that is near min_free";
    const reason = isDiskFull
      ? `the disk is down to min_free (${this.#limits.min_free} bytes)`
      : `lane "${lane.id}" is at ${limit}, with Records that wait for ${names.join(", ")}`;
    return { reason, isDiskFull, full, isDraining };
  }
}
