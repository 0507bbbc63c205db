import type { Command } from "commander";

export function register(program: Command): void {
  program.command("uploader").description("upload the Files of a configuration");
}
