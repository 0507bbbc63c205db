import type { DcRecord } from "../../../record/record.js";
import { codeOf } from "../../../support/errors.js";
import type { DestinationContext } from "../../api/destination.js";
import { keepsAll, type Retention } from "../../api/options.js";
import { byDataset } from "../sql-layout.js";
import { checkUnchanged, type Table } from "./catalog.js";
import { CopyRows } from "./copy-rows.js";
import { checkRecord, copyStatement, insertOf, type Target } from "./insert.js";
import type { LocalState } from "./local-state.js";
import { datasetTarget, hasOwnPartitions, recordsTarget } from "./own-tables.js";
import { HourSet, PartitionManager } from "./partitions.js";
import type { PostgresSession } from "./session.js";
import { COMPRESSED_ROW_BYTES_MIN, copyCompressed } from "./staging.js";

const UNIQUE_VIOLATION = "23505";

/** A batch for dc-engine's own tables. */
export class OwnBatch {
  readonly copied: CopyRows = new CopyRows();
  copiedCount = 0;
  inserted: DcRecord[] = [];
  /** By Dataset. */
  readonly hours: Map<string | undefined, HourSet> = new Map();
  readonly #mayCopy: () => boolean;
  /** Decided at its first Records, since to change would reorder them. */
  #copies: boolean | undefined;

  constructor(mayCopy: () => boolean) {
    this.#mayCopy = mayCopy;
  }

  get size(): number {
    return this.copied.size;
  }

  clear(): void {
    this.copied.clear();
    this.copiedCount = 0;
    this.inserted = [];
    this.hours.clear();
    this.#copies = undefined;
  }

  add(records: readonly DcRecord[]): void {
    this.#copies ??= this.#mayCopy();
    const plain: DcRecord[] = [];
    for (const record of records) {
      this.#hoursOf(record.dataset).add(record.time);
      if (this.#copies && record.dataset === undefined) plain.push(record);
      else {
        checkRecord(record);
        this.inserted.push(record);
      }
    }
    this.copied.add(plain);
    this.copiedCount += plain.length;
  }

  #hoursOf(dataset: string | undefined): HourSet {
    const known = this.hours.get(dataset);
    if (known) return known;
    const hours = new HourSet();
    this.hours.set(dataset, hours);
    return hours;
  }
}

/** COPY is several times as fast as INSERT, but cannot skip a Record that is there already. */
export class OwnWriter {
  readonly #context: DestinationContext;
  readonly #retains: boolean;
  readonly #partitions: PartitionManager;
  readonly #local: LocalState;
  /** By Dataset. Each table is made when its first Record comes. */
  readonly #targets = new Map<string | undefined, Target>();
  /** The last batch had Records that were in `records` already, so the next may have too. */
  #isRepeating = false;

  constructor(context: DestinationContext, local: LocalState, retention: Retention) {
    this.#context = context;
    this.#retains = !keepsAll(retention);
    this.#partitions = new PartitionManager(retention, context.clock);
    this.#local = local;
  }

  /** As they were when they were first written to. */
  get tables(): Table[] {
    return [...this.#targets.values()].map(({ table }) => table);
  }

  newBatch(): OwnBatch {
    return new OwnBatch(
      () => !this.#isRepeating && (this.#targets.get(undefined)?.table.takesCopy ?? true),
    );
  }

  /** False, with nothing stored, when its rows cannot be copied. The next batch inserts them. */
  async store(session: PostgresSession, batch: OwnBatch): Promise<boolean> {
    const { copied, inserted } = batch;
    const copy = copied.size > 0 && (await this.#targetOf(session, undefined));
    if (copy && !copy.table.takesCopy) return false;
    const groups: [Target, DcRecord[]][] = [];
    for (const [dataset, records] of byDataset(inserted)) {
      groups.push([await this.#targetOf(session, dataset), records]);
    }
    for (const [dataset, hours] of batch.hours) {
      const { table } = await this.#targetOf(session, dataset);
      if (hasOwnPartitions(table)) await this.#partitions.cover(session, table, hours);
    }
    try {
      await session.transaction(async () => {
        if (copy) await this.#copy(session, copy, batch);
        for (const [target, records] of groups) await this.#insert(session, target, records);
        const written = [...(copy ? [copy] : []), ...groups.map(([target]) => target)];
        await checkUnchanged(
          session,
          written.map(({ table }) => table),
        );
      });
      return true;
    } catch (error) {
      if (!copy || codeOf((error as Error).cause) !== UNIQUE_VIOLATION) throw error;
      this.#isRepeating = true;
      return false;
    }
  }

  /** The tables are described again at their next write. */
  forget(): void {
    this.#targets.clear();
    this.#partitions.forget();
  }

  async #copy(session: PostgresSession, target: Target, batch: OwnBatch): Promise<void> {
    const rows = batch.copied.finish();
    const isLarge = rows.length >= batch.copiedCount * COMPRESSED_ROW_BYTES_MIN;
    if (isLarge && (await copyCompressed(session, target, rows))) return;
    await session.copy(copyStatement(target), rows);
  }

  async #insert(
    session: PostgresSession,
    target: Target,
    records: readonly DcRecord[],
  ): Promise<void> {
    const { text, rows } = insertOf(target, records);
    const added = await session.change(text, [rows]);
    if (target === this.#targets.get(undefined)) this.#isRepeating = added < records.length;
  }

  async #targetOf(session: PostgresSession, id: string | undefined): Promise<Target> {
    let target = this.#targets.get(id);
    if (!target) {
      const dataset = this.#context.datasets.find((layout) => layout.id === id);
      target = await (dataset
        ? datasetTarget(session, dataset, this.#local, this.#retains)
        : recordsTarget(session, this.#retains));
      if (this.#retains) await this.#retain(target.table);
      this.#targets.set(id, target);
    }
    return target;
  }

  async #retain(table: Table): Promise<void> {
    if (hasOwnPartitions(table)) return this.#local.noteRetained(table);
    const remedy = "rename it, and a partitioned table takes its place";
    const message = `the retention removes nothing from ${table.name}, which was made without one`;
    this.#context.log.warn({}, `${message}: ${remedy}`);
  }
}
