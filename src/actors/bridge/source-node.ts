import type { SourceEntry } from "../../config/model.js";
import type { Source, SourceBatch } from "../../plugins/api/source.js";
import { applyChanges } from "../../record/changes.js";
import { totalOf } from "../../record/counts.js";
import { addCounts, NO_COUNTS, type NodeHealth, type SourceCounts } from "../../record/ledger.js";
import type { JsonValue, Schema } from "../../record/record.js";
import type { RoutedBatch, RoutedRecord } from "../../record/routed.js";
import { pump } from "../../streams/credits.js";
import { LogLimiter } from "../../support/log-limiter.js";
import { OutageLog } from "../../support/outage-log.js";
import { Connection, within } from "../connection.js";
import { ManagedNode } from "../managed-node.js";
import type { Runtime } from "../runtime.js";
import { runtimeAt } from "../spawn.js";
import type { Bond } from "./bonds.js";
import { Confirmations } from "./confirmations.js";
import { createSource } from "./create-source.js";
import type { BridgeDeps } from "./deps.js";
import { Intake } from "./intake.js";
import { Router } from "./router.js";
import { passBatch, showBatch } from "./service.js";

/** A Source may be this many batches ahead of the disk: enough to read during an fsync. */
const WINDOW_BATCHES = 8;

const DEFAULT_RECONNECT = { min_backoff: 1000, max_backoff: 30_000 };
const UNREADABLE_KEPT_MAX = 1000;

interface TakenBatch extends RoutedBatch, Pick<SourceBatch, "acknowledge" | "delivered"> {
  /** What the services were shown. */
  readonly shown: readonly RoutedRecord[];
}

/** One Source: its lifecycle, its connection, and its stream of batches under credits. */
export class SourceNode {
  readonly id: string;
  readonly lifecycle: ManagedNode;
  /** The parts of its input that it could not read. */
  readonly unreadable: string[] = [];
  /** From 0 to 1, for input with an end. */
  progress = 0;
  /** Set once it has ended by itself, until it is configured again. A pause is no end. */
  outcome: { readonly failure?: string } | undefined;
  readonly #deps: BridgeDeps;
  readonly #onEnd: () => void;
  readonly #runtime: Runtime;
  readonly #intake: Intake;
  readonly #losses: LogLimiter;
  readonly #confirmations: Confirmations;
  readonly #unacknowledged = new Set<RoutedBatch>();
  #positions = new Map<string, JsonValue>();
  #source: Source | undefined;
  #connection: Connection | undefined;
  #stop = new AbortController();
  #lastStored: Promise<unknown> | undefined;

  constructor(entry: SourceEntry, deps: BridgeDeps, onEnd: () => void) {
    const { clock, random } = deps.runtime;
    this.id = entry.id;
    this.#deps = deps;
    this.#onEnd = onEnd;
    this.#runtime = runtimeAt(deps.runtime, entry.id, { source: entry.id });
    this.#confirmations = new Confirmations(deps.shipper, deps.deadline);
    this.#intake = new Intake(new Router(entry.id, random.epoch(), deps), clock);
    this.#losses = new LogLimiter(this.#runtime.log, clock);
    const close = (): Promise<void> => within(deps.deadline, this.#close());
    this.lifecycle = new ManagedNode(this.#runtime, {
      configure: () => this.#configure(entry),
      activate: () => (this.outcome ? undefined : this.#activate(this.#source as Source)),
      deactivate: async () => {
        this.#stop.abort();
        this.#connection?.send("stop");
        await this.#connection?.ended;
        if (!this.outcome) this.#connection = undefined;
      },
      cleanup: close,
      shutdown: close,
      recover: close,
    });
  }

  health(): NodeHealth {
    return { state: this.lifecycle.state, ...this.#connection?.health() };
  }

  /** None unless it has a heartbeat. One that has ended always answers. */
  bonds(): Bond[] {
    const source = this.#source;
    const heartbeat = (signal: AbortSignal): unknown => this.outcome ?? source?.heartbeat?.(signal);
    return source?.heartbeat ? [{ id: this.id, heartbeat }] : [];
  }

  /** Resolves when all that it has given so far is on disk. */
  async committed(): Promise<void> {
    this.#deps.shipper.flush();
    await this.#lastStored;
  }

  /** What is known and not yet committed. A full lane must not hide a loss from `status`. */
  uncommitted(): SourceCounts {
    const counts = [...this.#unacknowledged].map((batch) => batch.counts);
    return [...counts, this.#source?.unreported?.() ?? {}].reduce(addCounts, NO_COUNTS);
  }

  async #configure(entry: SourceEntry): Promise<void> {
    const { config, shipper, datasetCheck, feed, services } = this.#deps;
    const { log } = this.#runtime;
    this.#positions = new Map(Object.entries(await shipper.positionsOf(this.id)));
    this.outcome = undefined;
    const announced = new Set<Schema>();
    const topics = new Set<string>();
    this.#source = await createSource(entry, config, this.#runtime, {
      positions: () => Object.fromEntries(this.#positions),
      announce: (channel) => {
        datasetCheck.see(this.id, channel);
        if (this.#source) return;
        topics.add(channel.topic);
        if (channel.schema?.text) announced.add(channel.schema);
      },
      reportUnreadable: (message) => {
        if (this.unreadable.length >= UNREADABLE_KEPT_MAX) return;
        this.unreadable.push(message);
        log.warn({}, message);
      },
      reportProgress: (share) => {
        this.progress = share;
      },
    });
    const { recorded, partitioned } = this.#source;
    if (recorded) feed.addRecording(this.id, topics);
    for (const service of services)
      service.configured?.(this.id, { recorded, partitioned, topics });
    // So that dead letters can be retried with them. A Record's commit stores its own in any case.
    for (const schema of announced) await shipper.storeSchema(schema).catch(() => undefined);
  }

  async #activate(source: Source): Promise<void> {
    await source.open?.();
    const outage = new OutageLog(this.#runtime.log, this.#runtime.clock, "read");
    const stop = new AbortController();
    const { signal } = stop;
    // A Source may well throw when it is told to stop, and that is no failure.
    const unlessStopped = (error: unknown): void => {
      if (!signal.aborted) throw error;
    };
    let connected = false;
    const connect = async (): Promise<void> => {
      connected = false;
      await source.connect?.(signal);
      connected = true;
      outage.worked();
    };
    const connection = new Connection(this.#runtime, {
      connect: () => connect().catch(unlessStopped),
      work: async () => (connected ? this.#work(source, signal).catch(unlessStopped) : undefined),
      disconnect: () => source.disconnect?.(),
      backoff: source.connect && (source.reconnect ?? DEFAULT_RECONNECT),
      outage,
      deadline: this.#deps.deadline,
    });
    this.#stop = stop;
    this.#connection = connection;
    void connection.ended.then(async (well) => {
      if (signal.aborted) return;
      if (!well) {
        await this.lifecycle.fail(new Error(outage.cause));
        for (const service of this.#deps.services) await service.ended?.(this.id);
      }
      this.outcome = { failure: well ? undefined : outage.cause };
      this.#onEnd();
    });
  }

  /** What the Source has still not reported when it closes goes into a last batch. */
  async #close(): Promise<void> {
    const source = this.#source;
    this.#source = undefined;
    try {
      await source?.close?.();
    } finally {
      const { content } = this.#intake.take({ ...source?.unreported?.(), records: [] });
      const { filtered = {}, faults = {}, overflow, gaps } = content.counts;
      if (overflow || gaps || totalOf(filtered) || totalOf(faults)) {
        const names = { source: this.id, stream: this.id, repeatable: false };
        this.#lastStored = this.#deps.shipper.append({ ...content, ...names });
        await this.committed();
      }
    }
  }

  async #work(source: Source, signal: AbortSignal): Promise<void> {
    const { shipper, batchBytes, services } = this.#deps;
    try {
      await pump(this.#batches(source, signal), WINDOW_BATCHES * batchBytes, async (taken) => {
        const { acknowledge, delivered, shown, ...batch } = taken;
        const stored = shipper.append(batch);
        passBatch(services, shown, stored);
        this.#lastStored = stored;
        this.#unacknowledged.add(batch);
        if (acknowledge || delivered) shipper.flush();
        const isStored = await stored;
        this.#unacknowledged.delete(batch);
        if (!isStored) return;
        acknowledge?.();
        if (delivered) this.#confirmations.add(batch.records, delivered);
      });
    } finally {
      // The next connection has a new window, which must not add to this one.
      await this.#lastStored;
    }
  }

  async *#batches(source: Source, signal: AbortSignal): AsyncGenerator<TakenBatch> {
    const { shipper, deadline, tap, feed, services } = this.#deps;
    const { resumes = false, live = !resumes && source.unreported !== undefined } = source;
    try {
      for await (const given of source.read(signal)) {
        if (deadline.aborted) return;
        const acknowledge = given.acknowledge?.bind(given);
        const repeatable = resumes || (acknowledge !== undefined && given.positions !== undefined);
        const names = { source: this.id, stream: this.id, repeatable, acknowledge };
        const kind = { live, retained: acknowledge !== undefined };
        const { content, records } = this.#intake.take(given);
        const delivered = given.delivered?.bind(given);
        const batch = { ...content, ...names, ...kind, delivered, shown: records };
        tap.next(records);
        // What is made of a recording's Records reaches the log before their position does.
        const replaying = feed.pass(this.id, records);
        if (replaying) await replaying;
        const showing = showBatch(services, this.id, records, given);
        if (showing) await showing;
        applyChanges(this.#positions, batch.positions);
        for (const { record, cause, reason } of batch.parked) {
          if (cause !== "invalid") continue;
          this.#losses.warn({ topic: record.channel.topic, cause }, `parked: ${reason}`);
        }
        this.#connection?.worked();
        for (const service of services) service.heldBack?.(this.id, true);
        yield batch;
        for (const service of services) service.heldBack?.(this.id, false);
        if (signal.aborted && resumes) return;
      }
      if (signal.aborted) return;
      await feed.end(this.id);
      for (const service of services) await service.ended?.(this.id);
    } finally {
      shipper.flush();
    }
  }
}
