/** Works out how things stood at an earlier entry of the timeline. */
import type { InspectedActor, Inspection, TimelineEntry } from "../../api.js";
import { compareText } from "../format.js";

export interface ActorAt extends Omit<InspectedActor, "context"> {
  /** Undefined where the timeline does not reach back to it. */
  readonly context: InspectedActor["context"] | undefined;
  /** The entry that left it in this state. */
  readonly entry?: TimelineEntry | undefined;
}

function stateAt(
  actor: InspectedActor,
  seq: number,
  last?: TimelineEntry,
  next?: TimelineEntry,
): ActorAt[] {
  // A trace of version 0.1.0 has no lifetimes.
  const { since_seq = next?.event === "init" ? next.seq : 0, until_seq = Infinity } = actor;
  if (seq < since_seq) return [];
  if (until_seq <= seq) return [{ ...actor, entry: last }];
  if (last) {
    const { active, value, status, context } = last;
    return [{ ...actor, active, value, status, context, entry: last }];
  }
  if (!next) return [{ ...actor, status: "active" }];
  const before = { active: next.from_active, value: next.from, status: "active" } as const;
  return [{ ...actor, ...before, context: undefined }];
}

/**
 * The actors just after the entry `seq`, or at present. Those not yet started are left out, as is
 * an ended one whose name, or whose parent's, a later actor has taken.
 */
export function actorsAt({ actors, timeline }: Inspection, seq = Infinity): ActorAt[] {
  const last = new Map<string, TimelineEntry>();
  const next = new Map<string, TimelineEntry>();
  for (const entry of timeline) {
    if (entry.seq <= seq) last.set(entry.actor, entry);
    else if (!next.has(entry.actor)) next.set(entry.actor, entry);
  }
  const runs = ({ status }: ActorAt): number => Number(status === "active");
  const all = actors
    .flatMap((actor) => stateAt(actor, seq, last.get(actor.id), next.get(actor.id)))
    .sort((a, b) => runs(a) - runs(b) || (a.since_seq ?? 0) - (b.since_seq ?? 0));
  const named = new Map(all.map((actor) => [nameOf(actor), actor]));
  const isOrphan = ({ path, since_seq = 0, status }: ActorAt): boolean =>
    status !== "active" &&
    path.some((_, depth) => {
      const ancestor = named.get(nameOf({ path: path.slice(0, depth) }));
      return (ancestor?.since_seq ?? 0) > since_seq;
    });
  return [...named.values()]
    .filter((actor) => !isOrphan(actor))
    .sort((a, b) => compareText(nameOf(a), nameOf(b)));
}

/** Its place in the tree as people read it. An upload goes by its File, and not by its key. */
export function labelOf({ path, title }: Pick<InspectedActor, "path" | "title">): string {
  return nameOf({ path: title === undefined ? path : path.with(-1, title) });
}

/** The state in which an actor was stopped would read as if it went on. */
export function stateText({ value, status }: Pick<ActorAt, "value" | "status">): string {
  return status === "stopped" ? status : value;
}

/** Unlike its id, this is the same after a restart, so links use it. */
export function nameOf(actor: Pick<InspectedActor, "path">): string {
  return actor.path.join("/");
}
