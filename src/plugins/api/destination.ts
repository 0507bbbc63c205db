import type { z } from "zod";
import type { DatasetLayout } from "../../record/dataset.js";
import type { DcRecord, JsonValue } from "../../record/record.js";
import type { JsonShape } from "../../record/shape.js";
import type { PluginContext } from "./context.js";
import type { DestinationLink, UplinkHost } from "./link.js";

/** What comes with each write. */
export interface BatchContext {
  /** Aborts when the engine's deadline for stopping has passed. */
  readonly signal: AbortSignal;
  /** What an earlier attempt at this batch passed to `remember`, even before a crash. */
  readonly remembered: JsonValue | undefined;
  /**
   * For a store that cannot look an id up. Once this resolves, the same Records come again,
   * with the note, until a `write` of them succeeds; no earlier Record ever comes again.
   */
  remember(note: JsonValue): Promise<void>;
  /** Counts bytes put on the wire against `max_rate`. If never called, the Records' JSON counts. */
  sent(bytes: number): void;
  /** Set for a write that may overlap another, because the Destination `overtakes`. @internal */
  readonly urgent?: boolean;
}

export interface DestinationBatch extends BatchContext {
  /** Never empty, and in the order of the log. Each has passed `check`. */
  readonly records: readonly DcRecord[];
}

export interface DestinationContext extends PluginContext {
  /** The absolute path of the data folder. */
  readonly dataDir: string;
  /** The Datasets whose rows it can be given. */
  readonly datasets: readonly DatasetLayout[];
  /** The entry's `format`, `time_key` and `time_format`, which `record.json()` follows. */
  readonly shape: JsonShape;
  /** `shipper.min_free`. A Destination with a retention deletes its oldest data to keep it. */
  readonly minFreeBytes: number;
  /** The data folder's age in milliseconds. It never jumps or runs back, across boots too. */
  ageMs(): number;
  /** Counts delivered Records that the Destination's own retention has removed since. */
  reportExpired(count: number): void;
  /** Raises that count to a total that the store has saved, and gives the count. @internal */
  readonly restoreExpired?: (total: number) => number;
  /** Absent during `validate`. @internal */
  readonly uplink?: UplinkHost;
}

/**
 * A batch in the form in which it is sent. The engine calls `add` once or more, `write` at most
 * once, and `clear` last. `add` may be called while the batch before is being written; writes never
 * overlap, and come in the order of the log. A batch may be dropped without a write, so `add` must
 * store nothing.
 *
 * The Records have usually not passed `check`. If `add` throws, or `write` throws `BadRecordError`,
 * they are checked and come again in smaller batches, until the bad Record is alone and is parked.
 */
export interface EncodedBatch {
  /** About how many bytes of memory the batch takes. The engine adds no more once this is 4 MiB. */
  readonly size: number;
  /**
   * Encodes the next Records. They may be kept, but that is slower. Their `id`, `attrs` and `data`
   * are getters of a class, so `{ ...record }` does not copy those.
   */
  add(records: readonly DcRecord[]): void;
  /** Resolves once the Records are durable. Errors mean the same as in a Destination's `write`. */
  write(context: BatchContext): Promise<void> | void;
  /** The engine is done with the batch, so its memory can be used again. */
  clear?(): void;
}

/**
 * `connect`, `write` and `close` never overlap. `write` throws `BadRecordError` when it stored
 * nothing because of some Record: the engine finds that Record and parks it. Any other error, there
 * or in `connect`, is an outage: the engine calls `close`, waits, connects and writes the batch
 * again, for ever. It waits at least as long as the error's `retryAfterMs`, if it has one.
 */
export interface Destination {
  /** For a store that wants few, large writes: a batch waits for this size in the log, or age. */
  readonly batching?: { readonly bytes: number; readonly ageMs: number };
  /** Throws to park a Record before it joins a batch. By default, `record.dataJson()` is tried. */
  check?(record: DcRecord): void;
  /**
   * As in `EncodingDestination`. With both members, `write` gets the batches whose Records have
   * been checked: after a refusal, in a repeat after `remember`, and under `max_rate`.
   */
  beginBatch?(): EncodedBatch;
  /** Free bytes inside its files on the data folder's disk, which it will use before they grow. */
  reusableBytes?(): number;
  /** @internal */
  readonly link?: DestinationLink;
  connect?(signal: AbortSignal): Promise<void> | void;
  /** Resolves once the Records are durable. */
  write(batch: DestinationBatch): Promise<void> | void;
  /** Follows every `connect`, whether or not that worked. */
  close?(): Promise<void> | void;
}

/** A Destination that encodes each batch while the batch before is written. */
export interface EncodingDestination extends Omit<Destination, "write"> {
  /** Begins a batch. At most two are open at a time: one is being written, and one is the next. */
  beginBatch(): EncodedBatch;
  readonly write?: undefined;
}

export type AnyDestination = Destination | EncodingDestination;

export interface DestinationDefinition<
  Kind extends string = string,
  Config = unknown,
  Input = unknown,
> {
  readonly role: "destination";
  readonly kind: Kind;
  readonly description?: string;
  /** The schema of an entry's `config`. Without one, `config` must be empty. */
  readonly config?: z.ZodType<Config, Input>;
  /** Opens nothing, since `validate` calls it too. Throwing fails `validate` and `start`. */
  create(config: Config, context: DestinationContext): Promise<AnyDestination> | AnyDestination;
}

/**
 * @example
 * const printer = defineDestination({
 *   kind: "printer",
 *   create: () => ({ write: ({ records }) => console.table(records.map((record) => record.data)) }),
 * });
 */
export function defineDestination<const Kind extends string, Config = unknown, Input = unknown>(
  definition: Omit<DestinationDefinition<Kind, Config, Input>, "role">,
): DestinationDefinition<Kind, Config, Input> {
  return { ...definition, role: "destination" };
}
