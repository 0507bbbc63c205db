/** Writes messages as tables: a file for each topic, and for each layout that a topic has. */
import { existsSync, renameSync } from "node:fs";
import { extname } from "node:path";
import type { Channel } from "../../record/record.js";
import { BadRecordError, ConfigError } from "../../support/errors.js";
import type { Codec } from "../codec.js";
import { codecFor } from "../payload.js";
import { leavesOfType, type OpenTable, type OwnColumn, timeCheckOf } from "./columns.js";
import { ColumnInference } from "./infer.js";
import { TableFile } from "./table-file.js";

/** What all tables together may hold in memory. It is checked after every so many bytes. */
const HELD_BYTES_MAX: number = 24 * 1024 * 1024;
const CHECK_BYTES: number = 1024 * 1024;

/** With the rest of a file's name, it stays under the 255 bytes that file systems allow. */
const TOPIC_NAME_LENGTH_MAX = 120;

type MessageChannel = Pick<Channel, "topic" | "encoding" | "schema" | "origin">;

export interface TableMessage {
  readonly channel: MessageChannel;
  readonly time: bigint;
  readonly payload: Uint8Array;
}

export interface TablesOptions {
  readonly path: string;
  readonly format: OpenTable;
  /** Each file is named after its topic, even if there is only one. */
  readonly namesTopics: boolean;
  readonly hasOrigins: boolean;
  readonly replaces: boolean;
  /** Gets each message that is left out. */
  onUndecodable(message: TableMessage, error: BadRecordError): void;
}

export interface WrittenTable {
  readonly path: string;
  /** Null for the empty table of no messages. */
  readonly topic: string | null;
  readonly rows: number;
  readonly bytes: number;
}

interface Table {
  readonly topic: string | null;
  /** The file's name if there are several tables. */
  readonly path: string;
  readonly file: TableFile;
}

/** How a channel's messages are read. It gets its file with the first that can be. */
interface ChannelDecoder {
  readonly codec: Codec;
  readonly check: (data: unknown) => void;
  file?: TableFile;
}

function refuseExisting(path: string): void {
  if (!existsSync(path)) return;
  throw new ConfigError(`${path} exists; choose another name, or replace it with --force`);
}

export class TopicTables {
  readonly #options: TablesOptions;
  /** By topic and layout. */
  readonly #tables = new Map<string, Table>();
  readonly #paths = new Set<string>();
  readonly #channels = new WeakMap<MessageChannel, ChannelDecoder>();
  #uncheckedBytes = 0;

  constructor(options: TablesOptions) {
    this.#options = options;
  }

  add(message: TableMessage): void {
    const { channel, time, payload } = message;
    let known = this.#channels.get(channel);
    let data: unknown;
    try {
      if (!known) {
        const codec = codecFor(channel);
        known = { codec, check: timeCheckOf(leavesOfType(codec) ?? []) };
        this.#channels.set(channel, known);
      }
      data = known.codec.decode(payload);
      known.check(data);
    } catch (error) {
      if (!(error instanceof BadRecordError)) throw error;
      this.#options.onUndecodable(message, error);
      return;
    }
    known.file ??= this.#tableOf(channel.topic, known.codec).file;
    const row = this.#options.hasOrigins ? [time, channel.origin, data] : [time, data];
    known.file.add(row, payload.length);
    this.#uncheckedBytes += payload.length + 16;
    if (this.#uncheckedBytes >= CHECK_BYTES) this.#limitMemory();
  }

  /** Completes the files, and names them. The caller makes their folder durable. */
  async end(signal?: AbortSignal): Promise<WrittenTable[]> {
    const isEmpty = this.#tables.size === 0;
    if (isEmpty) this.#tableOf(null, undefined);
    const tables = [...this.#tables.values()].map((table) => ({
      ...table,
      path: this.#namesTopics && !isEmpty ? table.path : this.#options.path,
    }));
    for (const { file } of tables) await file.end(signal);
    if (!this.#options.replaces) for (const { path } of tables) refuseExisting(path);
    for (const { file, path } of tables) renameSync(file.path, path);
    return tables
      .map(({ path, topic, file: { rows, bytes } }) => ({ path, topic, rows, bytes }))
      .sort((left, right) => (left.path < right.path ? -1 : 1));
  }

  /** Removes the temporary files. Call it whether or not `end` has worked. */
  discard(): void {
    for (const { file } of this.#tables.values()) file.discard();
  }

  get #namesTopics(): boolean {
    return this.#options.namesTopics || this.#tables.size > 1;
  }

  #tableOf(topic: string | null, codec: Codec | undefined): Table {
    const leaves = codec ? leavesOfType(codec) : [];
    const key = JSON.stringify([topic, leaves]);
    const known = this.#tables.get(key);
    if (known) return known;
    const { path, format, hasOrigins, replaces } = this.#options;
    const own: OwnColumn[] = [["time", "ts"], ...(hasOrigins ? [["origin", "str"] as const] : [])];
    const layout = { own, fields: leaves ?? new ColumnInference() };
    const file = new TableFile(`${path}.${process.pid}-${this.#tables.size}.part`, format, layout);
    const table = { topic, path: this.#pathOf(topic ?? ""), file };
    this.#tables.set(key, table);
    // So that a long run does not fail at its end.
    if (!replaces && this.#namesTopics) refuseExisting(table.path);
    return table;
  }

  /** `/imu/data` in `run.parquet` gives `run.imu.data.parquet`. */
  #pathOf(topic: string): string {
    const { path } = this.#options;
    const ending = extname(path);
    const name = topic
      .replaceAll("/", ".")
      .replace(/[^\w.-]/g, "_")
      .slice(0, TOPIC_NAME_LENGTH_MAX);
    for (let count = 1; ; count++) {
      const own = `${path.slice(0, -ending.length)}${name}${count > 1 ? `~${count}` : ""}${ending}`;
      // Some file systems ignore case.
      if (this.#paths.has(own.toLowerCase())) continue;
      this.#paths.add(own.toLowerCase());
      return own;
    }
  }

  #limitMemory(): void {
    this.#uncheckedBytes = 0;
    const held = Array.from(this.#tables.values(), ({ file }) => ({ file, bytes: file.heldBytes }));
    let total = held.reduce((sum, { bytes }) => sum + bytes, 0);
    for (const { file, bytes } of held.sort((left, right) => right.bytes - left.bytes)) {
      if (total <= HELD_BYTES_MAX) return;
      file.flush();
      total -= bytes;
    }
  }
}
