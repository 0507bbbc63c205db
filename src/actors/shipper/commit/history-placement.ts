/**
 * Chooses the lane of each Record that the history keeps.
 *
 * The log is freed a segment at a time, so a heavy topic can give up its oldest Records alone only
 * if lighter topics lie elsewhere. Records that no Destination takes go to the history's lane for
 * their topic's rate. Those that one takes stay in its lane. Where that is mostly filled by a far
 * heavier topic, a light topic's Records get a copy in the history's lane.
 */
import { HISTORY_TIERS, historyLane } from "../../../record/history.js";
import { millisOf } from "../../../record/record.js";
import {
  forEachStretch,
  type RoutedBatch,
  type RoutedChannel,
  type RoutedRecord,
  routedChannel,
} from "../../../record/routed.js";
import type { LaneWrite } from "../../../storage/log/commit.js";
import type { TopicSummary } from "../../../storage/log/segment-summary.js";

/** Tier 0 is below this many stored bytes a second. Each further tier begins this many times higher. */
const LIGHTEST_BYTES_PER_S = 2048;
const TIER_RATIO = 8;

/** A topic changes its tier only when it is this far outside, so that its Records stay together. */
const RISE_RATIO = 2;
const FALL_RATIO = 4;

/** Each lane costs an fsync a commit. Under a quota this large, tier 0 would gain nothing by one. */
const AMPLE_QUOTA_BYTES: number = 2 ** 30;

/**
 * Large messages never share a lane with small ones. A rate takes a while to learn, and meanwhile
 * a few images would outweigh an hour of their neighbours.
 */
const LARGE_MESSAGE_BYTES = 8192;
const LARGE_TIER_MIN = 2;

/** Until a commit has shown how well a topic of small messages compresses. */
const USUAL_RATIO = 1 / 6;
const ROW_BYTES = 12;

/** A rate is that of about the last half minute, in Record time, so a replay's pace does not matter. */
const MEMORY_MS = 30_000;
const SPAN_MS_MIN = 500;

/** A topic is copied where a topic of its lane is this many times heavier, and of at least this rate. */
const COPY_RATIO = 8;
const HEAVY_BYTES_PER_S = 16 * 1024;

/** Senders choose their topics, so the rates start afresh at this number. */
const TOPICS_MAX = 4096;

class TopicRate {
  isLarge = false;
  tier: number | undefined;
  /** The lane of its routed Records. */
  routedLane: string | undefined;
  isCopied = false;
  isKept = false;
  /** Stored bytes for each byte of payload. */
  ratio: number | undefined;
  #records = 0;
  #bytes = 0;
  #routedBytes = 0;
  #spanMs = 0;
  #lastMs: number | undefined;

  get bytesPerS(): number {
    const ratio = this.ratio ?? (this.isLarge ? 1 : USUAL_RATIO);
    const bytes = this.#bytes * ratio + this.#records * ROW_BYTES;
    return (1000 * bytes) / Math.max(this.#spanMs, SPAN_MS_MIN);
  }

  /** The part of it that Destinations take. A rate limit on an input makes that less than all. */
  get routedShare(): number {
    return this.#routedBytes / (this.#bytes || 1);
  }

  add({ lane, routes, kept }: RoutedChannel, records: number, bytes: number, time: bigint): void {
    const timeMs = millisOf(time);
    const passedMs = timeMs - (this.#lastMs ?? timeMs);
    // Several robots' Records come a little out of order. A larger step back is another clock.
    if (passedMs >= 0 || passedMs < -MEMORY_MS) this.#lastMs = timeMs;
    const countedMs = Math.min(Math.max(passedMs, 0), MEMORY_MS);
    const left = Math.exp(-countedMs / MEMORY_MS);
    this.#spanMs = this.#spanMs * left + countedMs;
    this.#records = this.#records * left + records;
    this.#bytes = this.#bytes * left + bytes;
    this.#routedBytes = this.#routedBytes * left + (routes.length > 0 ? bytes : 0);
    this.isKept ||= kept === true;
    if (routes.length > 0) this.routedLane = lane;
  }

  classify(): void {
    const { tier } = this;
    const margin = tier === undefined ? 1 : this.isLarge ? 1 / RISE_RATIO : RISE_RATIO;
    this.isLarge = this.#bytes / this.#records >= LARGE_MESSAGE_BYTES * margin;
    const tierAt = (factor: number): number => {
      const steps =
        Math.log((this.bytesPerS * factor) / LIGHTEST_BYTES_PER_S) / Math.log(TIER_RATIO);
      return Math.min(Math.max(Math.floor(steps) + 1, 0), HISTORY_TIERS - 1);
    };
    this.tier = Math.min(Math.max(tier ?? tierAt(1), tierAt(1 / RISE_RATIO)), tierAt(FALL_RATIO));
  }
}

/** A batch that waits for its commit. */
interface Placeable {
  readonly batch: RoutedBatch;
  readonly isPlaced: boolean;
  place(records: readonly RoutedRecord[], copies: readonly RoutedRecord[]): void;
}

export class HistoryPlacement {
  /** The lanes whose next commit starts a segment, so that a heavy topic's arrival costs no earlier one. */
  readonly restarting = new Set<string>();
  readonly #smallTierMin: number;
  readonly #rates = new Map<string, TopicRate>();
  readonly #variants = new WeakMap<RoutedChannel, Map<string, RoutedChannel>>();

  /** `known` tells how well the topics compressed in earlier runs, oldest first. */
  constructor(maxBytes: number, known: readonly TopicSummary[]) {
    this.#smallTierMin = maxBytes >= AMPLE_QUOTA_BYTES ? 1 : 0;
    for (const { topic, bytes, payloadBytes } of known) {
      if (payloadBytes > LARGE_MESSAGE_BYTES) this.#rateOf(topic).ratio = bytes / payloadBytes;
    }
  }

  /** The batches are looked at together, since one alone says little of a rate. */
  place(entries: readonly Placeable[]): void {
    const fresh = entries.filter(({ isPlaced }) => !isPlaced);
    if (this.#rates.size > TOPICS_MAX) this.#rates.clear();
    const seen = new Set<TopicRate>();
    for (const { records } of fresh.map(({ batch }) => batch)) {
      forEachStretch(records, (channel, start, end) => {
        const rate = this.#rateOf(channel.topic);
        let bytes = 0;
        for (let at = start; at < end; at++) bytes += (records[at] as RoutedRecord).payload.length;
        if (end - start > 1) rate.add(channel, 0, 0, (records[start] as RoutedRecord).time);
        rate.add(channel, end - start, bytes, (records[end - 1] as RoutedRecord).time);
        seen.add(rate);
      });
    }
    for (const rate of seen) rate.classify();
    if ([...seen].some(({ routedLane }) => routedLane)) this.#chooseCopies();
    for (const entry of fresh) this.#placeBatch(entry);
  }

  /** Takes note of a commit. */
  learn(writes: readonly LaneWrite[]): void {
    for (const { lane, blocks } of writes) {
      this.restarting.delete(lane.id);
      for (const { channel, payloadBytes, storedBytes } of blocks.flatMap(({ shares }) => shares)) {
        if (payloadBytes === 0) continue;
        const rate = this.#rateOf(channel.topic);
        const ratio = storedBytes / payloadBytes;
        rate.ratio = 0.8 * (rate.ratio ?? ratio) + 0.2 * ratio;
      }
    }
  }

  #rateOf(topic: string): TopicRate {
    const rate = this.#rates.get(topic) ?? new TopicRate();
    this.#rates.set(topic, rate);
    return rate;
  }

  #chooseCopies(): void {
    const heaviest = new Map<string | undefined, number>();
    for (const { routedLane, bytesPerS, routedShare } of this.#rates.values()) {
      heaviest.set(routedLane, Math.max(heaviest.get(routedLane) ?? 0, bytesPerS * routedShare));
    }
    for (const rate of this.#rates.values()) {
      const { routedLane, routedShare, isCopied, isKept } = rate;
      if (routedLane === undefined || !isKept) continue;
      const most = (heaviest.get(routedLane) ?? 0) * (isCopied ? RISE_RATIO : 1);
      const isLight = most >= HEAVY_BYTES_PER_S && most > COPY_RATIO * rate.bytesPerS * routedShare;
      // Most of a thinned topic lies in the history's lane, and the rest should go with that.
      rate.isCopied = isLight || routedShare < (isCopied ? 1 / 2 : 1 / 4);
      if (isLight && !isCopied) this.restarting.add(routedLane);
    }
  }

  #placeBatch(entry: Placeable): void {
    const { records: given, parked } = entry.batch;
    const records: RoutedRecord[] = [];
    const copies: RoutedRecord[] = [];
    const add = (to: RoutedRecord[], channel: RoutedChannel, start: number, end: number): void => {
      for (let at = start; at < end; at++) {
        const { time, payload, serial, attrValues } = given[at] as RoutedRecord;
        to.push({ channel, time, payload, serial, attrValues });
      }
    };
    forEachStretch(given, (channel, start, end) => {
      const isRouted = channel.routes.length > 0;
      if (!channel.kept || (isRouted && !this.#rateOf(channel.topic).isCopied)) {
        add(records, channel, start, end);
        return;
      }
      add(isRouted ? copies : records, this.#inHistoryLane(channel), start, end);
      if (isRouted) add(records, this.#variant(channel, { kept: false }), start, end);
    });
    // No Destination can decode these, but the history needs no definition.
    for (const { record, cause } of parked) {
      if (cause !== "type_hash" || !record.channel.kept) continue;
      copies.push({ ...record, channel: this.#inHistoryLane(record.channel) });
    }
    entry.place(records, copies);
  }

  #inHistoryLane(channel: RoutedChannel): RoutedChannel {
    const { isLarge, tier = 0 } = this.#rateOf(channel.topic);
    const lane = isLarge
      ? historyLane("large", Math.max(tier, LARGE_TIER_MIN))
      : historyLane("small", Math.max(tier, this.#smallTierMin));
    return this.#variant(channel, { lane, routes: [] });
  }

  #variant(channel: RoutedChannel, change: Partial<RoutedChannel>): RoutedChannel {
    const variants = this.#variants.get(channel) ?? new Map<string, RoutedChannel>();
    const variant = variants.get(change.lane ?? "") ?? routedChannel({ ...channel, ...change });
    this.#variants.set(channel, variants.set(change.lane ?? "", variant));
    return variant;
  }
}
