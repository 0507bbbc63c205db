import type {
  Chart,
  InspectedActor,
  Inspection,
  InspectorUpdate,
  TimelineEntry,
} from "../../record/trace.js";

/** Heartbeats leave an actor where it is. They have their own room, and push out no change. */
const CHANGES_MAX = 1500;
const STAYS_MAX = 500;

/** Ended actors are kept while the timeline names them, and those that run are never dropped. */
const SWEEP_EVERY = 256;

/** The inspector's bounded history. */
export class InspectorLog {
  readonly #charts = new Map<string, Chart>();
  readonly #actors = new Map<string, InspectedActor>();
  readonly #changes: TimelineEntry[] = [];
  readonly #stays: TimelineEntry[] = [];
  #seq = 0;

  addChart(chart: Chart): void {
    if (!this.#charts.has(chart.id)) this.#charts.set(chart.id, chart);
  }

  actor(id: string): InspectedActor | undefined {
    return this.#actors.get(id);
  }

  setActor(actor: InspectedActor): void {
    this.#actors.set(actor.id, actor);
  }

  append(entry: Omit<TimelineEntry, "seq">): void {
    const stays = entry.from === entry.value;
    const entries = stays ? this.#stays : this.#changes;
    entries.push({ ...entry, seq: ++this.#seq });
    if (entries.length > (stays ? STAYS_MAX : CHANGES_MAX)) entries.shift();
    if (this.#seq % SWEEP_EVERY === 0) this.#sweep();
  }

  /** Takes in what another process has recorded. */
  merge({ charts, actors, timeline }: Inspection): void {
    for (const chart of charts) this.addChart(chart);
    for (const actor of actors) this.setActor(actor);
    for (const entry of timeline) this.append(entry);
  }

  read(afterSeq = 0): Inspection {
    const timeline = [...this.#changes, ...this.#stays].filter(({ seq }) => seq > afterSeq);
    return {
      charts: [...this.#charts.values()],
      actors: [...this.#actors.values()],
      timeline: timeline.sort((a, b) => a.seq - b.seq),
    };
  }

  /** The first call gives everything; each later one what is new, or undefined when nothing is. */
  follow(): () => InspectorUpdate | undefined {
    let told: { seq: number; charts: number; actors: Map<string, InspectedActor> } | undefined;
    return () => {
      const before = told;
      const now = this.read(before?.seq);
      told = { seq: this.#seq, charts: now.charts.length, actors: new Map(this.#actors) };
      const charts = now.charts.slice(before?.charts);
      const actors = now.actors.filter((actor) => before?.actors.get(actor.id) !== actor);
      const removed = [...(before?.actors.keys() ?? [])].filter((id) => !this.#actors.has(id));
      if (before && actors.length + removed.length + now.timeline.length === 0) return undefined;
      const timeline_max = CHANGES_MAX + STAYS_MAX;
      return { reset: !before, charts, actors, removed, timeline: now.timeline, timeline_max };
    };
  }

  #sweep(): void {
    const named = new Set([...this.#changes, ...this.#stays].map(({ actor }) => actor));
    for (const { id, status } of this.#actors.values()) {
      if (status !== "active" && !named.has(id)) this.#actors.delete(id);
    }
  }
}
