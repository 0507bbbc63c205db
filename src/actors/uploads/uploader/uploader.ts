import { setMaxListeners } from "node:events";
import { readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { listenIn } from "../../../protocols/local/folder-socket.js";
import type { ActiveUpload } from "../../../record/files.js";
import { inheritMode, systemDisk } from "../../../storage/disk.js";
import { isDataFolder, makeDataFolder } from "../../../storage/folder.js";
import { stampNow } from "../../../storage/intents/intent.js";
import { IntentQueue } from "../../../storage/intents/queue.js";
import { ACTIVITY_FOLDER, type Activity, isLiveSocket } from "../../../storage/intents/status.js";
import { sleep } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import { LogLimiter } from "../../../support/log-limiter.js";
import type { Runtime } from "../../runtime.js";
import type { FilesPlan } from "../plan.js";
import { Backlog, type BacklogListener } from "./backlog.js";
import { Claims } from "./claims.js";
import { followDcQueue } from "./dc-queue.js";
import { Reporter } from "./reporter.js";
import { keepRetention } from "./retention.js";
import { Scheduler } from "./scheduler.js";
import { UploadStore } from "./store.js";
import type { UploaderDeps } from "./tasks.js";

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

interface Uploader {
  /** Rejects if it cannot go on. */
  readonly ended: Promise<void>;
  /** Does not wait for uploads: the next start resumes them. */
  stop(): Promise<void>;
}

/** Works on the queue of a data folder. It shares nothing else with the engine but a socket. */
export async function startUploader(plan: FilesPlan, runtime: Runtime): Promise<Uploader> {
  // This refuses a newer format. The folder need not exist yet, since the Bridge may start later.
  if (!(await isDataFolder(runtime.disk, plan.dataDir))) {
    await makeDataFolder(runtime.disk, plan.dataDir);
  }
  const stopping = new AbortController();
  const stopped = stopping.signal;
  // Every intent that waits for a slot listens to it.
  setMaxListeners(0, stopped);
  const queue = new IntentQueue(runtime.disk, plan.dataDir);
  const sheds = Object.values(plan.retention).some(Number.isFinite);
  const listener: BacklogListener = {
    came: (name) => scheduler.came(name),
    went: (name) => scheduler.went(name),
  };
  const deps: UploaderDeps = {
    plan,
    runtime,
    queue,
    stopped,
    active: new Set(),
    backlog: new Backlog(queue, runtime, listener),
    claims: new Claims(queue),
    stores: plan.destinations.map(
      (one) => new UploadStore(one, plan.retry, runtime, () => scheduler.wake()),
    ),
    reporter: new Reporter(plan.dataDir, runtime, stopped),
    losses: new LogLimiter(runtime.log, runtime.clock),
  };
  const scheduler: Scheduler = new Scheduler(deps);
  await queue.makeFolders();
  await deps.claims.open();
  const tasks = [
    scheduler.run(),
    deps.backlog.follow(stopped),
    followDcQueue(deps, stopped),
    showActivity(queue.dir, deps, runtime, stopped),
    sheds && keepRetention(deps, scheduler, stopped),
  ];
  return {
    ended: Promise.all(tasks).then(() => undefined),
    async stop(): Promise<void> {
      stopping.abort(new Error("the Uploader is stopping"));
      await Promise.allSettled(tasks);
      await deps.reporter.close();
      for (const { bucket } of deps.stores) bucket.disconnect();
    },
  };
}
