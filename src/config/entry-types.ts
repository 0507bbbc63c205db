/** The entries that a configuration lists, and where in a file each one stands. */
import type { ConditionDefinition } from "../plugins/api/condition.js";
import type { DestinationDefinition } from "../plugins/api/destination.js";
import type { MeasurementDefinition, TopicInput } from "../plugins/api/measurement.js";
import type { SourceDefinition } from "../plugins/api/source.js";
import type { DeliverySettings } from "./delivery.js";
import type { GroupingKeys } from "./group.js";
import type { SamplingKeys } from "./measurement.js";

export interface InputOptions {
  readonly topic: string;
  readonly max_rate_hz?: number;
  readonly drop: readonly string[];
  readonly path: KeyPath;
}

/** What a Destination takes. `inputs.ts` answers the questions about one topic. */
export interface Inputs {
  /** Topics, globs and Datasets' ids. */
  readonly inputs: readonly string[];
  readonly exclude: readonly string[];
  /** One for each of `inputs`, or none where no input has an option. */
  readonly inputOptions: readonly InputOptions[];
}

/** Keys and indexes from the top of a configuration down to one value. */
export type KeyPath = readonly (string | number)[];

export interface Entry<Definition> {
  readonly id: string;
  readonly path: KeyPath;
  readonly definition: Definition;
  /** As the definition's schema has parsed it. */
  readonly config: unknown;
}

export type SourceEntry = Entry<SourceDefinition>;

export interface DestinationEntry extends Entry<DestinationDefinition>, DeliverySettings, Inputs {
  readonly renamed_from?: string;
}

export interface PlacedInput extends TopicInput {
  readonly path: KeyPath;
}

export interface ConditionEntry extends Entry<ConditionDefinition> {
  readonly inputs: readonly PlacedInput[];
}

export interface MeasurementEntry extends Entry<MeasurementDefinition> {
  readonly role: "measurement";
  readonly settings: SamplingKeys;
  /** The Conditions that the Measurement asks. */
  readonly conditions: readonly ConditionEntry[];
  readonly ownInputs: readonly PlacedInput[];
  /** The Measurement's own inputs, and those of its Conditions. */
  readonly inputs: readonly PlacedInput[];
  readonly output: string;
}

export interface GroupEntry extends Pick<MeasurementEntry, "id" | "path" | "inputs" | "output"> {
  readonly role: "group";
  readonly settings: GroupingKeys;
}

/** What makes Records inside the engine, and may listen to others. */
export type CollectorEntry = MeasurementEntry | GroupEntry;

/** Where a configuration came from. */
export interface Provenance {
  /** Relative paths start here. */
  readonly baseDir: string;
  /** Such as `robot.yaml:12:7`. Undefined for a configuration that is no file. */
  locate(path: KeyPath): string | undefined;
  /** The key that the user wrote, where the configuration is a translation. */
  givenPath?(path: KeyPath): KeyPath;
  /** A value as it was typed, so that `007` can be text. */
  textAt?(path: KeyPath): string | undefined;
}

/** The topics of one of the Bridge's stages. */
export interface StageTopics {
  /** What the stage listens to. The ROS graph supplies the topics that no Source does. */
  readonly inputs?: readonly PlacedInput[];
  /** The topics that the stage produces, by the id of its own Source. */
  readonly outputs?: Readonly<Record<string, string>>;
}
