import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Command } from "commander";
import type { Exported } from "../actors/black-box/export.js";
import { ConfigError } from "../support/errors.js";
import { type DataOptions, dataDirOf, withDataOptions } from "./options.js";
import { print, printable, printTable, reportUnreadable, timeText, warn } from "./output.js";
import { repeated, type SelectionOptions, selectionOf } from "./selection.js";

interface ExportCommandOptions extends DataOptions, SelectionOptions {
  readonly origin?: string[];
  readonly force?: boolean;
}

const WHY_MISSING: Partial<Record<Exported["truncated"][number], string>> = {
  no_messages: "the log has no Records in that range",
  late_start: "the range begins before the log's Records do",
  early_end: "the range ends after the log's Records do",
  evicted: "the log no longer has a part of that range",
};

/** A list in a message names this many. `--json` has all. */
const NAMED_MAX = 10;

/** To the nanosecond, so that it can be given to `--start` or `--end`. */
function exactTimeText(time: bigint): string {
  if (time < 0n) return timeText(time);
  const nanoseconds = String(time % 1_000_000n).padStart(6, "0");
  return timeText(time).replace("Z", `${nanoseconds.replace(/0+$/, "")}Z`);
}

function reportMissing({ truncated, unmatched, available }: Exported): void {
  const faults = [
    ...truncated.flatMap((cause) => WHY_MISSING[cause] ?? []),
    ...unmatched.map((name) => `nothing in the log matches ${name}`),
  ];
  if (faults.length === 0) return;
  for (const fault of faults) reportUnreadable(fault);
  for (const { start, end, topics } of available.slice(-NAMED_MAX)) {
    const more = topics.length > NAMED_MAX ? ` and ${topics.length - NAMED_MAX} more` : "";
    const names = `${topics.slice(0, NAMED_MAX).join(", ")}${more}`;
    warn(`the log has ${exactTimeText(start)} to ${exactTimeText(end)} of ${names}`);
  }
  if (available.length > 0) return;
  warn("the log is empty: it keeps only what a Destination or a capture still needs");
}

async function exportRange(file: string, options: ExportCommandOptions): Promise<void> {
  const selection = selectionOf(options);
  const path = resolve(file);
  if (existsSync(path) && !options.force) {
    throw new ConfigError(`${path} exists; choose another name, or replace it with --force`);
  }
  const { exportLog } = await import("../actors/black-box/export.js");
  const { systemRuntime } = await import("../actors/runtime.js");
  const { SILENT_LOG } = await import("../support/logger.js");
  const { stringifyJson } = await import("../formats/json/json.js");
  const [machine, dir] = [await systemRuntime(SILENT_LOG), await dataDirOf(options)];
  const exported = await exportLog(machine, dir, { ...selection, path, origins: options.origin });
  if (options.json) await print(`${stringifyJson({ path, ...exported })}\n`);
  else {
    const rows = exported.topics.map(({ topic, messages }) => [topic, messages]);
    if (rows.length > 0) await printTable(["topic", "messages"], rows);
    const { messages, first_time: first, last_time: last = 0n } = exported;
    const span = first === undefined ? "" : `, from ${timeText(first)} to ${timeText(last)}`;
    await print(`Wrote ${messages} messages to ${printable(path)}${span}.\n`);
  }
  reportMissing(exported);
  for (const damaged of exported.damaged) {
    reportUnreadable(`${damaged} is damaged, so the export may lack some messages`);
  }
}

export function register(program: Command): void {
  withDataOptions(program.command("export"))
    .description("write a range of the log as MCAP, whether or not the engine runs")
    .argument("<file>", "the MCAP file to write")
    .option("--start <time>", "the first Record time: RFC 3339, or nanoseconds")
    .option("--end <time>", "the last Record time: RFC 3339, or nanoseconds")
    .option("--topic <topic>", "a topic, a prefix that ends in /, or a glob (repeatable)", repeated)
    .option("--origin <origin>", "only this robot's Records (repeatable)", repeated)
    .option("--force", "replace the file if it exists")
    .action(exportRange);
}
