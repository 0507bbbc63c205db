import type { ConditionDefinition } from "../plugins/api/condition.js";
import type { DestinationDefinition } from "../plugins/api/destination.js";
import type { MeasurementDefinition, TopicInput } from "../plugins/api/measurement.js";
import type { SourceDefinition } from "../plugins/api/source.js";
import type { DatasetConfig } from "../plugins/datasets/config.js";
import type { CaptureSettings } from "./captures.js";
import type { ConsoleSettings } from "./console.js";
import type { DeliverySettings } from "./delivery.js";
import type { EnrichSettings } from "./enrich.js";
import type { FileSettings } from "./files.js";
import type { GateSettings } from "./gate.js";
import type { GroupingKeys } from "./group.js";
import type { LifecycleSettings } from "./lifecycle.js";
import type { SamplingKeys } from "./measurement.js";
import type { RuleEngineSettings } from "./rule-engine.js";
import type { ConfigKeys } from "./schema.js";
import type { ShipperSettings } from "./shipper.js";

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

export interface DestinationEntry extends Entry<DestinationDefinition>, DeliverySettings {
  readonly inputs: readonly string[];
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
  /** Those that it asks. */
  readonly conditions: readonly ConditionEntry[];
  readonly ownInputs: readonly PlacedInput[];
  /** Its own and its Conditions'. */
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

/** A checked configuration, with its defaults filled in and its plugins loaded. */
export interface Config extends Pick<Provenance, "locate" | "givenPath"> {
  readonly origin: string;
  readonly shutdown_timeout: number;
  readonly ros: Readonly<ConfigKeys["ros"]>;
  /** Whether `ros` was given, and not just defaulted. Only then does the engine join the graph. */
  readonly joinsRos: boolean;
  readonly console?: ConsoleSettings;
  readonly ready: GateSettings;
  readonly shipper: ShipperSettings;
  readonly lifecycle: LifecycleSettings;
  readonly enrich: EnrichSettings;
  /** The last is `ros_graph`, if any input is subscribed to there. */
  readonly sources: readonly SourceEntry[];
  readonly measurements: readonly MeasurementEntry[];
  readonly conditions: readonly ConditionEntry[];
  readonly groups: readonly GroupEntry[];
  /** The Measurements and Groups, each after those that feed it. */
  readonly collectors: readonly CollectorEntry[];
  readonly datasets: readonly DatasetConfig[];
  /** Those that receive Records. */
  readonly destinations: readonly DestinationEntry[];
  readonly files?: FileSettings;
  readonly captures?: CaptureSettings;
  readonly ruleEngine?: RuleEngineSettings;
  /** What it was parsed from, so that another process can parse it again. */
  readonly raw: { readonly input: Readonly<Record<string, unknown>>; readonly baseDir: string };
  resolvePath(path: string): string;
}
