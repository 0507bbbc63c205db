import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { ConfigError, codeOf, messageOf } from "../support/errors.js";
import { warn } from "./output.js";

type Load = () => Promise<{ register(program: Command): void }>;

/** By the headings of `--help`, and in its order. */
const COMMANDS: Record<string, Record<string, Load>> = {
  "Getting started:": {
    demo: () => import("./demo.js"),
    record: () => import("./record.js"),
    init: () => import("./init.js"),
    run: () => import("./run.js"),
    status: () => import("./status.js"),
    console: () => import("./console.js"),
  },
  "Getting data back:": {
    history: () => import("./history.js"),
    export: () => import("./export.js"),
    query: () => import("./query.js"),
    capture: () => import("./capture.js"),
  },
  "Recordings and ROS:": {
    replay: () => import("./replay.js"),
    cat: () => import("./cat.js"),
    play: () => import("./play.js"),
    topics: () => import("./topics.js"),
    types: () => import("./types.js"),
  },
  "A fleet:": {
    enroll: () => import("./enroll.js"),
    revoke: () => import("./revoke.js"),
    robots: () => import("./robots.js"),
    fetch: () => import("./fetch.js"),
    fetches: () => import("./fetches.js"),
    report: () => import("./report.js"),
    fleet: () => import("./fleet.js"),
  },
  "Alerts:": {
    alerts: () => import("./alerts.js"),
    ack: () => import("./ack.js"),
    resolve: () => import("./resolve.js"),
    silence: () => import("./silence.js"),
    silences: () => import("./silences.js"),
    unsilence: () => import("./unsilence.js"),
  },
  "Configurations:": {
    validate: () => import("./validate.js"),
    reload: () => import("./reload.js"),
    convert: () => import("./convert.js"),
    render: () => import("./render.js"),
  },
  "Operating an engine:": {
    ready: () => import("./ready.js"),
    lifecycle: () => import("./lifecycle.js"),
    buffer: () => import("./buffer.js"),
    "dead-letters": () => import("./dead-letters.js"),
    inspect: () => import("./inspect.js"),
    shipper: () => import("./shipper.js"),
    uploader: () => import("./uploader.js"),
  },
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
const all = Object.entries(COMMANDS).flatMap(([heading, commands]) =>
  Object.entries(commands).map(([name, load]) => ({ heading, name, load })),
);
const named = all.filter(({ name }) => name === process.argv[2]);
const loading = (named.length > 0 ? named : all).map(async ({ heading, load }) => {
  return { heading, command: await load() };
});
for (const { heading, command } of await Promise.all(loading)) {
  command.register(program.commandsGroup(heading));
}

try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = exitCodeOf(error);
}

// A plugin that ignored the deadline of a stop may have left something open.
setInterval(() => process.stdout.writableLength === 0 && process.exit(), 1000).unref();
