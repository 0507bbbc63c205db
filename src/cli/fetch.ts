import { copyFileSync } from "node:fs";
import type { Command } from "commander";
import type { Fetch } from "../record/fetch.js";
import { nanosOfMs } from "../record/record.js";
import { ConfigError } from "../support/errors.js";
import { fetchRequestsOf, progressText } from "./fetches.js";
import { type DataOptions, dataDirOf, withDataOptions } from "./options.js";
import { print, printable, printJson, printTable, reportUnreadable, warn } from "./output.js";
import { writablePath } from "./output-file.js";
import { progressBar, showLine } from "./progress.js";
import { lastMsOf, repeated, type SelectionOptions, selectionOf } from "./selection.js";

interface FetchCommandOptions extends DataOptions, SelectionOptions {
  readonly wait: boolean;
  readonly force?: boolean;
}

/** A list in a message names this many. `--json` has all. */
const NAMED_MAX = 10;

function lineOf(fetch: Fetch): string {
  const { id, robot_id, state, bytes, received_bytes, error } = fetch;
  const doing = {
    waiting: `waiting for ${robot_id}`,
    preparing: `${robot_id} is writing the file`,
  };
  const progress =
    bytes === null ? "" : ` ${progressBar(received_bytes / bytes)} ${progressText(fetch)}`;
  const text = state === "waiting" || state === "preparing" ? doing[state] : "arriving";
  return printable(`fetch ${id}: ${text}${progress}${error ? ` (${error})` : ""}`);
}

async function report(fetch: Fetch, output: string, json: boolean | undefined): Promise<void> {
  const { id, state, contents, path } = fetch;
  // The server may run as a user who cannot write where we can.
  if (state === "done" && fetch.error && path) copyFileSync(path, output);
  const error = state === "done" && path ? null : fetch.error;
  if (json) await printJson({ ...fetch, error });
  if (state === "cancelled") throw new Error(`fetch ${id} was cancelled`);
  if (error || !contents) throw new Error(`fetch ${id} failed: ${error}`);
  if (!json) {
    const { topics, messages, first_time, last_time } = contents;
    const rows = topics.map(({ topic, messages }) => [topic, messages]);
    if (rows.length > 0) await printTable(["topic", "messages"], rows);
    const span = first_time === null ? "" : `, from ${first_time} to ${last_time}`;
    await print(`${printable(`Wrote ${messages} messages to ${output}${span}.`)}\n`);
  }
  for (const { message } of contents.missing.slice(0, NAMED_MAX)) reportUnreadable(message);
  for (const { start, end } of contents.available.slice(-NAMED_MAX)) {
    warn(`the robot has ${start} to ${end}`);
  }
}

/** The robot may be offline, so `--last` cannot count back from its newest Record. */
async function windowOf(options: SelectionOptions): Promise<{ start: bigint; end: bigint }> {
  const lastMs = await lastMsOf(options);
  if (lastMs !== undefined) {
    const nowMs = Date.now();
    return { start: nanosOfMs(Math.max(0, nowMs - lastMs)), end: nanosOfMs(nowMs) };
  }
  const { start, end } = selectionOf(options);
  if (start === undefined || end === undefined) {
    throw new ConfigError("give --last, or --start and --end");
  }
  return { start, end };
}

async function fetchWindow(
  robot: string,
  file: string,
  options: FetchCommandOptions,
): Promise<void> {
  const window = await windowOf(options);
  if (!file.endsWith(".mcap")) {
    throw new ConfigError(`a fetch arrives as MCAP, so ${file} must end in .mcap`);
  }
  const output = writablePath(file, options);
  const requests = await fetchRequestsOf(options);
  let fetch = await requests.add(robot, { ...window, topics: options.topic, output });
  const { askEngine } = await import("../actors/requests.js");
  const dir = await dataDirOf(options);
  if (!(await askEngine(dir, "ready", {}).catch(() => undefined))) {
    warn(`no engine runs on ${dir}, so the request waits for its start`);
  }
  if (!options.wait) {
    const text = `Fetch ${fetch.id} is queued. The server will write ${output}.`;
    return options.json ? printJson(fetch) : print(`${printable(text)}\n`);
  }
  warn(`fetch ${fetch.id} is queued, and goes on if this command is ended`);
  const endLine = showLine(async () => lineOf(fetch));
  const follow = (latest: Fetch): void => {
    const isNews = latest.state !== fetch.state || latest.error !== fetch.error;
    if (isNews && !process.stderr.isTTY) warn(lineOf(latest));
    fetch = latest;
  };
  const finished = await requests
    .wait(fetch.id, new AbortController().signal, follow)
    .finally(endLine);
  return report(finished, output, options.json);
}

export function register(program: Command): void {
  withDataOptions(program.command("fetch"))
    .description("get a window of a robot's history as MCAP, on the server")
    .argument("<robot>", "the robot's name")
    .argument("<file>", "the MCAP file to write")
    .option("--start <time>", "the first Record time: RFC 3339, or nanoseconds")
    .option("--end <time>", "the last Record time: RFC 3339, or nanoseconds")
    .option("--last <duration>", "this long, up to now by this computer's clock, such as 1m")
    .option("--topic <topic>", "a topic, a prefix that ends in /, or a glob (repeatable)", repeated)
    .option("--no-wait", "only queue the request")
    .option("--force", "replace the file if it exists")
    .action(fetchWindow);
}
