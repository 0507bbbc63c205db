/** Servers as child processes, and the check of what they have written. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createReadStream, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { askControl } from "../src/protocols/local/control.js";
import type { Status } from "../src/record/ledger.js";
import { CLI } from "./processes.js";

const TIMEOUT_MS = 180_000;

/** Runs `work` beside the child, and then kills that. */
export async function beside<Result>(
  child: ChildProcess,
  work: (child: ChildProcess) => Promise<Result>,
): Promise<Result> {
  const exited = once(child, "exit");
  try {
    return await work(child);
  } finally {
    child.kill("SIGKILL");
    await exited;
  }
}

/** Runs Node, and resolves when it has said `"ready"` on standard error. */
export function readyNode(args: readonly string[]): Promise<ChildProcess> {
  const child = spawn(process.execPath, args, { stdio: ["ignore", "ignore", "pipe"] });
  let said = "";
  return new Promise((resolve, reject) => {
    child.once("close", () => reject(new Error(`it ended before it was ready: ${said}`)));
    child.stderr.on("data", (text) => {
      said += text;
      if (said.includes('"ready"')) resolve(child);
    });
  });
}

/** `dc-engine run`, with its data folder in `dir`. */
export function readyEngine(dir: string, config: object, cli = CLI): Promise<ChildProcess> {
  const path = join(dir, "config.yaml");
  writeFileSync(path, JSON.stringify(config));
  return readyNode([cli, "run", path, "--data-dir", join(dir, "data")]);
}

export function forwardSource(port: number, shared_key?: string): object {
  return { id: "in", kind: "forward", config: { listen: `127.0.0.1:${port}`, shared_key } };
}

/** Into `<id>.jsonl`. */
export function fileDestination(id: string): object {
  return { id, kind: "file", inputs: ["/**"], config: { path: `${id}.jsonl` } };
}

export async function poll(what: string, holds: () => Promise<boolean>): Promise<void> {
  for (const endMs = performance.now() + TIMEOUT_MS; !(await holds()); await delay(25)) {
    if (performance.now() > endMs) throw new Error(`gave up waiting for ${what}`);
  }
}

/** Resolves when the engine in `dir` has delivered all that it has acknowledged. */
export function drained(dir: string): Promise<void> {
  return poll("the Destinations", async () => {
    const answer = await askControl(join(dir, "data"), { command: "status" });
    if (!answer) throw new Error("the engine has ended");
    const { destinations } = answer.result as Status;
    return Object.values(destinations).every(({ pending }) => pending === 0);
  });
}

/** Throws unless the file has each `seq` below `records` once, and no other. */
export async function checkLines(
  path: string,
  records: number,
  sequencesIn: (line: string) => number[] = (line) => [JSON.parse(line).data.seq],
): Promise<void> {
  const times = new Uint8Array(records);
  let total = 0;
  for await (const line of createInterface({ input: createReadStream(path) })) {
    for (const seq of sequencesIn(line)) [times[seq], total] = [(times[seq] ?? 0) + 1, total + 1];
  }
  const wrong = times.findIndex((count) => count !== 1);
  if (wrong >= 0) throw new Error(`Record ${wrong} is in ${path} ${times[wrong]} times`);
  if (total !== records) throw new Error(`${path} has ${total} Records, not ${records}`);
}
