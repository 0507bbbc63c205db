import type { DatasetConfig } from "../plugins/datasets/config.js";
import type { CaptureSettings } from "./captures.js";
import type { ConsoleSettings } from "./console.js";
import type { EnrichSettings } from "./enrich.js";
import type {
  CollectorEntry,
  ConditionEntry,
  DestinationEntry,
  GroupEntry,
  MeasurementEntry,
  Provenance,
  SourceEntry,
} from "./entry-types.js";
import type { FileSettings } from "./files.js";
import type { GateSettings } from "./gate.js";
import type { HistorySettings } from "./history.js";
import type { IngestSettings } from "./ingest.js";
import type { LifecycleSettings } from "./lifecycle.js";
import type { RuleEngineSettings } from "./rule-engine.js";
import type { ConfigKeys } from "./schema.js";
import type { ShipperSettings } from "./shipper.js";

export type * from "./entry-types.js";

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
  /** The Destinations that receive Records. */
  readonly destinations: readonly DestinationEntry[];
  readonly files?: FileSettings;
  readonly history?: HistorySettings;
  readonly captures?: CaptureSettings;
  readonly ingest?: IngestSettings;
  readonly ruleEngine?: RuleEngineSettings;
  /** What it was parsed from, so that another process can parse it again. */
  readonly raw: { readonly input: Readonly<Record<string, unknown>>; readonly baseDir: string };
  resolvePath(path: string): string;
}

/** The sections that a child Shipper is given. */
export type ShipperSection =
  "origin" | "shutdown_timeout" | "shipper" | "history" | "datasets" | "destinations";

/** What a Shipper may read in any mode, so that it cannot depend on a section that a child lacks. */
export type ShipperConfig = Pick<
  Config,
  ShipperSection | "raw" | "resolvePath" | "locate" | "givenPath"
>;
