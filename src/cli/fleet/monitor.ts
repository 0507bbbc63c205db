import type { Command } from "commander";
import { withFleet, withFleetOptions } from "../operator.js";
import type { DataOptions } from "../options.js";

interface MonitorOptions extends DataOptions {
  readonly interval: string;
  readonly once?: boolean;
}

export function register(program: Command): void {
  withFleetOptions(program.command("monitor"))
    .description("show the robots and their Alerts, live")
    .argument("[fleet]", "the fleet file, as with --config")
    .option("--interval <duration>", "the time between two looks", "1s")
    .option("--once", "print one look, and end")
    .action(async (file: string | undefined, options: MonitorOptions): Promise<void> => {
      const { intervalMsOf, monitor } = await import("./monitor/run.js");
      const settings = { ...options, intervalMs: intervalMsOf(options.interval) };
      const config = file ?? options.config;
      await withFleet({ ...options, config }, (fleet) => monitor(fleet, settings));
    });
}
