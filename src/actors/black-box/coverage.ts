/** Which of an export's times and topics the log lacks, as its index tells. */
import { TIME_MAX } from "../../formats/recordings/recording.js";
import { earliestOf, latestOf, millisOf } from "../../record/record.js";
import type { IndexedSegment } from "../../storage/history/contents.js";
import { evictedBetween } from "../../storage/history/eviction.js";
import type { HistoryState } from "../../storage/ledger/history-state.js";
import type { Lane } from "../../storage/log/lane.js";
import type { TopicSummary } from "../../storage/log/segment-summary.js";

/**
 * A Record of another topic this near an end of the range shows that the log reaches that end, so a
 * rare topic does not look incomplete. A Record further away may follow another clock.
 */
const NEAR_NS = 60_000_000_000n;

/** Records that the log has without a hole between them. Both times are inclusive. */
export interface AvailableRange {
  readonly start: bigint;
  readonly end: bigint;
  readonly topics: readonly string[];
  readonly origins: readonly string[];
}

/** Why an export lacks some of its range. */
export type Shortfall = "late_start" | "early_end" | "evicted" | "not_running";

export interface Coverage {
  /** The wanted Records, or all Records if the log has no wanted one. */
  readonly available: readonly AvailableRange[];
  readonly shortfalls: readonly Shortfall[];
  /** The topics of which the history has given up a part of the range. */
  readonly evicted: readonly string[];
  /** The times within the range between one run's last Record and the next run's first. */
  readonly pauses: readonly Pick<AvailableRange, "start" | "end">[];
}

export interface Request {
  readonly start?: bigint | undefined;
  readonly end?: bigint | undefined;
  hasTopic(topic: string): boolean;
  hasOrigin(origin: string): boolean;
}

/** Segments of a lane that follow each other. */
interface Stretch {
  readonly lane: Lane;
  readonly start: number;
  end: number;
  readonly entries: TopicSummary[];
}

function stretchesOf(segments: readonly IndexedSegment[]): Stretch[] {
  const stretches: Stretch[] = [];
  for (const { lane, segment, topics } of segments) {
    const last = stretches.at(-1);
    const isNext = last?.lane === lane && last.end === segment.start;
    const stretch: Stretch = isNext ? last : { lane, ...segment, entries: [] };
    if (!isNext) stretches.push(stretch);
    stretch.end = segment.end;
    for (const entry of topics) stretch.entries.push(entry);
  }
  return stretches;
}

function rangeOf(entries: readonly TopicSummary[]): AvailableRange[] {
  const start = earliestOf(entries.map(({ first }) => first));
  const end = latestOf(entries.map(({ last }) => last));
  const namesOf = (key: "topic" | "origin"): string[] =>
    [...new Set(entries.map((entry) => entry[key]))].sort();
  if (start === undefined || end === undefined) return [];
  return [{ start, end, topics: namesOf("topic"), origins: namesOf("origin") }];
}

/** Whether the segment's Records were stamped as they came, unlike those of a recording. */
function isLive({ summary }: IndexedSegment): boolean {
  const { clockMs, monotonicMs = 0 } = summary.moments?.[1] ?? {};
  const isNow = ({ last }: TopicSummary): boolean =>
    Math.abs(millisOf(last) - (clockMs as number) - monotonicMs) < millisOf(NEAR_NS);
  return clockMs !== undefined && summary.topics.some(isNow);
}

function pausesOf(
  segments: readonly IndexedSegment[],
  start: bigint,
  end: bigint,
): Coverage["pauses"] {
  const runs = new Map<string, TopicSummary[]>();
  for (const { summary, topics } of segments.filter(isLive)) {
    const name = `${summary.moments?.[0].boot} ${summary.moments?.[0].startedMs}`;
    const entries = runs.get(name) ?? [];
    for (const entry of topics) if (entry.kept) entries.push(entry);
    runs.set(name, entries);
  }
  const spans = [...runs.values()].flatMap(rangeOf).sort((a, b) => Number(a.start - b.start));
  let reached = spans[0]?.end ?? 0n;
  return spans.slice(1).flatMap((span) => {
    const pause = { start: reached, end: span.start };
    if (span.end > reached) reached = span.end;
    return pause.start < pause.end && pause.start < end && pause.end > start ? [pause] : [];
  });
}

/** `history` should be read after the export, so that what went meanwhile counts as missing. */
export function coverageOf(
  segments: readonly IndexedSegment[],
  history: HistoryState | undefined,
  { start, end, hasTopic, hasOrigin }: Request,
): Coverage {
  const stretches = stretchesOf(segments);
  const isWanted = ({ topic, origin }: TopicSummary): boolean =>
    hasTopic(topic) && hasOrigin(origin);
  const reaches = (entries: readonly TopicSummary[], time: bigint | undefined, side: 1n | -1n) =>
    time === undefined ||
    entries.some((entry) => {
      const [outer, inner] = side < 0n ? [entry.first, entry.last] : [entry.last, entry.first];
      const isNear =
        isWanted(entry) || (hasOrigin(entry.origin) && (inner - time) * side < NEAR_NS);
      return isNear && (outer - time) * side >= 0n;
    });
  const all = stretches.flatMap(({ entries }) => entries);
  const isAny = all.some(isWanted);
  const available = stretches
    .flatMap(({ entries }) => rangeOf(isAny ? entries.filter(isWanted) : entries))
    .sort((left, right) => Number(left.start - right.start));
  // A range without a start begins where each topic's Records do.
  const evicted =
    start === undefined ? [] : evictedBetween(history, start, end ?? TIME_MAX, hasTopic);
  const keptTopics = new Set(all.flatMap(({ topic, kept }) => (kept ? [topic] : [])));
  const isKept = all.some((entry) => entry.kept && isWanted(entry));
  const pauses = isKept && start !== undefined ? pausesOf(segments, start, end ?? TIME_MAX) : [];
  // Of a topic that the history does not keep, only its lane's holes tell what has been freed.
  const isUnkept = (entry: TopicSummary): boolean =>
    isWanted(entry) && !keptTopics.has(entry.topic);
  const lanes = new Set(
    stretches.flatMap(({ lane, entries }) => (entries.some(isUnkept) ? lane : [])),
  );
  const isCovered = (lane: Lane): boolean => {
    const own = stretches.filter((stretch) => stretch.lane === lane);
    // A range that is open at one end goes as far as the log does, so no hole may lie beyond it.
    const candidates = start === undefined && end !== undefined ? own.slice(0, 1) : own;
    return (start !== undefined && end === undefined ? own.slice(-1) : candidates).some(
      (stretch) =>
        (stretch.start === 0 || reaches(stretch.entries, start, -1n)) &&
        (stretch.end >= lane.end || reaches(stretch.entries, end, 1n)),
    );
  };
  const witnesses = stretches.flatMap(({ lane, entries }) =>
    lanes.has(lane) ? entries : entries.filter(({ kept }) => kept && isKept),
  );
  const shortfalls: Shortfall[] = [];
  if (isAny && !reaches(witnesses, start, -1n)) shortfalls.push("late_start");
  if (isAny && !reaches(witnesses, end, 1n)) shortfalls.push("early_end");
  const hasHole = shortfalls.length === 0 && ![...lanes].every(isCovered);
  if (hasHole || evicted.length > 0) shortfalls.push("evicted");
  if (pauses.length > 0) shortfalls.push("not_running");
  return { available, shortfalls, evicted, pauses };
}
