/** Takes fields out of the payloads of a channel, in any encoding that can be decoded. */
import { ALERTS_TOPIC, type AlertPayload, alertText } from "../record/alert.js";
import type { Channel, Schema } from "../record/record.js";
import { didYouMean } from "../support/did-you-mean.js";
import { BadRecordError } from "../support/errors.js";
import { cdrReducer, hasField } from "./cdr/reduce.js";
import { stringifyJson } from "./json/json.js";
import { fieldPathsOf } from "./msg/field-paths.js";
import { messageTypeOf } from "./msg/message-type.js";
import { packValue } from "./msgpack/index.js";
import { codecFor } from "./payload.js";
import { isIndex, type Path, stepsOf } from "./payload-value.js";

export interface FieldDropper {
  /** The schema and the encoding are those of the payloads that `drop` gives. */
  readonly schema: Schema | undefined;
  readonly encoding: string;
  /** The fields that no payload has had so far. Always empty for a ROS type. */
  readonly unseen: ReadonlySet<string>;
  drop(payload: Uint8Array): Uint8Array;
}

/** Why the channel's type cannot lose the field. Undefined where no type is known, too. */
export function dropFault({ topic, encoding, schema }: Channel, field: string): string | undefined {
  if (encoding !== "cdr" || !schema) return undefined;
  try {
    const type = messageTypeOf(schema);
    if (hasField(type, stepsOf(field))) return undefined;
    const hint = stepsOf(field).some(isIndex)
      ? "; an array loses a field in all its items, so leave the index out"
      : didYouMean(field, fieldPathsOf(type));
    return `${schema.name} on ${topic} has no field "${field}" to drop${hint}`;
  } catch (error) {
    if (error instanceof BadRecordError) return undefined;
    throw error;
  }
}

/**
 * Whether anything was removed. A name goes through an array to all its items, and an item that an
 * index names becomes null. A key may hold several steps, as `"pose.x"` does.
 */
function remove(value: unknown, path: Path): boolean {
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return false;
  let isRemoved = false;
  if (Array.isArray(value)) {
    for (const item of value) isRemoved = remove(item, path) || isRemoved;
    const [step = "", ...rest] = path;
    if (!isIndex(step) || Number(step) >= value.length) return isRemoved;
    if (rest.length > 0) return remove(value[Number(step)], rest) || isRemoved;
    value[Number(step)] = null;
    return true;
  }
  const members = value as Record<string, unknown>;
  for (const key of Object.keys(members)) {
    const steps = stepsOf(key);
    if (!steps.every((step, at) => step === (path[at] ?? step))) continue;
    if (steps.length >= path.length) isRemoved = delete members[key];
    else isRemoved = remove(members[key], path.slice(steps.length)) || isRemoved;
  }
  return isRemoved;
}

/** An Alert's `text` repeats its position and its message. */
function renewText(value: unknown): void {
  const payload = value as { text?: unknown } | null;
  if (typeof payload?.text === "string") payload.text = alertText(payload as AlertPayload);
}

/** This and `drop` throw `BadRecordError`: what cannot be read cannot be shown to lack a field. */
export function fieldDropper(channel: Channel, fields: readonly string[]): FieldDropper {
  const codec = codecFor(channel);
  const paths = fields.map(stepsOf);
  if (channel.encoding === "cdr") {
    const fault = fields.map((field) => dropFault(channel, field)).find(Boolean);
    if (fault) throw new BadRecordError(fault);
    const { schema, reduce } = cdrReducer(channel.schema as Schema, paths);
    return { schema, encoding: "cdr", unseen: new Set(), drop: reduce };
  }
  const unseen = new Set(fields);
  // Protobuf would give a missing field its zero, so it goes on as MessagePack.
  const encoding = channel.encoding === "json" ? "json" : "msgpack";
  return {
    schema: encoding === channel.encoding ? channel.schema : undefined,
    encoding,
    unseen,
    // A payload is always written anew, since a repeated key can hide a field from the decoder.
    drop(payload: Uint8Array): Uint8Array {
      const value = codec.decode(payload);
      paths.forEach((path, index) => {
        if (remove(value, path)) unseen.delete(fields[index] as string);
      });
      if (channel.topic === ALERTS_TOPIC) renewText(value);
      return channel.encoding === "json" ? Buffer.from(stringifyJson(value)) : packValue(value);
    },
  };
}
