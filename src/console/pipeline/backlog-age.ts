import type { Runtime } from "../../actors/runtime.js";
import type { Status } from "../../record/ledger.js";
import { readWaits } from "../../storage/ledger/backlog-age.js";
import { Recent } from "../recent.js";

/** Reading the folder costs a read of each segment. */
const FOLDER_KEEP_MS = 15_000;

/** Past this many marks every other one goes, so an old backlog's age is known less finely. */
const MARKS_MAX = 512;

/** Marks further apart than this, as between two scrapes, say too little of what came between. */
const GAP_MS_MAX = 5000;

/**
 * How long each Destination's oldest pending Record has waited. While the Ledger is watched, that
 * follows from when `routed` passed the Record; only an older backlog is looked up in the log.
 */
export class BacklogAges {
  readonly #runtime: Runtime;
  readonly #onDisk: Recent<Map<string, number>>;
  readonly #marks = new Map<string, { readonly atMs: number; readonly routed: number }[]>();
  #lastMs = 0;

  constructor(dir: string, runtime: Runtime) {
    this.#runtime = runtime;
    this.#onDisk = new Recent(runtime.clock, FOLDER_KEEP_MS, () => readWaits(dir, runtime));
  }

  /** In milliseconds, for those that have a backlog. */
  async of({ destinations }: Status): Promise<Map<string, number>> {
    const nowMs = this.#runtime.clock.monotonicMs();
    if (nowMs - this.#lastMs > GAP_MS_MAX) this.#marks.clear();
    this.#lastMs = nowMs;
    const ages = new Map<string, number>();
    for (const [id, { routed, pending }] of Object.entries(destinations)) {
      const watchedMs = this.#mark(id, nowMs, routed, routed - pending);
      if (pending === 0) continue;
      // The engine may free a segment under the reader; the next look is soon enough.
      const sinceMs = watchedMs ?? (await this.#onDisk.get().catch(() => undefined))?.get(id);
      if (sinceMs !== undefined) ages.set(id, Math.max(0, Math.round(nowMs - sinceMs)));
    }
    return ages;
  }

  /** When the first Record past `done` was seen, unless it was there before the first mark. */
  #mark(id: string, atMs: number, routed: number, done: number): number | undefined {
    let marks = this.#marks.get(id) ?? [];
    if (marks.at(-1)?.routed !== routed) marks.push({ atMs, routed });
    while ((marks[1]?.routed ?? Number.POSITIVE_INFINITY) <= done) marks.shift();
    if (marks.length > MARKS_MAX) marks = marks.filter((_, index) => index % 2 || index === 0);
    this.#marks.set(id, marks);
    return (marks[0]?.routed ?? 0) <= done ? marks[1]?.atMs : undefined;
  }
}
