/** What follows the uploads: first the reports, and only then any deletion. */
import { unlink } from "node:fs/promises";
import type { IntentResult } from "../../../machines/upload-intent.js";
import { RemoteObject } from "../../../protocols/s3/objects.js";
import type { TargetState } from "../../../storage/intents/intent.js";
import { messageOf } from "../../../support/errors.js";
import { NO_KEY } from "../intents.js";
import { FileRefusal, fingerprintOf, unlessAbsent } from "../roots.js";
import { FileChanged } from "./local-file.js";
import { UploadReports } from "./reporter.js";
import type { UploaderDeps } from "./tasks.js";
import { type Found, OVERWRITTEN, type UploadTask, type UploadTasks } from "./tasks.js";

export type ShedCause = "max_size" | "max_age" | "min_free";

type FileTasks = [UploadTask, ...UploadTask[]];

function isVerified({ state }: UploadTask): boolean {
  return state.fingerprint !== undefined;
}

/** Locates the File through the first task that is allowed to access it. */
async function findAny(
  tasks: UploadTasks,
  fileTasks: readonly UploadTask[],
): Promise<Found | undefined> {
  for (const task of fileTasks) {
    try {
      return await tasks.locate(task);
    } catch (error) {
      if (!(error instanceof FileRefusal)) throw error;
    }
  }
  return undefined;
}

/** Reports each new outcome, and reports the group once every File is verified. */
export async function reportOutcomes(tasks: UploadTasks, deps: UploaderDeps): Promise<void> {
  const reports = new UploadReports(tasks.name, tasks.intent, deps.runtime.clock);
  const unreported = tasks.all.filter(
    ({ state }) => state.outcome !== undefined && !state.reported,
  );
  const wanted = tasks.all.filter(({ target }) => target.refusal?.cause !== NO_KEY);
  const isComplete = !tasks.complete && wanted.length > 0 && wanted.every(isVerified);
  const files = [...new Set(wanted.map(({ file }) => file))];
  const states = wanted.map(({ state }) => state);
  for (const { file, state } of unreported) {
    const { outcome = "", cause = outcome, error = "it is not on disk" } = state;
    if (outcome === "uploaded" || outcome === "deleted") continue;
    deps.losses.warn({ cause }, `${outcome}: the File ${JSON.stringify(file.path)}: ${error}`);
  }
  await deps.reporter.send([
    ...unreported.map(({ file, store, target, state }) =>
      reports.ofFile(file, store?.destination.id ?? target.destination, state),
    ),
    ...(isComplete ? [reports.ofGroup(files, states)] : []),
  ]);
  for (const task of unreported) task.state = { ...task.state, reported: true };
  tasks.complete ||= isComplete;
}

/** Where intents share a File, the newest deletes it, after the others have left the queue. */
async function isOursToDelete(
  tasks: UploadTasks,
  { file }: UploadTask,
  deps: UploaderDeps,
): Promise<boolean> {
  const others = await deps.backlog.sharing(file.place, tasks.name);
  if (others.some((name) => name > tasks.name)) return false;
  if (others.length > 0) throw new Error(`an older intent still needs ${file.path}`);
  return true;
}

async function deleteIfUnchanged(tasks: UploadTasks, fileTasks: FileTasks): Promise<void> {
  const found = await findAny(tasks, fileTasks);
  const now = found?.stats && fingerprintOf(found.stats);
  const stale = fileTasks.filter(({ state }) => now !== undefined && state.fingerprint !== now);
  if (!found || stale.length > 0) {
    tasks.deleting.delete(fileTasks[0].fileIndex);
    if (found?.stats && (await tasks.isSuperseded(fileTasks[0].file, found.stats))) return;
    for (const task of stale) task.state = {};
    tasks.complete &&= stale.length === 0;
    return;
  }
  let change: TargetState = { outcome: "deleted" };
  try {
    if (found.stats) await unlink(found.real).catch(unlessAbsent);
  } catch (error) {
    change = { outcome: "failed", cause: "undeletable", error: messageOf(error) };
  }
  for (const task of fileTasks) task.state = { ...task.state, ...change, reported: false };
}

/**
 * Deletes the Files that every Destination has verified, if any of those Destinations asks for it.
 */
export async function deleteSent(tasks: UploadTasks, deps: UploaderDeps): Promise<void> {
  const due: FileTasks[] = [];
  for (const fileTasks of tasks.byFile()) {
    const isSent = fileTasks.every(({ state }) => state.outcome === "uploaded");
    if (!isSent || !fileTasks.some(({ store }) => store?.destination.delete_when_sent)) continue;
    if (await isOursToDelete(tasks, fileTasks[0], deps)) due.push(fileTasks);
  }
  if (due.length === 0) return;
  // The deletion is noted first, or a kill would make the File look missing.
  for (const [{ fileIndex }] of due) tasks.deleting.add(fileIndex);
  await tasks.save();
  for (const fileTasks of due) await deleteIfUnchanged(tasks, fileTasks);
  const [changed] = tasks.open;
  if (changed) throw new FileChanged(changed.file.path);
}

async function shedTask(tasks: UploadTasks, task: UploadTask, state: TargetState): Promise<void> {
  task.state = { ...state, multipart: task.state.multipart };
  try {
    const found = await tasks.locate(task);
    task.state.remote_path = found.store.urlOf(tasks.keyOf(task, found));
  } catch {
    // A path or key that would have been refused has no `remote_path`.
  }
}

async function shedFile(
  tasks: UploadTasks,
  open: FileTasks,
  cause: ShedCause,
  deps: UploaderDeps,
): Promise<void> {
  const found = await findAny(tasks, open);
  let state: TargetState = { outcome: "missing" };
  if (found?.stats && (await tasks.isSuperseded(open[0].file, found.stats))) state = OVERWRITTEN;
  else if (!found || found.stats) {
    const others = await deps.backlog.sharing(open[0].file.place, tasks.name);
    const isOurs = found !== undefined && others.every((name) => name < tasks.name);
    const isDeleted =
      isOurs &&
      (await unlink(found.real).then(
        () => true,
        () => false,
      ));
    const error =
      cause === "min_free"
        ? "it was not sent before its disk came near shipper.min_free"
        : `it was not sent within uploader.retention.${cause}`;
    const size = found?.stats && Number(found.stats.size);
    state = { outcome: "shed", cause, error, size, kept: !isDeleted };
  }
  for (const task of open) await shedTask(tasks, task, state);
}

/** Gives up all open tasks, and deletes their Files unless a newer intent names them. */
export async function shedOpen(
  tasks: UploadTasks,
  cause: ShedCause,
  deps: UploaderDeps,
): Promise<void> {
  for (const fileTasks of tasks.byFile()) {
    const open = fileTasks.filter(({ state }) => state.outcome === undefined);
    if (open.length > 0) await shedFile(tasks, open as FileTasks, cause, deps);
  }
  await tasks.save();
}

/** Removes an intent from the queue, once all its tasks have been reported. */
export async function removeFromQueue(
  tasks: UploadTasks,
  deps: UploaderDeps,
): Promise<IntentResult> {
  for (const { store, state } of tasks.all) {
    if (!state.multipart || !store || store.error !== undefined) continue;
    await new RemoteObject(store.bucket, state.multipart.key, deps.stopped).abandon(
      state.multipart.id,
    );
  }
  const has = (outcome: string): boolean =>
    tasks.all.some(({ state }) => state.outcome === outcome);
  const hasFailed = has("failed") || has("refused");
  await deps.queue.remove(tasks.name, hasFailed ? "failed" : undefined);
  if (hasFailed) return "failed";
  return has("shed") ? "shed" : has("missing") ? "missing" : "done";
}
