import type { Command } from "commander";
import { withTransition } from "./operator.js";

export function register(program: Command): void {
  withTransition(program.command("resolve").description("resolve an Alert"), "resolve");
}
