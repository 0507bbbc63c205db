import type { EncodedBatch } from "../../../plugins/api/destination.js";
import type { RoutedRecord } from "../../../record/routed.js";
import type { Cursor, Span } from "../../../storage/ledger/destination-state.js";
import type { Lane } from "../../../storage/log/lane.js";
import type { Run } from "../../../storage/log/reader.js";
import { BadRecordError } from "../../../support/errors.js";
import { batchCalls, type DeliveryDeps } from "./delivery.js";
import { uncheckedViews } from "./prepared-record.js";

interface Drafted extends Span, Run {
  readonly draft: EncodedBatch;
}

/**
 * After a refusal this many runs go the checked way, and twice as many after each further one. A
 * proxy may refuse every request of a draft's size.
 */
const PAUSE_RUNS_MIN = 4;
const PAUSE_RUNS_MAX = 1024;

/**
 * The quick way through a backlog, for a Destination that has drafts: the next batch is made while
 * one is written. It gives up at whatever is unusual, which `deliverRun` then deals with.
 */
export class PipelinedDelivery {
  readonly #deps: DeliveryDeps;
  #ahead: Drafted | undefined;
  #pausedRuns = 0;
  #nextPauseRuns: number = PAUSE_RUNS_MIN;

  constructor(deps: DeliveryDeps) {
    this.#deps = deps;
  }

  /** False when it has delivered nothing. `staysInLane` says that the next batch is that lane's too. */
  async deliver(lane: Lane, staysInLane: boolean): Promise<boolean> {
    const { state, policy, destination, deadline } = this.#deps;
    if (!destination.beginBatch || policy.metered) return false;
    const mayDraft = !state.remembered && this.#pausedRuns-- <= 0;
    if (!mayDraft || !this.#isNext(lane)) this.#dropAhead();
    if (!mayDraft) return false;
    this.#ahead ??= await this.#make(lane, state.cursor(lane.id));
    deadline.throwIfAborted();
    // Else some were refused or damaged, or were evicted while they were read.
    if (!this.#isNext(lane)) return this.#pause();
    const drafted = this.#ahead as Drafted;
    const [written, ahead] = await Promise.allSettled([
      this.#write(drafted).finally(() => drafted.draft.clear()),
      staysInLane ? this.#makeAfter(lane, drafted) : undefined,
    ]);
    this.#ahead = ahead.status === "fulfilled" ? ahead.value : undefined;
    if (written.status === "fulfilled") return true;
    this.#pause();
    if (!(written.reason instanceof BadRecordError)) throw written.reason;
    state.remembered = undefined;
    return false;
  }

  #pause(): false {
    this.#dropAhead();
    this.#pausedRuns = this.#nextPauseRuns - 1;
    this.#nextPauseRuns = Math.min(2 * this.#nextPauseRuns, PAUSE_RUNS_MAX);
    return false;
  }

  #isNext({ id }: Lane): boolean {
    return this.#ahead?.lane === id && this.#ahead.first === this.#deps.state.cursor(id).consumed;
  }

  #dropAhead(): void {
    this.#ahead?.draft.clear();
    this.#ahead = undefined;
  }

  async #write({ draft, nextOffset, ...span }: Drafted): Promise<void> {
    const { state, deadline, progressed } = this.#deps;
    await draft.write(batchCalls(this.#deps, span));
    deadline.throwIfAborted();
    state.settle(span, {});
    state.seek(span.lane, nextOffset);
    this.#nextPauseRuns = PAUSE_RUNS_MIN;
    progressed();
  }

  /** A much smaller batch is left to grow. */
  async #makeAfter(lane: Lane, { first, count, nextOffset }: Run): Promise<Drafted | undefined> {
    if (this.#deps.state.pendingIn(lane) < 1.25 * count) return undefined;
    return this.#make(lane, { consumed: first + count, offset: nextOffset });
  }

  async #make(lane: Lane, from: Cursor): Promise<Drafted | undefined> {
    const { writer, destination, key, policy } = this.#deps;
    const draft = destination.beginBatch?.() as EncodedBatch;
    let isRefused = false;
    const take = (records: readonly RoutedRecord[], { count }: Run, bytes: number): boolean => {
      try {
        draft.add(uncheckedViews(records, this.#deps));
      } catch {
        isRefused = true;
      }
      return isRefused || policy.fillsEncodedBatch(count, bytes, draft.size);
    };
    const run = await writer.folder.readRun(lane, { key, from, take });
    if (!isRefused && run.count > 0) return { ...run, lane: lane.id, draft };
    draft.clear();
    return undefined;
  }
}
