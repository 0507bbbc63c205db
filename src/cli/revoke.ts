import type { Command } from "commander";
import { type DataOptions, dataDirToWrite, withDataOptions } from "./options.js";
import { print, printable, printJson } from "./output.js";

async function revoke(robot: string, options: DataOptions): Promise<void> {
  const { TokenStore } = await import("../storage/tokens.js");
  const { isDataFolder } = await import("../storage/folder.js");
  const { systemDisk } = await import("../storage/disk.js");
  const dir = await dataDirToWrite(options);
  // This throws for a folder of a newer format. One that has only tokens has no format yet.
  await isDataFolder(systemDisk, dir);
  const store = new TokenStore(dir);
  const time = new Date().toISOString();
  try {
    store.revoke(robot, time);
  } finally {
    store.close();
  }
  if (options.json) return printJson({ robot, revoked_at: time });
  return print(`The token of ${printable(robot)} is revoked.\n`);
}

export function register(program: Command): void {
  withDataOptions(program.command("revoke"))
    .description("revoke a robot's token; a running server cuts the robot off")
    .argument("<robot>", "the robot's name")
    .action(revoke);
}
