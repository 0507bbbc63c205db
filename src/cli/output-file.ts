/** What the commands that write files share. */
import { existsSync, statSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { dirname, extname, resolve } from "node:path";
import type { Command } from "commander";
import type { McapMessage } from "../formats/recordings/mcap/writer.js";
import type { TableMessage, WrittenTable } from "../formats/tables/topic-tables.js";
import { ConfigError } from "../support/errors.js";
import { countText, print, printable, printJson, printTable, reportUnreadable } from "./output.js";

export interface OutputOptions {
  readonly output?: string;
  readonly force?: boolean;
  readonly json?: boolean;
}

export function withOutputOptions(command: Command): Command {
  return command
    .option("-o, --output <file>", "write a .parquet, .csv or .mcap file instead of printing")
    .option("--force", "replace the file if it exists");
}

/** The absolute path, if a file may be written there. */
export function writablePath(file: string, { force }: OutputOptions): string {
  const path = resolve(file);
  if (!existsSync(dirname(path))) throw new ConfigError(`there is no folder ${dirname(path)}`);
  if (!existsSync(path)) return path;
  if (statSync(path).isDirectory()) throw new ConfigError(`${path} is a folder; name a file`);
  if (force) return path;
  throw new ConfigError(`${path} exists; choose another name, or replace it with --force`);
}

export function outputPathOf(options: OutputOptions): string | undefined {
  const { output } = options;
  if (output === undefined) return undefined;
  if (/^\.(parquet|csv|mcap)$/i.test(extname(output))) return writablePath(output, options);
  throw new ConfigError(`--output: ${output} must end in .parquet, .csv or .mcap`);
}

/** Aborts at SIGINT or SIGTERM, so that no part of a file is left behind. */
export async function abortOnStop(): Promise<AbortSignal> {
  const { stopSignal } = await import("./running.js");
  const stopping = new AbortController();
  void stopSignal().then(() => stopping.abort(new Error("stopped; no file was written")));
  return stopping.signal;
}

export async function syncFolderOf(path: string): Promise<void> {
  await (await import("../storage/disk.js")).systemDisk.syncDir(dirname(path));
}

export async function writeMcapFile(
  path: string,
  batches: AsyncIterable<readonly McapMessage[]>,
): Promise<WrittenTable> {
  const { writeMcap } = await import("../actors/black-box/extract.js");
  const { systemDisk: disk } = await import("../storage/disk.js");
  const target = { path: `${path}.${process.pid}.part`, metadata: {}, isLatched: () => false };
  const { messages: rows, bytes } = await writeMcap({ disk }, target, batches);
  await rename(target.path, path).finally(() => rm(target.path, { force: true }));
  return { path, topic: null, rows, bytes };
}

export async function printWritten(
  files: readonly WrittenTable[],
  { json }: OutputOptions,
): Promise<void> {
  const [only] = files;
  if (json) return printJson({ files });
  if (only && files.length === 1) {
    const noun = /\.mcap$/i.test(only.path) ? "message" : "row";
    return print(`Wrote ${countText(only.rows, noun)} to ${printable(only.path)}.\n`);
  }
  const rows = files.map(({ topic, rows, path }) => [topic ?? "", rows, path]);
  return printTable(["topic", "rows", "file"], rows);
}

/** Counts the messages that could not be decoded, by topic. */
export class UndecodedMessages {
  readonly #topics = new Map<string, { count: number; firstTime: bigint; reason: string }>();

  get counts(): { topic: string; messages: number }[] {
    return Array.from(this.#topics, ([topic, { count }]) => ({ topic, messages: count }));
  }

  add({ channel: { topic }, time }: TableMessage, reason: string): void {
    const entry = this.#topics.get(topic) ?? { count: 0, firstTime: time, reason };
    entry.count++;
    this.#topics.set(topic, entry);
  }

  report(): void {
    for (const [topic, { count, firstTime, reason }] of this.#topics) {
      const counted = countText(count, "message");
      reportUnreadable(
        `${topic}: ${counted} could not be decoded, the first at ${firstTime}: ${reason}`,
      );
    }
  }
}
