/** Finds a capture's triggers among the Records. */

import type { CaptureEntry, ConditionTrigger } from "../../config/captures.js";
import { blamingEntry } from "../../config/faults.js";
import { RecordView } from "../../formats/record-view.js";
import { incidentOf } from "../../protocols/ros/flush-event.js";
import { ALERTS_TOPIC, type AlertPayload, isOfType } from "../../record/alert.js";
import type { AlertRecord, CaptureCause } from "../../record/capture.js";
import { REASON_LENGTH_MAX } from "../../record/capture.js";
import { topicTest } from "../../record/record.js";
import type { RoutedRecord } from "../../record/routed.js";
import { messageOf } from "../../support/errors.js";
import { AskedCondition } from "../measurements/asked-condition.js";
import { collectorContext } from "../measurements/collector-context.js";
import { TimeLimit } from "../measurements/time-limit.js";
import type { BlackBoxDeps } from "./deps.js";
import { type Edge, edgeKey } from "./trigger-store.js";

/** The time limit of a Condition, since its Source waits for the result. */
const CONDITION_MS = 1000;

/** Each robot has an instance of a Condition. Past this number, the oldest instance is dropped. */
const INSTANCES_MAX = 10_000;

export interface Firing {
  /** A repeated Record gives the same key. */
  readonly key: string;
  readonly origin: string;
  readonly time: bigint;
  readonly cause: CaptureCause;
  readonly alert?: AlertRecord;
}

export function anyOf(topics: readonly string[]): (topic: string) => boolean {
  return topicTest(topics.map((topic) => ({ topic })));
}

interface Instance {
  readonly condition: AskedCondition;
  holds: boolean;
  /** The last edge of an earlier run. Records up to that edge are not evaluated again. */
  evaluatedUpTo?: Edge;
}

/** Follows one Condition for each robot. */
class RisingEdge {
  readonly listensTo: (topic: string) => boolean;
  readonly #evaluates: (topic: string) => boolean;
  readonly #capture: string;
  readonly #trigger: ConditionTrigger;
  readonly #deps: BlackBoxDeps;
  readonly #instances = new Map<string, Instance>();
  #now: bigint | undefined;

  constructor(capture: string, trigger: ConditionTrigger, deps: BlackBoxDeps) {
    const inputs = trigger.entry.inputs.map(({ topic }) => topic);
    const evaluated = trigger.topic === undefined ? inputs : [trigger.topic];
    this.listensTo = anyOf([...inputs, ...evaluated]);
    this.#evaluates = anyOf(evaluated);
    this.#capture = capture;
    this.#trigger = trigger;
    this.#deps = deps;
  }

  async instanceFor(origin: string): Promise<Instance> {
    const { config, runtime, triggerStore } = this.#deps;
    const { entry } = this.#trigger;
    const { log, clock } = runtime;
    const now = (): bigint => this.#now ?? clock.wallNs();
    const context = collectorContext(config, { id: entry.id, log, clock, now });
    const plugin = await blamingEntry(config, entry, async () =>
      entry.definition.create(entry.config, context),
    );
    const fault = (cause: string, error: unknown): void => noteFault(this.#deps, cause, error);
    const limit = new TimeLimit(clock, CONDITION_MS);
    const condition = new AskedCondition(entry, plugin, limit, { fault });
    const edge = triggerStore.entries.get(this.#keyOf(origin)) as Edge | undefined;
    const instance = { condition, holds: edge?.[2] ?? false, evaluatedUpTo: edge };
    const [oldest] = this.#instances.size >= INSTANCES_MAX ? this.#instances.keys() : [];
    if (oldest !== undefined) {
      this.#instances.delete(oldest);
      triggerStore.note({ [this.#keyOf(oldest)]: null });
    }
    this.#instances.set(origin, instance);
    return instance;
  }

  async evaluate(record: RoutedRecord, fire: (firing: Firing) => void): Promise<void> {
    const { origin, topic, idPrefix } = record.channel;
    const instance = this.#instances.get(origin) ?? (await this.instanceFor(origin));
    const view = new RecordView(record);
    this.#now = record.time;
    instance.condition.receive(view);
    const { evaluatedUpTo: edge } = instance;
    if (!this.#evaluates(topic) || (edge?.[0] === idPrefix && record.serial <= edge[1])) return;
    instance.evaluatedUpTo = undefined;
    const holds = await instance.condition.holds(view.data);
    if (holds === undefined || holds === instance.holds) return;
    instance.holds = holds;
    this.#deps.triggerStore.note({ [this.#keyOf(origin)]: [idPrefix, record.serial, holds] });
    if (!holds) return;
    const reason = this.#trigger.entry.id;
    const cause = { trigger: "condition", reason } as const;
    fire({ key: `${view.id} ${reason}`, origin, time: record.time, cause });
  }

  #keyOf(origin: string): string {
    return edgeKey(this.#capture, this.#trigger.entry.id, this.#trigger.topic ?? "", origin);
  }
}

function noteFault({ triggerStore, losses }: BlackBoxDeps, cause: string, error: unknown): void {
  triggerStore.note({}, { faults: { [cause]: 1 } });
  losses.warn({ cause }, messageOf(error));
}

function alertFiring(view: RecordView, types: readonly string[]): Firing | undefined {
  const {
    status,
    alert_type: type,
    alert_id: id,
    repeated,
  } = (view.data ?? {}) as Partial<AlertPayload>;
  if (status !== "open" || repeated || typeof type !== "string") return undefined;
  if (!types.some((listed) => isOfType(type, listed)) && !types.includes("*")) return undefined;
  const alert_id = typeof id === "number" ? id : id && String(id).slice(0, REASON_LENGTH_MAX);
  const reason = type.slice(0, REASON_LENGTH_MAX);
  const { origin, time } = view;
  const cause = { trigger: "alert", reason, alert_id: alert_id ?? undefined } as const;
  const firing = { key: `${alert_id} ${reason} ${time}`, origin, time, cause };
  if (cause.alert_id === undefined) return firing;
  return { ...firing, alert: { alert_id: cause.alert_id, record_id: view.id } };
}

export class Triggers {
  readonly #entry: CaptureEntry;
  readonly #deps: BlackBoxDeps;
  readonly #edges: readonly RisingEdge[];
  readonly #isFlush: (topic: string) => boolean;

  constructor(entry: CaptureEntry, deps: BlackBoxDeps) {
    this.#entry = entry;
    this.#deps = deps;
    this.#edges = entry.conditions.map((trigger) => new RisingEdge(entry.id, trigger, deps));
    this.#isFlush = anyOf(entry.flush_topics);
  }

  /**
   * Creates each Condition once, so that a broken Condition fails the start and not its first
   * Record.
   */
  async check(): Promise<void> {
    for (const edge of this.#edges) await edge.instanceFor(this.#deps.config.origin);
  }

  listensTo(topic: string): boolean {
    const isAlert = topic === ALERTS_TOPIC && this.#entry.alerts.length > 0;
    return isAlert || this.#isFlush(topic) || this.#edges.some((edge) => edge.listensTo(topic));
  }

  /** A Record that cannot be read counts as a fault, and does not affect the other Records. */
  async find(records: readonly RoutedRecord[], fire: (firing: Firing) => void): Promise<void> {
    for (const record of records) {
      const { topic, origin } = record.channel;
      try {
        if (this.#isFlush(topic)) {
          const view = new RecordView(record);
          const cause = { trigger: "flush", incident_id: incidentOf(view) } as const;
          fire({ key: view.id, origin, time: record.time, cause });
        }
        const alert =
          topic === ALERTS_TOPIC && alertFiring(new RecordView(record), this.#entry.alerts);
        if (alert) fire(alert);
        for (const edge of this.#edges)
          if (edge.listensTo(topic)) await edge.evaluate(record, fire);
      } catch (error) {
        noteFault(this.#deps, "trigger", `cannot judge a Record of ${topic}: ${messageOf(error)}`);
      }
    }
  }
}
