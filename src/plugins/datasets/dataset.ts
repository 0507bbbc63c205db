import { type Codec, codecFor } from "../../formats/payload.js";
import type { DatasetField, DatasetLayout } from "../../record/dataset.js";
import { type Channel, matchesTopic, type RawRecord } from "../../record/record.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import { type DatasetConfig, type FieldConfig, SKEW_FIELD_NAME } from "./config.js";
import { converterFor } from "./convert.js";
import { isNumeric } from "./field-type.js";
import { type DatasetFault, faultsOf, type Input, inputsOf, selectorFor } from "./inputs.js";
import { isSameUnit } from "./units.js";

export type { DatasetFault };

interface Row {
  readonly dataset: string;
  /** The event time, in nanoseconds. */
  readonly time: bigint;
  /** Every field by name, with null for a missing one. */
  readonly data: Record<string, unknown>;
}

/** Its id is below those that a configuration can give. */
const SKEW_FIELD: DatasetField = { id: 1, name: SKEW_FIELD_NAME, type: "bool", required: true };

type Selector = (bytes: Uint8Array) => unknown[];
type Need = Pick<Input, "label" | "required" | "convert">;

function fieldOf({ id, name, type, required, unit, convert_to }: FieldConfig): DatasetField {
  if (unit === undefined || !isNumeric(type)) return { id, name, type, required };
  const stored = convert_to ?? unit;
  return { id, name, type, required, unit: stored, converted: !isSameUnit(unit, stored) };
}

/** The same as `attributesOf(record)[name]`, without making the others. */
function attributeOf({ channel, attrValues }: RawRecord, name: string): string | undefined {
  const { attrNames = [], attrs = {} } = channel;
  return (
    attrValues?.[attrNames.indexOf(name)] ?? (Object.hasOwn(attrs, name) ? attrs[name] : undefined)
  );
}

/** Turns the Records of some topics into typed rows. */
export class Dataset {
  readonly layout: DatasetLayout;
  readonly #config: DatasetConfig;
  readonly #inputs: readonly Input[];
  readonly #timeNeed: Need | undefined;
  readonly #skewNsMax: bigint | undefined;
  readonly #byChannel = new WeakMap<Channel, Selector>();
  readonly #byCodec = new WeakMap<Codec, Selector>();

  constructor(config: DatasetConfig) {
    const { id, fields, time } = config;
    const own = fields.map(fieldOf);
    this.layout = { id, fields: time?.max_skew ? [...own, SKEW_FIELD] : own };
    this.#config = config;
    this.#inputs = inputsOf(config);
    this.#skewNsMax = time?.max_skew ? BigInt(time.max_skew) * 1_000_000n : undefined;
    this.#timeNeed = this.#inputs[fields.length];
    if (time?.attr !== undefined) {
      const convert = converterFor({ type: "ts", unit: time.unit });
      this.#timeNeed = { label: `the time attribute "${time.attr}"`, required: true, convert };
    }
  }

  matches(sourceId: string, topic: string): boolean {
    const { match } = this.#config;
    return (match.source ?? sourceId) === sourceId && matchesTopic(match.topic, topic);
  }

  /** What is wrong with the Dataset for this channel. An unusable schema is the input's fault. */
  check(channel: Channel): DatasetFault[] {
    const { decode } = this.#config;
    const { topic, encoding, schema } = channel;
    // JSON and MessagePack hold the same values, and which of them a Source keeps is its own affair.
    if (decode !== undefined && (decode === "ros2") !== (encoding === "cdr")) {
      const message = `decode is ${decode}, but ${topic} carries ${encoding === "cdr" ? "ros2" : encoding}`;
      return [{ path: ["decode"], message, fatal: true }];
    }
    let codec: Codec;
    try {
      codec = codecFor(channel);
    } catch (error) {
      if (error instanceof BadRecordError) return [];
      throw error;
    }
    const subject = `${schema?.name} on ${topic}`;
    return [
      ...this.#inputs.flatMap((input) => faultsOf(input, codec, subject)),
      ...this.#attributeFaults(channel),
    ];
  }

  /** Throws `BadRecordError`, which names the field at fault. */
  row(record: RawRecord): Row {
    const { id: dataset, fields, time: timeConfig } = this.#config;
    const select = this.#byChannel.get(record.channel) ?? this.#plan(record.channel);
    const values = select(record.payload);
    const data: Record<string, unknown> = {};
    let index = 0;
    for (const { name } of fields) {
      const input = this.#inputs[index] as Input;
      const value = input.isOrigin ? record.channel.origin : values[index];
      data[name] = this.#take(input, value ?? input.fallback);
      index++;
    }
    if (!this.#timeNeed) return { dataset, time: record.time, data };
    const stamp =
      timeConfig?.attr === undefined ? values[index] : attributeOf(record, timeConfig.attr);
    const time = this.#take(this.#timeNeed, stamp) as bigint;
    if (this.#skewNsMax !== undefined) {
      const skewNs = time - record.time;
      data[SKEW_FIELD_NAME] = skewNs > this.#skewNsMax || -skewNs > this.#skewNsMax;
    }
    return { dataset, time, data };
  }

  #take({ label, required, convert }: Need, value: unknown): unknown {
    if (value === undefined || value === null) {
      if (required) throw this.#refusal(`${label} is required and missing`);
      return null;
    }
    try {
      return convert(value);
    } catch (error) {
      throw this.#refusal(`${label}: ${messageOf(error)}`);
    }
  }

  #plan(channel: Channel): Selector {
    const fault = this.check(channel).find(({ fatal }) => fatal);
    let select: Selector;
    if (fault) {
      select = (): never => {
        throw this.#refusal(fault.message);
      };
    } else {
      const codec = codecFor(channel);
      select = this.#byCodec.get(codec) ?? selectorFor(this.#inputs, codec);
      this.#byCodec.set(codec, select);
    }
    this.#byChannel.set(channel, select);
    return select;
  }

  #attributeFaults({ topic, attrs = {}, attrNames = [] }: Channel): DatasetFault[] {
    const name = this.#config.time?.attr;
    const names = [...attrNames, ...Object.keys(attrs)];
    if (name === undefined || names.includes(name)) return [];
    const message = `${topic} has no attribute "${name}"${didYouMean(name, names)}`;
    return [{ path: ["time", "attr"], message, fatal: true }];
  }

  #refusal(cause: string): BadRecordError {
    return new BadRecordError(`Dataset "${this.layout.id}": ${cause}`);
  }
}

export function datasetsById(configs: readonly DatasetConfig[]): ReadonlyMap<string, Dataset> {
  return new Map(configs.map((config) => [config.id, new Dataset(config)]));
}
