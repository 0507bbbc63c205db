import type { Command } from "commander";
import * as drive from "./fleet/drive.js";
import * as generate from "./fleet/generate.js";
import * as mock from "./fleet/mock.js";
import * as monitor from "./fleet/monitor.js";

export function register(program: Command): void {
  const fleet = program.command("fleet").description("the tools of a fleet file");
  for (const command of [generate, mock, drive, monitor]) command.register(fleet);
}
