import { join } from "node:path";
import { type Codec, codecFor } from "../../../formats/payload.js";
import { millisOf } from "../../../record/record.js";
import type { RoutedRecord } from "../../../record/routed.js";
import { systemDisk, unlessMissing } from "../../../storage/disk.js";
import type { LogMark } from "../../../storage/ledger/holds.js";
import { Lane } from "../../../storage/log/lane.js";
import { LogIndex } from "../../../storage/log/log-index.js";
import { type LogFiles, laneRanges, logFilesIn, type Range } from "../../../storage/log/range.js";
import { ClockSteps } from "../../../storage/log/real-time.js";
import type { SegmentSummary, TopicSummary } from "../../../storage/log/segment-summary.js";
import { systemClock } from "../../../support/clock.js";
import { BadRecordError } from "../../../support/errors.js";
import { Mutex } from "../../../support/mutex.js";
import { numberAt, robotIdOf } from "../fields.js";
import { WHOLE_TIME } from "../points.js";
import { DECODED_BYTES_MAX, dataOf, type Sample, sampleOf } from "../sample.js";
import {
  type Latest,
  nanosOfRange,
  type Reading,
  type RecordStore,
  type Scan,
  type TopicPart,
  type Visit,
} from "./store.js";

/** The engine adds to the index's file, which spares reading the segments for it. */
const RELOAD_MS = 30_000;

/** What the index lacks of a lane is read at once if it is this little, or may have the topic. */
const UNINDEXED_BYTES_MAX: number = 1024 * 1024;

/** The index lists no `robot_id`, so those of the topic's last minutes are read. */
const ROBOT_IDS_MS = 600_000;

/** A segment's Records of one topic and origin, with their real times. */
interface Entry extends Pick<TopicSummary, "topic" | "origin" | "first" | "last" | "records"> {
  readonly lane: string;
  readonly start: number;
  readonly summary: SegmentSummary;
}

interface LogState extends Required<Pick<Range, "known" | "steps">> {
  /** The end of each lane's last whole block. */
  readonly mark: LogMark;
  readonly entries: readonly Entry[];
}

function robotOf(record: RoutedRecord): string {
  return robotIdOf(dataOf(sampleOf(record, DECODED_BYTES_MAX))) ?? record.channel.origin;
}

function readerOf(codec: Codec, fields: readonly string[]): (payload: Uint8Array) => unknown[] {
  if (codec.typeAt) return codec.select(fields.map((field) => field.split(".")));
  return (payload) => {
    const data = codec.decode(payload);
    return fields.map((field) => numberAt(data, field));
  };
}

function newestFirst(a: bigint, b: bigint): number {
  return Number(b - a);
}

/** The history in the log, from its files alone. An engine may be writing to them. */
export class HistoryRecords implements RecordStore<LogMark> {
  readonly #files: LogFiles;
  readonly #isExpected: boolean;
  readonly #looks = new Mutex();
  #loaded: { readonly index: LogIndex; readonly atMs: number } | undefined;
  /** The look that gave the last mark. The scans that follow a mark need nothing newer. */
  #marked: { readonly topic: string; readonly log: LogState } | undefined;
  /** By topic, for as long as its last time is the same. */
  #lasts = new Map<string, Sample>();

  /** Unless a history is expected, only what the index's file lists is taken for one. */
  constructor(dataDir: string, isExpected: boolean) {
    this.#files = logFilesIn(systemDisk, dataDir);
    this.#isExpected = isExpected;
  }

  async mark(topic: string): Promise<LogMark | undefined> {
    const log = await this.#look(topic);
    this.#marked = { topic, log };
    return log.entries.length > 0 ? log.mark : undefined;
  }

  async scan(
    scan: Scan,
    { range, since = {}, signal }: Reading<LogMark>,
    visit: Visit,
  ): Promise<void> {
    const marked = this.#marked?.topic === scan.topic ? this.#marked.log : undefined;
    const log = marked ?? (await this.#look(scan.topic));
    const to = Object.fromEntries(log.entries.map(({ lane }) => [lane, log.mark[lane] ?? 0]));
    const readers = new Map<Codec, (payload: Uint8Array) => unknown[]>();
    for await (const records of this.#read(log, scan, nanosOfRange(range), { from: since, to })) {
      signal.throwIfAborted();
      for (const record of records) {
        try {
          const codec = codecFor(record.channel);
          const read = readers.get(codec) ?? readerOf(codec, scan.fields);
          readers.set(codec, read);
          const origin = scan.byOrigin && scan.byRobotId ? robotOf(record) : record.channel.origin;
          visit(millisOf(record.time), read(record.payload), origin);
        } catch (error) {
          if (!(error instanceof BadRecordError)) throw error;
        }
      }
    }
  }

  async latest(part: TopicPart, latest: Latest): Promise<Sample[]> {
    return this.#latest(await this.#look(part.topic), part, latest);
  }

  async topics(isWanted: (topic: string) => boolean): Promise<Sample[]> {
    const log = await this.#look();
    const newest = log.entries
      .filter(({ topic }) => isWanted(topic))
      .sort((a, b) => newestFirst(b.last, a.last));
    const lasts = new Map<string, Sample>();
    for (const [topic, entry] of new Map(newest.map((entry) => [entry.topic, entry]))) {
      const known = this.#lasts.get(topic);
      const latest = { toMs: WHOLE_TIME[1], count: 1, bytesMax: DECODED_BYTES_MAX };
      const [last] =
        known?.timeMs === millisOf(entry.last)
          ? [known]
          : await this.#latest({ ...log, entries: [entry] }, { topic }, latest);
      if (last) lasts.set(topic, last);
    }
    this.#lasts = lasts;
    return [...lasts.values()];
  }

  async *origins(part: TopicPart): AsyncGenerator<string[]> {
    const log = await this.#look(part.topic);
    const [last] = log.entries.map((entry) => entry.last).sort(newestFirst);
    if (!part.byRobotId || last === undefined) return yield log.entries.map(({ origin }) => origin);
    const range = nanosOfRange([millisOf(last) - ROBOT_IDS_MS, millisOf(last)]);
    for await (const records of this.#read(log, part, range, { from: {}, to: log.mark })) {
      yield records.map(robotOf);
    }
  }

  /** Reads the index's stretches from the newest back, until no other can have a newer Record. */
  async #latest(
    log: LogState,
    part: TopicPart,
    { toMs, count, bytesMax }: Latest,
  ): Promise<Sample[]> {
    const [earliest, end] = nanosOfRange([WHOLE_TIME[0], toMs]);
    const own = log.entries.filter(
      ({ origin, first }) => first <= end && (part.byRobotId || (part.origin ?? origin) === origin),
    );
    const bySegment = new Map(
      own.sort((a, b) => newestFirst(b.last, a.last)).map((entry) => [entry.summary, entry]),
    );
    const stretches = [...bySegment.values()].flatMap((entry) => {
      const [realTime, all] = [log.steps.of(entry.summary), entry.summary.stretches];
      return all.flatMap((stretch, at) => {
        const last = [end, entry.last, realTime(stretch.last)].sort(newestFirst)[2] as bigint;
        const [from, to] = [all[at - 1]?.end ?? entry.start, stretch.end];
        const part = { from: { [entry.lane]: from }, to: { [entry.lane]: to } };
        return realTime(stretch.first) <= last ? [{ entry, part, last }] : [];
      });
    });
    let found: Sample[] = [];
    for (const { entry, part: where, last } of stretches.sort((a, b) =>
      newestFirst(a.last, b.last),
    )) {
      if ((found[count - 1]?.timeMs ?? Number.NEGATIVE_INFINITY) >= millisOf(last)) break;
      // Most often the topic's usual rate says where its last Records are, and few blocks are read.
      const likely =
        last - ((entry.last - entry.first) * BigInt(2 * count - 2)) / BigInt(entry.records);
      for (const range of [
        [likely, last],
        [earliest, likely - 1n],
      ] as const) {
        for await (const records of this.#read(log, part, range, where)) {
          const newest = records
            .sort((a, b) => newestFirst(b.time, a.time))
            .slice(-count)
            .reverse();
          const samples = newest.map((record) => sampleOf(record, bytesMax));
          found = [...samples, ...found].sort((a, b) => b.timeMs - a.timeMs).slice(0, count);
        }
        if ((found[count - 1]?.timeMs ?? Number.NEGATIVE_INFINITY) >= millisOf(range[0])) break;
      }
    }
    return found;
  }

  async *#read(
    { known, steps }: LogState,
    { topic, origin, byRobotId }: TopicPart,
    [start, end]: readonly [bigint, bigint],
    part: Range["part"],
  ): AsyncGenerator<RoutedRecord[]> {
    const isAnyOrigin = byRobotId || origin === undefined;
    const isWanted: Range["isWanted"] = (names) =>
      (isAnyOrigin || names.origin === origin) && names.topic === topic;
    const isOwn = (record: RoutedRecord): boolean =>
      (origin ?? record.channel.origin) === record.channel.origin || robotOf(record) === origin;
    for (const lane of await laneRanges(this.#files, {
      start,
      end,
      part,
      known,
      steps,
      isWanted,
    })) {
      for await (const records of lane.blocks())
        yield records.filter((record) => record.channel.kept && isOwn(record));
    }
  }

  /** The log as it is now, with the entries of one topic or of all. */
  #look(topic?: string): Promise<LogState> {
    return this.#looks.runExclusive(async () => {
      const { disk, dir, blocks } = this.#files;
      const atMs = systemClock.monotonicMs();
      const earlier = this.#loaded;
      const kept = earlier && atMs < earlier.atMs + RELOAD_MS ? earlier : undefined;
      this.#loaded = kept ?? { index: await new LogIndex(disk, dir, blocks).load(), atMs };
      const { index } = this.#loaded;
      const isAsked = (one: TopicSummary): boolean =>
        one.kept && (topic ?? one.topic) === one.topic;
      const lanes = ((await unlessMissing(disk.list(join(dir, "log")))) ?? []).map(
        (id) => new Lane(disk, dir, id),
      );
      const indexed: Pick<Entry, "lane" | "start" | "summary">[] = [];
      const ends = new Map<string, number>();
      for (const lane of lanes) {
        await lane.findSegments();
        const mayHave =
          !kept ||
          (topic !== undefined && lane.segments.some((one) => index.of(one)?.topics.some(isAsked)));
        for (const segment of lane.segments) {
          if (earlier && !kept) await index.adopt(earlier.index, segment);
          const unindexed = segment.end - (index.of(segment)?.end ?? segment.start);
          const isRead = this.#isExpected && (mayHave || unindexed <= UNINDEXED_BYTES_MAX);
          const summary = isRead ? await index.complete(segment) : index.of(segment);
          if (summary) indexed.push({ lane: lane.id, start: segment.start, summary });
          ends.set(lane.id, summary?.stretches.at(-1)?.end ?? segment.start);
          if (!isRead && unindexed > 0 && this.#isExpected) break;
        }
        // A later look extends this segment's summary, which must still fit it then.
        const open = lane.segments.at(-1);
        if (open) open.end = Number.MAX_SAFE_INTEGER;
      }
      const steps = new ClockSteps(indexed.flatMap(({ summary }) => summary.moments ?? []));
      const entries = indexed.flatMap((segment) => {
        const realTime = steps.of(segment.summary);
        return segment.summary.topics.filter(isAsked).map((one): Entry => {
          const [last, first] = [realTime(one.first), realTime(one.last)].sort(newestFirst) as [
            bigint,
            bigint,
          ];
          const { topic, origin, records } = one;
          return { topic, origin, records, first, last, ...segment };
        });
      });
      return { known: { index, lanes }, steps, mark: Object.fromEntries(ends), entries };
    });
  }
}
