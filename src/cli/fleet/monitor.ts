import type { Command } from "commander";

export function register(program: Command): void {
  program.command("monitor").description("a live view");
}
