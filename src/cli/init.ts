import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { Command } from "commander";
import { ConfigError, codeOf } from "../support/errors.js";
import { type DataOptions, USUAL_CONFIG, withCommonOptions } from "./options.js";
import { print, printable, printJson } from "./output.js";

async function init(file: string, { dataDir, json }: DataOptions): Promise<void> {
  const starter = await readFile(new URL("../../config/starter.yaml", import.meta.url), "utf8");
  const folder = JSON.stringify(dataDir)?.replaceAll("${", () => "$${");
  const text = folder ? starter.replace("./dc-data", () => folder) : starter;
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, text, { flag: "wx" }).catch((error) => {
    if (codeOf(error) !== "EEXIST") throw error;
    throw new ConfigError(`${file} exists already; give init another name`);
  });
  if (json) return printJson({ file });
  await print(printable(`Wrote ${file}. Edit it, then: dc-engine run ${file}`).concat("\n"));
}

export function register(program: Command): void {
  withCommonOptions(program.command("init"))
    .description("write a configuration to start from")
    .argument("[file]", "where to write it", USUAL_CONFIG)
    .action(init);
}
