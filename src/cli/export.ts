import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Command } from "commander";
import { ConfigError } from "../record/errors.js";
import { type DataOptions, dataDirOf, withDataOptions } from "./options.js";
import { print, printable, printTable, reportUnreadable, timeText, warn } from "./output.js";
import { repeated, type SelectionOptions, selectionOf } from "./selection.js";

interface ExportCommandOptions extends DataOptions, SelectionOptions {
  readonly origin?: string[];
  readonly force?: boolean;
}

async function exportRange(file: string, options: ExportCommandOptions): Promise<void> {
  const selection = selectionOf(options);
  const path = resolve(file);
  if (existsSync(path) && !options.force) {
    throw new ConfigError(`${path} exists; choose another name, or replace it with --force`);
  }
  const { exportLog } = await import("../actors/blackbox/export.js");
  const { systemDisk } = await import("../storage/disk.js");
  const { logFilesIn } = await import("../storage/log/range.js");
  const { stringifyJson } = await import("../wire/json.js");
  const files = logFilesIn(systemDisk, await dataDirOf(options));
  const exported = await exportLog(files, { ...selection, path, origins: options.origin });
  if (options.json) await print(`${stringifyJson({ path, ...exported })}\n`);
  else {
    const rows = exported.topics.map(({ topic, messages }) => [topic, messages]);
    if (rows.length > 0) await printTable(["topic", "messages"], rows);
    const { messages, first_time: first, last_time: last = 0n } = exported;
    const span = first === undefined ? "" : `, from ${timeText(first)} to ${timeText(last)}`;
    await print(`Wrote ${messages} messages to ${printable(path)}${span}.\n`);
  }
  if (exported.messages === exported.latched) {
    const why = "it keeps only what a Destination or a capture still needs";
    warn(`the log has no Records in that range; ${why} (see: buffer inspect)`);
  }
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
