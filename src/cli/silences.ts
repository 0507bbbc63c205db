import type { Command } from "commander";
import { printRows, secondsText, withFleet, withFleetOptions } from "./operator.js";
import type { DataOptions } from "./options.js";
import { printTable } from "./output.js";

export function register(program: Command): void {
  withFleetOptions(program.command("silences"))
    .description("list the Silences that are in force, newest first")
    .option("--all", "those that have ended too")
    .action((options: DataOptions & { all?: boolean }) =>
      withFleet(options, async ({ store }) => {
        const silences = await store.silences(options.all);
        if (options.json) return printRows(silences);
        return printTable(
          ["id", "robot", "type", "from", "until", "reason"],
          silences.map(({ id, robot_id, alert_type, created_at, ends_at, reason }) => [
            ...[id, robot_id, alert_type ?? "all"],
            ...[secondsText(created_at), secondsText(ends_at), reason ?? ""],
          ]),
        );
      }),
    );
}
