import { countOf } from "../record/counts.js";
import type { Status } from "../record/ledger.js";
import type { Schema } from "../record/record.js";
import type { RoutedChannel } from "../record/routed.js";
import type { Clock } from "../support/clock.js";
import { DeadLetters } from "./dead-letters.js";
import type { Disk } from "./disk.js";
import { checkDataFolder } from "./folder.js";
import { StateSlots } from "./ledger/checkpoint-files.js";
import { Books } from "./ledger/ledger-state.js";
import type { Moment } from "./log/block.js";
import { ChannelReader } from "./log/channel-text.js";
import { Lane } from "./log/lane.js";
import { type Run, readRun, type Wanted } from "./log/reader.js";
import { recover } from "./log/recovery.js";
import { type Survey, surveyLog } from "./log/survey.js";
import { SchemaStore } from "./schemas.js";

export interface Machine {
  readonly disk: Disk;
  readonly clock: Clock;
  readonly bootId: string;
}

/** What a data folder holds. Reading it needs no lock; `FolderWriter` is what changes it. */
export class DataFolder {
  readonly dir: string;
  readonly machine: Machine;
  readonly books: Books;
  readonly slots: StateSlots;
  readonly schemas: SchemaStore;
  readonly channels: ChannelReader;
  readonly deadLetters: DeadLetters;
  /** Both checkpoints were lost, so the books were made anew from the log. */
  rebuilt = false;
  #ageAtBootMs = 0;

  constructor(dir: string, machine: Machine) {
    this.dir = dir;
    this.machine = machine;
    this.books = new Books((id) => new Lane(machine.disk, dir, id));
    this.slots = new StateSlots(machine.disk, dir);
    this.schemas = new SchemaStore(machine.disk, dir);
    this.channels = new ChannelReader(this.schemas);
    this.deadLetters = new DeadLetters(dir);
  }

  /** For a look from outside. */
  static async read(dir: string, machine: Machine): Promise<DataFolder> {
    await checkDataFolder(machine.disk, dir);
    const folder = new DataFolder(dir, machine);
    await folder.load(false);
    return folder;
  }

  async load(writer: boolean): Promise<void> {
    const { books } = this;
    const { disk, clock, bootId } = this.machine;
    const checkpoint = await this.slots.read();
    if (checkpoint !== undefined) books.restore(checkpoint);
    await recover(disk, this.dir, books, writer);
    this.rebuilt = checkpoint === undefined && books.commit > 0;
    if (this.rebuilt) this.#assumeFreedWasDelivered();
    // The time between two boots cannot be known, since a robot's clock may start in 1970.
    const { boot, monotonicMs = 0, ageMs = 0 } = books.moment ?? {};
    const now = clock.monotonicMs();
    this.#ageAtBootMs = ageMs - (boot === bootId ? Math.min(monotonicMs, now) : now);
  }

  #assumeFreedWasDelivered(): void {
    for (const account of this.books.accounts) {
      account.requeued = {};
      for (const lane of this.books.lanes) {
        const count = countOf(lane.after(-1), account.key);
        account.settle({ lane: lane.id, first: 0, count }, {});
      }
    }
  }

  moment(): Moment {
    const monotonicMs = Math.round(this.machine.clock.monotonicMs());
    const ageMs = Math.round(this.#ageAtBootMs + monotonicMs);
    return { boot: this.machine.bootId, monotonicMs, ageMs };
  }

  readRun(lane: Lane, wanted: Wanted): Promise<Run> {
    return readRun({ ...wanted, disk: this.machine.disk, channels: this.channels }, lane);
  }

  survey(): Promise<Survey> {
    return surveyLog(this.machine.disk, this.books, this.schemas);
  }

  status(): Status {
    return { running: false, ...this.books.status(), dead_letters: this.deadLetters.counts() };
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
