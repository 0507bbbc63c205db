/**
 * The records of a ROS 1 bag, format 2.0. Each is a header and data, and each of those has its
 * 32-bit length in front. A header is a list of `name=value`, each with its length in front too.
 */

import { USUAL_QOS } from "../../../record/qos.js";
import type { InputFile } from "../input-file.js";
import { DEFINITION_BYTES_MAX } from "../mcap/records.js";
import { profilesOf } from "../qos-profiles.js";
import {
  DamageError,
  type RecordedChannel,
  type ResolveSchema,
  withLeadingSlash,
} from "../recording.js";

export const BAG_MAGIC: Buffer = Buffer.from("#ROSBAG V2.0\n");

export const Op = {
  message: 2,
  bagHeader: 3,
  index: 4,
  chunk: 5,
  chunkInfo: 6,
  connection: 7,
} as const;

/** A real header has a few numbers and at most a topic. */
const HEADER_BYTES_MAX: number = 64 * 1024;

const LATCHED: string = profilesOf({ ...USUAL_QOS, durability: "transient_local", depth: 1 });

export class HeaderFields {
  readonly #values = new Map<string, Buffer>();

  constructor(bytes: Buffer) {
    for (let at = 0, end = 0; at < bytes.length; at = end) {
      end = at + 4 + bytes.readUInt32LE(at);
      const equals = bytes.indexOf("=", at + 4);
      if (end > bytes.length || equals < 0 || equals >= end)
        throw new DamageError("a header is damaged");
      this.#values.set(bytes.toString("latin1", at + 4, equals), bytes.subarray(equals + 1, end));
    }
  }

  text(name: string): string | undefined {
    return this.#values.get(name)?.toString();
  }

  number(name: string, size: 1 | 4 | 8): number {
    const value = this.#sized(name, size);
    return size === 8 ? Number(value.readBigUInt64LE()) : value.readUIntLE(0, size);
  }

  time(name: string): bigint {
    return timeAt(this.#sized(name, 8), 0);
  }

  #sized(name: string, size: number): Buffer {
    const value = this.#values.get(name);
    if (value?.length !== size) throw new DamageError(`a header has no ${name}`);
    return value;
  }
}

export function timeAt(bytes: Buffer, at: number): bigint {
  return BigInt(bytes.readUInt32LE(at)) * 1_000_000_000n + BigInt(bytes.readUInt32LE(at + 4));
}

export interface RecordHead {
  readonly op: number;
  readonly fields: HeaderFields;
  readonly dataOffset: number;
  /** The record's end can lie past the end of the file. */
  readonly end: number;
}

export async function readHead(file: InputFile, offset: number): Promise<RecordHead> {
  const length = (await file.read(offset, 4)).readUInt32LE();
  if (length > HEADER_BYTES_MAX) throw new DamageError("a header is damaged");
  const bytes = await file.read(offset + 4, length + 4);
  const dataOffset = offset + 8 + length;
  const end = dataOffset + bytes.readUInt32LE(length);
  const fields = new HeaderFields(bytes.subarray(0, length));
  return { op: fields.number("op", 1), fields, dataOffset, end };
}

export async function readData(file: InputFile, { dataOffset, end }: RecordHead): Promise<Buffer> {
  if (end - dataOffset > DEFINITION_BYTES_MAX) throw new DamageError("a definition is too long");
  if (end > file.size) throw new DamageError("it ends early");
  return file.read(dataOffset, end - dataOffset);
}

/** The connections of a bag, one for each publisher. They are repeated, and the first found holds. */
export class Connections {
  readonly byId: Map<number, RecordedChannel> = new Map();
  readonly #resolve: ResolveSchema;

  constructor(resolve: ResolveSchema) {
    this.#resolve = resolve;
  }

  add(header: HeaderFields, data: Buffer): void {
    const id = header.number("conn", 4);
    if (this.byId.has(id)) return;
    if (data.length > DEFINITION_BYTES_MAX) throw new DamageError("a definition is too long");
    const fields = new HeaderFields(data);
    const recordedTopic = header.text("topic") ?? "";
    const [name = "", text = ""] = [fields.text("type"), fields.text("message_definition")];
    this.byId.set(id, {
      id,
      topic: withLeadingSlash(recordedTopic),
      recordedTopic,
      encoding: "ros1",
      schema: this.#resolve({ name, encoding: "ros1msg", text }),
      qosProfiles: fields.text("latching") === "1" ? LATCHED : undefined,
    });
  }
}
