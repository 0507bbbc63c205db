/** What the page knows, and how each event changes it. Nothing is changed in place. */
import { isChange } from "../../record/trace.js";
import type {
  About,
  AlertList,
  FleetUpdate,
  Inspection,
  InspectorUpdate,
  Pipeline,
  Robot,
  TailRecord,
  TailUpdate,
  TimelineEntry,
  TopicList,
} from "../api.js";
import type { ServerEvent } from "./events.js";

const TAIL_MAX = 200;

export interface Tail {
  /** Newest first, each with a key of its own: a Record can come twice. */
  readonly records: readonly (TailRecord & { readonly key: number })[];
  readonly skipped: number;
}

export interface Known {
  readonly about?: About;
  readonly fleet?: FleetUpdate;
  readonly alerts?: AlertList;
  readonly pipeline?: Pipeline;
  readonly topics?: TopicList;
  readonly tail?: Tail | undefined;
  readonly inspector?: Inspection;
  /** The server's clock less the browser's. A robot's clock is often wrong. */
  readonly skewMs: number;
  /** Why a stream cannot be read, by its name. */
  readonly faults: Readonly<Record<string, string | undefined>>;
}

export const NOTHING_KNOWN: Known = { skewMs: 0, faults: {} };

function byId<Item extends { id: string }>(...lists: (readonly Item[])[]): Map<string, Item> {
  return new Map(lists.flat().map((item) => [item.id, item]));
}

function mergeFleet(last: FleetUpdate | undefined, update: FleetUpdate): FleetUpdate {
  if (update.reset || !last) return update;
  const robots = byId<Robot>(last.robots);
  for (const robot of update.robots) {
    const trail = [...(robots.get(robot.id)?.trail ?? []), ...robot.trail];
    const excess = Math.max(0, trail.length - update.trail_points);
    robots.set(robot.id, { ...robot, trail: trail.slice(excess) });
  }
  return { ...update, robots: [...robots.values()] };
}

/** Events that change no state get a quarter, so that heartbeats push no change out. */
function bounded(timeline: readonly TimelineEntry[], max: number): TimelineEntry[] {
  const room = { same: max / 4, changed: max - max / 4 };
  return timeline
    .toReversed()
    .filter((entry) => room[isChange(entry) ? "changed" : "same"]-- > 0)
    .reverse();
}

function mergeInspection(last: Inspection | undefined, update: InspectorUpdate): Inspection {
  if (update.reset || !last) return update;
  const actors = byId(last.actors, update.actors);
  for (const id of update.removed) actors.delete(id);
  return {
    charts: [...byId(last.charts, update.charts).values()],
    actors: [...actors.values()],
    timeline: bounded([...last.timeline, ...update.timeline], update.timeline_max),
  };
}

function mergeTail(last: Tail | undefined, update: TailUpdate): Tail {
  const next = (last?.records[0]?.key ?? 0) + 1;
  const fresh = update.records.map((record, index) => ({ ...record, key: next + index }));
  return {
    records: [...fresh.reverse(), ...(last?.records ?? [])].slice(0, TAIL_MAX),
    skipped: (last?.skipped ?? 0) + update.skipped,
  };
}

export function apply(before: Known, { name, data }: ServerEvent): Known {
  const known = { ...before, faults: { ...before.faults, [name]: undefined } };
  switch (name) {
    case "about":
      // It opens each connection, and the tail then starts again.
      return { ...known, about: data, tail: undefined, faults: {} };
    case "fault":
      return { ...known, faults: { ...known.faults, [data.stream]: data.error } };
    case "fleet":
      return { ...known, fleet: mergeFleet(known.fleet, data), skewMs: data.now_ms - Date.now() };
    case "pipeline":
      return { ...known, pipeline: data, skewMs: data.now_ms - Date.now() };
    case "inspector":
      return { ...known, inspector: mergeInspection(known.inspector, data) };
    case "tail":
      return { ...known, tail: mergeTail(known.tail, data) };
    default:
      return { ...known, [name]: data };
  }
}
