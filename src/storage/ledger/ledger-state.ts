import { applyChanges } from "../../record/changes.js";
import type { Tally } from "../../record/counts.js";
import {
  EMIT_SOURCE,
  NO_COUNTS,
  type OriginStatus,
  type SourceCounts,
  type Status,
  sourceStatus,
} from "../../record/ledger.js";
import type { JsonValue } from "../../record/record.js";
import type { Hop } from "../../record/routed.js";
import { ConfigError } from "../../support/errors.js";
import type { ByName, Commit, Moment } from "../log/block.js";
import type { Lane } from "../log/lane.js";
import {
  isCount,
  isObject,
  isSourceCounts,
  isTally,
  isText,
  namedOf,
  objectOf,
  optional,
  type Shape,
} from "../shape.js";
import { Account, type StoredAccount } from "./destination-state.js";

/** The last `Hop` of each stream is kept as a position under this name, which is no Source's. */
export const HOPS = "~hops";

/** Keeps a lane's segments from the offset on, until the lane needs the room. */
interface Hold {
  readonly lane: string;
  readonly offset: number;
}

interface SourceBook {
  counts: SourceCounts;
  configured: boolean;
  readonly positions: Map<string, JsonValue>;
  readonly origins: Map<string, OriginStatus>;
}

interface StoredSource extends Pick<SourceBook, "counts" | "configured"> {
  readonly positions: ByName<JsonValue>;
  readonly origins: ByName<OriginStatus>;
}

interface Checkpoint {
  readonly commit: number;
  readonly ticket: number;
  readonly moment?: Moment;
  readonly lanes: ByName<{ readonly end: number; readonly routed: Tally }>;
  readonly sources: ByName<StoredSource>;
  readonly accounts: ByName<StoredAccount>;
  readonly holds: ByName<Hold>;
}

export const isCheckpoint: Shape = objectOf({
  commit: isCount,
  ticket: isCount,
  moment: optional(isObject),
  lanes: namedOf(objectOf({ end: isCount, routed: isTally })),
  sources: namedOf(objectOf({ counts: isSourceCounts, positions: isObject, origins: isObject })),
  accounts: namedOf(
    objectOf({
      id: isText,
      dead: isObject,
      requeued: isObject,
      evicted: isObject,
      skipped: optional(isTally),
      cursors: namedOf(objectOf({ consumed: isCount, offset: isCount })),
    }),
  ),
  holds: namedOf(objectOf({ lane: isText, offset: isCount })),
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
export class Books {
  commit = 0;
  ticket = 0;
  moment: Moment | undefined;
  readonly holds = new Map<string, Hold>();
  readonly #lanes = new Map<string, Lane>();
  readonly #sources = new Map<string, SourceBook>();
  readonly #accounts = new Map<string, Account>();
  readonly #makeLane: (id: string) => Lane;

  constructor(makeLane: (id: string) => Lane) {
    this.#makeLane = makeLane;
  }

  get lanes(): Lane[] {
    return [...this.#lanes.values()];
  }

  get accounts(): Account[] {
    return [...this.#accounts.values()];
  }

  lane(id: string): Lane {
    return kept(this.#lanes, id, () => this.#makeLane(id));
  }

  account(key: string): Account {
    return kept(this.#accounts, key, () => new Account(key));
  }

  accountNamed(id: string): Account | undefined {
    return this.accounts.find((account) => account.id === id);
  }

  source(id: string): SourceBook {
    const fresh = (): SourceBook => ({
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
      for (const key of Object.keys(routed)) this.account(key);
    }
    for (const [id, counts] of Object.entries(commit.sources)) this.source(id).counts = counts;
    for (const [key, tally] of Object.entries(commit.requeued)) this.account(key).requeued = tally;
    for (const [key, tally] of Object.entries(commit.skipped ?? {})) {
      this.account(key).skipped = tally;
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
    for (const [id, book] of this.#sources)
      book.configured = id === EMIT_SOURCE || ids.includes(id);
  }

  /** A new Destination has had no Records, so it starts from now. */
  nameDestinations(destinations: readonly DestinationName[]): void {
    for (const account of this.accounts) {
      if (account.standing === "configured") account.standing = "removed";
    }
    for (const name of destinations) this.#accountFor(name).standing = "configured";
  }

  #accountFor({ id, renamed_from }: DestinationName): Account {
    const own = this.accountNamed(id);
    const former = renamed_from === undefined ? undefined : this.accountNamed(renamed_from);
    const backlog = (account: Account): number => account.status(this.lanes).pending;
    if (own && (!former || backlog(former) === 0)) return own;
    if (own && backlog(own) > 0) {
      const remedy = `remove renamed_from until "${id}" has caught up, or forget one's backlog`;
      throw new ConfigError(`both "${id}" and "${renamed_from}" have a backlog; ${remedy}`);
    }
    // "~" is in no id, so this name is free.
    const spare = `${id}~${this.#accounts.size}`;
    if (own) own.id = `${own.key}~former`;
    const account = former ?? this.account(this.#accounts.has(id) ? spare : id);
    account.id = id;
    return account;
  }

  status(): Pick<Status, "sources" | "destinations" | "lanes"> {
    const sources = new Map(
      [...this.#sources].filter(([id, book]) => book.configured && id !== HOPS),
    );
    const destinations = this.accounts.flatMap((account) => {
      const status = account.status(this.lanes);
      const unfinished = account.standing === "removed" && status.delivered < status.routed;
      const shown = account.standing === "configured" || unfinished || status.pending > 0;
      return shown ? [[account.id, status] as const] : [];
    });
    return {
      sources: byName(sources, (book) =>
        sourceStatus(book.counts, Object.fromEntries(book.origins)),
      ),
      destinations: Object.fromEntries(destinations),
      lanes: byName(this.#lanes, (lane) => ({ bytes: lane.bytes, segments: lane.segments.length })),
    };
  }

  restore(json: string): void {
    const checkpoint: Checkpoint = JSON.parse(json);
    this.commit = checkpoint.commit;
    this.ticket = checkpoint.ticket;
    this.moment = checkpoint.moment;
    for (const [id, { end, routed }] of Object.entries(checkpoint.lanes)) {
      Object.assign(this.lane(id), { end, routed });
    }
    for (const [name, hold] of Object.entries(checkpoint.holds)) this.holds.set(name, hold);
    for (const [id, book] of Object.entries(checkpoint.sources)) {
      this.#sources.set(id, {
        ...book,
        positions: new Map(Object.entries(book.positions)),
        origins: new Map(Object.entries(book.origins)),
      });
    }
    for (const [key, stored] of Object.entries(checkpoint.accounts)) {
      this.#accounts.set(key, new Account(key, stored));
    }
  }

  toJSON(): Checkpoint {
    return {
      commit: this.commit,
      ticket: this.ticket,
      moment: this.moment,
      lanes: byName(this.#lanes, ({ end, routed }) => ({ end, routed })),
      sources: byName(this.#sources, (book) => ({
        ...book,
        positions: Object.fromEntries(book.positions),
        origins: Object.fromEntries(book.origins),
      })),
      accounts: byName(this.#accounts, (account) => account.toJSON()),
      holds: Object.fromEntries(this.holds),
    };
  }
}
