import type { Command } from "commander";
import { print, warn } from "./output.js";

const HEADER = "# Converted from a DC params file. Relative paths start at this file's folder.\n\n";

async function convert(file: string, { json }: { json?: boolean }): Promise<void> {
  const { convertFile } = await import("../load-config.js");
  const value = await convertFile(file, { warn: (message) => warn(`warning: ${message}`) });
  if (json) return print(`${(await import("../formats/json/json.js")).stringifyJson(value)}\n`);
  const { stringify } = await import("yaml");
  const sections = Object.entries(value).map(([key, section]) =>
    stringify({ [key]: section }, { lineWidth: 0 }),
  );
  await print(`${HEADER}${sections.join("\n")}`);
}

export function register(program: Command): void {
  program
    .command("convert")
    .description("print a DC 2.0 params file as a configuration of dc-engine's own form")
    .argument("<file>", "a DC params file")
    .option("--json", "print JSON")
    .action(convert);
}
