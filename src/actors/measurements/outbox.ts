import type { SourceBatch, SourceContext } from "../../plugins/api/source.js";
import type { JsonValue, RawRecord } from "../../record/record.js";
import { weightOf } from "../../record/routed.js";
import { BoundedQueue, type QueueLimits } from "../../support/bounded-queue.js";
import { messageOf } from "../../support/errors.js";
import { LogLimiter } from "../../support/log-limiter.js";
import { ValuePacker } from "../bridge/check.js";

/** What can wait to go into a Measurement or a Group, and as much to come out of it. */
export const QUEUE_MAX: QueueLimits = { items: 65_536, bytes: 32 * 1024 * 1024 };

/** A recording waits from here on, well before anything overflows. */
const BACKLOG_ITEMS = 1024;
const BACKLOG_BYTES: number = QUEUE_MAX.bytes / 8;

type LossCounts = Pick<SourceBatch, "filtered" | "overflow" | "faults" | "positions">;

/** Returns false when the Record could not be published on the graph. */
export type Mirror = (record: RawRecord, incident: string) => boolean;

/** What a Measurement or a Group has made or lost, until a batch takes it. */
export class Outbox {
  /** What earlier runs have saved. */
  readonly saved: Readonly<Record<string, JsonValue>>;
  readonly #topic: string;
  readonly #mirror: Mirror | undefined;
  readonly #batchBytes: number;
  readonly #packer: ValuePacker;
  readonly #losses: LogLimiter;
  readonly #records = new BoundedQueue<RawRecord>(QUEUE_MAX);
  readonly #filtered = new Map<string, number>();
  readonly #faults = new Map<string, number>();
  readonly #positions = new Map<string, JsonValue>();
  #overflow = 0;
  #bytes = 0;

  constructor(topic: string, context: SourceContext, mirror?: Mirror) {
    const { clock, log, batchBytes } = context;
    this.saved = context.positions();
    this.#topic = topic;
    this.#mirror = mirror;
    this.#batchBytes = batchBytes;
    this.#packer = new ValuePacker(clock);
    this.#losses = new LogLimiter(log, clock);
  }

  get isEmpty(): boolean {
    const counts = this.#filtered.size + this.#faults.size + this.#overflow;
    return this.#records.length + counts + this.#positions.size === 0;
  }

  get hasBacklog(): boolean {
    return this.#records.length >= BACKLOG_ITEMS || this.#bytes >= BACKLOG_BYTES;
  }

  /** False when there is no room. Throws `BadRecordError` for a value that cannot be stored. */
  publish(data: unknown, time: bigint, origin?: string, incident = ""): boolean {
    const record = this.#packer.pack({ topic: this.#topic, data, time, origin });
    const bytes = weightOf(record);
    const isTaken = this.#records.offer(record, bytes);
    if (isTaken) this.#bytes += bytes;
    else this.overflow();
    if (this.#mirror?.(record, incident) === false) {
      this.fault("not_on_graph", "the ROS graph is unavailable or slow, so ROS nodes miss Records");
    }
    return isTaken;
  }

  filter(cause: string, count = 1): void {
    this.#filtered.set(cause, (this.#filtered.get(cause) ?? 0) + count);
    this.#records.wake();
  }

  fault(cause: string, error: unknown, count = 1): void {
    this.#faults.set(cause, (this.#faults.get(cause) ?? 0) + count);
    this.#losses.warn({ cause }, messageOf(error));
    this.#records.wake();
  }

  overflow(reason = "Records come faster than they can be taken"): void {
    this.#overflow++;
    this.#losses.warn({ cause: "overflow" }, reason);
    this.#records.wake();
  }

  /** Goes to disk with the next batch. Null removes the key. */
  save(key: string, value: JsonValue): void {
    this.#positions.set(key, value);
    this.#records.wake();
  }

  /** No batch will come for the Records that wait. */
  abandon(): void {
    this.#overflow += this.#records.take(Number.POSITIVE_INFINITY).length;
  }

  counts(): LossCounts {
    return {
      filtered: this.#filtered.size > 0 ? Object.fromEntries(this.#filtered) : undefined,
      faults: this.#faults.size > 0 ? Object.fromEntries(this.#faults) : undefined,
      overflow: this.#overflow,
      positions: this.#positions.size > 0 ? Object.fromEntries(this.#positions) : undefined,
    };
  }

  take(): SourceBatch {
    const batch = { records: this.#records.take(this.#batchBytes), ...this.counts() };
    for (const record of batch.records) this.#bytes -= weightOf(record);
    if (batch.filtered) this.#filtered.clear();
    if (batch.faults) this.#faults.clear();
    this.#positions.clear();
    this.#overflow = 0;
    return batch;
  }

  /** For when it is empty. Resolves when there is something to take, or at `wake`. */
  arrival(): Promise<void> {
    return this.#records.arrival();
  }

  wake(): void {
    this.#records.wake();
  }
}
