import { createReadStream } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import type { ServerResponse } from "node:http";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { CAPTURES_FOLDER } from "../../record/capture.js";
import { FETCHES_FOLDER } from "../../record/fetch.js";
import { unlessMissing } from "../../storage/disk.js";
import { headersFor, markAsDownload } from "../http/reply.js";

export interface CaptureFile {
  readonly path: string;
  readonly bytes: number;
}

/**
 * An Alert's `file` is a path, or a URL once it is uploaded, and whoever has the fleet's database
 * can write it. So only its last part counts, and no link is followed.
 */
export async function findCapture(dataDir: string, file: string): Promise<CaptureFile | undefined> {
  const root = join(dataDir, CAPTURES_FOLDER);
  const entries = (await unlessMissing(readdir(root, { withFileTypes: true }))) ?? [];
  const captures = entries.flatMap((entry) => (entry.isDirectory() ? join(root, entry.name) : []));
  for (const folder of [...captures, join(dataDir, FETCHES_FOLDER)]) {
    const path = join(folder, basename(file));
    const stats = await lstat(path).catch(() => undefined);
    if (stats?.isFile() && path.endsWith(".mcap")) return { path, bytes: stats.size };
  }
  return undefined;
}

export function sendCapture(response: ServerResponse, { path, bytes }: CaptureFile): Promise<void> {
  markAsDownload(response, basename(path));
  response.writeHead(200, { ...headersFor("application/octet-stream"), "content-length": bytes });
  return pipeline(createReadStream(path), response);
}
