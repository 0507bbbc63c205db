import { Argument, type Command } from "commander";
import { LIFECYCLE_COMMANDS, type LifecycleCommand } from "../record/lifecycle.js";
import { type DataOptions, dataDirOf, withDataOptions } from "./options.js";
import { print, printJson } from "./output.js";

async function manage(command: LifecycleCommand, options: DataOptions): Promise<void> {
  const { askEngine } = await import("../actors/requests.js");
  const dir = await dataDirOf(options);
  const answer = await askEngine(dir, "lifecycle", { command });
  if (!answer) throw new Error(`no engine answers for the data folder ${dir}`);
  const state = answer.result;
  await (options.json ? printJson({ state }) : print(`${state}\n`));
}

export function register(program: Command): void {
  withDataOptions(program.command("lifecycle"))
    .description("start, pause or stop the collecting nodes of a running engine")
    .addArgument(new Argument("<command>", "what they should do").choices(LIFECYCLE_COMMANDS))
    .action(manage);
}
