import { readdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { sleep } from "../../record/clock.js";
import type { ActiveUpload } from "../../record/files.js";
import { inheritMode, systemDisk } from "../../storage/disk.js";
import { stampNow } from "../../storage/intents/intent.js";
import { ACTIVITY_FOLDER, type Activity } from "../../storage/intents/status.js";
import type { Runtime } from "../runtime.js";
import type { Store } from "./store.js";

const EVERY_MS = 500;

interface Doing {
  readonly active: ReadonlySet<ActiveUpload>;
  readonly stores: readonly Store[];
}

/** Tells `status` what this Uploader is doing. Idle, it writes nothing; and nothing is synced. */
export async function showActivity(
  uploadsDir: string,
  { active, stores }: Doing,
  runtime: Runtime,
  stopped: AbortSignal,
): Promise<void> {
  const dir = join(uploadsDir, ACTIVITY_FOLDER);
  const path = join(dir, `${runtime.random.epoch()}.json`);
  await systemDisk.makeDir(dir);
  // Those of killed Uploaders. One that lives writes its own again when it has news.
  for (const name of await readdir(dir)) await rm(join(dir, name), { force: true });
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
  await rm(path, { force: true });
}
