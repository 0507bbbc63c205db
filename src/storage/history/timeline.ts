/** When the history has each topic, as its index tells. A pause within one segment does not show. */
import {
  type HistoryTimeline,
  type SpanMs,
  TIMELINE_SPANS_MAX,
  TIMELINE_TOPICS_MAX,
  type TimelineTopic,
} from "../../record/history.js";
import { millisOf } from "../../record/record.js";
import type { TopicSummary } from "../log/segment-summary.js";
import type { LogContents } from "./contents.js";

/** A pause is a gap above this, and above so many of the topic's usual intervals. */
const GAP_MS_MIN = 1000;
const GAP_INTERVALS_MIN = 5;

function sumOf<Item>(items: readonly Item[], amountOf: (item: Item) => number): number {
  return items.reduce((sum, item) => sum + amountOf(item), 0);
}

/** Keeps the longest gaps. */
function spansOf(entries: readonly TopicSummary[]): SpanMs[] {
  const parts = entries
    .map(({ first, last }): SpanMs => [Math.floor(millisOf(first)), Math.ceil(millisOf(last))])
    .sort(([a], [b]) => a - b);
  const intervals = sumOf(entries, ({ records }) => records - 1);
  const intervalMs = sumOf(parts, ([from, to]) => to - from) / Math.max(1, intervals);
  const gapMsMin = Math.max(GAP_MS_MIN, GAP_INTERVALS_MIN * intervalMs);
  const startMs = parts[0]?.[0] ?? 0;
  const gaps: SpanMs[] = [];
  let reachedMs = startMs;
  for (const [from, to] of parts) {
    if (from - reachedMs > gapMsMin) gaps.push([reachedMs, from]);
    reachedMs = Math.max(reachedMs, to);
  }
  const kept = gaps
    .sort((a, b) => b[1] - b[0] - (a[1] - a[0]))
    .slice(0, TIMELINE_SPANS_MAX - 1)
    .sort(([a], [b]) => a - b);
  return [startMs, ...kept.map(([, to]) => to)].map((from, index) => [
    from,
    kept[index]?.[0] ?? reachedMs,
  ]);
}

export function timelineOf(
  { segments }: Pick<LogContents, "segments">,
  isWanted: (entry: TopicSummary) => boolean,
): HistoryTimeline {
  const byTopic = new Map<string, TopicSummary[]>();
  for (const entry of segments.flatMap(({ topics }) => topics)) {
    if (!entry.kept || !isWanted(entry)) continue;
    if (!byTopic.get(entry.topic)?.push(entry)) byTopic.set(entry.topic, [entry]);
  }
  const all = [...byTopic].map(
    ([topic, entries]): TimelineTopic => ({
      topic,
      records: sumOf(entries, ({ records }) => records),
      bytes: Math.round(sumOf(entries, ({ bytes }) => bytes)),
      spans: spansOf(entries),
    }),
  );
  const topics = all.sort((a, b) => b.records - a.records).slice(0, TIMELINE_TOPICS_MAX);
  return {
    topics: topics.sort((a, b) => (a.topic < b.topic ? -1 : 1)),
    unlisted: all.length - topics.length,
  };
}
