import type { Command } from "commander";
import { withTransition } from "./operator.js";

export function register(program: Command): void {
  withTransition(program.command("ack").description("acknowledge an open Alert"), "acknowledge");
}
