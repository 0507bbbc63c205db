import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import Database from "better-sqlite3";

/** The time of a fixture's first Record. */
export const START = 1_700_000_000_000_000_000n;
export const SECOND = 1_000_000_000n;

/** The bytes of each file below a folder, by its path in there. */
export function filesOf(dir: string) {
  const names = readdirSync(dir, { recursive: true }).sort();
  const files = names.filter((name) => statSync(join(dir, name)).isFile());
  return new Map(files.map((name) => [name, readFileSync(join(dir, name))]));
}

/** Every row of the named tables. Integers are text, since times have too many digits. */
export function rowsOf(path: string, tables: readonly string[]) {
  const database = new Database(path, { fileMustExist: true }).defaultSafeIntegers();
  const rows = tables.map((name) => [name, database.prepare(`SELECT * FROM "${name}"`).all()]);
  database.close();
  const asText = (_, value) => (typeof value === "bigint" ? String(value) : value);
  return JSON.parse(JSON.stringify(Object.fromEntries(rows), asText));
}

/** The server at a fixture's `${SERVER}`. It is away, but for the paths that are `open`. */
export async function fixtureServer(open: readonly string[] = []) {
  const requests: { method: string; url: string; body: string }[] = [];
  const server = createServer(async (request, response) => {
    const { method, url } = request;
    requests.push({ method, url, body: await text(request).catch(() => "") });
    // The Uploader sends a File only once it has seen that its key is free.
    if (method === "HEAD") response.writeHead(404).end();
    else response.writeHead(open.includes(url) ? 200 : 503).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const close = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}`, requests, close };
}
