import { OptionError } from "../../record/errors.js";
import { RECORD_SHAPE } from "../../record/shape.js";
import { FORBIDDEN_IN_NAMES } from "../../wire/ilp.js";
import {
  type Destination,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
} from "../destination.js";
import { CheckedLines } from "./questdb/checked-lines.js";
import { type QuestdbConfig, type QuestdbInput, questdbConfig } from "./questdb/config.js";
import { type TableDataset, tableName } from "./questdb/layout.js";
import { Server } from "./questdb/server.js";
import { Table } from "./questdb/tables.js";
import { Rejections } from "./rejections.js";
import { byDataset, checkTableNames } from "./sql-layout.js";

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

function create(config: QuestdbConfig, context: DestinationContext): Destination {
  checkShape(context);
  checkTableNames(context.datasets, config.table);
  const server = new Server(config);
  const site = { ...context, server, timeoutMs: config.timeout };
  const plain = new Table(site, tableName(config.table));
  const typed = new Map<string | undefined, Table>(
    withKeys(config, context).map((dataset) => [
      dataset.id,
      new Table(site, tableName(dataset.id), dataset),
    ]),
  );
  const tableOf = (dataset: string | undefined): Table => typed.get(dataset) ?? plain;
  const rejections = new Rejections();
  const lines = new CheckedLines();
  return {
    batching: Object.keys(config.keys).length > 0 ? KEYED_BATCHING : undefined,
    check(record): void {
      lines.check(tableOf(record.dataset).layout, record);
    },
    async connect(signal): Promise<void> {
      await server.query("SELECT 1", { signal });
    },
    // A rejected line undoes the whole request. A fault of the server may leave some of its tables
    // written, and their keys absorb the repeat.
    async write(batch): Promise<void> {
      const groups = [...byDataset(batch.records)].map(
        ([id, rows]) => [tableOf(id), rows] as const,
      );
      for (const [table] of groups) await table.prepare(batch);
      const bytes = lines.take(groups.map(([{ layout }, rows]) => [layout, rows]));
      if (config.transport === "tcp") return server.stream(bytes, batch);
      const rejection = await server.post(bytes, batch);
      if (rejection) throw rejections.errorFor(batch.records, rejection);
      rejections.accepted();
      for (const [table] of groups) await table.confirm(batch);
    },
    close(): void {
      for (const table of [plain, ...typed.values()]) table.forget();
      lines.clear();
      server.close();
    },
  };
}

export const questdbDestination: DestinationDefinition<"questdb", QuestdbConfig, QuestdbInput> =
  defineDestination({
    kind: "questdb",
    description: "QuestDB, by its line protocol, into tables that deduplicate.",
    config: questdbConfig,
    create,
  });
