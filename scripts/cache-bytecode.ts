/**
 * Writes the bytecode cache that `src/cli/launcher.ts` reads. V8 compiles a function when it is first
 * called, so this runs some common commands, and each adds what it has called to the cache.
 */
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { McapWriter, TempBuffer } from "@mcap/core";

/** A cache holds for the flags that V8 had when it was written, and the commands change some. */
const RUN_AND_SAVE = `
  require("node:v8").setFlagsFromString = () => {};
  const [launcher, ...args] = JSON.parse(process.argv[1]);
  process.execArgv = [];
  process.argv = [process.execPath, launcher, ...args];
  import(launcher).then(({ saveCache }) => saveCache());`;

const CONFIG = `measurements: [{ id: uptime, kind: uptime }]
destinations:
  - id: local
    kind: sqlite
    inputs: ["/**"]
`;

async function oneMessage(): Promise<Uint8Array> {
  const writable = new TempBuffer();
  const writer = new McapWriter({ writable });
  await writer.start({ profile: "ros2", library: "dc-engine" });
  const schema = { name: "std_msgs/msg/Bool", encoding: "ros2msg", data: Buffer.from("bool data") };
  const schemaId = await writer.registerSchema(schema);
  const channel = { topic: "/on", schemaId, messageEncoding: "cdr", metadata: new Map() };
  const channelId = await writer.registerChannel(channel);
  const data = Uint8Array.of(0, 1, 0, 0, 1);
  await writer.addMessage({ channelId, sequence: 0, logTime: 1n, publishTime: 1n, data });
  await writer.end();
  return writable.get();
}

/** `node` is the command of the runtime that the cache is for. */
export async function cacheBytecode(
  launcher: string,
  [node, ...options]: readonly [string, ...string[]] = [process.execPath],
): Promise<void> {
  const dir = mkdtempSync(join(tmpdir(), "dc-engine-build-"));
  try {
    writeFileSync(join(dir, "in.mcap"), await oneMessage());
    writeFileSync(join(dir, "in.yaml"), CONFIG);
    for (const command of ["validate in.yaml", "replay in.mcap", "status"]) {
      const given = JSON.stringify([pathToFileURL(launcher), ...command.split(" ")]);
      const { status, stderr } = spawnSync(node, [...options, "--eval", RUN_AND_SAVE, given], {
        cwd: dir,
        // Without the builder's settings, such as a data folder or V8's flags.
        env: { HOME: dir },
      });
      // SQLite may not be built yet, and the CLI works without the cache.
      if (status !== 0) console.warn(`The bytecode of "${command}" is not cached: ${stderr}`);
    }
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}
