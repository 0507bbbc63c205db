import { countOf, type HistoryStatus, type Status } from "../record/ledger.js";
import { millisOf } from "../record/record.js";
import type { Clock } from "../support/clock.js";
import { DeadLetters } from "./dead-letters.js";
import type { Disk } from "./disk.js";
import { checkDataFolder } from "./folder.js";
import { CheckpointFiles } from "./ledger/checkpoint-files.js";
import type { HistoryState } from "./ledger/history-state.js";
import { LedgerState } from "./ledger/ledger-state.js";
import type { Moment } from "./log/block.js";
import type { ChannelReader } from "./log/channels.js";
import { Lane, type Segment } from "./log/lane.js";
import { LogIndex } from "./log/log-index.js";
import { type LogFiles, logFilesIn } from "./log/range.js";
import { type Run, readRun, type Wanted } from "./log/reader.js";
import { recover } from "./log/recovery.js";
import { type Survey, surveyLog } from "./log/survey.js";
import type { SchemaStore } from "./schemas.js";

export interface Platform {
  readonly disk: Disk;
  readonly clock: Clock;
  readonly bootId: string;
}

/** The history's state, as the folder's writer has saved it by now. */
export async function savedHistory(disk: Disk, dir: string): Promise<HistoryState | undefined> {
  const checkpoint = await new CheckpointFiles(disk, dir).read();
  return checkpoint === undefined ? undefined : JSON.parse(checkpoint).history;
}

/** What a data folder holds. Reading it needs no lock; `FolderWriter` is what changes it. */
export class DataFolder {
  readonly dir: string;
  readonly platform: Platform;
  readonly ledger: LedgerState;
  readonly slots: CheckpointFiles;
  readonly schemas: SchemaStore;
  readonly channels: ChannelReader;
  readonly files: LogFiles;
  readonly index: LogIndex;
  readonly deadLetters: DeadLetters;
  /** Both checkpoints were lost, so the Ledger was made anew from the log. */
  rebuilt = false;
  #ageAtBootMs = 0;
  #startedMs = 0;

  constructor(dir: string, machine: Platform) {
    this.dir = dir;
    this.platform = machine;
    this.ledger = new LedgerState((id) => new Lane(machine.disk, dir, id));
    this.slots = new CheckpointFiles(machine.disk, dir);
    this.files = logFilesIn(machine.disk, dir);
    this.schemas = this.files.schemas;
    this.channels = this.files.channels;
    this.index = new LogIndex(machine.disk, dir, this.files.blocks);
    this.deadLetters = new DeadLetters(dir);
  }

  /** For a look from outside. */
  static async read(dir: string, machine: Platform): Promise<DataFolder> {
    await checkDataFolder(machine.disk, dir);
    const folder = new DataFolder(dir, machine);
    await folder.load(false);
    return folder;
  }

  async load(writer: boolean): Promise<void> {
    const { ledger } = this;
    const { disk, clock, bootId } = this.platform;
    const checkpoint = await this.slots.read();
    if (checkpoint !== undefined) ledger.restore(checkpoint);
    await recover(disk, this.dir, ledger, await this.index.load(), writer);
    this.rebuilt = checkpoint === undefined && ledger.commit > 0;
    if (this.rebuilt) this.#assumeFreedWasDelivered();
    // The time between two boots cannot be known, since a robot's clock may start in 1970.
    const { boot, monotonicMs = 0, ageMs = 0 } = ledger.moment ?? {};
    const now = clock.monotonicMs();
    this.#startedMs = Math.round(now);
    this.#ageAtBootMs = ageMs - (boot === bootId ? Math.min(monotonicMs, now) : now);
  }

  #assumeFreedWasDelivered(): void {
    for (const state of this.ledger.destinations) {
      state.requeued = {};
      for (const lane of this.ledger.lanes) {
        const count = countOf(lane.after(-1), state.key);
        state.settle({ lane: lane.id, first: 0, count }, {});
      }
    }
  }

  moment(): Moment {
    const { clock, bootId: boot } = this.platform;
    const nowMs = clock.monotonicMs();
    const monotonicMs = Math.round(nowMs);
    const clockMs = Math.round(millisOf(clock.wallNs()) - nowMs);
    const ageMs = Math.round(this.#ageAtBootMs + monotonicMs);
    return { boot, monotonicMs, ageMs, startedMs: this.#startedMs, clockMs };
  }

  readRun(lane: Lane, wanted: Wanted): Promise<Run> {
    return readRun({ ...wanted, ...this.files }, lane);
  }

  survey(): Promise<Survey> {
    return surveyLog(this.platform.disk, this.ledger, this.schemas);
  }

  status(): Status {
    const history = this.historyStatus();
    const dead_letters = this.deadLetters.counts();
    return { running: false, ...this.ledger.status(), ...(history && { history }), dead_letters };
  }

  /** Whether the history has Records in the segment, or may have some where the index ends. */
  isKept(segment: Segment): boolean {
    if (!this.ledger.history || segment.end === segment.start) return false;
    return this.index.wholeOf(segment)?.isKept ?? true;
  }

  historyStatus(): HistoryStatus | undefined {
    const { history, lanes } = this.ledger;
    if (!history) return undefined;
    const kept = lanes.flatMap(({ segments }) => segments.filter((one) => this.isKept(one)));
    const bytes = kept.reduce((sum, { start, end }) => sum + end - start, 0);
    return { bytes, removed: history.removed };
  }
}
