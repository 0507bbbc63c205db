import { defer, retry, tap } from "rxjs";
import type { NewRecord, SourceBatch } from "../../plugins/api/source.js";
import { EMIT_SOURCE } from "../../record/ledger.js";
import type { RawRecord } from "../../record/record.js";
import { isLogged, weightOf } from "../../record/routed.js";
import { BoundedQueue, type QueueLimits } from "../../support/bounded-queue.js";
import { Notifier } from "../../support/notifier.js";
import { BridgePipeline, type PipelineDeps } from "./pipeline.js";

/** A caller that awaits never comes near this. It bounds one that does not. */
export const EMITS_WAITING_MAX: QueueLimits = { items: 262_144, bytes: 256 * 1024 * 1024 };

interface Emission {
  readonly record: RawRecord;
  resolve(): void;
  reject(error: unknown): void;
}

/** `engine.emit()`, as a Source with one stream for each lane, so that a full lane blocks no other. */
export class Emitter {
  /** How many calls wait for their answer. */
  inFlight = 0;
  readonly pipeline: BridgePipeline;
  readonly #batchBytes: number;
  readonly #queues = new Map<string, BoundedQueue<Emission>>();
  readonly #answered = new Notifier();
  /** The refused calls that are not committed yet. */
  #overflow = 0;

  constructor(deps: PipelineDeps) {
    this.pipeline = new BridgePipeline(EMIT_SOURCE, deps);
    this.#batchBytes = deps.batchBytes;
  }

  emit(given: NewRecord): Promise<void> {
    return new Promise((resolve, reject) => {
      const record = this.pipeline.packer.pack(given);
      const channel = this.pipeline.router.channelOf(record);
      const lane = isLogged(channel) ? channel.lane : "";
      const queue = this.#queues.get(lane) ?? this.#openStream(lane);
      if (queue.offer({ record, resolve, reject }, weightOf(record))) this.inFlight++;
      else {
        if (++this.#overflow === 1) queueMicrotask(() => void this.#countOverflow());
        throw new Error("too many Records wait for room in the log; await emit() to slow down");
      }
    });
  }

  /** Resolves when every `emit` so far has its answer, and is counted. */
  drained(): Promise<void> {
    return this.#answered.until(() => this.inFlight + this.#overflow === 0);
  }

  #openStream(lane: string): BoundedQueue<Emission> {
    const queue = new BoundedQueue<Emission>(EMITS_WAITING_MAX);
    const batchBytes = this.#batchBytes;
    let current: Emission[] = [];
    const answer = (error?: unknown): void => {
      for (const { resolve, reject } of current) error ? reject(error) : resolve();
      this.inFlight -= current.length;
      current = [];
      this.#answered.notify();
    };
    async function* batches(): AsyncGenerator<SourceBatch> {
      for (;;) {
        // The wait also makes the calls of one synchronous burst go as one batch.
        await queue.arrival();
        current = queue.take(batchBytes);
        yield { records: current.map(({ record }) => record), acknowledge: answer };
      }
    }
    // The window has space for one batch, so what comes during one fsync shares the next.
    const stream = { name: `${EMIT_SOURCE}/${lane}`, windowBytes: 1 };
    defer(() => this.pipeline.run({ ...stream, batches: batches() }))
      .pipe(tap({ error: answer }), retry())
      .subscribe(({ isStored }) => {
        if (!isStored) answer(new Error("the engine stopped with no room for the Record"));
      });
    this.#queues.set(lane, queue);
    return queue;
  }

  async #countOverflow(): Promise<void> {
    while (this.#overflow > 0) {
      const overflow = this.#overflow;
      await this.pipeline.count(`${EMIT_SOURCE}/~overflow`, { overflow });
      this.#overflow -= overflow;
    }
    this.#answered.notify();
  }
}
