import { readdir, readFile } from "node:fs/promises";
import type { ServerResponse } from "node:http";
import { createRequire } from "node:module";
import { extname, join } from "node:path";
import { unlessMissing } from "../../storage/disk.js";
import { HttpError, headersFor } from "./reply.js";

/** From the package's root, since this module also lies in the CLI's bundle. */
const PAGE_DIR: string = join(
  createRequire(import.meta.url).resolve("dc-engine/package.json"),
  "../dist/console/page",
);

const TYPES: Readonly<Record<string, string>> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".txt": "text/plain; charset=utf-8",
  ".svg": "image/svg+xml",
  ".woff2": "font/woff2",
};

/** Only a name in the folder's listing is read, so no path leads out of it. */
export async function sendPageFile(path: string, response: ServerResponse): Promise<void> {
  const name = path === "/" ? "index.html" : path.slice(1);
  const type = TYPES[extname(name)];
  const names = type && (await unlessMissing(readdir(PAGE_DIR)));
  if (!type || !names?.includes(name)) {
    throw new HttpError(
      404,
      path === "/" ? "the page is not built: npm run build" : "no such route",
    );
  }
  const content = await readFile(join(PAGE_DIR, name));
  response.writeHead(200, headersFor(type)).end(content);
}
