import type { Command } from "commander";

export function register(program: Command): void {
  program.command("capture").description("trigger a capture");
}
