import type { Command } from "commander";
import type { GeneratedFile } from "../../fleet/generate/generated.js";
import type { DataOptions } from "../options.js";
import { withCommonOptions } from "../options.js";
import { print, printable, printJson } from "../output.js";
import { fleetFileOf, withFleetFile } from "./fleet-file.js";

async function filesOf(file: string): Promise<GeneratedFile[]> {
  const { loadFleetFile } = await import("../../fleet/file/load.js");
  const { generatedFiles } = await import("../../fleet/generate/generated.js");
  return generatedFiles(file, (await loadFleetFile(file)).robots);
}

async function report(path: string, state: string, { json }: DataOptions): Promise<void> {
  await (json ? printJson({ path, state }) : print(`${state.padEnd(8)} ${printable(path)}\n`));
}

function shellWord(text: string): string {
  const path = text.startsWith("-") ? `./${text}` : text;
  return /^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
}

async function generate(given: string | undefined, options: DataOptions): Promise<void> {
  const files = await filesOf(fleetFileOf(given, options));
  await (await import("../../fleet/generate/generated.js")).writeGenerated(files);
  for (const { path, state } of files) {
    await report(path, state === "current" ? state : "written", options);
  }
}

async function check(given: string | undefined, options: DataOptions): Promise<void> {
  const file = fleetFileOf(given, options);
  const files = await filesOf(file);
  for (const { path, state } of files) await report(path, state, options);
  if (files.every(({ state }) => state === "current")) return;
  const remedy = `npx dc-engine fleet generate ${shellWord(file)}`;
  throw new Error(`the generated files have drifted from ${file}. To repair them, run:\n${remedy}`);
}

export function register(fleet: Command): void {
  withFleetFile(withCommonOptions(fleet.command("generate")))
    .description("write the Gazebo world, the RViz layout and the URDFs beside the fleet file")
    .action(generate);
  withFleetFile(withCommonOptions(fleet.command("check")))
    .description("fail if the generated files differ from what the fleet file gives")
    .action(check);
}
