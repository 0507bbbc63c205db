import type { Command } from "commander";
import type { LetterFilter } from "../actors/shipper/commit/requeue.js";
import type { DataFolder } from "../storage/data-folder.js";
import { ConfigError } from "../support/errors.js";
import { askFolder, readFolder } from "./folder.js";
import { type DataOptions, withDataOptions } from "./options.js";
import { type Cell, countText, print, printJson, printTable, timeText, warn } from "./output.js";

/** A table is for reading. `--json` has no limit. */
const TABLE_ROWS_MAX = 100;

interface LetterOptions extends DataOptions {
  readonly from?: string;
  readonly topic?: string;
}

function filterOf(ids: string[], { from, topic }: LetterOptions): LetterFilter {
  return { ids, owner: from, topic };
}

async function list(folder: DataFolder, filter: LetterFilter, json?: boolean): Promise<void> {
  const { lettersMatching, ownerIdOf } = await import("../actors/shipper/commit/requeue.js");
  const { stringifyJson } = await import("../formats/json/json.js");
  const rows: Cell[][] = [];
  let count = 0;
  for (const letter of lettersMatching(folder, filter)) {
    const { id, role, topic, time, cause, reason, payload } = letter;
    const owner = ownerIdOf(folder.ledger, letter);
    if (json) {
      const { origin, encoding, schema } = await folder.channels.read(letter.channel);
      const about = { id, origin, topic, time, [role]: owner, cause, reason };
      await print(
        `${stringifyJson({ ...about, encoding, type: schema?.name ?? null, payload })}\n`,
      );
    } else if (++count <= TABLE_ROWS_MAX) {
      rows.push([id, owner, topic, timeText(time), cause, reason]);
    }
  }
  if (json) return;
  if (count === 0) {
    const isNarrowed = filter.ids?.length || filter.owner || filter.topic;
    return print(isNarrowed ? "No dead letter matches.\n" : "There are no dead letters.\n");
  }
  await printTable(["id", "from", "topic", "time", "cause", "reason"], rows);
  if (count > rows.length) await print(`and ${count - rows.length} more: use --json or --topic\n`);
}

async function retry(ids: string[], options: LetterOptions): Promise<void> {
  const result = await askFolder(options, "retry", filterOf(ids, options));
  const left = Object.entries(result.left);
  if (ids.length > 0 && result.requeued === 0 && left.length === 0) {
    throw new ConfigError("no dead letter has such an id; see dead-letters list");
  }
  const requeued = countText(result.requeued, "Record");
  if (options.json) await printJson(result);
  else await print(`Put ${requeued} back in the log, for the engine to deliver.\n`);
  for (const [why, count] of left) warn(`${count} stay parked: ${why}`);
}

export function register(program: Command): void {
  const letters = program.command("dead-letters").description("show and re-send parked Records");
  const selecting = (name: string): Command =>
    withDataOptions(letters.command(name))
      .argument("[id...]", "only the Records with these ids")
      .option("--from <id>", "only those that this Source or Destination parked")
      .option("--topic <topic>", "only those of this topic or glob");
  selecting("list")
    .description("show each with its reason; --json adds its bytes")
    .action((ids: string[], options: LetterOptions) =>
      readFolder(options, (folder) => list(folder, filterOf(ids, options), options.json)),
    );
  selecting("retry").description("put them back into the log").action(retry);
}
