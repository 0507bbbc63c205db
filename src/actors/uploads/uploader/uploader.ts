import { setMaxListeners } from "node:events";
import { isDataFolder, makeDataFolder } from "../../../storage/folder.js";
import { IntentQueue } from "../../../storage/intents/queue.js";
import { LogLimiter } from "../../../support/log-limiter.js";
import type { Runtime } from "../../runtime.js";
import type { FilesPlan } from "../plan.js";
import { showActivity } from "./activity.js";
import { Backlog, type BacklogListener } from "./backlog.js";
import { Claims } from "./claims.js";
import { followDcQueue } from "./dc-queue.js";
import type { UploaderDeps } from "./deps.js";
import { Reporter } from "./reporter.js";
import { keepRetention } from "./retention.js";
import { Scheduler } from "./scheduler.js";
import { UploadStore } from "./store.js";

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
