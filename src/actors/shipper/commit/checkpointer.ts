import type { ShipperSettings } from "../../../config/shipper.js";
import { keepsAll } from "../../../plugins/api/options.js";
import { diskCheckMs } from "../../../storage/disk-share.js";
import type { FolderWriter } from "../../../storage/folder-writer.js";
import { OutageLog } from "../../../support/outage-log.js";
import type { Runtime } from "../../runtime.js";

/** A pause of this long gets a checkpoint. It is longer than the usual Measurement's interval. */
const QUIET_MS = 1200;

/** Without a pause. After a crash, a Destination may be sent again what it got in this time. */
const BUSY_MS = 10_000;

type Settings = Pick<ShipperSettings, "dead_letters" | "min_free">;

/** Soon after any change: a checkpoint, the freeing of segments, and the dead letters' retention. */
export class Checkpointer {
  readonly #writer: FolderWriter;
  readonly #settings: Settings;
  readonly #runtime: Runtime;
  readonly #outage: OutageLog;
  readonly #lettersOutage: OutageLog;
  #timer: unknown;
  #lettersTimer: unknown;
  /** The first and the last of the changes that no round has seen. */
  #changes: { readonly firstMs: number; lastMs: number } | undefined;
  #closed = false;
  #round: Promise<void> = Promise.resolve();

  constructor(writer: FolderWriter, settings: Settings, runtime: Runtime) {
    this.#writer = writer;
    this.#settings = settings;
    this.#runtime = runtime;
    this.#outage = new OutageLog(runtime.log, runtime.clock, "keep up the data folder");
    this.#lettersOutage = new OutageLog(runtime.log, runtime.clock, "remove old dead letters");
  }

  changed(): void {
    const now = this.#runtime.clock.monotonicMs();
    if (!this.#changes) this.#schedule(QUIET_MS);
    this.#changes ??= { firstMs: now, lastMs: now };
    this.#changes.lastMs = now;
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#runtime.clock.clearTimeout(this.#timer);
    this.#runtime.clock.clearTimeout(this.#lettersTimer);
    await this.#round.then(() => this.#tidy());
    while (this.#expireLetters());
  }

  #schedule(delayMs: number): void {
    if (this.#closed) return;
    const { clock } = this.#runtime;
    clock.clearTimeout(this.#timer);
    this.#timer = clock.setTimeout(() => this.#wake(), delayMs);
  }

  #wake(): void {
    this.#sweepLetters();
    const writer = this.#writer;
    const now = this.#runtime.clock.monotonicMs();
    const { firstMs = 0, lastMs = Number.NEGATIVE_INFINITY } = this.#changes ?? {};
    const leftMs = Math.min(lastMs + QUIET_MS, firstMs + BUSY_MS) - now;
    const canFree = writer.ledger.lanes.some(
      (lane) => writer.unneeded(lane, { active: false }).length > 0,
    );
    if (leftMs > 0 && !canFree) {
      this.#schedule(leftMs);
      return;
    }
    this.#changes = undefined;
    this.#round = this.#round.then(() => this.#tidy());
  }

  /** Goes on while there are dead letters, since they age and others fill the disk meanwhile. */
  #sweepLetters(): void {
    const { clock } = this.#runtime;
    clock.clearTimeout(this.#lettersTimer);
    const hasMore = this.#expireLetters();
    const { spareBytes } = this.#writer.folder.deadLetters;
    if (spareBytes === undefined || this.#closed) return;
    const { max_age } = this.#settings.dead_letters.retention;
    const pauseMs = Math.min(diskCheckMs(spareBytes), Math.max(QUIET_MS, max_age));
    this.#lettersTimer = clock.setTimeout(() => this.#sweepLetters(), hasMore ? 0 : pauseMs);
  }

  /** Takes one step, and says whether another is due. */
  #expireLetters(): boolean {
    const { folder } = this.#writer;
    const { dead_letters, min_free } = this.#settings;
    if (keepsAll(dead_letters.retention)) return false;
    const { max_age, max_size } = dead_letters.retention;
    try {
      const hasMore = folder.deadLetters.expire(folder.moment().ageMs - max_age, {
        maxBytes: max_size,
        minFreeBytes: min_free,
        freeBytes: () => folder.platform.disk.freeBytes(folder.dir),
      });
      this.#lettersOutage.worked();
      return hasMore;
    } catch (error) {
      this.#lettersOutage.failed(error);
      return false;
    }
  }

  async #tidy(): Promise<void> {
    const writer = this.#writer;
    try {
      await writer.checkpoint();
      for (const lane of writer.ledger.lanes) await writer.free(lane, { active: false });
      this.#outage.worked();
    } catch (error) {
      this.#outage.failed(error);
      this.changed();
    }
  }
}
