/** What the log has of each topic, from its index and in real time. */
import type { HistoryContents, HistoryTopic } from "../../record/history.js";
import { earliestOf, latestOf } from "../../record/record.js";
import type { RoutedRecord } from "../../record/routed.js";
import type { DataFolder } from "../data-folder.js";
import type { Lane, Segment } from "../log/lane.js";
import { laneRanges } from "../log/range.js";
import { ClockSteps } from "../log/real-time.js";
import { type SegmentSummary, slotNumberOf, type TopicSummary } from "../log/segment-summary.js";

export interface IndexedSegment {
  readonly lane: Lane;
  readonly segment: Segment;
  readonly summary: SegmentSummary;
  /** With their real times. */
  readonly topics: readonly TopicSummary[];
}

/** The log at one moment. */
export class LogContents {
  /** By lane, and then in order. */
  readonly segments: readonly IndexedSegment[];
  readonly steps: ClockSteps;
  readonly #folder: DataFolder;

  /** Leaves out the segments of which the index knows nothing. */
  constructor(folder: DataFolder) {
    const { ledger, index } = folder;
    const known = ledger.lanes.flatMap((lane) =>
      lane.segments.flatMap((segment) => {
        const summary = index.of(segment);
        return summary ? [{ lane, segment, summary }] : [];
      }),
    );
    const moments = known.flatMap(({ summary }) => summary.moments ?? []);
    this.#folder = folder;
    this.steps = new ClockSteps([...moments, ledger.moment ?? folder.moment(), folder.moment()]);
    this.segments = known.map((one) => {
      const realTime = this.steps.of(one.summary);
      const topics = one.summary.topics.map((entry) => {
        const [first, last] = [realTime(entry.first), realTime(entry.last)];
        return first <= last ? { ...entry, first, last } : { ...entry, first: last, last: first };
      });
      return { ...one, topics };
    });
  }

  /** Reads first what the index lacks. */
  static async read(folder: DataFolder): Promise<LogContents> {
    const segments = folder.ledger.lanes.flatMap((lane) => lane.segments);
    for (const segment of segments) await folder.index.complete(segment);
    return new LogContents(folder);
  }

  /** The segments that have not been freed since. */
  stillThere(): IndexedSegment[] {
    return this.segments.filter(({ segment }) => this.#folder.platform.disk.stat(segment.path));
  }

  history(): HistoryContents {
    const byTopic = new Map<string, TopicSummary[]>();
    for (const entry of this.segments.flatMap(({ topics }) => topics)) {
      if (!entry.kept) continue;
      if (!byTopic.get(entry.topic)?.push(entry)) byTopic.set(entry.topic, [entry]);
    }
    const topics = [...byTopic.keys()].sort().map((topic): HistoryTopic => {
      const entries = byTopic.get(topic) as TopicSummary[];
      const sumOf = (name: "records" | "bytes" | "payloadBytes"): number =>
        Math.round(entries.reduce((sum, entry) => sum + entry[name], 0));
      const newest = entries.reduce((one, other) => (other.last > one.last ? other : one));
      return {
        topic,
        type: newest.type,
        first_time: earliestOf(entries.map(({ first }) => first)) as bigint,
        last_time: newest.last,
        records: sumOf("records"),
        bytes: sumOf("bytes"),
        payload_bytes: sumOf("payloadBytes"),
      };
    });
    return {
      ...(this.#folder.historyStatus() ?? { bytes: 0, removed: {} }),
      records: topics.reduce((sum, { records }) => sum + records, 0),
      first_time: earliestOf(topics.map((topic) => topic.first_time)),
      last_time: latestOf(topics.map((topic) => topic.last_time)),
      topics,
    };
  }

  /** The history's last message of each latched slot up to that time, oldest first. */
  async latchedAt(
    time: bigint,
    isWanted: (names: TopicSummary) => boolean,
    among: readonly IndexedSegment[] = this.segments,
  ): Promise<RoutedRecord[]> {
    const slots = new Map<string, { within: IndexedSegment; entry: TopicSummary }>();
    for (const within of among) {
      for (const entry of within.topics) {
        if (entry.slot === undefined || entry.first > time || !isWanted(entry)) continue;
        const key = JSON.stringify([entry.origin, entry.topic, entry.slot]);
        if ((slots.get(key)?.entry.first ?? entry.first) <= entry.first) {
          slots.set(key, { within, entry });
        }
      }
    }
    const records: RoutedRecord[] = [];
    for (const { within, entry } of slots.values()) {
      records.push(...(await this.#lastOf(within, entry, time)));
    }
    return records.sort((left, right) => Number(left.time - right.time));
  }

  async #lastOf(
    { lane, segment }: IndexedSegment,
    entry: TopicSummary,
    time: bigint,
  ): Promise<RoutedRecord[]> {
    const { topic, origin, slot, first, last } = entry;
    const range = {
      // The entry of the slots that found no room has messages that replace none of the others.
      start: last <= time && slot !== 0 ? last : first,
      end: last <= time ? last : time,
      isWanted: (names: Pick<TopicSummary, "topic" | "origin">) =>
        names.topic === topic && names.origin === origin,
      known: { index: this.#folder.index, lanes: [{ id: lane.id, segments: [segment] }] },
      steps: this.steps,
    };
    const found = new Map<number, RoutedRecord>();
    const [reading] = await laneRanges(this.#folder.files, range);
    for await (const records of reading?.blocks() ?? []) {
      for (const record of records) {
        const own = slotNumberOf(record);
        if (slot === 0 || own === slot) found.set(own, record);
      }
    }
    return [...found.values()];
  }
}
