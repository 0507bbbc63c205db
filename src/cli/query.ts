import { dirname, join, resolve } from "node:path";
import type { Command } from "commander";
import { SQLITE_FILE_NAME } from "../plugins/destinations/sqlite/file-name.js";
import type { SqlValue } from "../plugins/destinations/sqlite/inserts.js";
import type { Selection } from "../plugins/destinations/sqlite/select.js";
import { systemDisk } from "../storage/disk.js";
import { isDataFolder } from "../storage/folder.js";
import { ConfigError } from "../support/errors.js";
import { type DataOptions, dataDirOf, withDataOptions } from "./options.js";
import { type Cell, tableLines } from "./output.js";

const JSON_CHUNK_LENGTH: number = 64 * 1024;

/** A table is aligned, and so held in memory, one page of about this many characters at a time. */
const PAGE_LENGTH: number = 4 * 1024 * 1024;

function cellOf(value: SqlValue): Cell {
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
  const member = (value: SqlValue, index: number): string => {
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

/** The `path` of the first `sqlite` Destination. It needs no plugins, and no secrets to be set. */
async function configuredPath(file: string): Promise<string | undefined> {
  const { value, unset, locate } = await (await import("../config/file.js")).readYaml(file);
  type Entry = { kind?: unknown; config?: { path?: unknown } } | null | undefined;
  const entries = [(value as { destinations?: Entry | Entry[] }).destinations].flat();
  const store = entries.find((entry) => String(entry?.kind).toLowerCase() === "sqlite");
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

export function register(program: Command): void {
  withDataOptions(program.command("query"))
    .description("read the embedded SQLite store")
    .argument(
      "<sql>",
      'one statement, such as "SELECT topic, count(*) FROM records GROUP BY topic"',
    )
    .action(async (sql: string, options: DataOptions): Promise<void> => {
      const { select } = await import("../plugins/destinations/sqlite/select.js");
      const { stringifyJson } = await import("../formats/json/json.js");
      const { fileBytes } = await import("../storage/sqlite.js");
      const { printSpooled } = await import("./spool.js");
      const path = await storePathOf(options);
      const texts = select(path, sql, (selection) =>
        options.json ? jsonChunks(selection, stringifyJson) : tablePages(selection),
      );
      await printSpooled(texts, () => fileBytes(`${path}-wal`));
    });
}
