/** What the commands that work on a data folder share. */
import type { ArgsOf, ResultOf } from "../actors/requests.js";
import type { FolderRequest } from "../actors/shipper/commands.js";
import type { Status } from "../record/ledger.js";
import type { DataFolder } from "../storage/data-folder.js";
import { type DataOptions, dataDirOf, dataDirToWrite } from "./options.js";
import { runtimeOf } from "./running.js";

export async function askFolder<Name extends FolderRequest>(
  options: DataOptions,
  name: Name,
  args: ArgsOf<Name>,
): Promise<ResultOf<Name>> {
  const { commandFolder } = await import("../actors/shipper/commands.js");
  const dir = await dataDirToWrite(options);
  return commandFolder(dir, name, args, await runtimeOf({ logLevel: "warn" }));
}

export async function askStatus(options: DataOptions): Promise<Status> {
  const { folderStatus } = await import("../actors/shipper/commands.js");
  return folderStatus(await dataDirOf(options), await runtimeOf({ logLevel: "warn" }));
}

/** Reads what is on disk, whether or not an engine holds the folder. */
export async function readFolder<Value>(
  options: DataOptions,
  read: (folder: DataFolder) => Promise<Value> | Value,
): Promise<Value> {
  const { DataFolder } = await import("../storage/data-folder.js");
  const machine = await runtimeOf({ logLevel: "warn" });
  const folder = await DataFolder.read(await dataDirOf(options), machine);
  try {
    return await read(folder);
  } finally {
    folder.deadLetters.close();
  }
}
