import { isHistoryLane } from "../../record/history.js";
import {
  type Counts,
  EMIT_SOURCE,
  NO_COUNTS,
  type OriginStatus,
  type SourceCounts,
  type Status,
  sourceStatus,
  withThinning,
} from "../../record/ledger.js";
import type { JsonValue } from "../../record/record.js";
import { applyChanges, type Hop } from "../../record/routed.js";
import { ConfigError } from "../../support/errors.js";
import type { ByName, Commit, Moment } from "../log/block.js";
import type { Lane } from "../log/lane.js";
import {
  isCount,
  isCounts,
  isObject,
  isSourceCounts,
  isText,
  namedOf,
  objectOf,
  optional,
  type Shape,
} from "../shape.js";
import { DestinationState, type StoredDestinationState } from "./destination-state.js";
import { type HistoryState, isHistoryState } from "./history-state.js";

/** The last `Hop` of each stream is kept as a position under this name, which is no Source's. */
export const HOPS = "~hops";

/** Keeps a lane's segments from the offset on, until the lane needs the room. */
interface Hold {
  readonly lane: string;
  readonly offset: number;
}

interface SourceState {
  counts: SourceCounts;
  configured: boolean;
  readonly positions: Map<string, JsonValue>;
  readonly origins: Map<string, OriginStatus>;
}

interface StoredSource extends Pick<SourceState, "counts" | "configured"> {
  readonly positions: ByName<JsonValue>;
  readonly origins: ByName<OriginStatus>;
}

interface Checkpoint {
  readonly commit: number;
  readonly ticket: number;
  readonly moment?: Moment;
  readonly lanes: ByName<{ readonly end: number; readonly routed: Counts }>;
  readonly sources: ByName<StoredSource>;
  readonly accounts: ByName<StoredDestinationState>;
  readonly holds: ByName<Hold>;
  readonly history?: HistoryState;
}

export const isCheckpoint: Shape = objectOf({
  commit: isCount,
  ticket: isCount,
  moment: optional(isObject),
  lanes: namedOf(objectOf({ end: isCount, routed: isCounts })),
  sources: namedOf(objectOf({ counts: isSourceCounts, positions: isObject, origins: isObject })),
  accounts: namedOf(
    objectOf({
      id: isText,
      dead: isObject,
      requeued: isObject,
      evicted: isObject,
      skipped: optional(isCounts),
      cursors: namedOf(objectOf({ consumed: isCount, offset: isCount })),
    }),
  ),
  holds: namedOf(objectOf({ lane: isText, offset: isCount })),
  history: optional(isHistoryState),
});

interface DestinationName {
  readonly id: string;
  readonly renamed_from?: string;
}

export function byName<Value, Stored>(
  values: ReadonlyMap<string, Value>,
  stored: (value: Value) => Stored,
): ByName<Stored> {
  return Object.fromEntries([...values].map(([name, value]) => [name, stored(value)]));
}

function kept<Value>(values: Map<string, Value>, name: string, make: () => Value): Value {
  const value = values.get(name) ?? make();
  values.set(name, value);
  return value;
}

/** The Ledger, the positions and the cursors: the last checkpoint with every commit since. */
export class LedgerState {
  commit = 0;
  ticket = 0;
  moment: Moment | undefined;
  history: HistoryState | undefined;
  readonly holds = new Map<string, Hold>();
  readonly #lanes = new Map<string, Lane>();
  readonly #sources = new Map<string, SourceState>();
  readonly #destinations = new Map<string, DestinationState>();
  readonly #makeLane: (id: string) => Lane;

  constructor(makeLane: (id: string) => Lane) {
    this.#makeLane = makeLane;
  }

  get lanes(): Lane[] {
    return [...this.#lanes.values()];
  }

  get destinations(): DestinationState[] {
    return [...this.#destinations.values()];
  }

  lane(id: string): Lane {
    return kept(this.#lanes, id, () => this.#makeLane(id));
  }

  destination(key: string): DestinationState {
    return kept(this.#destinations, key, () => new DestinationState(key));
  }

  destinationNamed(id: string): DestinationState | undefined {
    return this.destinations.find((state) => state.id === id);
  }

  source(id: string): SourceState {
    const fresh = (): SourceState => ({
      counts: NO_COUNTS,
      configured: true,
      positions: new Map(),
      origins: new Map(),
    });
    return kept(this.#sources, id, fresh);
  }

  apply(commit: Commit): void {
    this.commit = commit.number;
    this.ticket = commit.ticket;
    this.moment = { boot: commit.boot, monotonicMs: commit.monotonicMs, ageMs: commit.ageMs };
    for (const [id, routed] of Object.entries(commit.routed)) {
      this.lane(id).routed = routed;
      for (const key of Object.keys(routed)) this.destination(key);
    }
    for (const [id, counts] of Object.entries(commit.sources)) this.source(id).counts = counts;
    for (const [key, counts] of Object.entries(commit.requeued))
      this.destination(key).requeued = counts;
    for (const [key, counts] of Object.entries(commit.skipped ?? {})) {
      this.destination(key).skipped = counts;
    }
    for (const [id, moved] of Object.entries(commit.positions)) {
      applyChanges(this.source(id).positions, moved);
    }
    for (const [id, seen] of Object.entries(commit.origins))
      applyChanges(this.source(id).origins, seen);
  }

  hasStored({ stream, epoch, sequence }: Hop): boolean {
    const last = this.#sources.get(HOPS)?.positions.get(stream) as [string, number] | undefined;
    return last?.[0] === epoch && sequence <= last[1];
  }

  nameSources(ids: readonly string[]): void {
    for (const id of ids) this.source(id);
    for (const [id, source] of this.#sources)
      source.configured = id === EMIT_SOURCE || ids.includes(id);
  }

  /** A new Destination has had no Records, so it starts from now. */
  nameDestinations(destinations: readonly DestinationName[]): void {
    for (const state of this.destinations) {
      if (state.standing === "configured") state.standing = "removed";
    }
    for (const name of destinations) this.#stateFor(name).standing = "configured";
  }

  #stateFor({ id, renamed_from }: DestinationName): DestinationState {
    const own = this.destinationNamed(id);
    const former = renamed_from === undefined ? undefined : this.destinationNamed(renamed_from);
    const backlog = (state: DestinationState): number => state.status(this.lanes).pending;
    if (own && (!former || backlog(former) === 0)) return own;
    if (own && backlog(own) > 0) {
      const remedy = `remove renamed_from until "${id}" has caught up, or forget one's backlog`;
      throw new ConfigError(`both "${id}" and "${renamed_from}" have a backlog; ${remedy}`);
    }
    // "~" is in no id, so this name is free.
    const spare = `${id}~${this.#destinations.size}`;
    if (own) own.id = `${own.key}~former`;
    const state = former ?? this.destination(this.#destinations.has(id) ? spare : id);
    state.id = id;
    return state;
  }

  status(): Pick<Status, "sources" | "destinations" | "lanes"> {
    const sources = new Map(
      [...this.#sources].filter(([id, source]) => source.configured && id !== HOPS),
    );
    const counted = Array.from(this.#sources.values(), ({ counts }) => counts);
    const destinations = this.destinations.flatMap((state) => {
      const status = withThinning(state.status(this.lanes), state.key, counted);
      const unfinished = state.standing === "removed" && status.delivered < status.routed;
      const shown = state.standing === "configured" || unfinished || status.pending > 0;
      return shown ? [[state.id, status] as const] : [];
    });
    const lanes = new Map(
      [...this.#lanes].filter(([id, { segments }]) => segments.length > 0 || !isHistoryLane(id)),
    );
    return {
      sources: byName(sources, (source) =>
        sourceStatus(source.counts, Object.fromEntries(source.origins)),
      ),
      destinations: Object.fromEntries(destinations),
      lanes: byName(lanes, (lane) => ({ bytes: lane.bytes, segments: lane.segments.length })),
    };
  }

  restore(json: string): void {
    const checkpoint: Checkpoint = JSON.parse(json);
    this.commit = checkpoint.commit;
    this.ticket = checkpoint.ticket;
    this.moment = checkpoint.moment;
    this.history = checkpoint.history;
    for (const [id, { end, routed }] of Object.entries(checkpoint.lanes)) {
      Object.assign(this.lane(id), { end, routed });
    }
    for (const [name, hold] of Object.entries(checkpoint.holds)) this.holds.set(name, hold);
    for (const [id, source] of Object.entries(checkpoint.sources)) {
      this.#sources.set(id, {
        ...source,
        positions: new Map(Object.entries(source.positions)),
        origins: new Map(Object.entries(source.origins)),
      });
    }
    for (const [key, stored] of Object.entries(checkpoint.accounts)) {
      this.#destinations.set(key, new DestinationState(key, stored));
    }
  }

  toJSON(): Checkpoint {
    return {
      commit: this.commit,
      ticket: this.ticket,
      moment: this.moment,
      lanes: byName(this.#lanes, ({ end, routed }) => ({ end, routed })),
      sources: byName(this.#sources, (source) => ({
        ...source,
        positions: Object.fromEntries(source.positions),
        origins: Object.fromEntries(source.origins),
      })),
      accounts: byName(this.#destinations, (state) => state.toJSON()),
      holds: Object.fromEntries(this.holds),
      history: this.history,
    };
  }
}
