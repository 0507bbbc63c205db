import { readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { listenIn } from "../../../protocols/local/folder-socket.js";
import type { ActiveUpload } from "../../../record/files.js";
import { inheritMode, systemDisk } from "../../../storage/disk.js";
import { stampNow } from "../../../storage/intents/intent.js";
import { ACTIVITY_FOLDER, type Activity, isLiveSocket } from "../../../storage/intents/status.js";
import { sleep } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import type { Runtime } from "../../runtime.js";
import type { UploadStore } from "./store.js";

const EVERY_MS = 500;

interface Doing {
  readonly active: ReadonlySet<ActiveUpload>;
  readonly stores: readonly UploadStore[];
}

/** Tells `status` what this Uploader is doing. Idle, it writes nothing; and nothing is synced. */
export async function showActivity(
  uploadsDir: string,
  { active, stores }: Doing,
  runtime: Runtime,
  stopped: AbortSignal,
): Promise<void> {
  const dir = join(uploadsDir, ACTIVITY_FOLDER);
  const id = runtime.random.epoch();
  const path = join(dir, `${id}.json`);
  await systemDisk.makeDir(dir);
  // Those of killed Uploaders. One that lives writes its own again when it has news.
  for (const name of await readdir(dir)) {
    if (!(await isLiveSocket(dir, name))) await rm(join(dir, name), { force: true });
  }
  // Whoever may read the folder may ask.
  const mode = (await stat(dir)).mode & 0o666;
  const listener = await listenIn(dir, `${id}.sock`, (socket) => socket.destroy(), mode).catch(
    (error) => runtime.log.warn({}, `status will not see this Uploader: ${messageOf(error)}`),
  );
  let shown = JSON.stringify([[], []]);
  while (!stopped.aborted) {
    await sleep(runtime.clock, EVERY_MS, stopped);
    const errors = stores.flatMap(({ destination, error }): Activity["errors"] =>
      error === undefined ? [] : [[destination.id, error]],
    );
    const news = JSON.stringify([[...active], errors]);
    if (news === shown && active.size === 0) continue;
    shown = news;
    const activity: Activity = {
      version: 1,
      written: stampNow(runtime),
      active: [...active],
      errors,
    };
    // A full disk must not keep the Files from leaving it.
    await writeFile(`${path}.new`, JSON.stringify(activity))
      .then(() => inheritMode(`${path}.new`))
      .then(() => rename(`${path}.new`, path))
      .catch(() => undefined);
  }
  await listener?.close();
  await rm(path, { force: true });
}
