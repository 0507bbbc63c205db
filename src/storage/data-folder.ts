import { countOf, type Status } from "../record/ledger.js";
import { millisOf, type Schema } from "../record/record.js";
import type { RoutedChannel } from "../record/routed.js";
import type { Clock } from "../support/clock.js";
import { DeadLetters } from "./dead-letters.js";
import type { Disk } from "./disk.js";
import { checkDataFolder } from "./folder.js";
import { CheckpointFiles } from "./ledger/checkpoint-files.js";
import { LedgerState } from "./ledger/ledger-state.js";
import type { Moment } from "./log/block.js";
import { ChannelReader } from "./log/channel-text.js";
import { Lane } from "./log/lane.js";
import { type Run, readRun, type Wanted } from "./log/reader.js";
import { recover } from "./log/recovery.js";
import { BlockReader } from "./log/segment-channels.js";
import { type Survey, surveyLog } from "./log/survey.js";
import { SchemaStore } from "./schemas.js";

export interface Platform {
  readonly disk: Disk;
  readonly clock: Clock;
  readonly bootId: string;
}

/** What a data folder holds. Reading it needs no lock; `FolderWriter` is what changes it. */
export class DataFolder {
  readonly dir: string;
  readonly platform: Platform;
  readonly ledger: LedgerState;
  readonly slots: CheckpointFiles;
  readonly schemas: SchemaStore;
  readonly channels: ChannelReader;
  readonly blocks: BlockReader;
  readonly deadLetters: DeadLetters;
  /** Both checkpoints were lost, so the books were made anew from the log. */
  rebuilt = false;
  #ageAtBootMs = 0;
  #startedMs = 0;

  constructor(dir: string, machine: Platform) {
    this.dir = dir;
    this.platform = machine;
    this.ledger = new LedgerState((id) => new Lane(machine.disk, dir, id));
    this.slots = new CheckpointFiles(machine.disk, dir);
    this.schemas = new SchemaStore(machine.disk, dir);
    this.channels = new ChannelReader(this.schemas);
    this.blocks = new BlockReader(machine.disk, this.channels);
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
    await recover(disk, this.dir, ledger, writer);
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
    return readRun({ ...wanted, disk: this.platform.disk, blocks: this.blocks }, lane);
  }

  survey(): Promise<Survey> {
    return surveyLog(this.platform.disk, this.ledger, this.schemas);
  }

  status(): Status {
    return { running: false, ...this.ledger.status(), dead_letters: this.deadLetters.counts() };
  }

  /** Gives a channel that had no definition the stored one that fits, if there is just one. */
  async withDefinition(channel: RoutedChannel): Promise<RoutedChannel> {
    if (channel.schema?.text !== null) return channel;
    const { name, typeHash } = channel.schema;
    const fitting = new Map<string, Schema>();
    for (const id of await this.schemas.ids()) {
      const schema = await this.schemas.get(id);
      if (schema?.name !== name || schema.text === null) continue;
      if (typeHash === undefined) fitting.set(schema.text, schema);
      else if (schema.typeHash === typeHash) return { ...channel, schema };
    }
    return fitting.size === 1 ? { ...channel, schema: [...fitting.values()][0] } : channel;
  }
}
