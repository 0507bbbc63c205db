import type { NewRecord } from "../../plugins/api/source.js";
import { EMIT_SOURCE } from "../../record/ledger.js";
import { isLogged, type RoutedRecord, weightOf } from "../../record/routed.js";
import { BoundedQueue, type QueueLimits } from "../../support/bounded-queue.js";
import type { BridgeDeps } from "./deps.js";
import { type BatchContent, contentOf } from "./intake.js";
import { Router } from "./router.js";
import { passBatch, showBatch } from "./service.js";
import { ValuePacker } from "./values.js";

/** A caller that awaits never comes near this. It bounds one that does not. */
export const EMITS_WAITING_MAX: QueueLimits = { items: 262_144, bytes: 256 * 1024 * 1024 };

interface Emission {
  readonly record: RoutedRecord;
  resolve(): void;
  reject(error: Error): void;
}

/** `engine.emit()`. What comes during one fsync shares the next. */
export class Emitter {
  readonly #deps: BridgeDeps;
  readonly #router: Router;
  readonly #packer: ValuePacker;
  /** By lane, so that a full lane holds up no other. */
  readonly #inboxes = new Map<string, BoundedQueue<Emission>>();
  readonly #senders = new Map<string, Promise<void>>();
  #overflow = 0;
  #inFlight = 0;

  constructor(deps: BridgeDeps) {
    this.#deps = deps;
    this.#router = new Router(EMIT_SOURCE, deps.runtime.random.epoch(), deps);
    this.#packer = new ValuePacker(deps.runtime.clock);
  }

  get inFlight(): number {
    return this.#inFlight;
  }

  emit(given: NewRecord): Promise<void> {
    return new Promise((resolve, reject) => {
      const record = this.#router.route(this.#packer.pack(given));
      const lane = isLogged(record.channel) ? record.channel.lane : "";
      const inbox = this.#inboxes.get(lane) ?? new BoundedQueue(EMITS_WAITING_MAX);
      this.#inboxes.set(lane, inbox);
      if (!inbox.offer({ record, resolve, reject }, weightOf(record))) {
        this.#overflow++;
        this.#keepSending("~overflow", () => this.#sendOverflow());
        throw new Error("too many Records wait for room in the log; await emit() to slow down");
      }
      this.#inFlight++;
      this.#keepSending(lane, () => this.#sendBatch(lane, inbox));
      this.#deps.tap.next([record]);
      void this.#deps.feed.pass(EMIT_SOURCE, [record]);
    });
  }

  /** Resolves when every `emit` so far has its answer. */
  async drained(): Promise<void> {
    await Promise.all(this.#senders.values());
  }

  /** Calls `send` until it has nothing to send. It starts late, so a burst goes as one batch. */
  #keepSending(stream: string, send: () => Promise<void> | undefined): void {
    if (this.#senders.has(stream)) return;
    const sender = Promise.resolve().then(async () => {
      for (let sending = send(); sending; sending = send()) await sending;
      this.#senders.delete(stream);
    });
    this.#senders.set(stream, sender);
  }

  #sendBatch(lane: string, inbox: BoundedQueue<Emission>): Promise<void> | undefined {
    const emissions = inbox.take(this.#deps.batchBytes);
    if (emissions.length === 0) return undefined;
    const answer = (error?: Error): void => {
      this.#inFlight -= emissions.length;
      for (const { resolve, reject } of emissions) error ? reject(error) : resolve();
    };
    const records = emissions.map(({ record }) => record);
    return this.#store(lane, records).then(() => answer(), answer);
  }

  async #store(lane: string, records: readonly RoutedRecord[]): Promise<void> {
    const showing = showBatch(this.#deps.services, EMIT_SOURCE, records);
    if (showing) await showing;
    const stored = this.#append(lane, contentOf(records));
    passBatch(this.#deps.services, records, stored);
    if (!(await stored)) throw new Error("the engine stopped with no room for the Record");
  }

  #sendOverflow(): Promise<void> | undefined {
    const overflow = this.#overflow;
    this.#overflow = 0;
    if (overflow === 0) return undefined;
    return this.#append("~overflow", contentOf([], [], { overflow })).then(() => undefined);
  }

  #append(stream: string, content: BatchContent): Promise<boolean> {
    const { shipper } = this.#deps;
    const names = { source: EMIT_SOURCE, stream: `${EMIT_SOURCE}/${stream}` };
    const stored = shipper.append({ ...content, ...names, repeatable: false });
    shipper.flush();
    return stored;
  }
}
