/** What the Bridge's pipeline asks of the Measurements, the Rules, the black box and the uploads. */
import type { Config, SourceEntry } from "../../config/model.js";
import type { IngestHost } from "../../plugins/api/link.js";
import type { Source, SourceBatch } from "../../plugins/api/source.js";
import type { Health } from "../../record/health.js";
import type { Claim, RoutedChannel, RoutedRecord } from "../../record/routed.js";
import type { ManagedNode } from "../managed-node.js";
import type { Runtime } from "../runtime.js";
import type { ShipperPort } from "../shipper/port.js";

export interface SourceTraits extends Pick<Source, "recorded" | "partitioned" | "graphTopics"> {
  /** The topics that the Source has announced. */
  readonly topics: ReadonlySet<string>;
}

export interface StageDeps {
  readonly config: Config;
  readonly runtime: Runtime;
  readonly shipper: ShipperPort;
  /** What a batch should weigh. */
  readonly batchBytes: number;
  /** By Source id. Every Source is configured, and so is listed, before any stage is activated. */
  readonly traits: ReadonlyMap<string, SourceTraits>;
  /** On a server: the latest report of each robot that has linked. */
  health?(): readonly Health[];
  /** Aborts when a stop has taken too long. */
  readonly deadline: AbortSignal;
}

/** What follows once a batch is handed to the Shipper. */
export interface Appended {
  /** Resolves to true after fsync. False says that the Records are not in the log. */
  readonly stored: Promise<boolean>;
  /** Resolves when the Source is read again. A full log can delay that. */
  readonly resumed: Promise<void>;
}

/** One batch of one Source, on its way to the log. */
export interface StageBatch {
  readonly source: string;
  /** The valid Records, whether or not they have a route. */
  readonly records: readonly RoutedRecord[];
  /** The batch as the Source gave it. */
  readonly given: SourceBatch;
  /** Whether the Source cannot wait. */
  readonly live: boolean;
  /** Calls back when the batch is appended, or when a later stage has refused it. */
  afterAppend(callback: (appended: Appended) => void): void;
}

export interface Stage {
  /** A stage comes up before the Sources that feed it, and goes down after them. */
  readonly lifecycle: ManagedNode;
  /** The stage's own Sources, such as that of the Alerts. Their batches take the same pipeline. */
  readonly entries: readonly SourceEntry[];
  /** Asked once for each channel. A Record that a stage claims is accepted, even without a route. */
  claim(source: string, channel: RoutedChannel): Claim | undefined;
  /**
   * Gets each Source's batches in order. The batch goes on when the promise resolves, so the stage
   * must observe `deadline`. A rejection keeps the batch out of the log, and fails its Source.
   */
  beforeAppend(batch: StageBatch): Promise<void> | undefined;
  /** The Source has given its last Record, or has failed for good. */
  afterLastBatch(source: string): Promise<void> | void;
  /** Resolves when the stage has passed on all that it makes of the Records so far. */
  settled(stopped: AbortSignal): Promise<void>;
}

/** The stages that the configuration needs. An Alert makes a capture, and a capture makes a File. */
export interface Stages {
  readonly measurements?: Stage;
  readonly rules?: Stage;
  readonly blackBox?: Stage;
  readonly links?: Stage & IngestHost;
  readonly uploads?: Stage;
}
