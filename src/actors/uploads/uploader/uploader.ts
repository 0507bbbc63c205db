import { setMaxListeners } from "node:events";
import { readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { toPromise, waitFor } from "xstate";
import { type UploaderInput, uploaderMachine } from "../../../machines/uploader.js";
import { listenIn } from "../../../protocols/local/folder-socket.js";
import { inheritMode, systemDisk } from "../../../storage/disk.js";
import { isDataFolder, makeDataFolder } from "../../../storage/folder.js";
import { stampNow } from "../../../storage/intents/intent.js";
import { IntentQueue } from "../../../storage/intents/queue.js";
import { ACTIVITY_FOLDER, type Activity, isLiveSocket } from "../../../storage/intents/status.js";
import { sleep } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import { LogLimiter } from "../../../support/log-limiter.js";
import type { Runtime } from "../../runtime.js";
import { spawn } from "../../spawn.js";
import type { FilesPlan } from "../plan.js";
import { Backlog } from "./backlog.js";
import { Claims } from "./claims.js";
import { followDcQueue } from "./dc-queue.js";
import { Reporter } from "./reporter.js";
import { enforceRetention } from "./retention.js";
import { UploadScheduler } from "./scheduler.js";
import { UploadStore } from "./store.js";
import type { UploaderDeps } from "./tasks.js";

const ACTIVITY_INTERVAL_MS = 500;

/** Writes what this Uploader is doing, for `status`. An idle Uploader writes nothing. */
async function publishActivity(deps: UploaderDeps): Promise<void> {
  const { queue, active, stores, runtime, stopped } = deps;
  const dir = join(queue.dir, ACTIVITY_FOLDER);
  const id = runtime.random.epoch();
  const path = join(dir, `${id}.json`);
  await systemDisk.makeDir(dir);
  // Removes the files of killed Uploaders. A running Uploader writes its file again at a change.
  for (const name of await readdir(dir)) {
    if (!(await isLiveSocket(dir, name))) await rm(join(dir, name), { force: true });
  }
  // Every user who may read the folder may connect.
  const mode = (await stat(dir)).mode & 0o666;
  const listener = await listenIn(dir, `${id}.sock`, (socket) => socket.destroy(), mode).catch(
    (error) => runtime.log.warn({}, `status will not see this Uploader: ${messageOf(error)}`),
  );
  let published = JSON.stringify([[], []]);
  while (!stopped.aborted) {
    await sleep(runtime.clock, ACTIVITY_INTERVAL_MS, stopped);
    const errors = stores.flatMap(({ destination, error }): Activity["errors"] =>
      error === undefined ? [] : [[destination.id, error]],
    );
    const current = JSON.stringify([[...active], errors]);
    if (current === published && active.size === 0) continue;
    published = current;
    const activity: Activity = {
      version: 1,
      written: stampNow(runtime),
      active: [...active],
      errors,
    };
    // A full disk must not stop the uploads that free it.
    await writeFile(`${path}.new`, JSON.stringify(activity))
      .then(() => inheritMode(`${path}.new`))
      .then(() => rename(`${path}.new`, path))
      .catch(() => undefined);
  }
  await listener?.close();
  await rm(path, { force: true });
}

interface Uploader {
  /** Rejects if the Uploader cannot go on. */
  readonly ended: Promise<void>;
  /** Does not wait for uploads: the next start resumes them. */
  stop(): Promise<void>;
}

/** The work behind the states of the Uploader's chart. `runtime` spawns the chart's children. */
function createSteps(plan: FilesPlan, runtime: Runtime): UploaderInput {
  const stopping = new AbortController();
  const stopped = stopping.signal;
  // Every intent that waits for a slot listens to this signal.
  setMaxListeners(0, stopped);
  const queue = new IntentQueue(runtime.disk, plan.dataDir);
  const deps: UploaderDeps = {
    plan,
    runtime,
    queue,
    stopped,
    active: new Set(),
    backlog: new Backlog(queue, runtime, {
      onAdded: (name) => scheduler.add(name),
      onRemoved: (name) => scheduler.remove(name),
    }),
    claims: new Claims(queue),
    stores: plan.destinations.map(
      (destination) =>
        new UploadStore(destination, plan.retry, runtime, () => scheduler.retryAll()),
    ),
    reporter: new Reporter(plan.dataDir, runtime, stopped),
    losses: new LogLimiter(runtime.log, runtime.clock),
  };
  const scheduler: UploadScheduler = new UploadScheduler(deps);
  let loops: Promise<void>[] = [];
  return {
    async open(): Promise<void> {
      // This refuses a newer format. The folder need not exist yet, since the Bridge may start later.
      if (!(await isDataFolder(runtime.disk, plan.dataDir))) {
        await makeDataFolder(runtime.disk, plan.dataDir);
      }
      await queue.makeFolders();
      await deps.claims.open();
    },
    run(): Promise<unknown> {
      const hasRetention = Object.values(plan.retention).some(Number.isFinite);
      loops = [
        scheduler.run(),
        deps.backlog.follow(stopped),
        followDcQueue(deps, stopped),
        publishActivity(deps),
        ...(hasRetention ? [enforceRetention(deps, scheduler)] : []),
      ];
      return Promise.all(loops);
    },
    interrupt: () => stopping.abort(new Error("the Uploader is stopping")),
    drain: () => Promise.allSettled(loops),
    async close(): Promise<void> {
      await deps.reporter.close();
      for (const { bucket } of deps.stores) bucket.disconnect();
    },
  };
}

/** Works on the queue of a data folder. The engine shares only that folder and a socket with it. */
export async function startUploader(plan: FilesPlan, runtime: Runtime): Promise<Uploader> {
  // The steps need the actor as their parent, and no step starts before they exist.
  const input: UploaderInput = {
    open: (signal) => steps.open(signal),
    run: (signal) => steps.run(signal),
    interrupt: () => steps.interrupt(),
    drain: (signal) => steps.drain(signal),
    close: (signal) => steps.close(signal),
  };
  const { actor, runtime: children } = spawn(uploaderMachine, { name: "uploader", input }, runtime);
  const steps = createSteps(plan, children);
  const done = toPromise(actor);
  const endWith = async (key: "runError" | "stopError"): Promise<void> => {
    await done;
    const error = actor.getSnapshot().context[key];
    if (error !== undefined) throw error;
  };
  const started = await waitFor(actor, (snapshot) => !snapshot.matches("starting"));
  if (!started.matches("running")) await endWith("runError");
  return {
    ended: endWith("runError"),
    stop(): Promise<void> {
      if (actor.getSnapshot().status === "active") actor.send({ type: "stop" });
      return endWith("stopError");
    },
  };
}
