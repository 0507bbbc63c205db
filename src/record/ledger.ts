import type { FilesStatus } from "./files.js";

/** Counts by name. The names are users' text, so read them with `countOf`. */
export type Counts = Readonly<Record<string, number>>;

export function countOf(counts: Counts, name: string): number {
  return Object.hasOwn(counts, name) ? (counts[name] ?? 0) : 0;
}

export function totalOf(counts: Counts): number {
  return Object.values(counts).reduce((total, count) => total + count, 0);
}

/** `counts + factor × change`, without the names that come to zero. */
export function plus(counts: Counts, change: Counts, factor = 1): Counts {
  if (!Object.values(change).some(Boolean)) return counts;
  const sum = new Map(Object.entries(counts));
  for (const [name, count] of Object.entries(change)) {
    sum.set(name, (sum.get(name) ?? 0) + factor * count);
  }
  return Object.fromEntries([...sum].filter(([, count]) => count !== 0));
}

export function countsOf(names: Iterable<string>): Counts {
  const counts = new Map<string, number>();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return Object.fromEntries(counts);
}

/** The Source under which `engine.emit()` is counted. */
export const EMIT_SOURCE = "emit";

/** The Source of the inputs that are subscribed to on the ROS graph. */
export const GRAPH_SOURCE = "ros_graph";

/** What became of a Source's Records. `received` is their sum, so it cannot fail to balance. */
export interface SourceCounts {
  readonly accepted: number;
  readonly filtered: Counts;
  readonly overflow: number;
  readonly dead: Counts;
  readonly gaps: number;
  /** Faults that lost no received Record, such as a Measurement's sample that threw. */
  readonly faults?: Counts;
  /** What the Destinations' own options did to the Source's Records, by `thinningName`. */
  readonly thinned?: Counts;
}

/** The keys by which a Destination takes less. Each is the cause under which that is counted. */
export type Thinning = "exclude" | "max_rate_hz" | "drop";

/** `destination` is the name in a Route. */
export function thinningName(destination: string, cause: Thinning): string {
  return `${destination}/${cause}`;
}

/** Adds what the Sources have counted for the Destination with this name in a Route. */
export function withThinning(
  status: DestinationStatus,
  destination: string,
  sources: readonly SourceCounts[],
): DestinationStatus {
  const [exclude = 0, max_rate_hz = 0, redacted = 0] = (["exclude", "max_rate_hz", "drop"] as const)
    .map((cause) => thinningName(destination, cause))
    .map((name) => sources.reduce((sum, { thinned = {} }) => sum + countOf(thinned, name), 0));
  if (exclude + max_rate_hz + redacted === 0) return status;
  const filtered = plus({}, { exclude, max_rate_hz });
  const causes = { ...status.causes, filtered, redacted: plus({}, { drop: redacted }) };
  return { ...status, filtered: exclude + max_rate_hz, redacted, causes };
}

export const NO_COUNTS: SourceCounts = {
  accepted: 0,
  filtered: {},
  overflow: 0,
  dead: {},
  gaps: 0,
};

export function addCounts(counts: SourceCounts, change: Partial<SourceCounts>): SourceCounts {
  const faults = change.faults ? plus(counts.faults ?? {}, change.faults) : counts.faults;
  const thinned = change.thinned ? plus(counts.thinned ?? {}, change.thinned) : counts.thinned;
  return {
    accepted: counts.accepted + (change.accepted ?? 0),
    filtered: change.filtered ? plus(counts.filtered, change.filtered) : counts.filtered,
    overflow: counts.overflow + (change.overflow ?? 0),
    dead: change.dead ? plus(counts.dead, change.dead) : counts.dead,
    gaps: counts.gaps + (change.gaps ?? 0),
    ...(faults && { faults }),
    ...(thinned && { thinned }),
  };
}

/** How a Source or a Destination is doing. Only a running engine can tell. */
export interface NodeHealth {
  /** The node's lifecycle state, such as `active`. */
  readonly state?: string;
  /** `connecting`, `connected`, `disconnecting`, `waiting`, `ended` or `failed`. */
  readonly connection?: string;
  /** Why the node does not work at present. */
  readonly last_error?: string;
  /** How long a Destination's call has gone without an answer, once that is 5 s. */
  readonly unanswered_s?: number;
  /** What keeps input from a Source that works, each with what to do. */
  readonly warnings?: readonly string[];
}

export interface OriginStatus {
  readonly accepted: number;
  /** The time of the robot's last Record, in decimal nanoseconds. */
  readonly last_time: string;
}

/** `received = accepted + filtered + overflow + dead`. */
export interface SourceStatus extends NodeHealth {
  readonly received: number;
  readonly accepted: number;
  readonly filtered: number;
  readonly overflow: number;
  readonly dead: number;
  /** Published, and never arrived. */
  readonly gaps: number;
  readonly causes: Pick<SourceCounts, "filtered" | "dead" | "faults">;
  /** The robots whose Records the Source has accepted. */
  readonly origins: Readonly<Record<string, OriginStatus>>;
  /** Records that wait for their commit. They are not in `received` yet. */
  readonly in_flight?: number;
}

/** `routed = delivered + pending + dead + evicted`. */
export interface DestinationStatus extends NodeHealth {
  readonly routed: number;
  readonly delivered: number;
  readonly pending: number;
  readonly dead: number;
  readonly evicted: number;
  /** Delivered, and since removed by the Destination's own retention. */
  readonly expired: number;
  /** Left out by `exclude` or `max_rate_hz`, and so not routed. Absent until anything is thinned. */
  readonly filtered?: number;
  /** Routed, to be delivered without the fields of a `drop`. */
  readonly redacted?: number;
  readonly causes: {
    readonly dead: Counts;
    readonly evicted: Counts;
    readonly filtered?: Counts;
    readonly redacted?: Counts;
  };
  /** How long the oldest pending Record has waited. Only the `status` command sets this. */
  readonly oldest_age_s?: number;
  /** Set when the configuration no longer has the Destination. */
  readonly removed?: true;
}

export interface LaneStatus {
  readonly bytes: number;
  readonly segments: number;
  /** Why the lane takes no Records at present. */
  readonly blocked?: string;
}

export interface HistoryStatus {
  /** Of the segments that have its Records. */
  readonly bytes: number;
  /** The Records that it has given up, by cause. */
  readonly removed: Counts;
}

export interface Status {
  readonly running: boolean;
  readonly sources: Readonly<Record<string, SourceStatus>>;
  readonly destinations: Readonly<Record<string, DestinationStatus>>;
  readonly lanes: Readonly<Record<string, LaneStatus>>;
  /** Absent where the data folder has never had a Files Destination. */
  readonly files?: FilesStatus;
  /** Absent where the data folder has never had a history. */
  readonly history?: HistoryStatus;
  /** How many dead letters are kept, and how many their retention has removed. */
  readonly dead_letters: {
    readonly kept: number;
    readonly expired: number;
    /** Why the dead letters cannot be counted at present. */
    readonly last_error?: string;
  };
}

export function sourceStatus(counts: SourceCounts, origins: SourceStatus["origins"]): SourceStatus {
  const { accepted, overflow, gaps, faults } = counts;
  const filtered = totalOf(counts.filtered);
  const dead = totalOf(counts.dead);
  const received = accepted + filtered + overflow + dead;
  const causes = { filtered: counts.filtered, dead: counts.dead, ...(faults && { faults }) };
  return { received, accepted, filtered, overflow, dead, gaps, causes, origins };
}
