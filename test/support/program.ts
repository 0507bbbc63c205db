import { readFileSync } from "node:fs";
import { Command } from "commander";

const folder = new URL("../../src/cli/", import.meta.url);

/** The CLI's commands. Importing `main.ts` would run it, so this loads those that it lists. */
export async function cliProgram() {
  const program = new Command("dc-engine");
  const main = readFileSync(new URL("main.ts", folder), "utf8");
  for (const [, name] of main.matchAll(/import\("\.\/([\w-]+)\.js"\),/g)) {
    (await import(new URL(`${name}.ts`, folder).pathname)).register(program);
  }
  return program;
}
