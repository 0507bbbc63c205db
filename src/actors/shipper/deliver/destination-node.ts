import type { Config, DestinationEntry } from "../../../config/model.js";
import type { Destination } from "../../../plugins/api/destination.js";
import { builtInDestinations } from "../../../plugins/built-in.js";
import type { Dataset } from "../../../plugins/datasets/dataset.js";
import type { NodeHealth } from "../../../record/ledger.js";
import type { FolderWriter } from "../../../storage/folder-writer.js";
import type { DestinationState } from "../../../storage/ledger/destination-state.js";
import type { Lane } from "../../../storage/log/lane.js";
import { sleep } from "../../../support/clock.js";
import { LogLimiter } from "../../../support/log-limiter.js";
import { Notifier } from "../../../support/notifier.js";
import { OutageLog } from "../../../support/outage-log.js";
import { Connection } from "../../connection.js";
import { ManagedNode } from "../../managed-node.js";
import type { Runtime } from "../../runtime.js";
import type { DiskQuota } from "../commit/disk-quota.js";
import { BatchPolicy } from "./batch-policy.js";
import { createDestination } from "./create-destination.js";
import { type DeliveryDeps, deliverRun } from "./delivery.js";
import { PipelinedDelivery } from "./pipelined-delivery.js";

/** A call that has taken this long is not waited for when its Records are in the way. */
const STALLED_MS = 5000;

export interface DestinationDeps {
  readonly config: Config;
  readonly writer: FolderWriter;
  readonly quota: DiskQuota;
  readonly datasets: ReadonlyMap<string, Dataset>;
  readonly deadline: AbortSignal;
  /** A cursor, a count or a Destination's health has changed. */
  changed(): void;
  /** Whether someone waits for the backlog to be delivered. */
  isAwaited(): boolean;
}

/** One Destination: its lifecycle, its connection, and its walk through the log. */
export class DestinationNode {
  readonly state: DestinationState;
  readonly lifecycle: ManagedNode;
  readonly #deps: DestinationDeps;
  readonly #runtime: Runtime;
  readonly #outage: OutageLog;
  readonly #arrivals = new Notifier();
  #destination: Destination | undefined;
  #connection: Connection | undefined;
  #phase: "running" | "draining" | "finishing" = "running";
  #callBeganMs: number | undefined;
  #lastLane: Lane | undefined;

  constructor(
    entry: DestinationEntry,
    state: DestinationState,
    deps: DestinationDeps,
    runtime: Runtime,
  ) {
    this.state = state;
    this.#deps = deps;
    const log = runtime.log.child({ destination: entry.id });
    this.#outage = new OutageLog(log, runtime.clock, "deliver");
    this.lifecycle = new ManagedNode(
      entry.id,
      { ...runtime, log },
      {
        configure: async () => {
          this.#destination = await createDestination(entry, deps, this.#runtime, {
            ageMs: () => deps.writer.folder.moment().ageMs,
            reportExpired: (count) => {
              state.expired += count;
              deps.changed();
            },
          });
        },
        activate: () => this.#activate(entry, this.#destination as Destination),
        deactivate: async () => {
          this.#phase = "finishing";
          this.drain();
          await this.#connection?.ended;
        },
      },
    );
    this.#runtime = this.lifecycle.runtime;
  }

  /** Whether to wait for it will make room in the log. */
  get working(): boolean {
    const callMs =
      this.#runtime.clock.monotonicMs() - (this.#callBeganMs ?? Number.POSITIVE_INFINITY);
    return !!this.#connection?.running && this.#outage.cause === undefined && callMs < STALLED_MS;
  }

  get reusableBytes(): number {
    return this.#destination?.reusableBytes?.() ?? 0;
  }

  health(): NodeHealth {
    return { state: this.lifecycle.state, ...this.#connection?.health() };
  }

  recordsArrived(): void {
    this.#arrivals.notify();
  }

  /** The engine is stopping: deliver at once, and leave the backlog on disk at the next failure. */
  drain(): void {
    if (this.#phase === "running") this.#phase = "draining";
    this.#connection?.send("drain");
    this.#arrivals.notify();
  }

  #activate({ definition, shape, max_rate }: DestinationEntry, destination: Destination): void {
    const { writer, datasets, deadline, config, changed } = this.#deps;
    const losses = new LogLimiter(this.#runtime.log, this.#runtime.clock);
    const { state } = this;
    const policy = new BatchPolicy(
      this.#runtime.clock,
      destination,
      max_rate,
      config.destinations.length,
    );
    const isBuiltIn = Object.hasOwn(builtInDestinations, definition.kind);
    const packing = { key: state.key, destination, isBuiltIn, shape, datasets };
    const parts = { ...packing, writer, state, policy, losses, deadline, progressed: changed };
    this.#phase = "running";
    this.#connection = new Connection("connection", this.#runtime, {
      connect: () => this.#timed(() => destination.connect?.(deadline)),
      work: () => this.#work(parts),
      disconnect: () => {
        changed();
        return destination.close?.();
      },
      backoff: config.shipper.retry,
      outage: this.#outage,
      deadline,
    });
  }

  async #timed(call: () => Promise<void> | void): Promise<void> {
    this.#callBeganMs = this.#runtime.clock.monotonicMs();
    try {
      await call();
    } finally {
      this.#callBeganMs = undefined;
    }
  }

  async #work(deps: DeliveryDeps): Promise<void> {
    const { deadline, policy } = deps;
    const done = (): boolean => this.#phase === "finishing";
    const drafts = new PipelinedDelivery(deps);
    if (!this.#nextLane()) this.#connection?.worked();
    for (;;) {
      await this.#arrivals.until(() => this.#nextLane() !== undefined || done(), deadline);
      if (!this.#nextLane() || deadline.aborted) return;
      await this.#gather(policy);
      if (policy.owedMs() > 0) await sleep(this.#runtime.clock, policy.owedMs(), deadline);
      const lane = this.#nextLane();
      if (!lane || deadline.aborted) continue;
      this.#lastLane = lane;
      policy.began();
      await this.#timed(async () => {
        const staysInLane = this.#nextLane() === lane;
        if (!(await drafts.deliver(lane, staysInLane))) await deliverRun(deps, lane);
      });
      policy.wrote();
      this.#connection?.worked();
    }
  }

  #pendingLanes(): Lane[] {
    return this.#deps.writer.ledger.lanes.filter((lane) => this.state.pendingIn(lane) > 0);
  }

  /** A write that has begun comes first. Lanes of equal priority take turns. */
  #nextLane(): Lane | undefined {
    const lanes = this.#pendingLanes();
    const priorityOf = (lane: Lane): number =>
      lane.id === this.state.remembered?.lane
        ? Number.POSITIVE_INFINITY
        : this.#deps.quota.settingsOf(lane.id).priority;
    const highest = Math.max(...lanes.map(priorityOf));
    const equals = lanes.filter((lane) => priorityOf(lane) === highest);
    return equals[(equals.indexOf(this.#lastLane as Lane) + 1) % equals.length];
  }

  /** Whether the lane's pending Records fill a batch, or began in an older segment. */
  #hasBacklog(lane: Lane, policy: BatchPolicy): boolean {
    const { offset } = this.state.cursor(lane.id);
    const full = Math.min(policy.size.bytes, this.#deps.quota.segmentBytes(lane.id));
    if (this.state.pendingIn(lane) >= policy.fullRecords) return true;
    return offset < (lane.activeSegment?.start ?? lane.end) || lane.end - offset >= full;
  }

  /** Lets a small batch grow, unless it is a repeat, or is waited for. */
  async #gather(policy: BatchPolicy): Promise<void> {
    const { clock } = this.#runtime;
    const { quota, isAwaited } = this.#deps;
    const isDue = (): boolean =>
      this.#phase !== "running" ||
      this.#outage.cause !== undefined ||
      isAwaited() ||
      this.#pendingLanes().some((lane) => this.#hasBacklog(lane, policy));
    const isUrgent = (): boolean =>
      this.#pendingLanes().some((lane) => quota.settingsOf(lane.id).priority > 0);
    const urgent = isUrgent();
    const waitMs = policy.gatherMs(urgent);
    if (waitMs <= 0 || isDue()) return;
    const over = new AbortController();
    const timer = clock.setTimeout(() => over.abort(), waitMs);
    await this.#arrivals.until(() => isDue() || isUrgent() !== urgent, over.signal);
    clock.clearTimeout(timer);
  }
}
