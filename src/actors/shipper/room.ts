import type { LaneSettings, ShipperSettings } from "../../config/shipper.js";
import { CAPTURES_LANE } from "../../record/capture.js";
import type { Account } from "../../storage/account.js";
import type { FolderWriter } from "../../storage/folder-writer.js";
import type { Lane } from "../../storage/log/lane.js";
import { LossLog } from "../loss-log.js";
import type { Runtime } from "../runtime.js";

/** Room is freed, and Records are evicted, a segment at a time. */
function segmentBytesOf({ max_size }: Pick<LaneSettings, "max_size">): number {
  return Math.min(Math.max(Math.floor(max_size / 16), 4096), 64 * 1024 * 1024);
}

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

/** Keeps each lane within `max_size`, and the disk within `min_free`. */
export class Room {
  readonly #writer: FolderWriter;
  readonly #limits: Limits;
  readonly #evictions: LossLog;
  #reading: { readonly commit: number; readonly freeBytes: number } | undefined;

  constructor(writer: FolderWriter, limits: Limits, { log, clock }: Runtime) {
    this.#writer = writer;
    this.#limits = limits;
    this.#evictions = new LossLog(log, clock);
  }

  settingsOf(lane: string): Pick<LaneSettings, "max_size" | "when_full" | "priority"> {
    const own = this.#limits.lanes.find(({ id }) => id === lane);
    return own ?? (lane === CAPTURES_LANE ? this.settingsOf("default") : FORMER_LANE);
  }

  segmentBytes = (lane: string): number => segmentBytesOf(this.settingsOf(lane));

  /** The Destinations that keep the lane's oldest segment. */
  holders(lane: Lane): Account[] {
    return this.#writer.books.accounts.filter((account) =>
      lane.holds(0, account.key, account.cursor(lane.id).consumed),
    );
  }

  /** Resolves to why the bytes do not fit, or to undefined once they do. */
  async make(lane: Lane, bytes: number, mayEvict: () => boolean): Promise<string | undefined> {
    const writer = this.#writer;
    const { max_size, when_full } = this.settingsOf(lane.id);
    for (;;) {
      const spare = this.#spareBytes() - bytes;
      // An empty lane takes a batch of any size, or that batch would wait for ever.
      const overfull = lane.bytes > 0 && lane.bytes + bytes > max_size;
      if (!overfull && spare >= 0) return undefined;
      this.#reading = undefined;
      const cause = overfull ? "max_size" : "min_free";
      // When others have filled the disk, to give up the whole lane would gain nothing.
      const worthwhile = spare + lane.bytes >= 0;
      if (writer.spent(lane, { active: true }).length > 0)
        await writer.free(lane, { active: true });
      else if (worthwhile && writer.yieldHolds(lane)) continue;
      else if (!overfull && (await this.#takeFromHolds(-spare))) continue;
      else if (worthwhile && when_full === "drop_oldest" && mayEvict()) this.#evict(lane, cause);
      else return this.#explain(lane, cause);
    }
  }

  /** The disk is shared, so what is merely held in any lane goes before a Record has to wait. */
  async #takeFromHolds(neededBytes: number): Promise<boolean> {
    const writer = this.#writer;
    const { lanes, holds } = writer.books;
    if (holds.size === 0 || lanes.reduce((sum, { bytes }) => sum + bytes, 0) < neededBytes) {
      return false;
    }
    const isSpent = (lane: Lane): boolean => writer.spent(lane, { active: true }).length > 0;
    const giving = lanes.find(isSpent) ?? lanes.find((lane) => writer.yieldHolds(lane));
    if (giving) await writer.free(giving, { active: true });
    return giving !== undefined;
  }

  /** The batches of one commit share a look at the disk, as long as they fit. */
  #spareBytes(): number {
    const { books, machine, dir } = this.#writer.folder;
    if (this.#reading?.commit !== books.commit) {
      this.#reading = { commit: books.commit, freeBytes: machine.disk.freeBytes(dir) };
    }
    return this.#reading.freeBytes - this.#limits.min_free;
  }

  #evict(lane: Lane, cause: string): void {
    for (const destination of Object.keys(this.#writer.evictOldest(lane, cause))) {
      const message = "the log is full, so the oldest Records are evicted; status counts them";
      this.#evictions.note({ lane: lane.id, destination, cause }, message);
    }
  }

  #explain(lane: Lane, cause: string): string {
    if (cause === "min_free")
      return `the disk is down to min_free (${this.#limits.min_free} bytes)`;
    const holders = this.holders(lane).map(({ id, standing }) =>
      standing === "configured" ? `"${id}"` : `the removed "${id}" (see: buffer forget ${id})`,
    );
    return `lane "${lane.id}" is at max_size, with Records that wait for ${holders.join(", ")}`;
  }
}
