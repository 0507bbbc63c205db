/** What the inspector knows of the statecharts. It imports only types, so the page can use it. */
import type { JsonValue } from "./record.js";

export interface ChartTransition {
  /** Unique in its chart. */
  readonly id: string;
  readonly source: string;
  /** Empty for one that stays where it is. */
  readonly targets: readonly string[];
  readonly kind: "event" | "always" | "after" | "done" | "error";
  /** The event's type; for `after`, the delay's name or milliseconds; for `always`, empty. */
  readonly event: string;
  readonly guard: string | null;
  readonly actions: readonly string[];
  /** Such as `after backoff [mayRetry]`. */
  readonly label: string;
}

export interface ChartState {
  /** Unique in its chart, such as `supervision.alive.running`. */
  readonly id: string;
  readonly key: string;
  readonly type: "atomic" | "compound" | "parallel" | "final" | "history";
  /** The id of the child that it starts in. */
  readonly initial: string | null;
  readonly entry: readonly string[];
  readonly exit: readonly string[];
  readonly invokes: readonly string[];
  readonly states: readonly ChartState[];
}

/** A machine's definition. */
export interface Chart {
  readonly id: string;
  readonly root: ChartState;
  readonly transitions: readonly ChartTransition[];
}

export interface ActorState {
  /** The ids of the active states, outer ones included. */
  readonly active: readonly string[];
  /** Such as `alive.running`. */
  readonly value: string;
  readonly status: "active" | "done" | "error" | "stopped";
  /** Without secrets and functions, and cut to a bounded size. */
  readonly context: JsonValue;
}

export interface InspectedActor extends ActorState {
  readonly id: string;
  /** Its place in the tree: the process, any branches, and its own name. */
  readonly path: readonly string[];
  /** The id of its chart. */
  readonly chart: string;
  /** What to show in place of its name: the `title` in its context. */
  readonly title?: string;
  /** The `seq` of the first entry at which it was known to run. */
  readonly since_seq?: number;
  /** The `seq` of the first entry at which it had ended. */
  readonly until_seq?: number;
}

/** One event that an actor took, and the state that it left the actor in. */
export interface TimelineEntry extends ActorState {
  /** Ascending. */
  readonly seq: number;
  readonly time_ms: number;
  readonly actor: string;
  /** Such as `stop`, `after backoff` or `error step`. An actor's first is `init`. */
  readonly event: string;
  /** The event's other keys. */
  readonly data: JsonValue;
  /** The state before, as `value` and as `active`. */
  readonly from: string;
  readonly from_active: readonly string[];
  /** The ids of the transitions that were taken. */
  readonly transitions: readonly string[];
}

/** Most events are heartbeats, which leave their actor running in the same state. */
export function isChange({ from, value, status }: Omit<TimelineEntry, "seq">): boolean {
  return from !== value || status !== "active";
}

export interface Inspection {
  readonly charts: readonly Chart[];
  /** Those that run, and those that have ended within the timeline. */
  readonly actors: readonly InspectedActor[];
  readonly timeline: readonly TimelineEntry[];
}

export interface InspectorUpdate extends Inspection {
  /** True: this is everything. False: only new charts, changed actors and new entries. */
  readonly reset: boolean;
  /** The ids of the actors to forget. */
  readonly removed: readonly string[];
  /** How many entries the server keeps. */
  readonly timeline_max: number;
}

/** A saved file. */
export interface Trace extends Inspection {
  readonly format: "dc-engine-trace";
  readonly version: 1;
  readonly saved_ms: number;
}
