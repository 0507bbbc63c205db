import { hostname } from "node:os";
import type { Command } from "commander";
import { FILE_OUTCOMES, type FilesStatus } from "../record/files.js";
import type { DestinationStatus, SourceStatus, Status } from "../record/ledger.js";
import { askStatus } from "./folder.js";
import { historyLine } from "./history.js";
import { type DataOptions, dataDirOf, withDataOptions } from "./options.js";
import { countText, print, printable, printJson, printTable, timeText } from "./output.js";
import { runtimeOf } from "./running.js";

type Node = SourceStatus | DestinationStatus;

function stateOf(node: Node): string {
  if ("removed" in node) return "removed";
  return node.connection ?? node.state ?? "stopped";
}

/** What the numbers alone do not say: each loss under its cause, and each fault. */
function notesOf({ sources, destinations, lanes, dead_letters }: Status): string[] {
  const nodes: [string, Node][] = [...Object.entries(sources), ...Object.entries(destinations)];
  return [
    ...nodes.flatMap(([id, node]) => [
      ...Object.entries(node.causes).flatMap(([outcome, counts]) =>
        Object.entries(counts).map(([cause, count]) => `${id}: ${count} ${outcome} (${cause})`),
      ),
      ...("expired" in node && node.expired > 0
        ? [`${id}: ${node.expired} expired (retention)`]
        : []),
      ...("oldest_age_s" in node
        ? [`${id}: the oldest has waited for ${node.oldest_age_s} s`]
        : []),
      ...(node.warnings ?? []).map((warning) => `${id}: ${warning}`),
      ...(node.unanswered_s ? [`${id}: no answer for ${node.unanswered_s} s`] : []),
      ...(node.last_error ? [`${id}: ${node.last_error}`] : []),
    ]),
    ...new Set(
      Object.values(lanes).flatMap(({ blocked }) => (blocked ? `blocked: ${blocked}` : [])),
    ),
    ...(destinations.vector?.delivered
      ? ["vector: delivered means that Vector has them; only its log tells what its sinks wrote"]
      : []),
    ...(dead_letters.kept > 0
      ? [`${countText(dead_letters.kept, "dead letter")}: see dead-letters list`]
      : []),
    ...(dead_letters.expired > 0
      ? [`${countText(dead_letters.expired, "dead letter")} expired`]
      : []),
    ...(dead_letters.last_error ? [dead_letters.last_error] : []),
  ];
}

/** Only a running engine knows its faults, so a backlog would stand there unexplained. */
function notesOfBacklog({ running, destinations }: Status): string[] {
  return Object.entries(destinations).flatMap(([id, { pending, removed }]) => {
    if (pending === 0 || (running && !removed)) return [];
    const why = removed
      ? `it is no longer configured; see renamed_from, or buffer forget ${id}`
      : "no engine is running; the next start goes on, and shows any fault here";
    return [`${id}: ${countText(pending, "Record")} pending, and ${why}`];
  });
}

function printCounts<Counts extends Node>(
  title: string,
  nodes: Readonly<Record<string, Counts>>,
  names: readonly (keyof Counts & string)[],
): Promise<void> {
  const rows = Object.entries(nodes).map(([id, node]) => {
    return [id, ...names.map((name) => Number(node[name])), stateOf(node)];
  });
  return printTable([title, ...names, "state"], rows);
}

function notesOfFiles(files: FilesStatus): string[] {
  const { causes, errors, corrupt, oldest_age_s, uploader_running } = files;
  const remedy = "the engine starts it, or `dc-engine uploader` with run_uploader: false";
  return [
    ...(uploader_running
      ? []
      : [`files: the Uploader is not running, so no File is sent: ${remedy}`]),
    ...(oldest_age_s === null ? [] : [`files: the oldest has waited for ${oldest_age_s} s`]),
    ...Object.entries(causes).flatMap(([outcome, counts]) =>
      Object.entries(counts).map(([cause, count]) => `files: ${count} ${outcome} (${cause})`),
    ),
    ...(corrupt > 0 ? [`files: ${corrupt} corrupt intents are set aside in uploads/corrupt`] : []),
    ...Object.entries(errors).map(([id, error]) => `${id}: ${error}`),
  ];
}

async function printFiles(files: FilesStatus): Promise<void> {
  const names = ["queued", "queued_bytes", ...FILE_OUTCOMES] as const;
  await print("\n");
  await printTable(["", ...names], [["files", ...names.map((name) => files[name])]]);
  if (files.active.length === 0) return;
  const rows = files.active.map(({ local_path, destination, sent, size }) => {
    return [local_path, destination, sent, size, `${Math.floor((100 * sent) / (size || 1))}%`];
  });
  await print("\n");
  await printTable(["uploading", "destination", "sent", "size", "progress"], rows);
}

export async function printStatus(status: Status): Promise<void> {
  const counted = ["received", "accepted", "filtered", "overflow", "dead", "gaps"] as const;
  await printCounts("source", status.sources, counted);
  await print("\n");
  const outcomes = ["routed", "delivered", "pending", "dead", "evicted"] as const;
  await printCounts("destination", status.destinations, outcomes);
  const origins = Object.entries(status.sources).flatMap(([id, source]) =>
    Object.entries(source.origins).map(([origin, { accepted, last_time }]) => {
      return [origin, id, accepted, timeText(BigInt(last_time))];
    }),
  );
  if (origins.some(([origin]) => origin !== hostname())) {
    await print("\n");
    await printTable(["origin", "source", "accepted", "last Record"], origins);
  }
  const { files } = status;
  if (files) await printFiles(files);
  const notes = [
    ...(status.history ? [historyLine(status.history)] : []),
    ...notesOf(status),
    ...notesOfBacklog(status),
    ...(files ? notesOfFiles(files) : []),
  ].map(printable);
  if (notes.length > 0) await print(`\n${notes.join("\n")}\n`);
}

export function register(program: Command): void {
  withDataOptions(program.command("status"))
    .description("show where every Record went, and why a Source or Destination is stuck")
    .action(async (options: DataOptions) => {
      const { withBacklogAges } = await import("../storage/ledger/backlog-age.js");
      const counts = await askStatus(options);
      const machine = await runtimeOf({ logLevel: "warn" });
      const status = await withBacklogAges(counts, await dataDirOf(options), machine);
      await (options.json ? printJson(status) : printStatus(status));
    });
}
