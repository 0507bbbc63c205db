import type { BridgeStages } from "../../actors/bridge/stage-kinds.js";
import type { Runtime } from "../../actors/runtime.js";
import type { Config } from "../../config/model.js";
import { ONLINE_MS, type Robot as RobotRow } from "../../record/alert.js";
import type { Health } from "../../record/health.js";
import { millisOf } from "../../record/record.js";
import type { RoutedRecord } from "../../record/routed.js";
import type { FleetStore } from "../../storage/alerts/types.js";
import type { Mask } from "../../support/redact.js";
import type { FleetUpdate, HealthSummary, Robot } from "../api.js";
import { StoreSampler } from "../data/store-sampler.js";
import type { Placed } from "../map/topics.js";
import { colorOf } from "./color.js";
import { owners } from "./owners.js";
import { PolledRows } from "./polled-rows.js";
import { RobotTracks, type Track, trailPointsFor } from "./tracks.js";

export interface FleetDeps {
  /** Undefined for a data folder that is shown without its configuration. */
  readonly config?: Config;
  readonly store: FleetStore;
  readonly storePath: string;
  readonly runtime: Runtime;
  readonly mask: Mask;
  /** Absent for a data folder, and undefined while the engine starts. */
  stages?(): BridgeStages | undefined;
}

/** What the fleet store has of one robot. */
interface StoredRobot extends RobotRow {
  readonly health: Health | undefined;
  readonly isSilenced: boolean;
}

/** Dead letters are kept, so they are not lost. */
export function lostOf(losses: Health["losses"]): number {
  const lost = Object.entries(losses).filter(([cause]) => !cause.startsWith("dead."));
  return lost.reduce((sum, [, count]) => sum + count, 0);
}

export function summaryOf({ version, backlog, losses, disk_free_bytes }: Health): HealthSummary {
  return { version, backlog: backlog.records, lost: lostOf(losses), disk_free_bytes };
}

async function storedRobots(store: FleetStore): Promise<StoredRobot[]> {
  const reports = new Map((await store.health()).map((health) => [health.robot_id, health]));
  const silenced = new Set((await store.silences()).map(({ robot_id }) => robot_id));
  return (await store.robots()).map((row) => ({
    ...row,
    health: reports.get(row.robot_id),
    isSilenced: silenced.has(row.robot_id),
  }));
}

/** What one client has been sent about a robot. */
interface Told {
  readonly summary: string;
  readonly track: Track | undefined;
  readonly trailCount: number;
}

/** The fleet store's robots, with their poses from live Records or from the SQLite store. */
export class RobotsView {
  readonly #deps: FleetDeps;
  readonly #rows: PolledRows<StoredRobot>;
  readonly #live: RobotTracks;
  readonly #stored: RobotTracks;
  readonly #listed: ReadonlyMap<string, { readonly model?: string; readonly color?: string }>;
  #registered: ReadonlyMap<string, StoredRobot> = new Map();
  #recalled: Promise<unknown> | undefined;

  constructor(deps: FleetDeps) {
    this.#deps = deps;
    this.#rows = new PolledRows(deps.runtime.clock, deps.mask, () => storedRobots(deps.store));
    this.#listed = new Map(deps.config?.ruleEngine?.robots.map((robot) => [robot.id, robot]));
    const ownerOf = owners(deps, (id) => this.#registered.has(id));
    this.#live = new RobotTracks(ownerOf);
    this.#stored = new RobotTracks(ownerOf);
  }

  get size(): number {
    return Math.max(this.#registered.size, this.#live.byRobot.size);
  }

  /** Returns whether the Record is odometry that names another robot than its sender. */
  onRecord(record: RoutedRecord, nowMs: number): boolean {
    return this.#live.onRecord(record, nowMs);
  }

  async trackOf(robot: string): Promise<Track | undefined> {
    await this.#refresh();
    return this.#trackOf(robot);
  }

  /** By id, as they were last read. */
  async registered(): Promise<ReadonlyMap<string, StoredRobot>> {
    await this.#refresh();
    return this.#registered;
  }

  /** Where each robot's odometry is published. One that sends none is known by its own name. */
  async placed(): Promise<Placed[]> {
    await this.#refresh();
    const known = [this.#registered, this.#live.byRobot, this.#stored.byRobot];
    return [...new Set(known.flatMap((robots) => [...robots.keys()]))].map((id) => {
      const { origin = id, topic = "/", frame = "" } = this.#trackOf(id) ?? {};
      return { id, origin, topic, frame };
    });
  }

  /** The first call gives every robot, and each later one those that have changed. */
  follow(): () => Promise<FleetUpdate> {
    const told = new Map<string, Told>();
    let isFirst = true;
    return async () => {
      const error = await this.#refresh();
      const now_ms = Math.round(millisOf(this.#deps.runtime.clock.wallNs()));
      const known = [this.#listed, this.#registered, this.#live.byRobot, this.#stored.byRobot];
      const ids = new Set(known.flatMap((robots) => [...robots.keys()]));
      // A different track does not continue the trail that the client has.
      const isReplaced = ([id, { track }]: [string, Told]): boolean =>
        track !== undefined && track !== this.#trackOf(id);
      const reset = isFirst || [...told].some(isReplaced);
      if (reset) told.clear();
      isFirst = false;
      const robots = [...ids].flatMap((id): Robot[] => {
        const [track, before] = [this.#trackOf(id), told.get(id)];
        const robot = this.#robot(id, now_ms);
        const summary = JSON.stringify(robot);
        const { trail = [], trailCount = 0 } = track ?? {};
        told.set(id, { summary, track, trailCount });
        const added = trailCount - (before?.trailCount ?? 0);
        if (summary === before?.summary && added === 0) return [];
        return [{ ...robot, trail: trail.slice(Math.max(0, trail.length - added)) }];
      });
      return { reset, now_ms, trail_points: trailPointsFor(ids.size), robots, error };
    };
  }

  /** Resolves to the error, if the robots cannot be read. */
  async #refresh(): Promise<string | undefined> {
    const { rows, error } = await this.#rows.get();
    this.#registered = new Map(rows.map((row) => [row.robot_id, row]));
    const { storePath, runtime } = this.#deps;
    this.#recalled ??= StoreSampler.use(storePath, runtime.clock, (store) =>
      this.#stored.recall(store, rows.length),
    ).catch(() => {
      // The map shows no stored trails until the store can be read.
      this.#recalled = undefined;
    });
    await this.#recalled;
    return error;
  }

  #trackOf(id: string): Track | undefined {
    return this.#live.byRobot.get(id) ?? this.#stored.byRobot.get(id);
  }

  #robot(id: string, nowMs: number): Omit<Robot, "trail"> {
    const [row, track, listed] = [
      this.#registered.get(id),
      this.#trackOf(id),
      this.#listed.get(id),
    ];
    const beatMs = row?.last_seen ? Date.parse(row.last_seen) : Number.NEGATIVE_INFINITY;
    const seenMs = Math.max(beatMs, Math.min(track?.timeMs ?? beatMs, track?.heardMs ?? beatMs));
    // A process that only detects, or has other partitions, knows a robot by its heartbeat.
    const { pos_x: x = null, pos_y: y = null, speed = null } = row ?? {};
    const isBeatNewer = beatMs > (track?.heardMs ?? Number.NEGATIVE_INFINITY) + ONLINE_MS;
    const motion = { heading: 0, has_heading: false, speed: speed ?? 0 } as const;
    const beat = x === null || y === null ? null : { x, y, ...motion };
    return {
      id,
      model: listed?.model ?? row?.model ?? null,
      color: colorOf(id, listed?.color),
      online: nowMs - seenMs < ONLINE_MS,
      last_seen_ms: Number.isFinite(seenMs) ? Math.round(seenMs) : null,
      pose: (isBeatNewer ? beat : undefined) ?? track?.pose ?? beat,
      ...(row?.health && { health: summaryOf(row.health) }),
      ...(row?.isSilenced && { silenced: true }),
    };
  }
}
