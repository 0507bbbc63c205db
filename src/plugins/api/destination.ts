import type { z } from "zod";
import type { DatasetLayout } from "../../record/dataset.js";
import type { DcRecord, JsonValue } from "../../record/record.js";
import type { JsonShape } from "../../record/shape.js";
import type { PluginContext } from "./context.js";

export interface DestinationBatch {
  /** Never empty, and in the order of the log. Each has passed `check`. */
  readonly records: readonly DcRecord[];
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
}

/** @internal */
export type BatchCalls = Omit<DestinationBatch, "records">;

/**
 * A batch in the form in which it is sent. It is made a block of the log at a time, so a plain
 * Record's objects die young. Its Records have not passed `check`. If `add` throws, or `write` throws
 * `BadRecordError` and has stored nothing, they come again through `check` and `write`.
 * @internal
 */
export interface EncodedBatch {
  /** About how much memory it takes. */
  readonly size: number;
  add(records: readonly DcRecord[]): void;
  write(batch: BatchCalls): Promise<void>;
  /** Comes last, whether or not it was written. It lets go of what a large batch took. */
  clear(): void;
}

/**
 * Calls never overlap. `write` throws `BadRecordError` when it stored nothing because of some
 * Record: the engine finds that one and parks it. Any other error, there or in `connect`, is an
 * outage: the engine calls `close`, waits, connects and writes the batch again, for ever. It
 * waits at least as long as the error's `retryAfterMs`, if it has one.
 */
export interface Destination {
  /** For a store that wants few, large writes: a batch waits for this size in the log, or age. */
  readonly batching?: { readonly bytes: number; readonly ageMs: number };
  /** Throws to park a Record before it joins a batch. By default, `record.dataJson()` is tried. */
  check?(record: DcRecord): void;
  /**
   * Begins a batch. It may be called during the write of the one before. No draft is used once two
   * later ones have been begun.
   * @internal
   */
  beginBatch?(): EncodedBatch;
  /**
   * Free space inside its file on the data folder's disk, which it cannot give back to the disk.
   * @internal
   */
  reusableBytes?(): number;
  connect?(signal: AbortSignal): Promise<void> | void;
  /** Resolves once the Records are durable. */
  write(batch: DestinationBatch): Promise<void> | void;
  /** Follows every `connect`, whether or not that worked. */
  close?(): Promise<void> | void;
}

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
  create(config: Config, context: DestinationContext): Promise<Destination> | Destination;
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
