/** Works out how things stood at an earlier entry of the timeline. */
import type { InspectedActor, Inspection, TimelineEntry } from "../../api.js";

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

/** The actors just after the entry `seq`, or at present. Those not yet started are left out. */
export function actorsAt({ actors, timeline }: Inspection, seq = Infinity): ActorAt[] {
  const last = new Map<string, TimelineEntry>();
  const next = new Map<string, TimelineEntry>();
  for (const entry of timeline) {
    if (entry.seq <= seq) last.set(entry.actor, entry);
    else if (!next.has(entry.actor)) next.set(entry.actor, entry);
  }
  return actors.flatMap((actor) => stateAt(actor, last.get(actor.id), next.get(actor.id)));
}

export function nameOf(actor: Pick<InspectedActor, "path">): string {
  return actor.path.join("/");
}
