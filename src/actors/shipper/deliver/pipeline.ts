/**
 * The path of every Record from the log to one Destination. `run` shows all of it.
 *
 * A batch is read in one of two ways. Where the Destination has `beginBatch`, the usual batch is
 * encoded while it is read, and its Records are not kept. A checked batch keeps its Records, so it
 * can be halved, cut to `max_rate`, or repeated exactly. Both pass through the same steps.
 */
import { concatMap, defer, from, last, map, type Observable, type Observer, of, tap } from "rxjs";
import { codecFor } from "../../../formats/payload.js";
import { RecordView } from "../../../formats/record-view.js";
import type {
  AnyDestination,
  BatchContext,
  EncodedBatch,
} from "../../../plugins/api/destination.js";
import type { Dataset } from "../../../plugins/datasets/dataset.js";
import { addOrRefuse } from "../../../plugins/destinations/encoded-batch.js";
import { countsOf } from "../../../record/ledger.js";
import type { DcRecord, JsonValue } from "../../../record/record.js";
import {
  type ParkedRecord,
  type Route,
  type RoutedRecord,
  weightOf,
} from "../../../record/routed.js";
import type { JsonShape } from "../../../record/shape.js";
import type { NewLetter } from "../../../storage/dead-letters.js";
import type { FolderWriter } from "../../../storage/folder-writer.js";
import type { Cursor, DestinationState, Span } from "../../../storage/ledger/destination-state.js";
import type { Lane } from "../../../storage/log/lane.js";
import type { Run } from "../../../storage/log/reader.js";
import { beforeEnd, oneAtATime } from "../../../streams/backpressure.js";
import { BadRecordError, messageOf } from "../../../support/errors.js";
import type { LogLimiter } from "../../../support/log-limiter.js";
import { redact } from "../../../support/redact.js";
import type { Redactor } from "./redactor.js";
import type { BatchPolicy, DeliveryScheduler } from "./scheduler.js";

/**
 * After a refusal, this many batches are checked, and twice as many after each further refusal.
 * Unchecked batches are larger, and a proxy may refuse every request of their size.
 */
const CHECKED_BATCHES_MIN = 4;
const CHECKED_BATCHES_MAX = 1024;

export interface DeliveryDeps extends PrepareDeps {
  readonly writer: FolderWriter;
  readonly state: DestinationState;
  readonly policy: BatchPolicy;
  readonly scheduler: DeliveryScheduler;
  readonly losses: LogLimiter;
  /** Set for the second pipeline of a Destination whose Alerts overtake. */
  readonly urgent?: boolean;
  readonly deadline: AbortSignal;
  /** Notified when the cursor has moved. */
  readonly changed: Pick<Observer<void>, "next">;
}

interface Batch {
  readonly lane: Lane;
  readonly span: Span;
  /** Where the next block starts. Undefined when the batch ends inside a block. */
  readonly nextOffset: number | undefined;
  /** A batch has either `encoded` or `checked`. */
  readonly encoded?: EncodedBatch;
  readonly checked?: readonly PreparedRecord[];
  /** Set when the Destination has stored nothing, because of some Record. */
  readonly refusal?: BadRecordError;
}

function checkedBatch(
  lane: Lane,
  first: number,
  checked: readonly PreparedRecord[],
  nextOffset?: number,
): Batch {
  return { lane, span: { lane: lane.id, first, count: checked.length }, nextOffset, checked };
}

/** How many of the Records it takes to reach so many bytes. */
function countWithin(records: readonly RoutedRecord[], bytes: number): number {
  let left = bytes;
  const last = records.findIndex((record) => {
    left -= weightOf(record);
    return left <= 0;
  });
  return last < 0 ? records.length : last + 1;
}

/** One Destination's pipeline, for one connection. */
export class DeliveryPipeline {
  readonly #deps: DeliveryDeps;
  /** The only batch that is ahead of the write. The promise never rejects. */
  #ahead: Promise<Batch | undefined> | undefined;
  /** The Destination's `givenUp`, as far as a checkpoint is known to have it. */
  #savedGivenUp = 0;
  #checkedLeft = 0;
  #checkedAfterRefusal: number = CHECKED_BATCHES_MIN;

  constructor(deps: DeliveryDeps) {
    this.#deps = deps;
  }

  /**
   * One batch at a time is written, and at most one is encoded ahead of it. Emits when a lane's
   * turn is over. An error is an outage. At the end, no call to the Destination is still running.
   */
  run(): Observable<void> {
    const { scheduler } = this.#deps;
    const deliver = (lane: Lane): Observable<void> =>
      defer(() => this.#read(lane)).pipe(
        tap((batch) => this.#encodeAhead(batch)),
        concatMap((batch) => this.#write(batch)),
        concatMap((batch) => this.#findBadRecords(batch)),
        tap((batch) => this.#advanceCursor(batch)),
        last(),
        map(() => scheduler.endTurn()),
      );
    return oneAtATime(() => scheduler.nextTurn(), deliver).pipe(beforeEnd(() => this.#dropAhead()));
  }

  /** The lane's next batch. The batch that was encoded ahead is used if it is still the next. */
  async #read(lane: Lane): Promise<Batch> {
    const { state, policy, destination, deadline } = this.#deps;
    const mayEncode = destination.beginBatch && policy.mayEncode && state.remembered.size === 0;
    if (!mayEncode || this.#checkedLeft-- > 0) return this.#readChecked(lane);
    const ahead = await this.#ahead;
    this.#ahead = undefined;
    const batch =
      this.#keepIfNext(lane, ahead) ??
      this.#keepIfNext(lane, await this.#readEncoded(lane, state.cursor(lane.id)));
    if (deadline.aborted) batch?.encoded?.clear?.();
    deadline.throwIfAborted();
    // Without a batch, some Records were refused or damaged, or were evicted during the read.
    return batch ?? this.#readAfterRefusal(lane);
  }

  #keepIfNext({ id }: Lane, batch: Batch | undefined): Batch | undefined {
    const { consumed } = this.#deps.state.cursor(id);
    if (batch?.span.lane === id && batch.span.first === consumed) return batch;
    batch?.encoded?.clear?.();
    return undefined;
  }

  /** Encodes each block as it is read. Undefined if a Record is refused, or none can be read. */
  async #readEncoded(lane: Lane, from: Cursor): Promise<Batch | undefined> {
    const { writer, destination, key, policy } = this.#deps;
    const encoded = destination.beginBatch?.() as EncodedBatch;
    let isRefused = false;
    const take = (records: readonly RoutedRecord[], { count }: Run, bytes: number): boolean => {
      try {
        encoded.add(uncheckedViews(records, this.#deps));
      } catch {
        isRefused = true;
      }
      return isRefused || policy.fillsEncodedBatch(count, bytes, encoded.size);
    };
    let batch: Batch | undefined;
    try {
      const { first, count, nextOffset } = await writer.folder.readRun(lane, { key, from, take });
      if (isRefused || count === 0) return undefined;
      batch = { lane, span: { lane: lane.id, first, count }, nextOffset, encoded };
      return batch;
    } finally {
      if (!batch) encoded.clear?.();
    }
  }

  #readAfterRefusal(lane: Lane): Promise<Batch> {
    this.#checkedLeft = this.#checkedAfterRefusal - 1;
    this.#checkedAfterRefusal = Math.min(2 * this.#checkedAfterRefusal, CHECKED_BATCHES_MAX);
    return this.#readChecked(lane);
  }

  /** A write that called `remember` is repeated whole, whatever size a batch has now. */
  async #readChecked(lane: Lane): Promise<Batch> {
    const { writer, state, key, policy, deadline } = this.#deps;
    if (this.#ahead) await this.#dropAhead();
    const repeatedEnd = (): number | undefined => {
      const span = state.remembered.get(lane.id);
      return span && span.first + span.count;
    };
    const minEnd = repeatedEnd() ?? 0;
    const records: RoutedRecord[] = [];
    const take = (block: readonly RoutedRecord[], run: Run, bytes: number): boolean => {
      records.push(...block);
      return policy.fillsCheckedBatch(run.count, bytes) && run.first + run.count >= minEnd;
    };
    const run = await writer.folder.readRun(lane, { key, from: state.cursor(lane.id), take });
    deadline.throwIfAborted();
    this.#countDamaged(lane, run);
    // Some Records may have been evicted during the read.
    const first = state.cursor(lane.id).consumed;
    const left = records.slice(first - run.first);
    const repeated = (repeatedEnd() ?? first) - first;
    const { cutBytes } = policy;
    const count = repeated || (cutBytes ? countWithin(left, cutBytes) : left.length);
    const checked = left.slice(0, count).map((record) => prepare(record, this.#deps));
    const nextOffset = checked.length === left.length ? run.nextOffset : undefined;
    return checkedBatch(lane, first, checked, nextOffset);
  }

  /** The Records between the cursor and the run could not be read. */
  #countDamaged({ id }: Lane, run: Run): void {
    const { state, losses, changed } = this.#deps;
    const lost = state.loseUpTo(id, run.first);
    if (lost === 0) return;
    const message = `${lost} Records lie in a damaged part of the log, and count as dead`;
    losses.warn({ lane: id, cause: "damaged" }, message);
    changed.next();
  }

  /** Begins the next batch, unless another lane comes first, or that batch would be much smaller. */
  #encodeAhead({ lane, span: { first, count }, nextOffset, encoded }: Batch): void {
    const { state, scheduler } = this.#deps;
    if (!encoded || nextOffset === undefined) return;
    if (scheduler.preferredLane() !== lane || state.pendingIn(lane) < 1.25 * count) return;
    const from = { consumed: first + count, offset: nextOffset };
    // A failure that lasts is met again when the batch is read in its turn.
    this.#ahead = this.#readEncoded(lane, from).catch(() => undefined);
  }

  async #dropAhead(): Promise<void> {
    const ahead = this.#ahead;
    this.#ahead = undefined;
    (await ahead)?.encoded?.clear?.();
  }

  async #write(batch: Batch): Promise<Batch> {
    const { state, policy } = this.#deps;
    // Several times as fast as flatMap.
    const records: DcRecord[] = [];
    for (const { views } of batch.checked ?? []) for (const view of views) records.push(view);
    if (!batch.encoded && records.length === 0) return batch;
    let isCounted = false;
    const sent = (bytes: number): void => {
      isCounted = true;
      policy.sent(bytes);
    };
    const encoded = batch.encoded ?? beginCheckedBatch(this.#deps);
    try {
      if (state.givenUp > this.#savedGivenUp) await this.#saveGivenUp();
      if (!batch.encoded) addOrRefuse(encoded, records);
      await encoded.write({ ...this.#contextOf(batch.span), sent });
      if (policy.metered && !isCounted) {
        for (const record of records) sent(Buffer.byteLength(record.json()) + 1);
      }
      return batch;
    } catch (error) {
      if (!(error instanceof BadRecordError)) throw error;
      state.remembered.delete(batch.lane.id);
      return { ...batch, refusal: error };
    } finally {
      encoded.clear?.();
    }
  }

  /** Otherwise a crash would bring those Records back, and they would arrive after later ones. */
  async #saveGivenUp(): Promise<void> {
    const { writer, state, deadline } = this.#deps;
    const { givenUp } = state;
    deadline.throwIfAborted();
    await writer.checkpoint();
    deadline.throwIfAborted();
    this.#savedGivenUp = givenUp;
  }

  #contextOf(span: Span): Omit<BatchContext, "sent"> {
    const { writer, state, deadline: signal, urgent } = this.#deps;
    return {
      signal,
      ...(urgent && { urgent }),
      remembered: state.remembered.get(span.lane)?.note,
      remember(note: JsonValue): Promise<void> {
        signal.throwIfAborted();
        state.remember({ ...span, note: JSON.parse(JSON.stringify(note)) });
        return writer.checkpoint();
      },
    };
  }

  /**
   * Passes a stored batch on. A refused batch is read again with checks, and is then halved until
   * the bad Record is alone. Each part is passed on before the next part is written.
   */
  #findBadRecords(batch: Batch): Observable<Batch> {
    const { lane, span, checked, nextOffset, refusal } = batch;
    if (!refusal) return of(batch);
    if (checked?.length === 1) {
      const parked = checked.map((record) => rejected(record, this.#deps.key, refusal));
      return of(checkedBatch(lane, span.first, parked, nextOffset));
    }
    const half = Math.ceil(span.count / 2);
    const parts: Observable<Batch> = checked
      ? of(
          checkedBatch(lane, span.first, checked.slice(0, half)),
          checkedBatch(lane, span.first + half, checked.slice(half), nextOffset),
        )
      : from(this.#readAfterRefusal(lane));
    return parts.pipe(
      concatMap((part) =>
        from(this.#write(part)).pipe(concatMap((written) => this.#findBadRecords(written))),
      ),
    );
  }

  #advanceCursor({ span, checked, nextOffset }: Batch): void {
    const { state, deadline, changed } = this.#deps;
    // Past the deadline the folder may be closed. The batch then comes again at the next start.
    deadline.throwIfAborted();
    if (!checked) this.#checkedAfterRefusal = CHECKED_BATCHES_MIN;
    if (span.count > 0) state.settle(span, checked ? countsOf(this.#park(span, checked)) : {});
    if (nextOffset !== undefined) state.seek(span.lane, nextOffset);
    changed.next();
  }

  /** Stores the batch's dead letters, and returns their causes. */
  #park(span: Span, checked: readonly PreparedRecord[]): string[] {
    const { writer, key, losses } = this.#deps;
    const letters: NewLetter[] = [];
    checked.forEach(({ parked }, index) => {
      const sequence = span.first + index;
      if (parked) letters.push({ ...parked, role: "destination", owner: key, sequence });
    });
    writer.folder.deadLetters.park(letters, writer.folder.moment().ageMs);
    for (const { record, cause, reason } of letters) {
      losses.warn({ topic: record.channel.topic, cause }, `parked as a dead letter: ${reason}`);
    }
    return letters.map(({ cause }) => cause);
  }
}

/** A Record made ready for one Destination. */
interface PreparedRecord {
  readonly record: RoutedRecord;
  /** The Record itself, its rows, or both. */
  readonly views: readonly DcRecord[];
  /** Set when one of the views could not be made, or was refused. */
  readonly parked?: ParkedRecord;
}

interface PrepareDeps {
  /** The Destination's name in a Route. */
  readonly key: string;
  readonly destination: AnyDestination;
  /** Whether `{ ...record }` must copy the getters too, as a user's `write` expects. It is slow. */
  readonly exposesGetters: boolean;
  readonly shape: JsonShape;
  /** Undefined for a Destination whose inputs have no options. */
  readonly redactor: Redactor | undefined;
  readonly datasets: ReadonlyMap<string, Dataset>;
}

function decodes({ channel, payload }: RoutedRecord): boolean {
  try {
    codecFor(channel).decode(payload);
    return true;
  } catch {
    return false;
  }
}

/** The dead letter keeps only the given route, so a retry repeats nothing that has arrived. */
function letterFor(
  record: RoutedRecord,
  route: Route,
  cause: string,
  error: unknown,
): ParkedRecord {
  return {
    record: { ...record, channel: { ...record.channel, routes: [route] } },
    cause: decodes(record) ? cause : "undecodable",
    reason: redact(messageOf(error)),
  };
}

function routeOf(record: RoutedRecord, key: string): Route {
  return record.channel.routes.find((route) => route.destination === key) as Route;
}

function rejected({ record }: PreparedRecord, key: string, error: unknown): PreparedRecord {
  return { record, views: [], parked: letterFor(record, routeOf(record, key), "rejected", error) };
}

/** The backlog of a Dataset that has been removed arrives as plain Records. */
function takesPlain(route: Route, { datasets }: PrepareDeps): boolean {
  return route.plain || route.datasets.some((id) => !datasets.has(id));
}

/** The views of Records that are encoded as they are read. Throws when a row cannot be made. */
function uncheckedViews(records: readonly RoutedRecord[], deps: PrepareDeps): DcRecord[] {
  const { key, shape, datasets, redactor } = deps;
  const views: DcRecord[] = [];
  for (const logged of records) {
    const record = redactor?.redact(logged) ?? logged;
    const route = routeOf(record, key);
    if (takesPlain(route, deps)) views.push(new RecordView(record, shape));
    for (const id of route.datasets) {
      const row = datasets.get(id)?.row(record);
      if (row) views.push(new RecordView(record, shape, row));
    }
  }
  return views;
}

/** Makes and checks all that the Destination will read, so that a bad Record fails no batch. */
function prepare(record: RoutedRecord, deps: PrepareDeps): PreparedRecord {
  const { key, destination, exposesGetters, shape, datasets, redactor } = deps;
  const route = routeOf(record, key);
  let redacted: RoutedRecord;
  try {
    redacted = redactor?.redact(record) ?? record;
  } catch (error) {
    return { record, views: [], parked: letterFor(record, route, "drop", error) };
  }
  const views: DcRecord[] = [];
  let failure: { plain: boolean; datasets: string[]; cause: string; error: unknown } | undefined;
  const add = (id?: string): void => {
    let cause = "dataset";
    try {
      const row = id === undefined ? undefined : datasets.get(id)?.row(redacted);
      cause = "rejected";
      const view = new RecordView(redacted, shape, row);
      if (exposesGetters) view.exposed();
      if (destination.check) destination.check(view);
      else if (!row) view.dataJson();
      views.push(view);
    } catch (error) {
      failure ??= { plain: false, datasets: [], cause, error };
      if (id === undefined) failure.plain = true;
      else failure.datasets.push(id);
    }
  };
  if (takesPlain(route, deps)) add();
  for (const id of route.datasets) if (datasets.has(id)) add(id);
  if (!failure) return { record, views };
  const { cause, error, ...left } = failure;
  return { record, views, parked: letterFor(record, { destination: key, ...left }, cause, error) };
}

/** For a Destination with `write`, the batch only collects its Records. */
export function beginCheckedBatch({ destination }: PrepareDeps): EncodedBatch {
  if (!destination.write) return destination.beginBatch();
  const records: DcRecord[] = [];
  return {
    size: 0,
    add(added): void {
      for (const record of added) records.push(record);
    },
    write: (context) => destination.write({ ...context, records }),
  };
}
