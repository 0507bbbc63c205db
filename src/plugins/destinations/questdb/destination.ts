import { FORBIDDEN_IN_NAMES } from "../../../formats/ilp.js";
import type { DcRecord } from "../../../record/record.js";
import { RECORD_SHAPE } from "../../../record/shape.js";
import { BadRecordError, OptionError } from "../../../support/errors.js";
import {
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
  type EncodedBatch,
} from "../../api/destination.js";
import { encodedBatchesOf, withRecordsIn } from "../encoded-batch.js";
import { Rejections } from "../rejections.js";
import { checkTableNames } from "../sql-layout.js";
import { type QuestdbConfig, type QuestdbInput, questdbConfig } from "./config.js";
import { type TableDataset, tableName } from "./layout.js";
import { Lines } from "./lines.js";
import { type Call, QuestdbServer } from "./server.js";
import { QuestdbTable } from "./tables.js";

/**
 * Keyed rows come from many robots, out of order. QuestDB then rewrites the end of the table at
 * each write, at a cost that hardly depends on how many rows it brings.
 */
const KEYED_BATCHING = { bytes: 4 * 1024 * 1024, ageMs: 50 };

function checkShape({ shape }: DestinationContext): void {
  if (shape.format !== RECORD_SHAPE.format) {
    throw new OptionError(
      ["format"],
      "QuestDB has no flat layout: define a Dataset for typed columns",
    );
  }
  if (shape.time_format !== RECORD_SHAPE.time_format) {
    throw new OptionError(["time_format"], "QuestDB keeps the time as a timestamp");
  }
  if (shape.time_key.search(FORBIDDEN_IN_NAMES) >= 0) {
    throw new OptionError(["time_key"], "QuestDB does not allow that name for a column");
  }
}

function withKeys({ keys }: QuestdbConfig, { datasets }: DestinationContext): TableDataset[] {
  for (const [id, names] of Object.entries(keys)) {
    const fields = datasets.find((dataset) => dataset.id === id)?.fields;
    if (!fields) throw new OptionError(["keys", id], `no Dataset "${id}" is among the inputs`);
    const isText = (key: string): boolean =>
      fields.some(({ name, type }) => name === key && type === "str");
    const other = names.find((key) => !isText(key));
    if (other === undefined) continue;
    throw new OptionError(["keys", id], `the Dataset has no str field ${JSON.stringify(other)}`);
  }
  const keysOf = new Map(Object.entries(keys).map(([id, names]) => [id, [...new Set(names)]]));
  return datasets.map((dataset) => ({ ...dataset, keys: keysOf.get(dataset.id) }));
}

class QuestdbDestination implements Destination {
  readonly batching: Destination["batching"];
  readonly beginBatch: (() => EncodedBatch) | undefined;
  readonly #transport: QuestdbConfig["transport"];
  readonly #server: QuestdbServer;
  /** By Dataset. */
  readonly #tables = new Map<string | undefined, QuestdbTable>();
  readonly #rejections = new Rejections();
  /** For `check`, and for `write`, which encodes only once it knows the columns of its tables. */
  readonly #checked: Lines = this.#newLines();

  constructor(config: QuestdbConfig, context: DestinationContext) {
    this.batching = Object.keys(config.keys).length > 0 ? KEYED_BATCHING : undefined;
    const beginBatch = encodedBatchesOf(
      () => this.#newLines(),
      (lines, call) => this.#sendEncoded(lines, call),
    );
    // Over TCP a rejected line costs the rest of its batch, so that stays small.
    this.beginBatch = config.transport === "tcp" ? undefined : beginBatch;
    this.#transport = config.transport;
    this.#server = new QuestdbServer(config);
    const deps = { ...context, server: this.#server, timeoutMs: config.timeout };
    this.#tables.set(undefined, new QuestdbTable(deps, tableName(config.table)));
    for (const dataset of withKeys(config, context)) {
      this.#tables.set(dataset.id, new QuestdbTable(deps, tableName(dataset.id), dataset));
    }
  }

  check(record: DcRecord): void {
    try {
      this.#checked.add([record]);
    } finally {
      this.#checked.clear();
    }
  }

  async connect(signal: AbortSignal): Promise<void> {
    await this.#server.query("SELECT 1", { signal });
  }

  async write(batch: DestinationBatch): Promise<void> {
    const { records } = batch;
    const tables = new Set(records.map((record) => this.#tableOf(record)));
    for (const table of tables) await table.prepare(batch);
    const lines = this.#checked;
    const rejection = await withRecordsIn(lines, records, () => this.#send(lines, batch));
    if (rejection) throw this.#rejections.errorFor(records, rejection);
  }

  close(): void {
    for (const table of this.#tables.values()) table.forget();
    this.#server.close();
  }

  #tableOf({ dataset }: DcRecord): QuestdbTable {
    return (this.#tables.get(dataset) ?? this.#tables.get(undefined)) as QuestdbTable;
  }

  #newLines(): Lines {
    return new Lines((record) => this.#tableOf(record));
  }

  async #sendEncoded(lines: Lines, call: Call): Promise<void> {
    for (const table of lines.tables) await table.prepare(call);
    const rejection = lines.areOutdated ? "its columns have moved" : await this.#send(lines, call);
    if (rejection) throw new BadRecordError(rejection);
  }

  /**
   * Resolves to the reason if a line is rejected, which undoes the whole request. A fault of the
   * server may leave some of its tables written, and their keys absorb the repeat.
   */
  async #send(lines: Lines, call: Call): Promise<string | undefined> {
    if (this.#transport === "tcp") return void (await this.#server.stream(lines.bytes, call));
    const rejection = await this.#server.post(lines.bytes, call);
    if (rejection) return rejection;
    this.#rejections.accepted();
    for (const table of lines.tables) await table.confirm(call);
    return undefined;
  }
}

function create(config: QuestdbConfig, context: DestinationContext): Destination {
  checkShape(context);
  checkTableNames(context.datasets, config.table);
  return new QuestdbDestination(config, context);
}

export const questdbDestination: DestinationDefinition<"questdb", QuestdbConfig, QuestdbInput> =
  defineDestination({
    kind: "questdb",
    description: "QuestDB, by its line protocol, into tables that deduplicate.",
    config: questdbConfig,
    create,
  });
