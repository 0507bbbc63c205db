import type { BatchCalls } from "../../../plugins/api/destination.js";
import { tallyOf } from "../../../record/counts.js";
import type { DcRecord, JsonValue } from "../../../record/record.js";
import { type RoutedRecord, weightOf } from "../../../record/routed.js";
import type { NewLetter } from "../../../storage/dead-letters.js";
import type { FolderWriter } from "../../../storage/folder-writer.js";
import type { Account, Span } from "../../../storage/ledger/destination-state.js";
import type { Lane } from "../../../storage/log/lane.js";
import type { Run } from "../../../storage/log/reader.js";
import { BadRecordError } from "../../../support/errors.js";
import type { LossLog } from "../../../support/log-limiter.js";
import type { Pace } from "./batch-policy.js";
import { type Packing, type Parcel, pack, rejected } from "./prepared-record.js";

export interface DeliveryParts extends Packing {
  readonly writer: FolderWriter;
  readonly account: Account;
  readonly pace: Pace;
  readonly losses: LossLog;
  readonly deadline: AbortSignal;
  /** The cursor has moved. */
  progressed(): void;
}

function settle(parts: DeliveryParts, span: Span, parcels: readonly Parcel[]): void {
  const { writer, account, losses } = parts;
  const letters: NewLetter[] = [];
  parcels.forEach(({ parked }, index) => {
    const sequence = span.first + index;
    if (parked) letters.push({ ...parked, role: "destination", owner: account.key, sequence });
  });
  writer.folder.deadLetters.park(letters, writer.folder.moment().ageMs);
  for (const { record, cause, reason } of letters) {
    losses.note({ topic: record.channel.topic, cause }, `parked as a dead letter: ${reason}`);
  }
  account.settle(span, tallyOf(letters.map((letter) => letter.cause)));
  parts.progressed();
}

/** All of a batch but its Records. */
export function batchCalls(
  { writer, account, pace, deadline: signal }: DeliveryParts,
  span: Span,
): BatchCalls {
  return {
    signal,
    remembered: account.remembered?.note,
    remember(note: JsonValue): Promise<void> {
      signal.throwIfAborted();
      account.remembered = { ...span, note: JSON.parse(JSON.stringify(note)) };
      return writer.checkpoint();
    },
    sent: (bytes) => pace.sent(bytes),
  };
}

/** Halves a batch that is rejected until the bad Record is alone. An outage is thrown. */
async function write(
  parts: DeliveryParts,
  { lane, first }: Omit<Span, "count">,
  parcels: readonly Parcel[],
): Promise<void> {
  const { account, destination, pace, deadline: signal } = parts;
  const span: Span = { lane, first, count: parcels.length };
  // Several times as fast as flatMap.
  const records: DcRecord[] = [];
  for (const { views } of parcels) for (const view of views) records.push(view);
  let counted = false;
  const sent = (bytes: number): void => {
    counted = true;
    pace.sent(bytes);
  };
  let written = parcels;
  try {
    if (records.length > 0) await destination.write({ ...batchCalls(parts, span), records, sent });
    if (pace.metered && !counted)
      for (const record of records) sent(Buffer.byteLength(record.json()) + 1);
  } catch (error) {
    if (!(error instanceof BadRecordError)) throw error;
    account.remembered = undefined;
    if (parcels.length > 1) {
      const half = Math.ceil(parcels.length / 2);
      await write(parts, { lane, first }, parcels.slice(0, half));
      return write(parts, { lane, first: first + half }, parcels.slice(half));
    }
    written = parcels.map((parcel) => rejected(parcel, account.key, error));
  }
  // Past the deadline the folder may be closed. The batch then comes again at the next start.
  signal.throwIfAborted();
  settle(parts, span, written);
}

/** How many of the Records it takes to reach that weight. */
function countWithin(records: readonly RoutedRecord[], bytes: number): number {
  let left = bytes;
  const last = records.findIndex((record) => {
    left -= weightOf(record);
    return left <= 0;
  });
  return last < 0 ? records.length : last + 1;
}

/** A write that has begun is repeated whole, whatever size a batch has now. */
async function readRecords(
  { writer, account, key, pace }: DeliveryParts,
  lane: Lane,
): Promise<Run & { readonly records: readonly RoutedRecord[] }> {
  const { remembered } = account;
  const repeatedEnd = remembered?.lane === lane.id ? remembered.first + remembered.count : 0;
  const records: RoutedRecord[] = [];
  const take = (block: readonly RoutedRecord[], { first, count }: Run, bytes: number): boolean => {
    records.push(...block);
    const isFull = bytes >= pace.size.bytes || count >= pace.size.records;
    return isFull && first + count >= repeatedEnd;
  };
  const run = await writer.folder.readRun(lane, { key, from: account.cursor(lane.id), take });
  return { ...run, records };
}

/** Delivers the Destination's next run of Records in the lane, and checks each beforehand. */
export async function deliverRun(parts: DeliveryParts, lane: Lane): Promise<void> {
  const { account, pace, losses } = parts;
  const run = await readRecords(parts, lane);
  parts.deadline.throwIfAborted();
  const lost = account.loseUpTo(lane.id, run.first);
  if (lost > 0) {
    const message = `${lost} Records lie in a damaged part of the log, and count as dead`;
    losses.note({ lane: lane.id, cause: "damaged" }, message);
    parts.progressed();
  }
  // Some may have been evicted while they were read.
  const first = account.cursor(lane.id).consumed;
  const left = run.records.slice(first - run.first);
  const { remembered } = account;
  const repeated = remembered?.lane === lane.id && remembered.first + remembered.count - first;
  const count = repeated || (pace.metered ? countWithin(left, pace.size.bytes) : left.length);
  const parcels = left.slice(0, count).map((record) => pack(record, parts));
  if (parcels.length > 0) await write(parts, { lane: lane.id, first }, parcels);
  if (parcels.length === left.length) account.seek(lane.id, run.nextOffset);
}
