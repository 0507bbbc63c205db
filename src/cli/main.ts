#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { ConfigError, codeOf, messageOf } from "../support/errors.js";
import { warn } from "./output.js";

/** In the order of `--help`. */
const COMMANDS: Record<string, () => Promise<{ register(program: Command): void }>> = {
  demo: () => import("./demo.js"),
  replay: () => import("./replay.js"),
  record: () => import("./record.js"),
  run: () => import("./run.js"),
  validate: () => import("./validate.js"),
  init: () => import("./init.js"),
  convert: () => import("./convert.js"),
  render: () => import("./render.js"),
  cat: () => import("./cat.js"),
  topics: () => import("./topics.js"),
  types: () => import("./types.js"),
  play: () => import("./play.js"),
  query: () => import("./query.js"),
  status: () => import("./status.js"),
  ready: () => import("./ready.js"),
  lifecycle: () => import("./lifecycle.js"),
  reload: () => import("./reload.js"),
  buffer: () => import("./buffer.js"),
  "dead-letters": () => import("./dead-letters.js"),
  capture: () => import("./capture.js"),
  history: () => import("./history.js"),
  export: () => import("./export.js"),
  enroll: () => import("./enroll.js"),
  revoke: () => import("./revoke.js"),
  fetch: () => import("./fetch.js"),
  fetches: () => import("./fetches.js"),
  robots: () => import("./robots.js"),
  alerts: () => import("./alerts.js"),
  ack: () => import("./ack.js"),
  resolve: () => import("./resolve.js"),
  silence: () => import("./silence.js"),
  silences: () => import("./silences.js"),
  unsilence: () => import("./unsilence.js"),
  report: () => import("./report.js"),
  fleet: () => import("./fleet.js"),
  console: () => import("./console.js"),
  inspect: () => import("./inspect.js"),
  shipper: () => import("./shipper.js"),
  uploader: () => import("./uploader.js"),
};

function exitCodeOf(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  for (const line of messageOf(error).split("\n")) warn(line);
  return error instanceof ConfigError ? 2 : 1;
}

process.stdout.on("error", (error) => {
  // A reader such as `head` has seen enough.
  process.exit(codeOf(error) === "EPIPE" ? 0 : exitCodeOf(error));
});

// Nobody reads the messages any more, which is no reason to drop the work.
process.stderr.on("error", () => undefined);

const { version, description } = createRequire(import.meta.url)("../../package.json");
const program = new Command("dc-engine").description(description).version(version).exitOverride();
// Only help and a mistyped name need them all, and loading them is much of a start.
const named = Object.entries(COMMANDS).find(([name]) => name === process.argv[2]);
const loading = (named ? [named[1]] : Object.values(COMMANDS)).map((load) => load());
for (const command of await Promise.all(loading)) command.register(program);

try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = exitCodeOf(error);
}

// A plugin that ignored the deadline of a stop may have left something open.
setInterval(() => process.stdout.writableLength === 0 && process.exit(), 1000).unref();
