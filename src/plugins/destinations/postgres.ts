import { BadRecordError, OptionError } from "../../record/errors.js";
import type { DcRecord } from "../../record/record.js";
import { type JsonShape, RECORD_SHAPE } from "../../record/shape.js";
import {
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  type Draft,
  defineDestination,
} from "../destination.js";
import { draftsOf, withRecordsIn } from "./drafting.js";
import { type PostgresConfig, type PostgresInput, postgresConfig } from "./postgres/config.js";
import { existingTarget, isEmptyRow } from "./postgres/existing-table.js";
import { checkRecord, insertOf, type Target } from "./postgres/insert.js";
import { type OwnBatch, OwnWriter } from "./postgres/own-writer.js";
import { keepReceipt, wasCommitted } from "./postgres/receipts.js";
import { PostgresError, Session } from "./postgres/session.js";
import { Rejections } from "./rejections.js";
import { checkTableNames } from "./sql-layout.js";

/** Bad data, a broken constraint, a limit passed, a view's check, or a trigger's `RAISE`. */
const RECORD_FAULTS = /^(22|23|54|44|P0001)/;

function isRecordFault(error: unknown): error is PostgresError {
  if (!(error instanceof PostgresError)) return false;
  // A missing partition has the code of a failed CHECK, but is for the owner to mend.
  const { code = "", routine } = error.cause;
  return RECORD_FAULTS.test(code) && routine !== "ExecFindPartition";
}

class PostgresDestination implements Destination {
  readonly beginDraft: (() => Draft) | undefined;
  readonly #config: PostgresConfig;
  readonly #context: DestinationContext;
  readonly #rejections = new Rejections();
  readonly #own: OwnWriter;
  /** For the Records that come through `check` and `write`. */
  readonly #checked: OwnBatch;
  #existing: Target | undefined;
  #session: Session | undefined;
  /** Only for a table with no key on the id. */
  #witness: Session | undefined;

  constructor(config: PostgresConfig, context: DestinationContext) {
    this.#own = new OwnWriter(context.datasets);
    this.#checked = this.#own.newBatch();
    const beginDraft = draftsOf(
      () => this.#own.newBatch(),
      (own) => this.#storeDraft(own),
    );
    this.beginDraft = config.table === undefined ? beginDraft : undefined;
    this.#config = config;
    this.#context = context;
  }

  check(record: DcRecord): void {
    // Of an existing table's Records, only the keys that have a column matter.
    if (this.#config.table === undefined) checkRecord(record);
    else record.dataJson();
  }

  async connect(signal: AbortSignal): Promise<void> {
    const { table, ...keys } = this.#config;
    const server = { ...keys, resolvePath: this.#context.resolvePath };
    this.#session = await Session.open(server, signal);
    if (table === undefined) return;
    this.#existing = await existingTarget(this.#session, table, this.#context.shape);
    if (!this.#existing.onConflict) this.#witness = await Session.open(server, signal);
  }

  async write(batch: DestinationBatch): Promise<void> {
    const [session, witness] = [this.#session, this.#witness];
    if (!session) throw new Error("not connected");
    const bytesSent = (): number => session.bytesSent + (witness?.bytesSent ?? 0);
    const before = bytesSent();
    try {
      if (this.#existing) await this.#storeExisting(session, this.#existing, batch);
      else await this.#storeOwn(session, batch);
      this.#rejections.accepted();
    } catch (error) {
      throw isRecordFault(error) ? this.#rejections.errorFor(batch.records, error.message) : error;
    } finally {
      batch.sent(Math.max(0, bytesSent() - before));
    }
  }

  async close(): Promise<void> {
    const sessions = [this.#session, this.#witness];
    this.#session = this.#witness = this.#existing = undefined;
    this.#own.forget();
    await Promise.all(sessions.map((session) => session?.close()));
  }

  async #storeExisting(session: Session, existing: Target, batch: DestinationBatch): Promise<void> {
    const witness = this.#witness;
    if (await wasCommitted(session, existing.table, batch)) return;
    if (batch.records.some((record) => isEmptyRow(existing, record))) {
      const reason = `the table ${existing.table.name} has no column for any of the Record's keys`;
      throw this.#rejections.errorFor(batch.records, reason);
    }
    const { text, rows } = insertOf(existing, batch.records);
    await session.transaction(async () => {
      await session.query(text, [rows]);
      if (witness) await keepReceipt({ session, witness }, existing.table, batch);
    });
  }

  async #storeOwn(session: Session, { records }: DestinationBatch): Promise<void> {
    const store = (): Promise<boolean> =>
      withRecordsIn(this.#checked, records, () => this.#own.store(session, this.#checked));
    for (let isStored = false; !isStored; ) isStored = await store();
  }

  async #storeDraft(own: OwnBatch): Promise<void> {
    if (!this.#session) throw new Error("not connected");
    const isStored = await this.#own.store(this.#session, own).catch((error) => {
      if (isRecordFault(error)) return false;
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
