import type { Command } from "commander";

export function register(program: Command): void {
  program.command("console").description("open a data folder in the console");
}
