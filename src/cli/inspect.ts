import type { Command } from "commander";
import { DEFAULT_LISTEN, type ListenOptions, listenOption, serveUntilStopped } from "./listen.js";

async function inspect(file: string, options: ListenOptions): Promise<void> {
  const { serveTrace } = await import("../console/serve-trace.js");
  await serveUntilStopped(options, (settings) => serveTrace(settings, file));
}

export function register(program: Command): void {
  program
    .command("inspect")
    .description("open a saved trace in the console's inspector")
    .argument("<file>", "a trace, as the inspector saves it")
    .addOption(listenOption().default(DEFAULT_LISTEN))
    .option("--json", "print JSON")
    .action(inspect);
}
