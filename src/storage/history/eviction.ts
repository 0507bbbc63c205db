/** Which segment the history gives up next, and the record that it keeps of that. */
import { isHistoryLane, type RemovalCause } from "../../record/history.js";
import { plus } from "../../record/ledger.js";
import { matchesTopic } from "../../record/record.js";
import type { HistoryState, Pin } from "../ledger/history-state.js";
import type { Lane } from "../log/lane.js";
import type { Times } from "../log/segment-summary.js";
import type { IndexedSegment } from "./contents.js";

/** The checkpoint has these, so they are few. Past them, the oldest stretches are joined. */
const STRETCHES_MAX = 8;
const TOPICS_MAX = 1024;

/** Stands in `evicted` for the topics past `TOPICS_MAX`. No topic has this name. */
const OTHER_TOPICS = "(others)";

export interface Removal {
  readonly of: IndexedSegment;
  readonly cause: RemovalCause;
}

export function isPinned({ topics }: IndexedSegment, pin: Pin): boolean {
  const [start, end] = [BigInt(pin.start), BigInt(pin.end)];
  return topics.some(({ topic, first, last, slot }) => {
    // An earlier latched message may be the one that is in force.
    const isOfWindow = first <= end && (last >= start || slot !== undefined);
    return isOfWindow && (pin.topics?.some((pattern) => matchesTopic(pattern, topic)) ?? true);
  });
}

/** The topic that takes the most space in any one lane. */
function heaviestOf(
  segments: readonly IndexedSegment[],
): { lane: Lane; topic: string } | undefined {
  const sizes = new Map<Lane, Map<string, number>>();
  let heaviest: { lane: Lane; topic: string; bytes: number } | undefined;
  for (const { lane, topics } of segments) {
    const ofLane = sizes.get(lane) ?? new Map<string, number>();
    sizes.set(lane, ofLane);
    for (const { topic, bytes: own } of topics) {
      const bytes = (ofLane.get(topic) ?? 0) + own;
      ofLane.set(topic, bytes);
      if (bytes > (heaviest?.bytes ?? -1)) heaviest = { lane, topic, bytes };
    }
  }
  return heaviest;
}

/** The heaviest topic gives up its oldest segment, with whatever shares it. */
export function nextToGo(segments: readonly IndexedSegment[]): IndexedSegment | undefined {
  const heaviest = heaviestOf(segments);
  if (!heaviest) return undefined;
  const isIt = ({ topic }: { topic: string }): boolean => topic === heaviest.topic;
  const candidates = [
    // A lane of the history goes in order, so that its other topics get no hole.
    segments.find(
      ({ lane, topics }) => lane === heaviest.lane && (isHistoryLane(lane.id) || topics.some(isIt)),
    ) as IndexedSegment,
    // The topic has had another rate, and so another lane.
    ...segments.filter(({ topics }) => topics.every(isIt)),
  ];
  return candidates.reduce((one, other) =>
    other.summary.agesMs[0] < one.summary.agesMs[0] ? other : one,
  );
}

/** Joins the stretches between which the history has nothing of the topic. */
function joined(stretches: readonly Times[], remaining: readonly bigint[]): [string, string][] {
  const result: Times[] = [];
  const sorted = stretches.toSorted((left, right) => Number(left.first - right.first));
  for (const [index, next] of sorted.entries()) {
    const open = result.at(-1);
    const isApart = open && remaining.some((time) => time > open.last && time < next.first);
    if (!open || (isApart && sorted.length - index < STRETCHES_MAX)) result.push({ ...next });
    else if (next.last > open.last) open.last = next.last;
  }
  return result.map(({ first, last }) => [String(first), String(last)]);
}

/** A deletion is not synced, so a power cut can bring back the segments of several removals. */
const COUNTED_KEPT = 32;

function stretchesOf(stored: HistoryState["evicted"][string] = []): Times[] {
  return stored.map(([first, last]) => ({ first: BigInt(first), last: BigInt(last) }));
}

/** The state once these segments have gone, of `all` that the log has. */
export function afterRemovals(
  state: HistoryState,
  removals: readonly Removal[],
  all: readonly IndexedSegment[],
): HistoryState {
  const nameOf = ({ lane, segment }: IndexedSegment): string => `${lane.id}/${segment.start}`;
  const evicted = new Map(Object.entries(state.evicted));
  const added = new Map<string, Times[]>();
  let { removed } = state;
  for (const { of, cause } of removals) {
    if (state.counted.includes(nameOf(of))) continue;
    for (const { topic, kept, records, first, last } of of.topics) {
      if (!kept) continue;
      const name = evicted.has(topic) || evicted.size < TOPICS_MAX ? topic : OTHER_TOPICS;
      evicted.set(name, evicted.get(name) ?? []);
      if (!added.get(name)?.push({ first, last })) added.set(name, [{ first, last }]);
      removed = plus(removed, { [cause]: records });
    }
  }
  const gone = new Set(removals.map(({ of }) => of));
  const remaining = new Map([...added.keys()].map((topic): [string, bigint[]] => [topic, []]));
  for (const { topics } of all.filter((one) => !gone.has(one))) {
    for (const { topic, kept, first, last } of topics) {
      if (kept) remaining.get(topic)?.push(first, last);
    }
  }
  for (const [topic, stretches] of added) {
    const known = stretchesOf(evicted.get(topic));
    evicted.set(topic, joined([...known, ...stretches], remaining.get(topic) ?? []));
  }
  const present = new Set(all.map(nameOf));
  const earlier = state.counted.filter(
    (name, index) => present.has(name) || index >= state.counted.length - COUNTED_KEPT,
  );
  const counted = [...new Set([...earlier, ...removals.map(({ of }) => nameOf(of))])];
  return { ...state, removed, evicted: Object.fromEntries(evicted), counted };
}

/** The wanted topics of which the history has given up Records between the two times. */
export function evictedBetween(
  state: HistoryState | undefined,
  start: bigint,
  end: bigint,
  isWanted: (topic: string) => boolean,
): string[] {
  const evicted = Object.entries(state?.evicted ?? {}).filter(([topic, stored]) => {
    const overlaps = stretchesOf(stored).some(({ first, last }) => first <= end && last >= start);
    return overlaps && (topic === OTHER_TOPICS || isWanted(topic));
  });
  return evicted.map(([topic]) => topic).sort();
}
