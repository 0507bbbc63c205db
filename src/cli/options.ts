import { resolve } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";

export interface DataOptions {
  readonly dataDir?: string;
  readonly config?: string;
  readonly json?: boolean;
}

/** What `init` writes, and what `run` and `validate` read, unless they are told another name. */
export const USUAL_CONFIG = "dc-engine.yaml";

/** An unset shell variable must not make the working folder a data folder. */
function named(dir: string): string {
  if (dir === "") throw new InvalidArgumentError("It is empty; write . for the working folder.");
  return dir;
}

/** The options of every command. */
export function withCommonOptions(command: Command): Command {
  const about = "the data folder (default: the configuration's, or ./dc-data)";
  return command.option("--data-dir <dir>", about, named).option("--json", "print JSON");
}

export function configOption(): Option {
  return new Option("-c, --config <file>", "use the data folder of this configuration");
}

/** For a command that works on an existing data folder. */
export function withDataOptions(command: Command): Command {
  return withCommonOptions(command).addOption(configOption());
}

export async function dataDirOf({ dataDir, config }: DataOptions): Promise<string> {
  if (dataDir !== undefined || config === undefined) return resolve(dataDir ?? "dc-data");
  const { engineLocationOfFile } = await import("../load-config.js");
  return (await engineLocationOfFile(config)).dataDir;
}
