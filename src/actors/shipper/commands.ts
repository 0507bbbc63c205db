/** The requests that work on a data folder, whether or not an engine holds it. */
import { countOf, type Status } from "../../record/ledger.js";
import { DataFolder } from "../../storage/data-folder.js";
import { FolderWriter } from "../../storage/folder-writer.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { ConfigError } from "../../support/errors.js";
import { type ArgsOf, answerWith, askEngine, type ResultOf } from "../requests.js";
import type { Runtime } from "../runtime.js";
import { DiskQuota } from "./commit/disk-quota.js";
import { requeue } from "./commit/requeue.js";

export type FolderRequest = "survey" | "forget" | "retry";

async function forget(
  writer: FolderWriter,
  quota: DiskQuota,
  id: string,
): Promise<ResultOf<"forget">> {
  const { ledger } = writer;
  const state = ledger.destinationNamed(id);
  if (!state && id === "history" && ledger.history)
    return { forgotten: await quota.history.forget() };
  if (!state) {
    const hint = didYouMean(id, Object.keys(ledger.status().destinations));
    throw new ConfigError(`${writer.folder.dir} has no Destination "${id}"${hint}`);
  }
  let forgotten = 0;
  for (const { id: lane, routed } of ledger.lanes) {
    forgotten += state.evictUpTo(lane, countOf(routed, state.key), "forgotten");
  }
  if (state.standing === "removed") state.standing = "forgotten";
  await writer.checkpoint();
  for (const lane of ledger.lanes) await writer.free(lane, { active: true });
  return { forgotten };
}

/** Carries a request out in the process that holds the folder. */
export function execute<Name extends FolderRequest>(
  writer: FolderWriter,
  quota: DiskQuota,
  name: Name,
  args: ArgsOf<Name>,
): Promise<ResultOf<Name>> {
  return answerWith<FolderRequest>({
    survey: () => writer.folder.survey(),
    forget: ({ destination }) => forget(writer, quota, destination),
    retry: (filter) => requeue(writer, quota, filter),
  })(name, args);
}

/** Reads what is on disk, whether or not an engine holds the folder. */
async function readFolder<Value>(
  dir: string,
  runtime: Runtime,
  read: (folder: DataFolder) => Promise<Value> | Value,
): Promise<Value> {
  const folder = await DataFolder.read(dir, runtime);
  try {
    return await read(folder);
  } finally {
    folder.deadLetters.close();
  }
}

/** What the folder says, without asking the process that holds it. */
export function readStatus(dir: string, runtime: Runtime): Promise<Status> {
  return readFolder(dir, runtime, (folder) => folder.status());
}

async function executeAlone<Name extends FolderRequest>(
  dir: string,
  name: Name,
  args: ArgsOf<Name>,
  runtime: Runtime,
): Promise<ResultOf<Name>> {
  // Reading refuses what is not a data folder. The writer would make one there.
  await readFolder(dir, runtime, () => undefined);
  const writer = await FolderWriter.open(dir, runtime);
  const quota = new DiskQuota(writer, { lanes: [], min_free: 0 }, runtime);
  return execute(writer, quota, name, args).finally(() => writer.close());
}

/** Adds the Files, which any process can read from the folder. */
export async function withFiles(status: Status, dir: string, runtime: Runtime): Promise<Status> {
  const { readFilesStatus } = await import("../../storage/intents/status.js");
  const files = await readFilesStatus(dir, runtime);
  return files ? { ...status, files } : status;
}

/** Asks the engine that holds the folder; when there is none, works on the folder itself. */
export async function commandFolder<Name extends FolderRequest>(
  dir: string,
  name: Name,
  args: ArgsOf<Name>,
  runtime: Runtime,
): Promise<ResultOf<Name>> {
  const answer = await askEngine(dir, name, args);
  if (answer) return answer.result;
  return answerWith<FolderRequest>({
    survey: () => readFolder(dir, runtime, (folder) => folder.survey()),
    forget: (given) => executeAlone(dir, "forget", given, runtime),
    retry: (given) => executeAlone(dir, "retry", given, runtime),
  })(name, args);
}

/** The Ledger and the Files, from the engine that holds the folder or else from the folder. */
export async function folderStatus(dir: string, runtime: Runtime): Promise<Status> {
  const answer = await askEngine(dir, "status", {});
  return withFiles(answer?.result ?? (await readStatus(dir, runtime)), dir, runtime);
}
