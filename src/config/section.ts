/** What the sections of the Bridge's services have in common. */
import type { Checking } from "./entries.js";
import type { ConditionEntry, MeasurementEntry, PlacedInput, SourceEntry } from "./model.js";
import type { Catalogue } from "./plugins.js";
import type { ConfigKeys } from "./schema.js";

/** What a section is parsed from. Its faults go into `faults`. */
export interface Sectioning extends Checking {
  readonly keys: ConfigKeys;
  readonly catalogue: Catalogue;
  readonly sources: readonly SourceEntry[];
  readonly measurements: readonly MeasurementEntry[];
  readonly conditions: readonly ConditionEntry[];
  resolvePath(path: string): string;
}

export interface Supply {
  /** What it listens to. The ROS graph supplies those that no Source does. */
  readonly inputs?: readonly PlacedInput[];
  /** The topics that it produces, by the id of its own Source. */
  readonly outputs?: Readonly<Record<string, string>>;
}
