import type { Command } from "commander";
import type { FetchRequests } from "../actors/link/fetch-requests.js";
import type { Fetch } from "../record/fetch.js";
import { systemDisk } from "../storage/disk.js";
import { checkDataFolder, isDataFolder, TOKENS_FOLDER } from "../storage/folder.js";
import { systemClock } from "../support/clock.js";
import { printRows, secondsText, wholeNumber, withFleet } from "./operator.js";
import { type DataOptions, dataDirOf, withDataOptions } from "./options.js";
import { print, printJson, printTable } from "./output.js";

const LISTED_MAX = 100;

export async function fetchRequestsOf(options: DataOptions): Promise<FetchRequests> {
  const { FetchRequests } = await import("../actors/link/fetch-requests.js");
  const dir = await dataDirOf(options);
  // `enroll` may have made the folder before any engine has run on it.
  if (!systemDisk.stat(`${dir}/${TOKENS_FOLDER}`)) await checkDataFolder(systemDisk, dir);
  return new FetchRequests(dir, systemClock, async () => {
    let robots: string[] = [];
    if (!(await isDataFolder(systemDisk, dir))) return robots;
    await withFleet(options, async ({ store }) => {
      robots = (await store.health()).map(({ robot_id }) => robot_id);
    });
    return robots;
  });
}

export function progressText({ bytes, received_bytes, state }: Fetch): string {
  const megabytes = (count: number): string => (count / 1e6).toFixed(count < 1e5 ? 3 : 1);
  if (bytes === null || state === "failed" || state === "cancelled") return "";
  return `${state === "done" ? "" : `${megabytes(received_bytes)} of `}${megabytes(bytes)} MB`;
}

function noteOf({ state, error, contents, path, output }: Fetch): string {
  if (state !== "done") return error ?? "";
  const causes = [...new Set(contents?.missing.map(({ cause }) => cause))];
  const lack = causes.length > 0 ? ` (missing: ${causes.join(", ")})` : "";
  return `${(error ? null : output) ?? path ?? "the file has been removed"}${lack}${error ? `; ${error}` : ""}`;
}

async function list(options: DataOptions): Promise<void> {
  const fetches = await (await fetchRequestsOf(options)).list(
    options.json ? undefined : LISTED_MAX,
  );
  if (options.json) return printRows(fetches);
  return printTable(
    ["id", "robot", "start", "end", "state", "progress", "note"],
    fetches.map((fetch) => [
      ...[fetch.id, fetch.robot_id, secondsText(fetch.start), secondsText(fetch.end)],
      ...[fetch.state, progressText(fetch), noteOf(fetch)],
    ]),
  );
}

async function cancel(id: number, options: DataOptions): Promise<void> {
  const fetch = await (await fetchRequestsOf(options)).cancel(id);
  return options.json ? printJson(fetch) : print(`Fetch ${id} is cancelled.\n`);
}

export function register(program: Command): void {
  const fetches = program.command("fetches").description("list the fetches, or cancel one");
  withDataOptions(fetches.command("list", { isDefault: true }))
    .description("list the newest 100 with their progress, or with --json all")
    .action(list);
  withDataOptions(fetches.command("cancel"))
    .description("cancel a fetch that has not finished")
    .argument("<id>", "the fetch's id", wholeNumber)
    .action(cancel);
}
