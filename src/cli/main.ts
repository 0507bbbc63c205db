#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { ConfigError, codeOf, messageOf } from "../record/errors.js";
import { warn } from "./output.js";

/** In the order of `--help`. */
const commands: Promise<{ register(program: Command): void }>[] = [
  import("./demo.js"),
  import("./replay.js"),
  import("./run.js"),
  import("./validate.js"),
  import("./init.js"),
  import("./convert.js"),
  import("./render.js"),
  import("./cat.js"),
  import("./topics.js"),
  import("./play.js"),
  import("./query.js"),
  import("./status.js"),
  import("./ready.js"),
  import("./lifecycle.js"),
  import("./buffer.js"),
  import("./dead-letters.js"),
  import("./capture.js"),
  import("./export.js"),
  import("./robots.js"),
  import("./alerts.js"),
  import("./ack.js"),
  import("./resolve.js"),
  import("./fleet.js"),
  import("./console.js"),
  import("./inspect.js"),
  import("./shipper.js"),
  import("./uploader.js"),
];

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
for (const command of await Promise.all(commands)) command.register(program);

try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = exitCodeOf(error);
}

// A plugin that ignored the deadline of a stop may have left something open.
setInterval(() => process.stdout.writableLength === 0 && process.exit(), 1000).unref();
