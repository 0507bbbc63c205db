/** What follows the uploads: the reports, and only after them any deletion. */
import { unlink } from "node:fs/promises";
import type { Verdict } from "../../../machines/upload-intent.js";
import { RemoteObject } from "../../../protocols/s3/objects.js";
import type { TargetState } from "../../../storage/intents/progress.js";
import { messageOf } from "../../../support/errors.js";
import { NO_KEY } from "../intents.js";
import { FileRefusal, fingerprintOf, unlessAbsent } from "../roots.js";
import type { Site } from "./deps.js";
import { FileChanged } from "./local-file.js";
import { Reports } from "./reports.js";
import { type Errand, type Errands, type Found, OVERWRITTEN } from "./tasks.js";

export type ShedCause = "max_size" | "max_age" | "min_free";

type OfFile = [Errand, ...Errand[]];

function isVerified({ state }: Errand): boolean {
  return state.fingerprint !== undefined;
}

/** The File, by the first errand that may touch it. */
async function findAny(errands: Errands, ofFile: readonly Errand[]): Promise<Found | undefined> {
  for (const errand of ofFile) {
    try {
      return await errands.locate(errand);
    } catch (error) {
      if (!(error instanceof FileRefusal)) throw error;
    }
  }
  return undefined;
}

/** Reports each outcome that has not been, and the group once every File is verified. */
export async function reportNews(errands: Errands, site: Site): Promise<void> {
  const reports = new Reports(errands.name, errands.intent, site.runtime.clock);
  const news = errands.all.filter(({ state }) => state.outcome !== undefined && !state.reported);
  const wanted = errands.all.filter(({ target }) => target.refusal?.cause !== NO_KEY);
  const isComplete = !errands.complete && wanted.length > 0 && wanted.every(isVerified);
  const files = [...new Set(wanted.map(({ file }) => file))];
  const states = wanted.map(({ state }) => state);
  for (const { file, state } of news) {
    const { outcome = "", cause = outcome, error = "it is not on disk" } = state;
    if (outcome === "uploaded" || outcome === "deleted") continue;
    site.losses.note({ cause }, `${outcome}: the File ${JSON.stringify(file.path)}: ${error}`);
  }
  await site.reporter.send([
    ...news.map(({ file, store, target, state }) =>
      reports.ofFile(file, store?.destination.id ?? target.destination, state),
    ),
    ...(isComplete ? [reports.ofGroup(files, states)] : []),
  ]);
  for (const errand of news) errand.state = { ...errand.state, reported: true };
  errands.complete ||= isComplete;
}

/** Of the intents that share a File the newest deletes it, once the others have left the queue. */
async function isOursToDelete(errands: Errands, { file }: Errand, site: Site): Promise<boolean> {
  const others = await site.backlog.sharing(file.place, errands.name);
  if (others.some((name) => name > errands.name)) return false;
  if (others.length > 0) throw new Error(`an older intent still needs ${file.path}`);
  return true;
}

async function deleteIfUnchanged(errands: Errands, ofFile: OfFile): Promise<void> {
  const found = await findAny(errands, ofFile);
  const now = found?.stats && fingerprintOf(found.stats);
  const stale = ofFile.filter(({ state }) => now !== undefined && state.fingerprint !== now);
  if (!found || stale.length > 0) {
    errands.deleting.delete(ofFile[0].fileIndex);
    if (found?.stats && (await errands.isSuperseded(ofFile[0].file, found.stats))) return;
    for (const errand of stale) errand.state = {};
    errands.complete &&= stale.length === 0;
    return;
  }
  let change: TargetState = { outcome: "deleted" };
  try {
    if (found.stats) await unlink(found.real).catch(unlessAbsent);
  } catch (error) {
    change = { outcome: "failed", cause: "undeletable", error: messageOf(error) };
  }
  for (const errand of ofFile) errand.state = { ...errand.state, ...change, reported: false };
}

/** Deletes the Files that every Destination has verified, where any of those asks for it. */
export async function deleteSent(errands: Errands, site: Site): Promise<void> {
  const due: OfFile[] = [];
  for (const ofFile of errands.byFile()) {
    const isSent = ofFile.every(({ state }) => state.outcome === "uploaded");
    if (!isSent || !ofFile.some(({ store }) => store?.destination.delete_when_sent)) continue;
    if (await isOursToDelete(errands, ofFile[0], site)) due.push(ofFile);
  }
  if (due.length === 0) return;
  // The deletion is noted first, or a kill would make the File look missing.
  for (const [{ fileIndex }] of due) errands.deleting.add(fileIndex);
  await errands.save();
  for (const ofFile of due) await deleteIfUnchanged(errands, ofFile);
  const [changed] = errands.open;
  if (changed) throw new FileChanged(changed.file.path);
}

async function shedErrand(errands: Errands, errand: Errand, state: TargetState): Promise<void> {
  errand.state = { ...state, multipart: errand.state.multipart };
  try {
    const found = await errands.locate(errand);
    errand.state.remote_path = found.store.urlOf(errands.keyOf(errand, found));
  } catch {
    // A path or key that would have been refused gives none.
  }
}

async function shedFile(
  errands: Errands,
  open: OfFile,
  cause: ShedCause,
  site: Site,
): Promise<void> {
  const found = await findAny(errands, open);
  let state: TargetState = { outcome: "missing" };
  if (found?.stats && (await errands.isSuperseded(open[0].file, found.stats))) state = OVERWRITTEN;
  else if (!found || found.stats) {
    const others = await site.backlog.sharing(open[0].file.place, errands.name);
    const isOurs = found !== undefined && others.every((name) => name < errands.name);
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
  for (const errand of open) await shedErrand(errands, errand, state);
}

/** Gives up all that is open, and deletes those Files unless a newer intent names them. */
export async function shedOpen(errands: Errands, cause: ShedCause, site: Site): Promise<void> {
  for (const ofFile of errands.byFile()) {
    const open = ofFile.filter(({ state }) => state.outcome === undefined);
    if (open.length > 0) await shedFile(errands, open as OfFile, cause, site);
  }
  await errands.save();
}

/** Takes an intent whose every errand has been reported out of the queue. */
export async function conclude(errands: Errands, site: Site): Promise<Verdict> {
  for (const { store, state } of errands.all) {
    if (!state.multipart || !store || store.error !== undefined) continue;
    await new RemoteObject(store.bucket, state.multipart.key, site.stopped).abandon(
      state.multipart.id,
    );
  }
  const has = (outcome: string): boolean =>
    errands.all.some(({ state }) => state.outcome === outcome);
  const hasFailed = has("failed") || has("refused");
  await site.queue.remove(errands.name, hasFailed ? "failed" : undefined);
  if (hasFailed) return "failed";
  return has("shed") ? "shed" : has("missing") ? "missing" : "done";
}
