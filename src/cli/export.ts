import type { Command } from "commander";

export function register(program: Command): void {
  program.command("export").description("write a range of the log as MCAP");
}
