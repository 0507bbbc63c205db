import { join } from "node:path";
import type { Schema } from "../record/record.js";
import { schemaId } from "../record/schema-id.js";
import { type Disk, makeDirDurably, readIfPresent, replaceDurably, unlessMissing } from "./disk.js";
import { FORMAT_VERSION } from "./folder.js";

function parseSchema(bytes: Buffer | undefined): Schema | undefined {
  try {
    return JSON.parse(String(bytes)).schema ?? undefined;
  } catch {
    return undefined;
  }
}

/** One file a schema, named by its SHA-256, which is also its checksum. */
export class SchemaStore {
  readonly #disk: Disk;
  readonly #dir: string;
  /** By id: those that this process has put. */
  readonly #durable = new Map<string, Schema>();
  /** The folder's modification time after the last `put`. */
  #modifiedNs: bigint | undefined;

  constructor(disk: Disk, dataDir: string) {
    this.#disk = disk;
    this.#dir = join(dataDir, "schemas");
  }

  pathOf(id: string): string {
    return join(this.#dir, `${id}.json`);
  }

  /** Undefined when its file is missing or damaged. */
  async get(id: string): Promise<Schema | undefined> {
    const schema = parseSchema(await readIfPresent(this.#disk, this.pathOf(id)));
    return schema && schemaId(schema) === id ? schema : undefined;
  }

  /** Resolves once it is durable. Calls must not overlap. */
  async put(schema: Schema): Promise<void> {
    const id = schemaId(schema);
    if (this.#durable.has(id)) return;
    if (this.#durable.size === 0) await makeDirDurably(this.#disk, this.#dir);
    await this.#write(schema);
    this.#durable.set(id, schema);
    this.#modifiedNs = this.#disk.stat(this.#dir)?.mtimeNs;
  }

  /** Puts again what this process has put, if someone else has changed the folder since. */
  async restoreDeleted(): Promise<void> {
    if (this.#durable.size === 0 || this.#disk.stat(this.#dir)?.mtimeNs === this.#modifiedNs)
      return;
    await makeDirDurably(this.#disk, this.#dir);
    for (const schema of this.#durable.values()) await this.#write(schema);
    this.#modifiedNs = this.#disk.stat(this.#dir)?.mtimeNs;
  }

  async #write(schema: Schema): Promise<void> {
    const id = schemaId(schema);
    if (await this.get(id)) {
      // The process that renamed it may have been killed before it synced the folder.
      await this.#disk.syncDir(this.#dir);
    } else {
      const { name, encoding, text, typeHash } = schema;
      const stored = { version: FORMAT_VERSION, schema: { name, encoding, text, typeHash } };
      await replaceDurably(this.#disk, this.pathOf(id), JSON.stringify(stored));
    }
  }

  async ids(): Promise<string[]> {
    const names = (await unlessMissing(this.#disk.list(this.#dir))) ?? [];
    return names.flatMap((name) => /^([0-9a-f]{64})\.json$/.exec(name)?.[1] ?? []);
  }
}
