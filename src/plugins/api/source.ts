import type { z } from "zod";
import type { Reading } from "../../record/reading.js";
import type { Attributes, Channel, JsonValue, RawRecord, Schema } from "../../record/record.js";
import type { PluginContext } from "./context.js";
import type { IngestHost } from "./link.js";
import type { Backoff } from "./options.js";

/** A Record given as a value. */
export interface NewRecord {
  readonly topic: string;
  readonly data: unknown;
  /** Nanoseconds since 1970. By default, now. */
  readonly time?: bigint;
  readonly attrs?: Attributes;
  readonly origin?: string;
}

export interface DeadRecord {
  readonly record: RawRecord;
  /** The Ledger's key for this kind of fault, such as `type_hash`. */
  readonly cause: string;
  readonly reason: string;
}

/** A part of a fleet's readings that one process works on at a time, such as a Kafka partition. */
export interface PartitionAssignment {
  readonly id: string;
  /** Nanoseconds since 1970: all that arrived before has been read, with this batch. */
  readonly readUpTo?: bigint;
  /** Set when it has gone to another process, or may have. */
  readonly isReleased?: boolean;
  /** Whether the robot's readings would come in it. */
  has(robot: string): boolean;
}

/** All of a batch goes to disk in one commit. */
export interface SourceBatch {
  readonly records: readonly (NewRecord | RawRecord)[];
  /** Changes to `context.positions()`. Null removes a key. */
  readonly positions?: Readonly<Record<string, JsonValue>>;
  /** Records to park instead of routing. */
  readonly dead?: readonly DeadRecord[];
  /** How many Records were left out on purpose, by cause. */
  readonly filtered?: Readonly<Record<string, number>>;
  /** How many arrived and found no room. */
  readonly overflow?: number;
  /** How many were published and never arrived. */
  readonly gaps?: number;
  /** What went wrong and cost no Record that had been received, by cause. */
  readonly faults?: Readonly<Record<string, number>>;
  /**
   * Called once the batch is on disk, which then happens without delay. Where it has `positions`
   * too, the sender is taken to repeat it unless this is called.
   */
  acknowledge?(): void;
  /** Called, in the batches' order, once the Destinations that take its Records have them. */
  delivered?(): void;
  /** Where its Records are from. The Rules then judge silence by it, and not by the clock. @internal */
  readonly partition?: PartitionAssignment;
  /** What its messages say of their robots, where it has parsed them anyway. @internal */
  readonly readings?: readonly Reading[];
}

export interface SourceContext extends PluginContext {
  /** The payload bytes that a batch should stay under. */
  readonly batchBytes: number;
  /** The `ros` section of the configuration. */
  readonly ros: {
    readonly endpoint: string;
    readonly domain: number;
    /** Undefined when the configuration leaves the domain to the endpoint's default. @internal */
    readonly givenDomain?: number;
  };
  /** The `positions` of all batches so far, those of earlier runs included. */
  positions(): Readonly<Record<string, JsonValue>>;
  /** Makes a channel known before its first Record, so that Datasets are checked against it. */
  announce(channel: Channel): void;
  /** Says which input could not be read, and why. A finite run then exits with 3. */
  reportUnreadable(message: string): void;
  /** For input with an end: the share of it that has been read, from 0 to 1. */
  reportProgress(share: number): void;
  /** Present in an engine that has a `forward` Source. @internal */
  readonly ingest?: IngestHost;
  /** Stores the schemas, and retries the Source's dead letters of this cause with them. @internal */
  retryParked(cause: string, schemas: readonly Schema[]): Promise<void>;
}

/** The engine calls `configure`, `open`, then `connect`, `read` and `disconnect`, and `close` last. */
export interface Source {
  /** Set when `read` can go on from `positions` after a crash, as in a file. */
  readonly resumes?: boolean;
  /**
   * Set for a recording, which can wait and is in order of time. What listens to the topics that
   * `configure` announces then goes by its Records' time.
   */
  readonly recorded?: boolean;
  /**
   * Set for input that cannot wait, such as a sensor. It is read on while a Destination's backlog
   * is full, and only that Destination loses Records. By default, set if it has `unreported`.
   */
  readonly live?: boolean;
  /** Set when its batches have a `share`. No robot looks silent before the first of them. @internal */
  readonly partitioned?: boolean;
  /** The waits between attempts to `connect`. */
  readonly reconnect?: Backoff;
  /** Checks local input without reaching the network. Throwing fails `validate` and `start`. */
  configure?(): Promise<void> | void;
  /** Takes what is local, such as a port, each time it is activated. Throwing fails `start`. */
  open?(): Promise<void> | void;
  /** Tried until it works, and again whenever `read` throws. It never holds back readiness. */
  connect?(signal: AbortSignal): Promise<void> | void;
  /**
   * The next batch is asked for only while there is room for it. When the signal aborts, yield
   * what is left and return. Without `connect`, throwing ends the Source as failed.
   */
  read(signal: AbortSignal): AsyncIterable<SourceBatch>;
  /** Losses that no batch has carried yet, so that `status` shows them while the log is full. */
  unreported?(): Pick<SourceBatch, "filtered" | "overflow" | "gaps" | "faults">;
  /** What keeps input from it although it runs, each with what to do. `status` shows these. */
  warnings?(): readonly string[];
  /** The ROS topics that other nodes publish or subscribe to now. @internal */
  graphTopics?(): readonly string[];
  /** Asked about once a second. Throwing, hanging or giving false for `bond_timeout` loses it. */
  heartbeat?(signal: AbortSignal): unknown;
  /** Follows every `connect`, whether or not that worked. */
  disconnect?(): Promise<void> | void;
  close?(): Promise<void> | void;
}

export interface SourceDefinition<Kind extends string = string, Config = unknown, Input = unknown> {
  readonly role: "source";
  readonly kind: Kind;
  readonly description?: string;
  /** The schema of an entry's `config`. Without one, `config` must be empty. */
  readonly config?: z.ZodType<Config, Input>;
  /** The topics or globs that it can produce, where the configuration tells. */
  topics?(config: Config): readonly string[] | undefined;
  create(config: Config, context: SourceContext): Promise<Source> | Source;
}

/**
 * @example
 * const answer = defineSource({
 *   kind: "answer",
 *   create: () => ({
 *     async *read() {
 *       yield { records: [{ topic: "/answer", data: { value: 42 } }] };
 *     },
 *   }),
 * });
 */
export function defineSource<const Kind extends string, Config = unknown, Input = unknown>(
  definition: Omit<SourceDefinition<Kind, Config, Input>, "role">,
): SourceDefinition<Kind, Config, Input> {
  return { ...definition, role: "source" };
}
