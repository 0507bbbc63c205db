import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import { SERVICE_HOME, serviceConfig, writeAsService } from "./service.js";

export interface DataOptions {
  readonly dataDir?: string;
  readonly config?: string;
  readonly json?: boolean;
}

/** What `init` writes, and what `run` and `validate` read, unless they are told another name. */
export const USUAL_CONFIG = "dc-engine.yaml";

const USUAL_DATA_DIR = "dc-data";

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

export function configOption(about = "use the data folder of this configuration"): Option {
  return new Option("-c, --config <file>", about);
}

/** Where neither an option nor the working folder names an engine, the service is meant. */
async function defaultToService(command: Command): Promise<void> {
  const { dataDir, config } = command.opts<DataOptions>();
  if ((dataDir ?? config) !== undefined) return;
  // `ready` takes its configuration as an argument too.
  if (command.registeredArguments[0]?.name() === "config" && command.args.length > 0) return;
  if ([USUAL_DATA_DIR, USUAL_CONFIG].some((name) => existsSync(name))) return;
  const file = serviceConfig();
  if (file === undefined) return;
  command.setOptionValue("config", file);
  // A file without `data_dir` means the working folder of its engine.
  if ((await dataDirOf({ config: file })) === resolve(USUAL_DATA_DIR)) {
    command.setOptionValue("dataDir", join(SERVICE_HOME, USUAL_DATA_DIR));
  }
}

/** For a command that works on an existing data folder. */
export function withDataOptions(command: Command, aboutConfig?: string): Command {
  return withCommonOptions(command)
    .addOption(configOption(aboutConfig))
    .hook("preAction", defaultToService);
}

export async function dataDirOf({ dataDir, config }: DataOptions): Promise<string> {
  if (dataDir !== undefined || config === undefined) return resolve(dataDir ?? USUAL_DATA_DIR);
  const { engineLocationOfFile } = await import("../load-config.js");
  return (await engineLocationOfFile(config)).dataDir;
}

/** For a command that makes files in the data folder, and nowhere else. */
export async function dataDirToWrite(options: DataOptions): Promise<string> {
  const dir = await dataDirOf(options);
  await writeAsService(dir);
  return dir;
}
