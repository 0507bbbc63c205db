/** The robots' occupancy grids. A grid is kept as it came, and is decoded only to be shown. */
import type { Runtime } from "../../actors/runtime.js";
import { RecordView } from "../../formats/record-view.js";
import { gridOf } from "../../plugins/measurements/files/grid.js";
import { millisOf } from "../../record/record.js";
import { forEachStretch, type RoutedChannel, type RoutedRecord } from "../../record/routed.js";
import { messageOf } from "../../support/errors.js";
import { Mutex } from "../../support/mutex.js";
import type { FloorMap, MapGrid, MapQuery } from "../api.js";
import { cellsOf } from "./cells.js";
import { OdometryFrames } from "./odometry-frames.js";
import { openStored } from "./stored-maps.js";
import {
  isMapTopic,
  isTransformTopic,
  keyOf,
  nearestTo,
  type Placed,
  type Published,
} from "./topics.js";

const GRID_TYPE = /^nav_msgs\/(msg\/)?OccupancyGrid$/;

/** Past either, the grid that was shown longest ago goes. It is read from the disk when it is wanted. */
const GRIDS_MAX = 1024;
const GRID_BYTES_MAX: number = 64 * 1024 * 1024;

/** How many origins' grids the first look at the disk brings. Choosing another robot brings its own. */
const RECALLED_AT_FIRST = 16;

/** Localisation publishes its transform many times in this span. */
const TRANSFORM_SPAN_NS = 3_000_000_000n;

/** A recording can be replayed into a folder that is being shown. */
const FOLDER_RECALL_MS = 30_000;
const RETRY_MS = 5000;

/** SLAM sends its grid every second. A large one is shown for this many times as long as it took. */
const REST_FACTOR = 20;

interface MapDeps {
  readonly dataDir: string;
  readonly storePath: string;
  readonly isLive: boolean;
  readonly runtime: Runtime;
  robots(): Promise<readonly Placed[]>;
}

type Drawing = { readonly grid: MapGrid } | { readonly error: string };

interface KeptGrid extends Published {
  record: RoutedRecord;
  readonly isStored: boolean;
  drawn?: { readonly of: RoutedRecord; readonly drawing: Drawing; readonly untilMs: number };
}

function isGrid({ topic, schema }: RoutedChannel): boolean {
  return isMapTopic(topic) && (!schema || GRID_TYPE.test(schema.name));
}

export class MapView {
  readonly #deps: MapDeps;
  readonly #frames = new OdometryFrames();
  /** The one that was shown last is at the end. */
  readonly #grids = new Map<string, KeptGrid>();
  /** By origin, with `*` for the first look: until when the disk need not be read again. */
  readonly #recalled = new Map<string, number>();
  readonly #kinds = new WeakMap<RoutedChannel, "grid" | "transforms" | "other">();
  readonly #mutex = new Mutex();
  #bytes = 0;
  /** Whether the disk may have grids that are not kept here. */
  #isPartial = false;

  constructor(deps: MapDeps) {
    this.#deps = deps;
  }

  see(records: readonly RoutedRecord[]): void {
    forEachStretch(records, (channel, start, end) => {
      const kind = this.#kindOf(channel);
      if (kind === "grid") this.#keep(records[end - 1] as RoutedRecord, false);
      if (kind !== "transforms") return;
      for (const record of records.slice(start, end)) this.#frames.add(record);
    });
  }

  /** The map of that robot, or else of the first that has one. */
  read({ robot: id, known }: MapQuery): Promise<FloorMap> {
    return this.#mutex.runExclusive(async () => {
      const robots = (await this.#deps.robots()).toSorted((a, b) => (a.id < b.id ? -1 : 1));
      const ids = new Set(robots.map((robot) => robot.id));
      const isRobot = (name: string): boolean => ids.has(name);
      const wanted = id === undefined ? robots : robots.filter((robot) => robot.id === id);
      const recalling = this.#recall();
      // A look at a large log takes a while, and a map that has come live need not wait for it.
      const live = [...this.#grids.values()].filter(({ isStored }) => !isStored);
      if (!wanted.some((robot) => nearestTo(robot, live, isRobot))) await recalling;
      if (id !== undefined && wanted[0] && this.#isPartial) await this.#recall(wanted[0].origin);
      const grids = [...this.#grids.values()];
      const owner = wanted.find((robot) => nearestTo(robot, grids, isRobot));
      const kept = owner && nearestTo(owner, grids, isRobot);
      if (!kept) return { robot: null, topic: null, grid: null, frames: {} };
      const [about, drawing] = [{ robot: owner.id, topic: kept.topic }, await this.#draw(kept)];
      if ("error" in drawing) return { ...about, grid: null, frames: {}, error: drawing.error };
      const { grid } = drawing;
      const frames = robots.flatMap((robot) => {
        const pose = this.#frames.of(robot, grid.frame, isRobot);
        return pose ? [[robot.id, pose] as const] : [];
      });
      const cells = grid.version === known ? undefined : grid.cells;
      return { ...about, grid: { ...grid, cells }, frames: Object.fromEntries(frames) };
    });
  }

  #kindOf(channel: RoutedChannel): "grid" | "transforms" | "other" {
    let kind = this.#kinds.get(channel);
    if (!kind) {
      kind = isGrid(channel) ? "grid" : isTransformTopic(channel.topic) ? "transforms" : "other";
      this.#kinds.set(channel, kind);
    }
    return kind;
  }

  #keep(given: RoutedRecord, isStored: boolean): void {
    const { origin, topic } = given.channel;
    const key = keyOf(given.channel);
    const before = this.#grids.get(key);
    if (isStored && before && (!before.isStored || before.record.time >= given.time)) return;
    // The payload may be a view of a whole chunk.
    const record = { ...given, payload: new Uint8Array(given.payload) };
    this.#bytes += record.payload.length - (before?.record.payload.length ?? 0);
    this.#grids.set(key, Object.assign(before ?? { origin, topic }, { record, isStored }));
    for (const [oldest, grid] of this.#grids) {
      if (this.#bytes <= GRID_BYTES_MAX && this.#grids.size <= GRIDS_MAX) break;
      if (oldest === key) continue;
      this.#grids.delete(oldest);
      this.#recalled.delete(grid.origin);
      this.#bytes -= grid.record.payload.length;
      this.#isPartial = true;
    }
  }

  async #draw(kept: KeptGrid): Promise<Drawing> {
    const { clock } = this.#deps.runtime;
    const { record, drawn, origin, topic } = kept;
    const [key, beganMs] = [keyOf(kept), clock.monotonicMs()];
    if (this.#grids.delete(key)) this.#grids.set(key, kept);
    if (drawn && (drawn.of === record || beganMs < drawn.untilMs)) return drawn.drawing;
    let drawing: Drawing;
    try {
      const { frame, ...grid } = gridOf(new RecordView(record));
      this.#frames.expect(frame);
      const version = `${origin} ${topic} ${record.time} ${record.serial}`;
      const about = { version, frame, time_ms: millisOf(record.time) };
      drawing = { grid: { ...about, ...(await cellsOf(grid)) } };
    } catch (error) {
      drawing = { error: messageOf(error) };
    }
    const untilMs = beganMs + REST_FACTOR * (clock.monotonicMs() - beganMs);
    kept.drawn = { of: record, drawing, untilMs };
    return drawing;
  }

  async #recall(origin?: string): Promise<void> {
    const { runtime, isLive } = this.#deps;
    const [key, nowMs] = [origin ?? "*", runtime.clock.monotonicMs()];
    if (nowMs < (this.#recalled.get(key) ?? Number.NEGATIVE_INFINITY)) return;
    this.#recalled.set(key, isLive ? Number.POSITIVE_INFINITY : nowMs + FOLDER_RECALL_MS);
    // The folder may not have been made yet, and the engine may free a segment under the reader.
    await this.#readStored(origin).catch(() => this.#recalled.set(key, nowMs + RETRY_MS));
  }

  async #readStored(origin: string | undefined): Promise<void> {
    const stored = await openStored(this.#deps, this.#deps.runtime);
    const only = origin === undefined ? undefined : new Set([origin]);
    const count = only ? GRIDS_MAX : RECALLED_AT_FIRST;
    const found = new Map<string, string>();
    for await (const record of stored({ isTopic: isMapTopic, origins: only, count, spanNs: 0n })) {
      if (!isGrid(record.channel)) continue;
      this.#keep(record, true);
      found.set(keyOf(record.channel), record.channel.origin);
    }
    this.#isPartial ||= found.size >= RECALLED_AT_FIRST;
    const [first] = found.keys();
    const shown = this.#grids.get(first ?? "");
    if (!shown) return;
    // Only the grid tells which frame's transforms matter.
    await this.#draw(shown);
    const origins = new Set(found.values());
    const query = { isTopic: isTransformTopic, origins, spanNs: TRANSFORM_SPAN_NS };
    for await (const record of stored({ ...query, count: GRIDS_MAX })) {
      this.#frames.add(record, true);
    }
  }
}
