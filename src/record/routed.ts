import type { SourceCounts } from "./ledger.js";
import type { Channel, JsonValue, RawRecord } from "./record.js";

/** What one Destination takes of a Record. */
export interface Route {
  readonly destination: string;
  /** Whether the Destination takes the Record as it is, besides any rows. */
  readonly plain: boolean;
  readonly datasets: readonly string[];
}

/** What a Bridge stage wants of a channel: to see its Records, or to have them logged too. */
export type Claim = "seen" | "logged";

/** A channel whose routing is fixed. */
export interface RoutedChannel extends Channel {
  readonly origin: string;
  readonly idPrefix: string;
  readonly lane: string;
  readonly routes: readonly Route[];
  /** Whether the history keeps its Records. */
  readonly kept?: boolean;
  /** Known to the Bridge alone. `kept` says that the history wants it, and no stage. */
  readonly claim?: Claim | "kept";
}

/** Gives every channel the same keys in the same order, which keeps V8's property access fast. */
export function routedChannel(given: RoutedChannel): RoutedChannel {
  const { topic, encoding, schema, origin, idPrefix, attrs, attrNames } = given;
  const { lane, routes, claim, sender } = given;
  return {
    topic,
    encoding,
    schema,
    origin,
    idPrefix,
    attrs,
    attrNames,
    lane,
    routes,
    kept: given.kept || undefined,
    claim,
    sender,
  };
}

export function isLogged({ routes, claim }: RoutedChannel): boolean {
  return routes.length > 0 || claim === "logged" || claim === "kept";
}

export interface RoutedRecord extends RawRecord {
  readonly channel: RoutedChannel;
  readonly serial: number;
}

export function idOf(record: RoutedRecord): string {
  return `${record.channel.idPrefix}-${record.serial}`;
}

/** About what a Record takes in the log. Credits and size limits count in these bytes. */
export function weightOf(record: RawRecord): number {
  let bytes = record.payload.length + 32;
  if (!record.attrValues) return bytes;
  for (const value of record.attrValues) bytes += (value?.length ?? 0) + 3;
  return bytes;
}

/** Visits each stretch of Records that have one channel, which spares each Record a look-up. */
export function forEachStretch(
  records: readonly RoutedRecord[],
  visit: (channel: RoutedChannel, start: number, end: number) => void,
): void {
  for (let start = 0, end = 1; start < records.length; start = end++) {
    const { channel } = records[start] as RoutedRecord;
    while (end < records.length && (records[end] as RoutedRecord).channel === channel) end++;
    visit(channel, start, end);
  }
}

export interface ParkedRecord {
  readonly record: RoutedRecord;
  readonly cause: string;
  readonly reason: string;
}

/** A batch's place among those of a Bridge in another process, which resends unanswered batches. */
export interface Hop {
  readonly stream: string;
  readonly epoch: string;
  readonly sequence: number;
}

/** What the Bridge hands to the Shipper: plain data, all of which goes into one commit. */
export interface RoutedBatch {
  readonly source: string;
  /** Batches of one stream are committed in order. A full lane holds up only its streams. */
  readonly stream: string;
  /** The Source reads the batch again if the commit is lost. */
  readonly repeatable: boolean;
  /** Set for live input, which does not wait: it skips a Destination whose backlog is full. */
  readonly live?: boolean;
  /** Set when the sender keeps the batch until the acknowledgement, and can wait for disk space. */
  readonly retained?: boolean;
  readonly records: readonly RoutedRecord[];
  readonly parked: readonly ParkedRecord[];
  /** The change to the Source's counts, these Records included. */
  readonly counts: Partial<SourceCounts>;
  readonly positions?: Readonly<Record<string, JsonValue>>;
  readonly hop?: Hop;
  /** What the batch costs in credit: about its size in memory, and less for large live Records. */
  readonly bytes: number;
}

/** Sets each key of the changes. Null removes a key. */
export function applyChanges<Value>(
  values: Map<string, Value>,
  changes: Readonly<Record<string, Value | null>> = {},
): void {
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) values.delete(key);
    else values.set(key, value);
  }
}
