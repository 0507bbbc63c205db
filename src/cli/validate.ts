import type { Command } from "commander";
import { type ConfigOptions, loadForCli, withConfigFile } from "./config-file.js";
import { print, printable, printJson } from "./output.js";
import { runtimeOf } from "./running.js";

const OPTIONAL: readonly string[] = [
  "robots",
  "measurements",
  "conditions",
  "groups",
  "rules",
  "captures",
];
const LISTS = [
  "robots",
  "sources",
  "measurements",
  "conditions",
  "groups",
  "rules",
  "captures",
  "datasets",
  "destinations",
] as const;

async function validateFile(file: string, options: ConfigOptions): Promise<void> {
  const config = await loadForCli(file, options);
  const { validate } = await import("../actors/validation.js");
  await validate(config, await runtimeOf(options));
  const { robots = [], rules = [] } = config.ruleEngine ?? {};
  const captures = config.captures?.entries ?? [];
  const destinations = [...config.destinations, ...(config.files?.destinations ?? [])];
  const lists = { ...config, robots, rules, captures, destinations };
  const parts = LISTS.filter((list) => !OPTIONAL.includes(list) || lists[list].length > 0).map(
    (list) => [list, lists[list].map(({ id }) => id)] as const,
  );
  if (options.json) return printJson({ valid: true, ...Object.fromEntries(parts) });
  const lines = parts.map(([list, ids]) => `  ${list}: ${ids.join(", ") || "none"}\n`);
  await print(`${printable(file)} is valid\n${lines.join("")}`);
}

export function register(program: Command): void {
  withConfigFile(program.command("validate"))
    .description("check a configuration without running it")
    .action(validateFile);
}
