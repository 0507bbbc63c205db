import type { Command } from "commander";
import type { Exported, ExportOptions } from "../actors/black-box/export.js";
import { exactTimeText } from "../formats/recordings/selection.js";
import type { WrittenTable } from "../formats/tables/topic-tables.js";
import { millisOf } from "../record/record.js";
import { keepHeapSmall } from "./heap-limits.js";
import { type DataOptions, dataDirOf, withDataOptions } from "./options.js";
import { print, printable, printTable, reportUnreadable, timeText, warn } from "./output.js";
import { abortOnStop, printWritten, UndecodedMessages, writablePath } from "./output-file.js";
import { progressBar, showLine } from "./progress.js";
import { lastMsOf, repeated, type SelectionOptions, selectionOf } from "./selection.js";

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

/** An engine that does not answer must not keep its data from being read. */
const ASK_MS = 2000;

/** A list in a message names this many. `--json` has all. */
const NAMED_MAX = 10;

function listText(names: readonly string[]): string {
  const more = names.length > NAMED_MAX ? ` and ${names.length - NAMED_MAX} more` : "";
  return `${names.slice(0, NAMED_MAX).join(", ")}${more}`;
}

function reportMissing({ truncated, unmatched, available, evicted, pauses }: Exported): void {
  const faults = [
    ...truncated.flatMap((cause) => WHY_MISSING[cause] ?? []),
    ...(evicted.length > 0 ? [`the history has given up some of it for ${listText(evicted)}`] : []),
    ...pauses.slice(0, NAMED_MAX).map(({ start, end }) => {
      return `the engine restarted, and has nothing from ${timeText(start)} to ${timeText(end)}`;
    }),
    ...unmatched.map((name) => `nothing in the log matches ${name}`),
  ];
  if (faults.length === 0) return;
  for (const fault of faults) reportUnreadable(fault);
  for (const { start, end, topics } of available.slice(-NAMED_MAX)) {
    warn(`the log has ${exactTimeText(start)} to ${exactTimeText(end)} of ${listText(topics)}`);
  }
  if (available.length > 0) return;
  warn("the log is empty: without a history, it keeps only what a Destination or a capture needs");
}

async function exportWithProgress(dir: string, options: ExportOptions): Promise<Exported> {
  const { exportLog } = await import("../actors/black-box/export.js");
  const { systemRuntime } = await import("../actors/runtime.js");
  const { SILENT_LOG } = await import("../support/logger.js");
  const ask: ExportOptions["ask"] = async (name, args) => {
    const { askEngine } = await import("../actors/requests.js");
    return (await askEngine(dir, name, args, AbortSignal.timeout(ASK_MS)))?.result as never;
  };
  let line = progressBar(0);
  const progress = (share: number, messages: number): void => {
    line = `${progressBar(share)}  ${messages} messages`;
  };
  const runtime = await systemRuntime(SILENT_LOG);
  const hide = showLine(async () => line);
  keepHeapSmall();
  return exportLog(runtime, dir, { ...options, ask, progress }).finally(hide);
}

/** Takes the place of the MCAP writer, and says afterwards what it has written. */
interface TableExport extends Required<Pick<ExportOptions, "write">> {
  readonly files: WrittenTable[];
  readonly undecoded: UndecodedMessages;
}

async function tableExportOf(
  path: string,
  { topic = [], force = false }: ExportCommandOptions,
  signal: AbortSignal,
): Promise<TableExport | undefined> {
  const format = await (await import("../formats/tables/table-file.js")).tableFormatOf(path);
  if (!format) return undefined;
  const { TopicTables } = await import("../formats/tables/topic-tables.js");
  const { ContentsCounter } = await import("../actors/black-box/extract.js");
  const [undecoded, counter] = [new UndecodedMessages(), new ContentsCounter()];
  const files: WrittenTable[] = [];
  const tables = new TopicTables({
    path,
    format,
    namesTopics: topic.length > 1,
    hasOrigins: true,
    replaces: force,
    onUndecodable: (message, error) => undecoded.add(message, error.message),
  });
  const write: TableExport["write"] = async (batches) => {
    try {
      for await (const batch of batches) {
        for (const message of batch) {
          tables.add(message);
          counter.add(message);
        }
      }
      files.push(...(await tables.end(signal)));
      return counter.contents(files.reduce((sum, { bytes }) => sum + bytes, 0));
    } finally {
      tables.discard();
    }
  };
  return { write, files, undecoded };
}

async function exportRange(file: string, options: ExportCommandOptions): Promise<void> {
  const selection = selectionOf(options);
  const path = writablePath(file, options);
  const { stringifyJson } = await import("../formats/json/json.js");
  const lastMs = await lastMsOf(options);
  const signal = await abortOnStop();
  const tables = await tableExportOf(path, options, signal);
  const wanted = {
    ...selection,
    path,
    lastMs,
    origins: options.origin,
    signal,
    write: tables?.write,
  };
  const exported = await exportWithProgress(await dataDirOf(options), wanted);
  const written = tables && { files: tables.files, undecoded: tables.undecoded.counts };
  if (options.json) await print(`${stringifyJson({ path, ...exported, ...written })}\n`);
  else if (tables) await printWritten(tables.files, options);
  else {
    const rows = exported.topics.map(({ topic, messages }) => [topic, messages]);
    if (rows.length > 0) await printTable(["topic", "messages"], rows);
    const { messages, first_time: first, last_time: last = 0n } = exported;
    const span = first === undefined ? "" : `, from ${timeText(first)} to ${timeText(last)}`;
    await print(`Wrote ${messages} messages to ${printable(path)}${span}.\n`);
  }
  const { last_time: newest } = exported;
  if (lastMs !== undefined && newest !== undefined && Date.now() - millisOf(newest) > lastMs) {
    warn(`--last counts back from the newest Record, and the file ends at ${timeText(newest)}`);
  }
  reportMissing(exported);
  tables?.undecoded.report();
  for (const damaged of exported.damaged) {
    reportUnreadable(`${damaged} is damaged, so the export may lack some messages`);
  }
}

export function register(program: Command): void {
  withDataOptions(program.command("export"))
    .description(
      "write a range of the history or the log to a file, whether or not the engine runs",
    )
    .argument("<file>", "the file to write: .parquet or .csv for tables, and else MCAP")
    .option("--start <time>", "the first Record time: RFC 3339, or nanoseconds")
    .option("--end <time>", "the last Record time: RFC 3339, or nanoseconds")
    .option("--last <duration>", "this long, up to the newest Record, such as 5m")
    .option("--topic <topic>", "a topic, a prefix that ends in /, or a glob (repeatable)", repeated)
    .option("--origin <origin>", "only this robot's Records (repeatable)", repeated)
    .option("--force", "replace the file if it exists")
    .action(exportRange);
}
