import { type Command, Option } from "commander";
import {
  csvOf,
  REPORT_COLUMNS,
  type ReportSelection,
  readReport,
  reportRangeOf,
} from "../actors/rules/report.js";
import { printRows, withFleet, withFleetOptions } from "./operator.js";
import type { DataOptions } from "./options.js";
import { print, printTable, warn } from "./output.js";

interface ReportOptions extends DataOptions, ReportSelection {
  readonly csv?: boolean;
}

const HEADINGS: readonly string[] = [
  ...["robot", "day", "distance (m)", "moving (s)", "succeeded", "failed", "cancelled", "aborted"],
  ...["interventions", "Alerts", "unresolved", "to ack (s)", "to resolve (s)"],
];

async function report(options: ReportOptions): Promise<void> {
  const range = reportRangeOf(options, "--");
  await withFleet(options, async ({ store }) => {
    const rows = await readReport(store, range, options.robot);
    if (rows.length === 0)
      warn(
        "nothing is recorded for that time; an engine keeps this only while it has a fleet section or Rules",
      );
    if (options.json) return printRows(rows);
    if (options.csv) return print(csvOf(rows));
    return printTable(
      HEADINGS,
      rows.map((row) => REPORT_COLUMNS.map((column) => row[column] ?? "")),
    );
  });
}

export function register(program: Command): void {
  withFleetOptions(program.command("report"))
    .description("show each robot's distance, moving time, missions and Alerts, by day")
    .option("--since <time>", "from this date or time (days are in UTC)")
    .option("--until <time>", "up to this date or time, which is not included")
    .option("--robot <id>", "only this robot")
    .addOption(new Option("--csv", "print CSV").conflicts("json"))
    .action(report);
}
