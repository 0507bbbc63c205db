import type { z } from "zod";
import type { DcRecord } from "../../record/record.js";
import type { PluginContext } from "./context.js";

/** A topic that a Measurement or a Condition listens to. */
export interface TopicInput {
  /** A topic or a glob. */
  readonly topic: string;
  /** Such as `nav_msgs/msg/Odometry`, for when it has to be subscribed to on the ROS graph. */
  readonly type?: string;
  /** Set when it can do without, as with `/tf_static`. */
  readonly optional?: boolean;
  /** The engine subscribes to it for the Rules alone, if no Source does. @internal */
  readonly subscribes?: boolean;
  /** A path that its messages must have, which is checked as soon as their type is known. @internal */
  readonly field?: {
    readonly path: readonly string[];
    readonly key: string;
    readonly isNumber?: boolean;
  };
}

export interface CollectorContext extends PluginContext {
  /** Nanoseconds since 1970. While a recording is what it listens to, the recording's time. */
  now(): bigint;
  /** For one that saves Files: `files` in the data folder, and `shipper.min_free`. */
  readonly files: {
    readonly folder: string;
    readonly minFreeBytes: number;
    /** Set where `uploader.retention` deletes the oldest Files that wait. */
    readonly hasRetention?: boolean;
  };
}

/** A sample that is undefined, null or without keys is not published. */
export interface Measurement {
  /** Gets each Record of its inputs, in order. What it passes to `publish` is a sample. */
  receive?(record: DcRecord, publish: (sample: unknown) => void): void;
  /** Called every `polling_interval`. The signal aborts when it has taken too long. */
  sample?(signal: AbortSignal): Promise<unknown> | unknown;
  /** Gets each sample that will not be published, so that it can remove the sample's Files. */
  discard?(sample: unknown): Promise<void> | void;
  /** Asked about once a second. Throwing, hanging or giving false for `bond_timeout` loses it. */
  heartbeat?(signal: AbortSignal): unknown;
  close?(): Promise<void> | void;
}

export interface MeasurementDefinition<
  Kind extends string = string,
  Config = unknown,
  Input = unknown,
> {
  readonly role: "measurement";
  readonly kind: Kind;
  readonly description?: string;
  /** The schema of its own keys in an entry's `config`, beside those that all Measurements have. */
  readonly config?: z.ZodType<Config, Input>;
  /** The JSON Schema (draft 7) that its samples are checked against. */
  readonly sampleSchema?: object;
  inputs?(config: Config): readonly TopicInput[];
  /** Opens nothing that `close` does not free, since `validate` calls it too. */
  create(config: Config, context: CollectorContext): Promise<Measurement> | Measurement;
}

/**
 * @example
 * const load = defineMeasurement({
 *   kind: "load",
 *   create: () => ({ sample: () => ({ minute: os.loadavg()[0] }) }),
 * });
 */
export function defineMeasurement<const Kind extends string, Config = unknown, Input = unknown>(
  definition: Omit<MeasurementDefinition<Kind, Config, Input>, "role">,
): MeasurementDefinition<Kind, Config, Input> {
  return { ...definition, role: "measurement" };
}
