import type { NewRecord, SourceBatch } from "../../plugins/api/source.js";
import { countsOf, plus } from "../../record/counts.js";
import type { SourceCounts } from "../../record/ledger.js";
import type { RawRecord } from "../../record/record.js";
import {
  isLogged,
  type ParkedRecord,
  type RoutedBatch,
  type RoutedRecord,
  weightOf,
} from "../../record/routed.js";
import type { Clock } from "../../support/clock.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import type { Router } from "./router.js";
import { recordFault, ValuePacker } from "./values.js";

/** What even an empty batch costs while it waits, so that credits bound those too. */
const BATCH_OVERHEAD_BYTES = 512;

export type BatchContent = Omit<RoutedBatch, "source" | "stream" | "repeatable">;

/** The part of a batch that goes into the log, from Records that have their routes. */
export function contentOf(
  all: readonly RoutedRecord[],
  parked: readonly ParkedRecord[] = [],
  { filtered, overflow, gaps, faults }: Partial<SourceCounts> = {},
): BatchContent {
  const records = all.filter(({ channel }) => isLogged(channel));
  let bytes = BATCH_OVERHEAD_BYTES;
  let unrouted = 0;
  for (const { channel } of all) if (!channel.claim && channel.routes.length === 0) unrouted++;
  for (const record of records) bytes += weightOf(record);
  for (const { record } of parked) bytes += weightOf(record);
  // Most batches have no losses, and every tally is added up several times on its way.
  const counts = {
    accepted: all.length - unrouted,
    filtered: unrouted > 0 || filtered ? plus(filtered ?? {}, { unrouted }) : undefined,
    dead: parked.length > 0 ? countsOf(parked.map((letter) => letter.cause)) : undefined,
    overflow,
    gaps,
    ...(faults && { faults }),
  };
  return { records, parked, counts, bytes };
}

/** Checks what a Source yields, and routes it. A bad Record is parked, and costs no other. */
export class Intake {
  readonly #router: Router;
  readonly #clock: Clock;
  readonly #packer: ValuePacker;

  constructor(router: Router, clock: Clock) {
    this.#router = router;
    this.#clock = clock;
    this.#packer = new ValuePacker(clock);
  }

  /** `records` are all the good ones, whether or not they have a route. */
  take(batch: SourceBatch): { content: BatchContent; records: readonly RoutedRecord[] } {
    const { filtered, overflow = 0, gaps = 0, faults, positions } = batch;
    const isCount = (count: number): boolean => Number.isSafeInteger(count) && count >= 0;
    if (
      ![overflow, gaps, ...Object.values(filtered ?? {}), ...Object.values(faults ?? {})].every(
        isCount,
      )
    ) {
      throw new TypeError("a batch's counts are whole numbers, from 0");
    }
    // The copy cannot change while it waits, and is known to be JSON.
    const moved = positions && JSON.parse(JSON.stringify(positions));
    const records: RoutedRecord[] = [];
    const parked: ParkedRecord[] = [];
    const admit = (given: NewRecord | RawRecord, keep: (record: RoutedRecord) => void): void => {
      try {
        keep(this.#router.route(this.#checked(given)));
      } catch (error) {
        parked.push({ record: this.#standIn(given), cause: "invalid", reason: messageOf(error) });
      }
    };
    const accept = (record: RoutedRecord): unknown => records.push(record);
    for (const given of batch.records) admit(given, accept);
    for (const { record, cause, reason } of batch.dead ?? []) {
      admit(record, (routed) => parked.push({ record: routed, cause, reason }));
    }
    const content = contentOf(records, parked, { filtered, overflow, gaps, faults });
    return { content: { ...content, positions: moved }, records };
  }

  #checked(given: NewRecord | RawRecord): RawRecord {
    if (!("channel" in given)) return this.#packer.pack(given);
    const fault = recordFault(given);
    if (fault) throw new BadRecordError(fault);
    return given;
  }

  /** What can be kept of a Record that the log cannot take. It has no route to be retried on. */
  #standIn(given: Partial<NewRecord & RawRecord> | undefined): RoutedRecord {
    const topic = String(given?.channel?.topic ?? given?.topic).slice(0, 1024);
    const bytes = given?.payload instanceof Uint8Array ? given.payload : new Uint8Array();
    const channel = { topic, encoding: "unknown" };
    const payload = bytes.slice(0, 1024 * 1024);
    const record = this.#router.route({ channel, time: this.#clock.wallNs(), payload });
    return { ...record, channel: { ...record.channel, routes: [], claim: undefined } };
  }
}
