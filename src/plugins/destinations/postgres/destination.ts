import type { DcRecord } from "../../../record/record.js";
import { type JsonShape, RECORD_SHAPE } from "../../../record/shape.js";
import { BadRecordError, OptionError } from "../../../support/errors.js";
import {
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
  type EncodedBatch,
} from "../../api/destination.js";
import { keepsAll, type Retention } from "../../api/options.js";
import { encodedBatchesOf, withRecordsIn } from "../encoded-batch.js";
import { Rejections } from "../rejections.js";
import { checkTableNames } from "../sql-layout.js";
import { checkUnchanged, haveChanged, TableChangedError } from "./catalog.js";
import { type PostgresConfig, type PostgresInput, postgresConfig } from "./config.js";
import { UnfitRecordError } from "./exact-values.js";
import { checkMatch, type ExistingTarget, existingTarget, keepUnits } from "./existing-table.js";
import { checkRecord, insertOf } from "./insert.js";
import { LocalState } from "./local-state.js";
import { type OwnBatch, OwnWriter } from "./own-writer.js";
import { noteReceipt, storeReceipt, wasCommitted } from "./receipts.js";
import { PartitionSweeper } from "./retention.js";
import { PostgresError, PostgresSession } from "./session.js";

const NO_RETENTION: Retention = { max_age: Infinity, max_size: Infinity };

/** Bad data, a broken constraint, a limit passed, a view's check, or a trigger's `RAISE`. */
const RECORD_FAULTS = /^(22|23|54|44|P0001)/;

function isRecordFault(error: unknown): error is Error {
  if (error instanceof UnfitRecordError) return true;
  if (!(error instanceof PostgresError)) return false;
  // A missing partition has the code of a failed CHECK, but the table's owner must repair it.
  const { code = "", routine } = error.cause;
  return RECORD_FAULTS.test(code) && routine !== "ExecFindPartition";
}

class PostgresDestination implements Destination {
  readonly beginBatch: (() => EncodedBatch) | undefined;
  readonly #config: PostgresConfig;
  readonly #context: DestinationContext;
  readonly #rejections = new Rejections();
  readonly #own: OwnWriter;
  /** For `write`, which keeps its Records so that it can encode them again for a changed table. */
  readonly #checked: OwnBatch;
  readonly #local: LocalState;
  #existing: ExistingTarget | undefined;
  #session: PostgresSession | undefined;
  #sweeper: PartitionSweeper | undefined;

  constructor(config: PostgresConfig, context: DestinationContext) {
    this.#local = new LocalState(context);
    this.#own = new OwnWriter(context, this.#local, config.retention ?? NO_RETENTION);
    this.#checked = this.#own.newBatch();
    const beginBatch = encodedBatchesOf(
      () => this.#own.newBatch(),
      (own) => this.#storeEncoded(own),
    );
    this.beginBatch = config.table === undefined ? beginBatch : undefined;
    this.#config = config;
    this.#context = context;
  }

  check(record: DcRecord): void {
    // Of an existing table's Records, only the keys that have a column matter.
    if (this.#config.table === undefined) checkRecord(record);
    else record.dataJson();
  }

  async connect(signal: AbortSignal): Promise<void> {
    const { table, retention = NO_RETENTION, ...keys } = this.#config;
    const server = { ...keys, resolvePath: this.#context.resolvePath };
    this.#session = await PostgresSession.open(server, signal);
    await this.#describe(this.#session);
    if (keepsAll(retention)) return;
    // The state is made at its first use, which must not happen twice at once.
    await this.#local.retainedTables();
    this.#sweeper = new PartitionSweeper(server, retention, this.#local, this.#context);
  }

  async write(batch: DestinationBatch): Promise<void> {
    const session = this.#session;
    if (!session) throw new Error("not connected");
    const before = session.bytesSent;
    const store = (): Promise<void> =>
      this.#existing
        ? this.#storeExisting(session, this.#existing, batch)
        : this.#storeOwn(session, batch);
    try {
      if (this.#existing && (await wasCommitted(session, this.#existing.table, batch))) return;
      await this.#withCurrentColumns(session, store);
      this.#rejections.accepted();
    } catch (error) {
      throw isRecordFault(error) ? this.#rejections.errorFor(batch.records, error.message) : error;
    } finally {
      batch.sent(Math.max(0, session.bytesSent - before));
    }
  }

  async close(): Promise<void> {
    const session = this.#session;
    const sweeper = this.#sweeper;
    this.#session = this.#existing = this.#sweeper = undefined;
    await Promise.all([session?.close(), sweeper?.stop()]);
  }

  async #describe(session: PostgresSession): Promise<void> {
    const { table } = this.#config;
    if (table === undefined) this.#own.forget();
    else this.#existing = await existingTarget(session, table, this.#context.shape);
  }

  /** No Record is stored or parked on an outdated description of a table's columns. */
  async #withCurrentColumns(session: PostgresSession, store: () => Promise<void>): Promise<void> {
    try {
      await store();
    } catch (error) {
      const tables = this.#existing ? [this.#existing.table] : this.#own.tables;
      const isOutdated =
        error instanceof TableChangedError ||
        (isRecordFault(error) && (await haveChanged(session, tables)));
      if (!isOutdated) throw error;
      await this.#describe(session);
      await store();
    }
  }

  async #storeExisting(
    session: PostgresSession,
    existing: ExistingTarget,
    batch: DestinationBatch,
  ): Promise<void> {
    const { records } = batch;
    for (const record of records) checkMatch(existing, record);
    const { text, rows } = insertOf(existing, records);
    for (const dataset of this.#context.datasets) {
      if (!records.some((record) => record.dataset === dataset.id)) continue;
      await keepUnits(existing, dataset, this.#local);
    }
    const receipt =
      !existing.onConflict && (await noteReceipt(await this.#local.receiptKey(), batch));
    await session.transaction(async () => {
      await session.query(text, [rows]);
      await checkUnchanged(session, [existing.table]);
      if (receipt) await storeReceipt(session, receipt);
    });
  }

  async #storeOwn(session: PostgresSession, { records }: DestinationBatch): Promise<void> {
    const store = (): Promise<boolean> =>
      withRecordsIn(this.#checked, records, () => this.#own.store(session, this.#checked));
    for (let isStored = false; !isStored; ) isStored = await store();
  }

  async #storeEncoded(own: OwnBatch): Promise<void> {
    if (!this.#session) throw new Error("not connected");
    const isStored = await this.#own.store(this.#session, own).catch((error) => {
      if (isRecordFault(error) || error instanceof TableChangedError) return false;
      throw error;
    });
    if (!isStored) throw new BadRecordError("the server has refused the batch");
    this.#rejections.accepted();
  }
}

function create(config: PostgresConfig, context: DestinationContext): Destination {
  if (config.table === undefined) {
    checkTableNames(context.datasets);
    for (const key of Object.keys(RECORD_SHAPE) as (keyof JsonShape)[]) {
      if (context.shape[key] === RECORD_SHAPE[key]) continue;
      throw new OptionError([key], 'this needs "table": dc-engine\'s own tables have one layout');
    }
  }
  return new PostgresDestination(config, context);
}

export const postgresDestination: DestinationDefinition<"postgres", PostgresConfig, PostgresInput> =
  defineDestination({
    kind: "postgres",
    description: "PostgreSQL: dc-engine's own tables, or the columns of an existing one.",
    config: postgresConfig,
    create,
  });
