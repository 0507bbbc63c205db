import type { BatchCalls } from "../../../plugins/api/destination.js";
import { countsOf } from "../../../record/ledger.js";
import type { DcRecord, JsonValue } from "../../../record/record.js";
import { type RoutedRecord, weightOf } from "../../../record/routed.js";
import type { NewLetter } from "../../../storage/dead-letters.js";
import type { FolderWriter } from "../../../storage/folder-writer.js";
import type { DestinationState, Span } from "../../../storage/ledger/destination-state.js";
import type { Lane } from "../../../storage/log/lane.js";
import type { Run } from "../../../storage/log/reader.js";
import { BadRecordError } from "../../../support/errors.js";
import type { LogLimiter } from "../../../support/log-limiter.js";
import type { BatchPolicy } from "./batch-policy.js";
import { type PrepareDeps, type PreparedRecord, prepare, rejected } from "./prepared-record.js";

export interface DeliveryDeps extends PrepareDeps {
  readonly writer: FolderWriter;
  readonly state: DestinationState;
  readonly policy: BatchPolicy;
  readonly losses: LogLimiter;
  readonly deadline: AbortSignal;
  /** The cursor has moved. */
  progressed(): void;
}

function settle(deps: DeliveryDeps, span: Span, prepared: readonly PreparedRecord[]): void {
  const { writer, state, losses } = deps;
  const letters: NewLetter[] = [];
  prepared.forEach(({ parked }, index) => {
    const sequence = span.first + index;
    if (parked) letters.push({ ...parked, role: "destination", owner: state.key, sequence });
  });
  writer.folder.deadLetters.park(letters, writer.folder.moment().ageMs);
  for (const { record, cause, reason } of letters) {
    losses.warn({ topic: record.channel.topic, cause }, `parked as a dead letter: ${reason}`);
  }
  state.settle(span, countsOf(letters.map((letter) => letter.cause)));
  deps.progressed();
}

/** All of a batch but its Records. */
export function batchCalls(
  { writer, state, policy, deadline: signal }: DeliveryDeps,
  span: Span,
): BatchCalls {
  return {
    signal,
    remembered: state.remembered?.note,
    remember(note: JsonValue): Promise<void> {
      signal.throwIfAborted();
      state.remembered = { ...span, note: JSON.parse(JSON.stringify(note)) };
      return writer.checkpoint();
    },
    sent: (bytes) => policy.sent(bytes),
  };
}

/** Halves a batch that is rejected until the bad Record is alone. An outage is thrown. */
async function write(
  deps: DeliveryDeps,
  { lane, first }: Omit<Span, "count">,
  prepared: readonly PreparedRecord[],
): Promise<void> {
  const { state, destination, policy, deadline: signal } = deps;
  const span: Span = { lane, first, count: prepared.length };
  // Several times as fast as flatMap.
  const records: DcRecord[] = [];
  for (const { views } of prepared) for (const view of views) records.push(view);
  let counted = false;
  const sent = (bytes: number): void => {
    counted = true;
    policy.sent(bytes);
  };
  let written = prepared;
  try {
    if (records.length > 0) await destination.write({ ...batchCalls(deps, span), records, sent });
    if (policy.metered && !counted)
      for (const record of records) sent(Buffer.byteLength(record.json()) + 1);
  } catch (error) {
    if (!(error instanceof BadRecordError)) throw error;
    state.remembered = undefined;
    if (prepared.length > 1) {
      const half = Math.ceil(prepared.length / 2);
      await write(deps, { lane, first }, prepared.slice(0, half));
      return write(deps, { lane, first: first + half }, prepared.slice(half));
    }
    written = prepared.map((parcel) => rejected(parcel, state.key, error));
  }
  // Past the deadline the folder may be closed. The batch then comes again at the next start.
  signal.throwIfAborted();
  settle(deps, span, written);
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
  { writer, state, key, policy }: DeliveryDeps,
  lane: Lane,
): Promise<Run & { readonly records: readonly RoutedRecord[] }> {
  const { remembered } = state;
  const repeatedEnd = remembered?.lane === lane.id ? remembered.first + remembered.count : 0;
  const records: RoutedRecord[] = [];
  const take = (block: readonly RoutedRecord[], { first, count }: Run, bytes: number): boolean => {
    records.push(...block);
    const isFull = bytes >= policy.size.bytes || count >= policy.size.records;
    return isFull && first + count >= repeatedEnd;
  };
  const run = await writer.folder.readRun(lane, { key, from: state.cursor(lane.id), take });
  return { ...run, records };
}

/** Delivers the Destination's next run of Records in the lane, and checks each beforehand. */
export async function deliverRun(deps: DeliveryDeps, lane: Lane): Promise<void> {
  const { state, policy, losses } = deps;
  const run = await readRecords(deps, lane);
  deps.deadline.throwIfAborted();
  const lost = state.loseUpTo(lane.id, run.first);
  if (lost > 0) {
    const message = `${lost} Records lie in a damaged part of the log, and count as dead`;
    losses.warn({ lane: lane.id, cause: "damaged" }, message);
    deps.progressed();
  }
  // Some may have been evicted while they were read.
  const first = state.cursor(lane.id).consumed;
  const left = run.records.slice(first - run.first);
  const { remembered } = state;
  const repeated = remembered?.lane === lane.id && remembered.first + remembered.count - first;
  const count = repeated || (policy.metered ? countWithin(left, policy.size.bytes) : left.length);
  const prepared = left.slice(0, count).map((record) => prepare(record, deps));
  if (prepared.length > 0) await write(deps, { lane: lane.id, first }, prepared);
  if (prepared.length === left.length) state.seek(lane.id, run.nextOffset);
}
