import { basename } from "node:path";
import type { Command } from "commander";
import { type Counts, totalOf } from "../record/ledger.js";
import type { Survey } from "../storage/log/survey.js";
import { askFolder } from "./folder.js";
import { type DataOptions, withDataOptions } from "./options.js";
import { countText, print, printJson, printTable, reportUnreadable, timeText } from "./output.js";

function linesOf({ lanes }: Survey, pick: (lane: Survey["lanes"][number]) => Counts): string[][] {
  return lanes.flatMap((lane) =>
    Object.entries(pick(lane)).map(([id, count]) => [String(count), id, lane.lane]),
  );
}

async function inspect(options: DataOptions): Promise<void> {
  const survey = await askFolder(options, "survey", {});
  if (options.json) return printJson(survey);
  const rows = survey.lanes.flatMap(({ lane, segments }) =>
    segments.map(({ file, bytes, blocks, records, times }) => {
      const span = (times ?? []).map((time) => timeText(BigInt(time)));
      return [lane, basename(file), bytes, blocks, records, ...span];
    }),
  );
  if (rows.length === 0) await print("The log is empty.\n");
  else await printTable(["lane", "segment", "bytes", "blocks", "records", "from", "to"], rows);
  for (const [count, id, lane] of linesOf(survey, ({ pending }) => pending)) {
    await print(`${count} Records of lane ${lane} are pending for ${id}\n`);
  }
  if (survey.damage.length > 0) await print("Some of it is damaged: see buffer verify\n");
}

async function verify(options: DataOptions): Promise<void> {
  const survey = await askFolder(options, "survey", {});
  const { lanes, damage } = survey;
  const segments = lanes.flatMap((lane) => lane.segments);
  const [blocks, records] = (["blocks", "records"] as const).map((name) =>
    segments.reduce((total, segment) => total + segment[name], 0),
  );
  const intact = damage.length === 0 && lanes.every(({ lost }) => totalOf(lost) === 0);
  const lost = Object.fromEntries(lanes.map(({ lane, lost }) => [lane, lost]));
  if (options.json) await printJson({ intact, blocks, records, damage, lost });
  else await print(`${records} Records in ${blocks} blocks are intact.\n`);
  for (const { file, offset, bytes, cause } of damage) {
    reportUnreadable(`${file}: ${cause}${bytes > 0 ? `, ${bytes} bytes at offset ${offset}` : ""}`);
  }
  for (const [count, id, lane] of linesOf(survey, ({ lost }) => lost)) {
    reportUnreadable(`lane ${lane}: ${count} Records for ${id} are lost, and will count as dead`);
  }
}

async function forget(destination: string, options: DataOptions): Promise<void> {
  const result = await askFolder(options, "forget", { destination });
  if (options.json) return printJson(result);
  const what = destination === "history" ? "the history" : `the backlog of ${destination}`;
  await print(`Dropped ${what}: ${countText(result.forgotten, "Record")}.\n`);
}

export function register(program: Command): void {
  const buffer = program.command("buffer").description("look inside the log");
  withDataOptions(buffer.command("inspect"))
    .description("list the segments, and what is pending for whom")
    .action(inspect);
  withDataOptions(buffer.command("verify"))
    .description("check every checksum; exit 3 on damage")
    .action(verify);
  withDataOptions(buffer.command("forget"))
    .description("drop a Destination's backlog, which counts as evicted, or the history")
    .argument("<destination>", "its id, or history")
    .action(forget);
}
