/** The finished splits of a bag: their `metadata.yaml`, and their retention. */
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { McapIndexedReader } from "@mcap/core";
import { InputFile } from "../../../formats/recordings/input-file.js";
import { replaceDurably, systemDisk, unlessMissing } from "../../../storage/disk.js";
import { codeOf, messageOf } from "../../../support/errors.js";
import type { DestinationContext } from "../../api/destination.js";
import {
  type BagTopic,
  METADATA_FILE,
  messageCountOf,
  metadataText,
  type SplitContents,
} from "./metadata.js";
import { FINISHED_KEY, splitNumberOf } from "./split.js";

interface Split {
  readonly number: number;
  readonly bytes: number;
  readonly finishedAgeMs: number;
  /** Undefined where the file's summary is damaged. */
  readonly contents?: SplitContents;
}

export class FinishedSplits {
  readonly #dir: string;
  readonly #context: DestinationContext;
  /** By name. Each file's summary is read once. */
  readonly #splits = new Map<string, Split>();
  readonly #topics = new Map<string, BagTopic>();
  #isMetadataStale = true;

  constructor(dir: string, context: DestinationContext) {
    this.#dir = dir;
    this.#context = context;
  }

  get bytes(): number {
    return [...this.#splits.values()].reduce((sum, { bytes }) => sum + bytes, 0);
  }

  get lastNumber(): number {
    return this.#oldestFirst().at(-1)?.[1].number ?? -1;
  }

  /** Follows the folder, from which the Uploader and the user delete splits. */
  async refresh(): Promise<void> {
    const names = new Set(await systemDisk.list(this.#dir));
    for (const name of this.#splits.keys()) if (!names.has(name)) this.#forget(name);
    for (const name of names) {
      const number = this.#splits.has(name) ? undefined : splitNumberOf(name);
      const split =
        number === undefined ? undefined : await unlessMissing(this.#read(name, number));
      if (!split) continue;
      this.#splits.set(name, split);
      this.#isMetadataStale = true;
    }
    if (this.#splits.size > 0 && !names.has(METADATA_FILE)) this.#isMetadataStale = true;
  }

  /** Deletes the splits that are past the age, and the oldest ones that are past the size. */
  async prune(ageMaxMs: number, bytesMax: number): Promise<void> {
    let { bytes } = this;
    for (const [name, split] of this.#oldestFirst()) {
      if (bytes <= bytesMax && this.#context.ageMs() - split.finishedAgeMs < ageMaxMs) continue;
      await systemDisk.remove(join(this.#dir, name));
      this.#forget(name);
      bytes -= split.bytes;
      if (split.contents) this.#context.reportExpired(messageCountOf(split.contents));
    }
  }

  async writeMetadata(): Promise<void> {
    if (!this.#isMetadataStale) return;
    const path = join(this.#dir, METADATA_FILE);
    const readable = this.#oldestFirst().flatMap(([name, { contents }]) =>
      contents ? [[name, contents] as const] : [],
    );
    if (readable.length === 0) await systemDisk.remove(path);
    else await replaceDurably(systemDisk, path, metadataText(new Map(readable)), `${path}.tmp`);
    this.#isMetadataStale = false;
  }

  #oldestFirst(): [string, Split][] {
    return [...this.#splits].sort(([, left], [, right]) => left.number - right.number);
  }

  #forget(name: string): void {
    this.#splits.delete(name);
    this.#isMetadataStale = true;
  }

  async #read(name: string, number: number): Promise<Split> {
    const path = join(this.#dir, name);
    const file = new InputFile(path, (await stat(path)).size);
    const split = { number, bytes: file.size, finishedAgeMs: this.#context.ageMs() };
    try {
      const reader = await McapIndexedReader.Initialize({
        readable: {
          size: async () => BigInt(file.size),
          read: (offset, length) => file.read(Number(offset), Number(length)),
        },
      });
      for await (const { metadata } of reader.readMetadata()) {
        // An age from the future is of an earlier data folder.
        const stated = Number(metadata.get(FINISHED_KEY));
        if (stated < split.finishedAgeMs) split.finishedAgeMs = stated;
      }
      return { ...split, contents: this.#contentsOf(reader) };
    } catch (error) {
      if (codeOf(error) !== undefined) throw error;
      const outcome = `so ${METADATA_FILE} leaves it out; dc-engine cat reads what is intact`;
      this.#context.log.warn({ cause: messageOf(error) }, `${path} has no index, ${outcome}`);
      return split;
    } finally {
      await file.close();
    }
  }

  #contentsOf({ statistics, channelsById, schemasById }: McapIndexedReader): SplitContents {
    if (!statistics) throw new Error("it has no statistics");
    const counts = new Map<BagTopic, number>();
    for (const { id, topic: name, schemaId, messageEncoding, metadata } of channelsById.values()) {
      const described = {
        name,
        type: schemasById.get(schemaId)?.name ?? "",
        serialization_format: messageEncoding,
        offered_qos_profiles: metadata.get("offered_qos_profiles") ?? "",
        type_description_hash: metadata.get("topic_type_hash") ?? "",
      };
      const key = JSON.stringify(described);
      const topic = this.#topics.get(key) ?? described;
      this.#topics.set(key, topic);
      const count = Number(statistics.channelMessageCounts.get(id) ?? 0n);
      counts.set(topic, (counts.get(topic) ?? 0) + count);
    }
    return { startTime: statistics.messageStartTime, endTime: statistics.messageEndTime, counts };
  }
}
