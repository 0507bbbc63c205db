import type { SourceEntry } from "../../config/model.js";
import type { Source } from "../../plugins/api/source.js";
import {
  addCounts,
  NO_COUNTS,
  type NodeHealth,
  type SourceCounts,
  totalOf,
} from "../../record/ledger.js";
import type { Schema } from "../../record/record.js";
import { within } from "../../support/deadline.js";
import { OutageLog } from "../../support/outage-log.js";
import { Connection } from "../connection.js";
import { ManagedNode } from "../managed-node.js";
import type { Bond } from "./bonds.js";
import { checkBatch } from "./check.js";
import { createSource } from "./create-source.js";
import { BridgePipeline, type PipelineDeps } from "./pipeline.js";
import type { SourceTraits } from "./stage.js";

const DEFAULT_RECONNECT = { min_backoff: 1000, max_backoff: 30_000 };
const UNREADABLE_KEPT_MAX = 1000;

export interface SourceNodeDeps extends PipelineDeps {
  readonly traits: Map<string, SourceTraits>;
}

/** One Source: its lifecycle and its connection. While it is connected, its pipeline runs. */
export class SourceNode {
  readonly id: string;
  readonly lifecycle: ManagedNode;
  readonly pipeline: BridgePipeline;
  /** The parts of its input that the Source could not read. */
  readonly unreadable: string[] = [];
  /** From 0 to 1, for input with an end. */
  progress = 0;
  /** Set once the Source has ended by itself, until it is configured again. A pause is no end. */
  outcome: { readonly failure?: string } | undefined;
  readonly #deps: SourceNodeDeps;
  readonly #onEnd: () => void;
  #source: Source | undefined;
  #connection: Connection | undefined;
  #stop = new AbortController();

  constructor(entry: SourceEntry, deps: SourceNodeDeps, onEnd: () => void) {
    const close = (): Promise<void> => within(deps.deadline, this.#close());
    const log = deps.runtime.log.child({ source: entry.id });
    this.id = entry.id;
    this.lifecycle = new ManagedNode(
      entry.id,
      { ...deps.runtime, log },
      {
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
      },
    );
    this.#deps = { ...deps, runtime: this.lifecycle.runtime };
    this.#onEnd = onEnd;
    this.pipeline = new BridgePipeline(entry.id, this.#deps);
  }

  health(): NodeHealth {
    const warnings = this.#source?.warnings?.() ?? [];
    const health = { state: this.lifecycle.state, ...this.#connection?.health() };
    return warnings.length > 0 ? { ...health, warnings } : health;
  }

  /** Empty unless the Source has a heartbeat. A Source that has ended always answers. */
  bonds(): Bond[] {
    const source = this.#source;
    const heartbeat = (signal: AbortSignal): unknown => this.outcome ?? source?.heartbeat?.(signal);
    return source?.heartbeat ? [{ id: this.id, heartbeat }] : [];
  }

  /** The counts that are known and not yet committed. A full log must not hide a loss from `status`. */
  uncommitted(): SourceCounts {
    const unreported = this.#source?.unreported?.() ?? {};
    return [...this.pipeline.uncommitted(), unreported].reduce(addCounts, NO_COUNTS);
  }

  async #configure(entry: SourceEntry): Promise<void> {
    const { config, runtime, shipper, routing, traits } = this.#deps;
    this.pipeline.positions = new Map(
      Object.entries(await shipper.ask("positionsOf", { source: this.id })),
    );
    this.outcome = undefined;
    const schemas = new Set<Schema>();
    const topics = new Set<string>();
    this.#source = await createSource(entry, config, runtime, {
      ingest: this.#deps.stages.links,
      positions: () => Object.fromEntries(this.pipeline.positions),
      announce: (channel) => {
        routing().schemaCheck.check(this.id, channel);
        if (this.#source) return;
        topics.add(channel.topic);
        if (channel.schema?.text) schemas.add(channel.schema);
      },
      reportUnreadable: (message) => {
        if (this.unreadable.length >= UNREADABLE_KEPT_MAX) return;
        this.unreadable.push(message);
        runtime.log.warn({}, message);
      },
      reportProgress: (share) => {
        this.progress = share;
      },
      retryParked: async (cause, found) => {
        for (const schema of found) await shipper.ask("storeSchema", { schema });
        await this.pipeline.committed();
        const { requeued } = await shipper.ask("retry", { owner: this.id, cause });
        if (requeued > 0)
          runtime.log.info({ requeued }, `${requeued} parked messages were retried`);
      },
    });
    const { recorded, partitioned } = this.#source;
    const graphTopics = this.#source.graphTopics?.bind(this.#source);
    traits.set(this.id, { recorded, partitioned, topics, graphTopics });
    // Dead letters can be retried with these schemas. A Record's commit stores its own in any case.
    for (const schema of schemas)
      await shipper.ask("storeSchema", { schema }).catch(() => undefined);
  }

  async #activate(source: Source): Promise<void> {
    await source.open?.();
    const { runtime, deadline } = this.#deps;
    const outage = new OutageLog(runtime.log, runtime.clock, "read");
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
    const read = (): Promise<void> =>
      this.pipeline.runSource(source, signal, () => this.#connection?.worked());
    const connection = new Connection("connection", runtime, {
      connect: () => connect().catch(unlessStopped),
      work: async () => (connected ? read().catch(unlessStopped) : undefined),
      disconnect: () => source.disconnect?.(),
      backoff: source.connect && (source.reconnect ?? DEFAULT_RECONNECT),
      outage,
      deadline,
    });
    this.#stop = stop;
    this.#connection = connection;
    void connection.ended.then(async (hasSucceeded) => {
      if (signal.aborted) return;
      if (!hasSucceeded) {
        await this.lifecycle.fail(new Error(outage.cause));
        await this.pipeline.end();
      }
      this.outcome = { failure: hasSucceeded ? undefined : outage.cause };
      this.#onEnd();
    });
  }

  /** Closes the Source, and commits the losses that it has not reported yet. */
  async #close(): Promise<void> {
    const source = this.#source;
    this.#source = undefined;
    try {
      await source?.close?.();
    } finally {
      const { given } = checkBatch(
        { ...source?.unreported?.(), records: [] },
        this.pipeline.packer,
      );
      const { filtered = {}, faults = {}, overflow, gaps } = given;
      if (overflow || gaps || totalOf(filtered) || totalOf(faults)) {
        await this.pipeline.count(this.id, { filtered, faults: given.faults, overflow, gaps });
      }
    }
  }
}
