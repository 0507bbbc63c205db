/** Works out how things stood at an earlier entry of the timeline. */
import type { InspectedActor, Inspection, TimelineEntry } from "../../api.js";
import { compareText } from "../format.js";

export interface ActorAt extends Omit<InspectedActor, "context"> {
  /** Undefined where the timeline does not reach back to it. */
  readonly context: InspectedActor["context"] | undefined;
  /** The entry that left it in this state. */
  readonly entry?: TimelineEntry | undefined;
}

function stateAt(actor: InspectedActor, last?: TimelineEntry, next?: TimelineEntry): ActorAt[] {
  if (!next) return [{ ...actor, entry: last }];
  if (last) {
    const { active, value, status, context } = last;
    return [{ ...actor, active, value, status, context, entry: last }];
  }
  if (next.event === "init") return [];
  const before = { active: next.from_active, value: next.from, status: "active" } as const;
  return [{ ...actor, ...before, context: undefined }];
}

/**
 * The actors just after the entry `seq`, or at present. Those not yet started are left out, as is
 * one whose name a later actor has taken.
 */
export function actorsAt({ actors, timeline }: Inspection, seq = Infinity): ActorAt[] {
  const last = new Map<string, TimelineEntry>();
  const next = new Map<string, TimelineEntry>();
  for (const entry of timeline) {
    if (entry.seq <= seq) last.set(entry.actor, entry);
    else if (!next.has(entry.actor)) next.set(entry.actor, entry);
  }
  const recency = ({ entry, status }: ActorAt): number =>
    entry?.seq ?? (status === "active" ? 0 : -1);
  const all = actors
    .flatMap((actor) => stateAt(actor, last.get(actor.id), next.get(actor.id)))
    .sort((a, b) => recency(a) - recency(b));
  const named = new Map(all.map((actor) => [nameOf(actor), actor]));
  return [...named.values()].sort((a, b) => compareText(nameOf(a), nameOf(b)));
}

/** Unlike its id, this is the same after a restart, so links use it. */
export function nameOf(actor: Pick<InspectedActor, "path">): string {
  return actor.path.join("/");
}
