/** Gives the Records that were stored without a definition one that has been stored since. */
import { codecFor } from "../formats/payload.js";
import type { Schema } from "../record/record.js";
import { type RoutedChannel, type RoutedRecord, routedChannel } from "../record/routed.js";
import { BadRecordError } from "../support/errors.js";
import type { SchemaStore } from "./schemas.js";

function lacksDefinition({ channel }: RoutedRecord): boolean {
  return channel.schema?.text === null;
}

function decodes(channel: RoutedChannel, payload: Uint8Array): boolean {
  try {
    codecFor(channel).decode(payload);
    return true;
  } catch (error) {
    if (error instanceof BadRecordError) return false;
    throw error;
  }
}

/** The store is read once, so make one of these for each pass over some Records. */
export class LateDefinitions {
  readonly #store: SchemaStore;
  /** The channel with each stored version of its type. */
  readonly #versions = new WeakMap<RoutedChannel, readonly RoutedChannel[]>();
  #stored: Schema[] | undefined;

  constructor(store: SchemaStore) {
    this.#store = store;
  }

  /** The definition has the Record's type hash. Without a hash, it is the only version that fits. */
  async define(record: RoutedRecord): Promise<RoutedRecord> {
    if (!lacksDefinition(record)) return record;
    const versions = await this.#versionsOf(record.channel);
    const hasHash = record.channel.schema?.typeHash !== undefined;
    const [channel, other] = versions.filter((one) => hasHash || decodes(one, record.payload));
    return channel && (hasHash || !other) ? { ...record, channel } : record;
  }

  async defineAll(records: RoutedRecord[]): Promise<RoutedRecord[]> {
    if (!records.some(lacksDefinition)) return records;
    const defined: RoutedRecord[] = [];
    for (const record of records) defined.push(await this.define(record));
    return defined;
  }

  async #readAll(): Promise<Schema[]> {
    const schemas: (Schema | undefined)[] = [];
    for (const id of await this.#store.ids()) schemas.push(await this.#store.get(id));
    return schemas.filter((schema) => schema !== undefined);
  }

  async #versionsOf(channel: RoutedChannel): Promise<readonly RoutedChannel[]> {
    const known = this.#versions.get(channel);
    if (known) return known;
    this.#stored ??= await this.#readAll();
    const { name, typeHash } = channel.schema as Schema;
    const isVersion = (one: Schema): boolean =>
      one.name === name && one.text !== null && (typeHash ?? one.typeHash) === one.typeHash;
    const byText = new Map(this.#stored.filter(isVersion).map((one) => [one.text, one]));
    const versions = Array.from(byText.values(), (schema) => routedChannel({ ...channel, schema }));
    this.#versions.set(channel, versions);
    return versions;
  }
}
