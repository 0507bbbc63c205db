/** What `record` has received of each topic, and what it has lost. */
import type { ConfiguredEngine } from "../engine.js";
import type { HistoryStatus, SourceStatus } from "../record/ledger.js";
import { forEachStretch, type RoutedRecord } from "../record/routed.js";
import type { Clock } from "../support/clock.js";
import { historyLine } from "./history.js";
import { sizeText, tableLines } from "./output.js";

/** A rate is that of about this long, so that a slow topic's does not jump. */
const RATE_MS = 5000;

interface Amount {
  records: number;
  /** Of the payloads. */
  bytes: number;
}

interface Reading {
  readonly atMs: number;
  readonly amounts: ReadonlyMap<string, Amount>;
}

type Losses = Pick<SourceStatus, "overflow" | "gaps" | "dead">;

export interface RecordSummary extends Losses {
  readonly records: number;
  readonly topics: readonly (Amount & { topic: string; type: string | undefined })[];
  readonly history: HistoryStatus | undefined;
}

export class RecordMeter {
  readonly #engine: ConfiguredEngine;
  readonly #source: string;
  readonly #clock: Clock;
  readonly #topics = new Map<string, Amount & { type: string | undefined }>();
  readonly #start: Reading;
  #recent: Reading[];
  /** The Ledger counts earlier runs too. */
  #before: Losses | undefined;

  constructor(engine: ConfiguredEngine, source: string, clock: Clock) {
    this.#engine = engine;
    this.#source = source;
    this.#clock = clock;
    this.#start = this.#reading();
    this.#recent = [this.#start];
    engine.batches.subscribe((records) => this.#count(records));
  }

  /** Call it once the engine has started. */
  async start(): Promise<void> {
    this.#before = (await this.#engine.status()).sources[this.#source];
  }

  #count(records: readonly RoutedRecord[]): void {
    forEachStretch(records, ({ topic, schema }, start, end) => {
      const amount = this.#topics.get(topic) ?? { type: schema?.name, records: 0, bytes: 0 };
      if (amount.records === 0) this.#topics.set(topic, amount);
      amount.records += end - start;
      for (let at = start; at < end; at++) amount.bytes += records[at]?.payload.length ?? 0;
    });
  }

  #reading(): Reading {
    const amounts = new Map([...this.#topics].map(([topic, amount]) => [topic, { ...amount }]));
    return { atMs: this.#clock.monotonicMs(), amounts };
  }

  async summary(): Promise<RecordSummary & Pick<SourceStatus, "last_error">> {
    const { sources, history } = await this.#engine.status();
    const source = sources[this.#source];
    const since = (name: keyof Losses): number =>
      (source?.[name] ?? 0) - ((this.#before ?? source)?.[name] ?? 0);
    const topics = [...this.#topics]
      .map(([topic, amount]) => ({ topic, ...amount }))
      .sort((left, right) => (left.topic < right.topic ? -1 : 1));
    return {
      records: topics.reduce((sum, { records }) => sum + records, 0),
      overflow: since("overflow"),
      gaps: since("gaps"),
      dead: since("dead"),
      topics,
      history,
      last_error: source?.last_error,
    };
  }

  /** The totals come first, so that a terminal with few rows still shows them. */
  async lines(rates: "recent" | "overall" = "recent"): Promise<string[]> {
    const { records, overflow, gaps, dead, topics, history, last_error } = await this.summary();
    const now = this.#reading();
    while (now.atMs - (this.#recent[1]?.atMs ?? now.atMs) >= RATE_MS) this.#recent.shift();
    const earlier = (rates === "recent" && this.#recent[0]) || this.#start;
    const seconds = Math.max(now.atMs - earlier.atMs, 1) / 1000;
    this.#recent.push(now);
    const rows = topics.map(({ topic, type = "", records, bytes }) => {
      const before = earlier.amounts.get(topic) ?? { records: 0, bytes: 0 };
      const hz = Number(((records - before.records) / seconds).toFixed(1));
      const rate = `${sizeText((bytes - before.bytes) / seconds)}/s`;
      return [topic, type, records, hz, rate, sizeText(bytes)];
    });
    const losses = `${overflow} overflow, ${gaps} gaps${dead > 0 ? `, ${dead} parked` : ""}`;
    const elapsed = `${Math.round((now.atMs - this.#start.atMs) / 1000)} s`;
    return [
      `${elapsed}, ${records} messages; lost: ${losses}; ${history ? historyLine(history) : ""}`,
      ...(rates === "recent" && last_error ? [last_error] : []),
      ...(rows.length > 0
        ? tableLines(["topic", "type", "messages", "Hz", "rate", "size"], rows)
        : ["No message has come yet."]),
    ];
  }
}
