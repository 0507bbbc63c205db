import {
  type Chart,
  type InspectedActor,
  type Inspection,
  type InspectorUpdate,
  isChange,
  type TimelineEntry,
} from "../../record/trace.js";

/** Heartbeats leave an actor where it is. They have their own room, and push out no change. */
const CHANGES_MAX = 1500;
const STAYS_MAX = 500;

/** Ended actors are kept while the timeline reaches back to them. Those that run are never dropped. */
const SWEEP_EVERY = 256;

/** Of the ended actors that no entry names, such as a killed process's idle ones. */
const UNNAMED_MAX = 1000;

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

  /** Grows with each change of state. */
  get changedSeq(): number {
    return this.#changes.at(-1)?.seq ?? 0;
  }

  /** An actor's lifetime is counted in this log's entries, whatever another log has said of it. */
  setActor(actor: InspectedActor): void {
    const { since_seq = this.#seq + 1, until_seq = this.#seq + 1 } =
      this.#actors.get(actor.id) ?? {};
    const until = actor.status === "active" ? undefined : until_seq;
    this.#actors.set(actor.id, { ...actor, since_seq, until_seq: until });
  }

  append(entry: Omit<TimelineEntry, "seq">): void {
    this.#push(entry);
    if (this.#seq % SWEEP_EVERY === 0) this.#sweep();
  }

  #push(entry: Omit<TimelineEntry, "seq">): void {
    const seq = ++this.#seq;
    const [entries, max] = isChange(entry)
      ? [this.#changes, CHANGES_MAX]
      : [this.#stays, STAYS_MAX];
    if (entries.push({ ...entry, seq }) > max) entries.shift();
    const actor = this.#actors.get(entry.actor);
    if (actor && entry.event === "init") this.#actors.set(actor.id, { ...actor, since_seq: seq });
    if (actor && entry.status !== "active") {
      this.#actors.set(actor.id, { ...actor, until_seq: seq });
    }
  }

  /** Takes in what another process has recorded. The first update is marked in the timeline. */
  merge({ reset, charts, actors, timeline }: InspectorUpdate, timeMs: number): void {
    for (const chart of charts) this.addChart(chart);
    for (const actor of actors) this.setActor(actor);
    const root = reset && actors.find(({ path }) => path.length === 1);
    if (root) this.#mark(root, "process found", timeMs);
    for (const entry of timeline) this.#push(entry);
    if (timeline.some(isChange)) this.#sweep();
  }

  /** Shows these actors as stopped. With the time, the timeline says that their process has ended. */
  stop(ids: Iterable<string>, timeMs?: number): void {
    const stopped = [...ids].flatMap((id): InspectedActor[] => {
      const actor = this.#actors.get(id);
      return actor?.status === "active" ? [{ ...actor, status: "stopped" }] : [];
    });
    for (const actor of stopped) this.setActor(actor);
    const root = stopped.find(({ path }) => path.length === 1);
    if (root && timeMs !== undefined) this.#mark(root, "process ended", timeMs);
  }

  /** Begins with an earlier history, whose actors are all stopped. Comes before all other calls. */
  restore({ charts, actors, timeline }: Inspection, endedMs?: number): void {
    for (const chart of charts) this.addChart(chart);
    for (const actor of actors) this.#actors.set(actor.id, actor);
    this.#changes.push(...timeline.slice(-CHANGES_MAX));
    this.#seq = actors.reduce(
      (seq, { since_seq = 0, until_seq = 0 }) => Math.max(seq, since_seq, until_seq),
      this.changedSeq,
    );
    this.stop(this.#actors.keys(), endedMs);
    this.#sweep();
  }

  #mark(root: InspectedActor, event: string, time_ms: number): void {
    const { id: actor, active, value, status, context } = root;
    const before =
      status === "active" ? { from: "", from_active: [] } : { from: value, from_active: active };
    const state = { active, value, status, context };
    this.#push({ time_ms, actor, event, data: null, transitions: [], ...before, ...state });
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
    const oldestSeq = this.#changes[0]?.seq ?? 0;
    const unnamed = [...this.#actors.values()].filter(
      ({ id, status }) => status !== "active" && !named.has(id),
    );
    for (const [index, { id, until_seq = 0 }] of unnamed.reverse().entries()) {
      if (until_seq <= oldestSeq || index >= UNNAMED_MAX) this.#actors.delete(id);
    }
  }
}
