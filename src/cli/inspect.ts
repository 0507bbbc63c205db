import type { Command } from "commander";

export function register(program: Command): void {
  program.command("inspect").description("open a saved trace");
}
