import { hash } from "node:crypto";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { createEngine } from "../../src/index.js";
import { FORMAT_VERSION } from "../../src/storage/folder.js";
import { cli } from "../support/cli.js";
import { filesOf } from "./contents.js";
import { copyOf } from "./fixtures.js";
import { commands } from "./surface.js";

/** Each command that opens a data folder, and its arguments. */
const OPENERS = [
  ["ack", "2"],
  ["alerts", ""],
  ["buffer forget", "remote"],
  ["buffer inspect", ""],
  ["buffer verify", ""],
  ["console", "--listen 127.0.0.1:0"],
  ["dead-letters list", ""],
  ["dead-letters retry", ""],
  ["demo", "--duration 1s --listen 127.0.0.1:0"],
  ["enroll", "r1"],
  ["export", "out.mcap"],
  ["fetch", "r1 out.mcap --start 1 --end 2"],
  ["fetches list", ""],
  ["fetches cancel", "1"],
  ["revoke", "r1"],
  ["fleet monitor", ""],
  ["history", ""],
  ["record", "--endpoint tcp/127.0.0.1:9"],
  ["query", "VALUES(1)"],
  ["replay", "run.mcap"],
  ["replay", "run.mcap --again"],
  ["resolve", "2"],
  ["robots", ""],
  ["run", "config.yaml"],
  ["run", "config.yaml --respawn"],
  ["shipper", "config.yaml"],
  ["silence", "r1 --for 1h"],
  ["silences", ""],
  ["unsilence", "1"],
  ["report", ""],
  ["status", ""],
  ["uploader", "config.yaml"],
];

/** These take `--data-dir` and read nothing in it. The first four only ask a running engine. */
const OTHERS = [
  ...["capture", "lifecycle", "ready", "reload"],
  ...["cat", "init", "play", "render", "topics", "types", "validate"],
  ...["fleet check", "fleet drive", "fleet generate", "fleet mock"],
];

const REFUSAL = `has format ${FORMAT_VERSION + 1}, and this dc-engine reads up to format`;

async function newerFolder() {
  const copy = await copyOf("with-files-and-alerts");
  writeFileSync(join(copy.data, "format"), `dc-engine data folder, format ${FORMAT_VERSION + 1}\n`);
  const stateOf = () => [
    readdirSync(copy.data, { recursive: true }).sort(),
    [...filesOf(copy.data)].map(([name, bytes]) => `${name} ${hash("sha256", bytes)}`),
  ];
  const before = stateOf();
  return { ...copy, expectUntouched: () => expect(stateOf()).toEqual(before) };
}

test("every command with --data-dir is listed here", async () => {
  const lines = await commands(fileURLToPath(new URL("../..", import.meta.url)));
  const names = lines.flatMap((line) => /^dc-engine (.*) --data-dir/.exec(line)?.[1] ?? []);
  expect(new Set([...OPENERS.map(([name]) => name), ...OTHERS])).toEqual(new Set(names));
});

test.each(OPENERS)("%s %s refuses a folder of a newer format untouched", async (name, rest) => {
  const { dir, data, expectUntouched } = await newerFolder();
  const args = [...`${name} ${rest}`.trim().split(" "), "--data-dir", data];
  const { code, stderr } = await cli(args, { cwd: dir, timeout: 30_000 });
  expect(stderr).toContain(REFUSAL);
  expect(code).toBe(1);
  expectUntouched();
});

test("the library refuses a folder of a newer format untouched", async () => {
  const { config, expectUntouched } = await newerFolder();
  const engine = await createEngine(config);
  await expect(engine.start()).rejects.toThrow(REFUSAL);
  await engine.stop();
  expectUntouched();
});
