import type { Command } from "commander";
import type { HistoryContents } from "../record/history.js";
import { readFolder } from "./folder.js";
import { type DataOptions, withDataOptions } from "./options.js";
import { countText, print, printTable, sizeText, timeText } from "./output.js";

/** One line, which `status` and `record` print too. */
export function historyLine({
  bytes,
  removed,
}: Pick<HistoryContents, "bytes" | "removed">): string {
  const causes = Object.entries(removed).map(([cause, count]) => `${count} removed (${cause})`);
  return `history: ${[`${sizeText(bytes)} on disk`, ...causes].join(", ")}`;
}

async function printHistory(contents: HistoryContents): Promise<void> {
  const rows = contents.topics.map(
    ({ topic, type = "", first_time, last_time, records, bytes }) => {
      return [topic, type, timeText(first_time), timeText(last_time), records, bytes];
    },
  );
  await printTable(["topic", "type", "first", "last", "records", "bytes"], rows);
  await print(`\n${historyLine(contents)}; ${countText(contents.records, "Record")} are there\n`);
}

async function listHistory(options: DataOptions): Promise<void> {
  const { LogContents } = await import("../storage/history/contents.js");
  const contents = await readFolder(options, async (folder) =>
    (await LogContents.read(folder)).history(),
  );
  if (options.json) {
    const { stringifyJson } = await import("../formats/json/json.js");
    await print(`${stringifyJson(contents)}\n`);
  } else if (contents.topics.length > 0) await printHistory(contents);
  else await print("The history is empty. `dc-engine record` keeps one, as does `history: {}`.\n");
}

export function register(program: Command): void {
  withDataOptions(program.command("history"))
    .description("list what the history has of each topic, whether or not the engine runs")
    .action(listHistory);
}
