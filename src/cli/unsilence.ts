import type { Command } from "commander";
import { wholeNumber, withFleet, withFleetOptions } from "./operator.js";
import type { DataOptions } from "./options.js";
import { print, printJson } from "./output.js";

export function register(program: Command): void {
  withFleetOptions(program.command("unsilence"))
    .description("end a Silence now; the Alerts that are still open then page")
    .argument("<id>", "the Silence's id, as `silences` shows it", wholeNumber)
    .action((id: number, options: DataOptions) =>
      withFleet(options, async ({ store }) => {
        const silence = await store.unsilence(id);
        await (options.json ? printJson(silence) : print(`Silence ${id} has ended.\n`));
      }),
    );
}
