import { Subject } from "rxjs";
import type { DestinationEntry, ShipperConfig } from "../../../config/model.js";
import type { AnyDestination } from "../../../plugins/api/destination.js";
import type { UplinkHost } from "../../../plugins/api/link.js";
import { builtInDestinations } from "../../../plugins/built-in.js";
import type { Dataset } from "../../../plugins/datasets/dataset.js";
import type { NodeHealth } from "../../../record/ledger.js";
import type { FolderWriter } from "../../../storage/folder-writer.js";
import type { DestinationState } from "../../../storage/ledger/destination-state.js";
import type { Lane } from "../../../storage/log/lane.js";
import { cancelOnAbort } from "../../../support/deadline.js";
import { LogLimiter } from "../../../support/log-limiter.js";
import { Notifier } from "../../../support/notifier.js";
import { OutageLog } from "../../../support/outage-log.js";
import { Connection } from "../../connection.js";
import { ManagedNode } from "../../managed-node.js";
import type { Runtime } from "../../runtime.js";
import type { DiskQuota } from "../commit/disk-quota.js";
import { createDestination } from "./create-destination.js";
import { type DeliveryDeps, DeliveryPipeline } from "./pipeline.js";
import { Redactor } from "./redactor.js";
import { BatchPolicy, type DeliveryConditions, DeliveryScheduler } from "./scheduler.js";

/** After a call has taken this long, the Destination is not expected to free space in the log. */
const STALLED_MS = 5000;

const ONCE_EACH = { periodMs: Number.POSITIVE_INFINITY, kindsMax: 1000 };

export interface DestinationDeps {
  readonly config: ShipperConfig;
  readonly writer: FolderWriter;
  readonly quota: DiskQuota;
  readonly datasets: ReadonlyMap<string, Dataset>;
  readonly deadline: AbortSignal;
  uplinkOf(
    entry: DestinationEntry,
    state: DestinationState,
    runtime: Runtime,
  ): Promise<UplinkHost | undefined>;
}

/** One of a connection's pipelines: the lanes that it delivers, and how it batches them. */
type LaneDelivery = Pick<DeliveryDeps, "policy" | "urgent"> & { serves(lane: Lane): boolean };

/** One Destination: its lifecycle and its connection. While it is connected, its pipeline runs. */
export class DestinationNode implements DeliveryConditions {
  /** Emits when a cursor, a count or the Destination's health has changed. */
  readonly changed: Subject<void> = new Subject();
  readonly state: DestinationState;
  readonly lifecycle: ManagedNode;
  readonly #deps: DestinationDeps;
  readonly #runtime: Runtime;
  readonly #outage: OutageLog;
  readonly #wakeUp = new Notifier();
  #destination: AnyDestination | undefined;
  #connection: Connection | undefined;
  #scheduler: DeliveryScheduler | undefined;
  #connectBeganMs: number | undefined;
  /** How many callers wait for the backlog to be delivered. */
  #awaiters = 0;
  #keepsBacklog = false;

  constructor(
    entry: DestinationEntry,
    state: DestinationState,
    deps: DestinationDeps,
    runtime: Runtime,
  ) {
    this.state = state;
    this.#deps = deps;
    const log = runtime.log.child({ destination: entry.id });
    let storeKeepsCount = false;
    this.#outage = new OutageLog(log, runtime.clock, "deliver");
    this.lifecycle = new ManagedNode(
      entry.id,
      { ...runtime, log },
      {
        configure: async () => {
          this.#destination = await createDestination(entry, deps, this.#runtime, {
            ageMs: () => deps.writer.folder.moment().ageMs,
            uplink: await deps.uplinkOf(entry, state, this.#runtime),
            restoreExpired: (total) => {
              storeKeepsCount = true;
              // A larger total is that of an earlier data folder at this path.
              const { routed } = state.status(deps.writer.ledger.lanes);
              if (total <= routed) state.expired = Math.max(state.expired, total);
              return state.expired;
            },
            reportExpired: (count) => {
              state.expired += count;
              this.changed.next();
              if (storeKeepsCount || this.#connection?.mode !== "running") return;
              // After a crash, nothing could count them again. The Checkpointer retries a failure.
              deps.writer.checkpoint().catch(() => undefined);
            },
          });
        },
        activate: () => this.#activate(entry, this.#destination as AnyDestination),
        deactivate: async () => {
          this.#send("drain");
          this.#send("stop");
          await this.#connection?.ended;
          await this.#destination?.link?.end();
        },
      },
    );
    this.#runtime = this.lifecycle.runtime;
  }

  get isFlushing(): boolean {
    const isRunning = this.#connection?.mode === "running";
    return !isRunning || this.#outage.cause !== undefined || this.#awaiters > 0;
  }

  get isStopping(): boolean {
    return this.#connection?.mode === "stopping";
  }

  get isHalted(): boolean {
    return this.#keepsBacklog && this.isStopping;
  }

  /** Whether the Destination is taking Records, so that waiting for it will free space in the log. */
  get working(): boolean {
    const isUp = !!this.#connection?.running && this.#outage.cause === undefined;
    return isUp && this.#callMs < STALLED_MS;
  }

  /** How long the `connect` or the write that is in flight has taken. */
  get #callMs(): number {
    const beganMs = this.#connectBeganMs ?? this.#scheduler?.turnBeganMs;
    return beganMs === undefined ? 0 : this.#runtime.clock.monotonicMs() - beganMs;
  }

  get reusableBytes(): number {
    return this.#destination?.reusableBytes?.() ?? 0;
  }

  health(): NodeHealth {
    const callMs = this.#callMs;
    const stalled = callMs >= STALLED_MS && { unanswered_s: Math.floor(callMs / 1000) };
    return { state: this.lifecycle.state, ...this.#connection?.health(), ...stalled };
  }

  recordsArrived(): void {
    this.#wakeUp.notify();
  }

  /** Small batches are written at once, until the returned function is called. */
  flush(): () => void {
    this.#awaiters++;
    this.#wakeUp.notify();
    return () => void this.#awaiters--;
  }

  /** The next stop waits only for the write in flight. The backlog is for the node that follows. */
  keepBacklog(): void {
    this.#keepsBacklog = true;
  }

  /** The engine is stopping: deliver at once, and leave the backlog on disk at the next failure. */
  drain(): void {
    this.#send("drain");
  }

  #send(type: "drain" | "stop"): void {
    this.#connection?.send(type);
    this.#wakeUp.notify();
  }

  #activate(entry: DestinationEntry, destination: AnyDestination): void {
    const { definition, shape, max_rate } = entry;
    const { writer, datasets, deadline, config } = this.#deps;
    const { clock, log } = this.#runtime;
    const { state, changed } = this;
    const policy = new BatchPolicy(clock, destination, max_rate, config.destinations.length);
    const isAlerts = ({ id }: Lane): boolean => id === "alerts";
    const overtaking: LaneDelivery[] = [
      { policy, serves: (lane) => !isAlerts(lane) },
      { policy: new BatchPolicy(clock, destination, undefined, 1), serves: isAlerts, urgent: true },
    ];
    const exposesGetters =
      !destination.beginBatch && !Object.hasOwn(builtInDestinations, definition.kind);
    const mayDrop = entry.inputOptions.length > 0;
    const deps = {
      key: state.key,
      destination,
      exposesGetters,
      shape,
      datasets,
      writer,
      state,
      deadline,
      changed,
      redactor: mayDrop ? new Redactor(entry, new LogLimiter(log, clock, ONCE_EACH)) : undefined,
      losses: new LogLimiter(log, clock),
    };
    this.#connection = new Connection("connection", this.#runtime, {
      connect: () => this.#connect(destination),
      work: () =>
        this.#deliver(
          deps,
          destination.link?.overtakes ? overtaking : [{ policy, serves: () => true }],
        ),
      disconnect: () => {
        changed.next();
        return destination.close?.();
      },
      backoff: config.shipper.retry,
      outage: this.#outage,
      deadline,
    });
  }

  async #connect(destination: AnyDestination): Promise<void> {
    this.#connectBeganMs = this.#runtime.clock.monotonicMs();
    try {
      await destination.connect?.(this.#deps.deadline);
    } finally {
      this.#connectBeganMs = undefined;
    }
  }

  /** Settles after the writes in flight have, so that `close` never overlaps a write. */
  async #deliver(
    deps: Omit<DeliveryDeps, "policy" | "scheduler">,
    deliveries: readonly LaneDelivery[],
  ): Promise<void> {
    const { writer, state, destination, deadline } = deps;
    const over = new AbortController();
    const end = (): void => {
      over.abort();
      this.#wakeUp.notify();
    };
    let failure: { error: unknown } | undefined;
    const failed = (error: unknown): void => {
      failure ??= { error };
      end();
    };
    const worked = (): void => this.#connection?.worked();
    const pipelines = deliveries.map(({ policy, serves, urgent }) => {
      const scheduler = new DeliveryScheduler({
        clock: this.#runtime.clock,
        ledger: writer.ledger,
        quota: this.#deps.quota,
        state,
        policy,
        serves,
        deadline: over.signal,
        conditions: this,
        wakeUp: this.#wakeUp,
      });
      return { ...deps, policy, scheduler, urgent };
    });
    this.#scheduler = pipelines[0]?.scheduler;
    if (!pipelines.some(({ scheduler }) => scheduler.preferredLane())) worked();
    // A link that carries anything works, so a reset does not lengthen the next wait.
    const watching = destination.link?.watch(over.signal, worked).catch(failed);
    const running = pipelines.map((pipeline) =>
      new DeliveryPipeline(pipeline).run().forEach(worked).catch(failed),
    );
    await cancelOnAbort(deadline, end, Promise.all(running));
    end();
    await watching;
    this.#scheduler = undefined;
    if (failure) throw failure.error;
  }
}
