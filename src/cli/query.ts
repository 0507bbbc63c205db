import { dirname, join, resolve } from "node:path";
import { inspect } from "node:util";
import type { Command } from "commander";
import type { ConfigFile } from "../config/file.js";
import type { Server } from "../plugins/destinations/postgres/connection.js";
import type { ResultValue, Selection } from "../plugins/destinations/sql-result.js";
import { SQLITE_FILE_NAME } from "../plugins/destinations/sqlite/file-name.js";
import { systemDisk } from "../storage/disk.js";
import { isDataFolder } from "../storage/folder.js";
import { ConfigError } from "../support/errors.js";
import { type DataOptions, dataDirOf, withDataOptions } from "./options.js";
import { type Cell, print, tableLines } from "./output.js";
import { abortOnStop, type OutputOptions, outputPathOf, withOutputOptions } from "./output-file.js";

const JSON_CHUNK_LENGTH: number = 64 * 1024;

/** A table is aligned, and so held in memory, one page of about this many characters at a time. */
const PAGE_LENGTH: number = 4 * 1024 * 1024;

function cellOf(value: ResultValue): Cell {
  if (typeof value === "boolean") return String(value);
  return value instanceof Uint8Array ? Buffer.from(value).toString("base64") : (value ?? "NULL");
}

/** A compound SELECT, or an edit by hand, can put any text in a column of JSON. */
function isJsonLine(text: string): boolean {
  try {
    JSON.parse(text);
    return !/[\n\r]/.test(text);
  } catch {
    return false;
  }
}

function* jsonChunks(
  { columns, rows }: Selection,
  stringifyJson: (value: unknown) => string,
): Generator<string> {
  const keys = columns.map(({ name }) => `${JSON.stringify(name)}:`);
  const member = (value: ResultValue, index: number): string => {
    const isJson = typeof value === "string" && columns[index]?.holdsJson && isJsonLine(value);
    return keys[index] + (isJson ? value : stringifyJson(value));
  };
  let chunk = "";
  for (const row of rows) {
    chunk += `{${row.map(member).join(",")}}\n`;
    if (chunk.length < JSON_CHUNK_LENGTH) continue;
    yield chunk;
    chunk = "";
  }
  yield chunk;
}

function* tablePages({ columns, rows }: Selection): Generator<string> {
  const header = columns.map(({ name }) => name);
  let page: Cell[][] = [];
  let widest = 0;
  for (const row of rows) {
    const cells = row.map(cellOf);
    const width = cells.reduce<number>((sum, cell) => sum + String(cell).length + 2, 32);
    widest = Math.max(widest, width);
    if (page.length * widest > PAGE_LENGTH) {
      yield `${tableLines(header, page).join("\n")}\n\n`;
      [page, widest] = [[], width];
    }
    page.push(cells);
  }
  yield `${tableLines(header, page).join("\n")}\n`;
}

type Entry = { kind?: unknown; config?: { path?: unknown } } | null | undefined;

function firstDestination({ value }: Pick<ConfigFile, "value">, kind: string): Entry {
  const entries = [(value as { destinations?: Entry | Entry[] }).destinations].flat();
  return entries.find((entry) => String(entry?.kind).toLowerCase() === kind);
}

/** The `path` of the first `sqlite` Destination. It needs no plugins, and no secrets to be set. */
async function configuredPath(file: string): Promise<string | undefined> {
  const { value, unset, locate } = await (await import("../config/file.js")).readYaml(file);
  const store = firstDestination({ value }, "sqlite");
  const path = String(store?.config?.path ?? "");
  if (unset.length > 0 && path.includes("${")) throw new ConfigError(unset.join("\n"));
  if (path === "") return undefined;
  const { parseConfig } = await import("../config/parse.js");
  return (await parseConfig({}, { baseDir: dirname(resolve(file)), locate })).resolvePath(path);
}

export async function storePathOf(options: DataOptions): Promise<string> {
  const path = options.config === undefined ? undefined : await configuredPath(options.config);
  if (path !== undefined) return path;
  const dataDir = await dataDirOf(options);
  // Even a reader makes files beside the store, and a newer format must stay untouched.
  await isDataFolder(systemDisk, dataDir);
  return join(dataDir, SQLITE_FILE_NAME);
}

/**
 * The PostgreSQL of a file that has no `sqlite` Destination. Of an ordinary configuration only that
 * Destination is read, so that the others' plugins and secrets are not needed.
 */
async function configuredServer(path: string): Promise<Server | undefined> {
  const file = await (await import("../config/file.js")).readYaml(path);
  if (firstDestination(file, "sqlite")) return undefined;
  const entry = firstDestination(file, "postgres");
  const { isFleetFile } = await import("../fleet/file/recognise.js");
  // These two kinds have their Destinations only once they are translated.
  if (!entry && !file.isDc && !isFleetFile(file.value)) return undefined;
  if (file.unset.length > 0 && inspect(entry, { depth: 4 }).includes("${")) {
    throw new ConfigError(file.unset.join("\n"));
  }
  const { parseConfig } = await import("../config/parse.js");
  const { loadConfigFile } = await import("../load-config.js");
  const own = { id: "postgres", kind: "postgres", inputs: ["/**"], config: entry?.config };
  const { destinations, resolvePath } = await (entry
    ? parseConfig({ destinations: [own] }, file.provenance)
    : loadConfigFile(path, { warn: () => undefined }));
  const ofKind = (kind: string) => destinations.find(({ definition }) => definition.kind === kind);
  const found = ofKind("sqlite") ? undefined : ofKind("postgres");
  return found && { ...(found.config as Omit<Server, "resolvePath">), resolvePath };
}

async function query(sql: string, options: DataOptions & OutputOptions): Promise<void> {
  const output = outputPathOf(options);
  const { stringifyJson } = await import("../formats/json/json.js");
  const textsOf = (selection: Selection): Generator<string> =>
    options.json ? jsonChunks(selection, stringifyJson) : tablePages(selection);
  const signal = output === undefined ? new AbortController().signal : await abortOnStop();
  const write = async (pages: AsyncIterable<Selection> | Iterable<Selection>): Promise<void> =>
    (await import("./query-output.js")).writeResult(output as string, pages, options, signal);
  const server = options.config === undefined ? undefined : await configuredServer(options.config);
  if (server) {
    const { selectFromPostgres } = await import("../plugins/destinations/postgres/select.js");
    const pages = selectFromPostgres(server, sql, signal);
    if (output !== undefined) return write(pages);
    let gap = "";
    for await (const page of pages) {
      await print(gap);
      for (const text of textsOf(page)) await print(text);
      gap = options.json ? "" : "\n";
    }
    return;
  }
  const { select } = await import("../plugins/destinations/sqlite/select.js");
  const path = await storePathOf(options);
  if (output !== undefined) return write(select(path, sql, (selection) => [selection]));
  const { fileBytes } = await import("../storage/sqlite.js");
  const { printSpooled } = await import("./spool.js");
  await printSpooled(select(path, sql, textsOf), () => fileBytes(`${path}-wal`));
}

export function register(program: Command): void {
  withOutputOptions(withDataOptions(program.command("query")))
    .description("read the embedded SQLite store, or a configuration's PostgreSQL")
    .argument(
      "<sql>",
      'one statement, such as "SELECT topic, count(*) FROM records GROUP BY topic"',
    )
    .action(query);
}
