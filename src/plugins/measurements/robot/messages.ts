/** How the plugins that listen to topics read their Records. */

import { type Codec, codecFor } from "../../../formats/payload.js";
import { type Path, valueAt } from "../../../formats/payload-value.js";
import { RecordView } from "../../../formats/record-view.js";
import type { DcRecord } from "../../../record/record.js";
import { BadRecordError } from "../../../support/errors.js";
import type { Measurement } from "../../api/measurement.js";

/** Undefined for a Record that is a value already, such as a Dataset's row. */
export function codecOf(record: DcRecord): Codec | undefined {
  const hasBytes = record instanceof RecordView && record.dataset === undefined;
  return hasBytes ? codecFor(RecordView.rawOf(record).channel) : undefined;
}

/** Decodes only these paths of a Record. Each gives its value, or undefined where there is none. */
export function fieldReader(paths: readonly Path[]): (record: DcRecord) => unknown[] {
  const readers = new WeakMap<Codec, (bytes: Uint8Array) => unknown[]>();
  return (record) => {
    const codec = codecOf(record);
    if (!codec) return paths.map((path) => valueAt(record.data, path));
    const read = readers.get(codec) ?? codec.select(paths);
    readers.set(codec, read);
    return read(RecordView.rawOf(record).payload);
  };
}

export function unexpected(record: DcRecord, expected: string): BadRecordError {
  const schema = record instanceof RecordView ? RecordView.rawOf(record).channel.schema : undefined;
  const message = schema ? `the ${schema.name}` : "the Record";
  return new BadRecordError(`${message} on ${record.topic} is not ${expected}`);
}

/** The named fields of a value, or undefined unless all are finite numbers. */
export function finiteFields<const Name extends string>(
  value: unknown,
  names: readonly Name[],
): Record<Name, number> | undefined {
  const numbers = {} as Record<Name, number>;
  for (const name of names) {
    const field = (value as Partial<Record<Name, number>> | null | undefined)?.[name];
    if (field === undefined || !Number.isFinite(field)) return undefined;
    numbers[name] = field;
  }
  return numbers;
}

type ToSample = (record: DcRecord) => unknown;

/** Keeps the newest Record, and decodes it at the next tick. No Record is sampled twice. */
export function newestPerTick(
  toSample: ToSample,
): Required<Pick<Measurement, "receive" | "sample">> {
  let newest: DcRecord | undefined;
  return {
    receive(record) {
      newest = record;
    },
    sample() {
      const record = newest;
      newest = undefined;
      return record && toSample(record);
    },
  };
}

export function sampler(isTimerBased: boolean, toSample: ToSample): Measurement {
  if (isTimerBased) return newestPerTick(toSample);
  return {
    receive(record, publish) {
      const sample = toSample(record);
      if (sample !== undefined) publish(sample);
    },
  };
}

export function secondsBetween(earlierNs: bigint, laterNs: bigint): number {
  return Number(laterNs - earlierNs) / 1e9;
}
