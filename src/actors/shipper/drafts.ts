import type { Draft } from "../../plugins/destination.js";
import { BadRecordError } from "../../record/errors.js";
import type { RoutedRecord } from "../../record/routed.js";
import type { Cursor, Span } from "../../storage/account.js";
import type { Lane } from "../../storage/log/lane.js";
import type { Run } from "../../storage/log/reader.js";
import { batchCalls, type DeliveryParts } from "./delivery.js";
import { uncheckedViews } from "./parcel.js";

interface Drafted extends Span, Run {
  readonly draft: Draft;
}

/**
 * The quick way through a backlog, for a Destination that has drafts: the next batch is made while
 * one is written. It gives up at whatever is unusual, which `deliverRun` then deals with.
 */
export class Drafts {
  readonly #parts: DeliveryParts;
  #ahead: Drafted | undefined;

  constructor(parts: DeliveryParts) {
    this.#parts = parts;
  }

  /** False when it has delivered nothing. An outage is thrown. */
  async deliver(lane: Lane): Promise<boolean> {
    const { account, pace, destination, deadline } = this.#parts;
    const isNext = (drafted: Drafted | undefined): drafted is Drafted =>
      drafted?.lane === lane.id && drafted.first === account.cursor(lane.id).consumed;
    let drafted = this.#ahead;
    this.#ahead = undefined;
    if (!destination.beginDraft || pace.metered || account.remembered) return false;
    if (!isNext(drafted)) drafted = await this.#make(lane, account.cursor(lane.id));
    deadline.throwIfAborted();
    // Else some were damaged, or were evicted while they were read.
    if (!isNext(drafted)) return false;
    const [written, ahead] = await Promise.allSettled([
      this.#write(drafted),
      this.#makeAfter(lane, drafted),
    ]);
    if (written.status === "fulfilled") {
      if (ahead.status === "fulfilled") this.#ahead = ahead.value;
      return true;
    }
    if (!(written.reason instanceof BadRecordError)) throw written.reason;
    account.remembered = undefined;
    return false;
  }

  async #write({ draft, nextOffset, ...span }: Drafted): Promise<void> {
    const { account, deadline, progressed } = this.#parts;
    await draft.write(batchCalls(this.#parts, span));
    deadline.throwIfAborted();
    account.settle(span, {});
    account.seek(span.lane, nextOffset);
    progressed();
  }

  /** A smaller batch is left to grow. */
  async #makeAfter(lane: Lane, { first, count, nextOffset }: Run): Promise<Drafted | undefined> {
    if (this.#parts.account.pendingIn(lane) < 2 * count) return undefined;
    return this.#make(lane, { consumed: first + count, offset: nextOffset });
  }

  async #make(lane: Lane, from: Cursor): Promise<Drafted | undefined> {
    const { writer, destination, key, pace } = this.#parts;
    const draft = destination.beginDraft?.() as Draft;
    let isRefused = false;
    const take = (records: readonly RoutedRecord[], { count }: Run, bytes: number): boolean => {
      try {
        draft.add(uncheckedViews(records, this.#parts));
      } catch {
        isRefused = true;
      }
      return isRefused || pace.fillsDraft(count, bytes);
    };
    const run = await writer.folder.readRun(lane, { key, from, take });
    return isRefused || run.count === 0 ? undefined : { ...run, lane: lane.id, draft };
  }
}
