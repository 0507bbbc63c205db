import type { DatasetLayout } from "../../../record/dataset.js";
import type { DcRecord } from "../../../record/record.js";
import { codeOf } from "../../../support/errors.js";
import { byDataset } from "../sql-layout.js";
import { checkUnchanged, type Table } from "./catalog.js";
import { CopyRows } from "./copy-rows.js";
import { checkRecord, copyStatement, insertOf, type Target } from "./insert.js";
import type { LocalState } from "./local-state.js";
import { datasetTarget, recordsTarget } from "./own-tables.js";
import type { PostgresSession } from "./session.js";

const UNIQUE_VIOLATION = "23505";

/** A batch for dc-engine's own tables. */
export class OwnBatch {
  readonly copied: CopyRows = new CopyRows();
  inserted: DcRecord[] = [];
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
    this.inserted = [];
    this.#copies = undefined;
  }

  add(records: readonly DcRecord[]): void {
    this.#copies ??= this.#mayCopy();
    const plain: DcRecord[] = [];
    for (const record of records) {
      if (this.#copies && record.dataset === undefined) plain.push(record);
      else {
        checkRecord(record);
        this.inserted.push(record);
      }
    }
    this.copied.add(plain);
  }
}

/** COPY is several times as fast as INSERT, but cannot skip a Record that is there already. */
export class OwnWriter {
  readonly #datasets: readonly DatasetLayout[];
  readonly #local: LocalState;
  /** By Dataset. Each table is made when its first Record comes. */
  readonly #targets = new Map<string | undefined, Target>();
  /** The last batch had Records that were in `records` already, so the next may have too. */
  #isRepeating = false;

  constructor(datasets: readonly DatasetLayout[], local: LocalState) {
    this.#datasets = datasets;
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
  async store(session: PostgresSession, { copied, inserted }: OwnBatch): Promise<boolean> {
    const copy = copied.size > 0 && (await this.#targetOf(session, undefined));
    if (copy && !copy.table.takesCopy) return false;
    const groups: [Target, DcRecord[]][] = [];
    for (const [dataset, records] of byDataset(inserted)) {
      groups.push([await this.#targetOf(session, dataset), records]);
    }
    try {
      await session.transaction(async () => {
        if (copy) await session.copy(copyStatement(copy), copied.finish());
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
      const dataset = this.#datasets.find((layout) => layout.id === id);
      target = await (dataset
        ? datasetTarget(session, dataset, this.#local)
        : recordsTarget(session));
      this.#targets.set(id, target);
    }
    return target;
  }
}
