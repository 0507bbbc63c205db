import type { Schema } from "../../../record/record.js";
import {
  DamageError,
  type RecordedChannel,
  type ResolveSchema,
  withLeadingSlash,
} from "../recording.js";
import { DEFINITION_BYTES_MAX, Fields, Opcode } from "./records.js";
import { originalTopicOf, unwrappingOf } from "./ros-form.js";

interface ChannelRecord {
  readonly schemaId: number;
  readonly recordedTopic: string;
  readonly encoding: string;
  readonly metadata: ReadonlyMap<string, string>;
}

/** Damage to the metadata costs no message. */
export function metadataOf(fields: Fields): Map<string, string> {
  const metadata = new Map<string, string>();
  try {
    for (const end = fields.u32() + fields.at; fields.at < end; ) {
      metadata.set(fields.text(), fields.text());
    }
  } catch (error) {
    if (!(error instanceof DamageError)) throw error;
  }
  return metadata;
}

/** The schemas and channels of a file. They are repeated in it, and the first one found holds. */
export class Catalog {
  readonly #resolve: ResolveSchema;
  readonly #schemas = new Map<number, Schema>();
  readonly #records = new Map<number, ChannelRecord>();
  readonly #channels = new Map<number, RecordedChannel>();

  constructor(resolve: ResolveSchema) {
    this.#resolve = resolve;
  }

  /** Takes a schema or channel record, and passes over any other. */
  add(record: Buffer): void {
    if (record[0] !== Opcode.schema && record[0] !== Opcode.channel) return;
    if (record.length > DEFINITION_BYTES_MAX) throw new DamageError("a definition is too long");
    const fields = new Fields(record);
    const id = fields.u16();
    if (record[0] === Opcode.schema) {
      const [name, encoding] = [fields.text(), fields.text()];
      // A schema is stored as text, and protobuf's is binary.
      const text =
        encoding === "protobuf" ? Buffer.from(fields.bytes()).toString("base64") : fields.text();
      const schema = { name, encoding, text };
      if (id !== 0 && !this.#schemas.has(id)) this.#schemas.set(id, this.#resolve(schema));
    } else if (!this.#records.has(id)) {
      const schemaId = fields.u16();
      const names = { recordedTopic: fields.text(), encoding: fields.text() };
      this.#records.set(id, { schemaId, ...names, metadata: metadataOf(fields) });
    }
  }

  /** Whether the channel and its schema are both known. */
  isComplete(id: number): boolean {
    const schemaId = this.#records.get(id)?.schemaId;
    return schemaId !== undefined && (schemaId === 0 || this.#schemas.has(schemaId));
  }

  get channelIds(): number[] {
    return [...this.#records.keys()];
  }

  channel(id: number): RecordedChannel | undefined {
    const known = this.#channels.get(id);
    if (known) return known;
    const record = this.#records.get(id);
    if (!record) return undefined;
    const { metadata } = record;
    const recordedTopic = originalTopicOf(metadata) ?? record.recordedTopic;
    const schema = this.#schemas.get(record.schemaId);
    const wrapped = unwrappingOf(schema?.name, metadata);
    const channel = {
      id,
      topic: withLeadingSlash(recordedTopic),
      recordedTopic,
      encoding: record.encoding,
      schema,
      qosProfiles: metadata.get("offered_qos_profiles"),
      ...(wrapped && { ...wrapped, schema: wrapped.schema && this.#resolve(wrapped.schema) }),
    };
    this.#channels.set(id, channel);
    return channel;
  }

  channels(): RecordedChannel[] {
    return this.channelIds.flatMap((id) => this.channel(id) ?? []);
  }
}
