import { z } from "zod";
import { askControl } from "../../protocols/local/control.js";
import { countOf, type Status } from "../../record/ledger.js";
import { DataFolder } from "../../storage/data-folder.js";
import { FolderWriter } from "../../storage/folder-writer.js";
import type { Survey } from "../../storage/log/survey.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { ConfigError } from "../../support/errors.js";
import type { Runtime } from "../runtime.js";
import { DiskQuota } from "./commit/disk-quota.js";
import { type LetterFilter, type RetryResult, requeue } from "./commit/requeue.js";

export type Command =
  | { readonly command: "status" | "survey" }
  | { readonly command: "forget"; readonly destination: string }
  | ({ readonly command: "retry" } & LetterFilter);

export interface Results {
  status: Status;
  survey: Survey;
  forget: { readonly forgotten: number };
  retry: RetryResult;
}

/** What the control socket takes: a command, or a request to pass on to the Bridge. */
type Request = Command | { readonly command: "bridge"; readonly request: { readonly ask: string } };

export const commandSchema: z.ZodType<Request> = z.discriminatedUnion("command", [
  z.object({ command: z.literal("bridge"), request: z.looseObject({ ask: z.string() }) }),
  z.object({ command: z.enum(["status", "survey"]) }),
  z.object({ command: z.literal("forget"), destination: z.string() }),
  z.object({
    command: z.literal("retry"),
    ids: z.array(z.string()).optional(),
    owner: z.string().optional(),
    topic: z.string().optional(),
  }),
]);

async function forget(writer: FolderWriter, id: string): Promise<Results["forget"]> {
  const { ledger } = writer;
  const state = ledger.destinationNamed(id);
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

/** Carries a command out in the process that holds the folder. */
export async function execute(
  writer: FolderWriter,
  quota: DiskQuota,
  asked: Command,
): Promise<unknown> {
  if (asked.command === "forget") return forget(writer, asked.destination);
  if (asked.command === "retry") return requeue(writer, quota, asked);
  return inspect(writer.folder, asked.command);
}

async function inspect(folder: DataFolder, command: "status" | "survey"): Promise<unknown> {
  return command === "status" ? folder.status() : folder.survey();
}

async function executeAlone(dir: string, asked: Command, runtime: Runtime): Promise<unknown> {
  const folder = await DataFolder.read(dir, runtime);
  if (asked.command === "status" || asked.command === "survey") {
    return inspect(folder, asked.command).finally(() => folder.deadLetters.close());
  }
  const writer = await FolderWriter.open(dir, runtime);
  const quota = new DiskQuota(writer, { lanes: [], min_free: 0 }, runtime);
  return execute(writer, quota, asked).finally(() => writer.close());
}

/** What the folder says, without asking the process that holds it. */
export function readStatus(dir: string, runtime: Runtime): Promise<Status> {
  return executeAlone(dir, { command: "status" }, runtime) as Promise<Status>;
}

/** Adds the Files, which any process can read from the folder. */
export async function withFiles(status: Status, dir: string, runtime: Runtime): Promise<Status> {
  const { readFilesStatus } = await import("../../storage/intents/status.js");
  const files = await readFilesStatus(dir, runtime);
  return files ? { ...status, files } : status;
}

/** Asks the engine that holds the folder; when there is none, works on the folder itself. */
export async function commandFolder<Asked extends Command>(
  dir: string,
  asked: Asked,
  runtime: Runtime,
): Promise<Results[Asked["command"]]> {
  const answer = await askControl(dir, asked);
  let result = answer ? answer.result : await executeAlone(dir, asked, runtime);
  if (asked.command === "status") result = await withFiles(result as Status, dir, runtime);
  return result as Results[Asked["command"]];
}
