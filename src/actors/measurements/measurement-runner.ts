import { blamingEntry } from "../../config/faults.js";
import { conditionsOf } from "../../config/measurement.js";
import type { Config, MeasurementEntry } from "../../config/model.js";
import type { PluginContext } from "../../plugins/api/context.js";
import type { CollectorContext, Measurement } from "../../plugins/api/measurement.js";
import { incidentOf } from "../../protocols/ros/flush-event.js";
import type { DcRecord } from "../../record/record.js";
import { topicTest } from "../../record/record.js";
import { messageOf } from "../../support/errors.js";
import type { Runtime } from "../runtime.js";
import { AskedCondition } from "./asked-condition.js";
import { collectorContext } from "./collector-context.js";
import type { Collector } from "./collector-source.js";
import { type Enrichment, shaper } from "./enrichment.js";
import { IncidentBuffer, settleCrashedBuffer } from "./incident-buffer.js";
import type { Outbox } from "./outbox.js";
import { sampleCheckOf } from "./sample-check.js";
import { Gating, SamplePath, type SamplePathDeps } from "./sample-path.js";
import { TimeLimit, TimeoutError } from "./time-limit.js";
import type { Cancel, Timeline } from "./timeline.js";

/** Tells a plugin of its samples that are not published. */
class Discards {
  /** Undefined for a plugin that does not care. It never throws. */
  readonly discard: ((sample: unknown) => void) | undefined;
  readonly #running = new Set<Promise<unknown>>();

  constructor(plugin: Measurement, outbox: Outbox) {
    const discard = (sample: unknown): void => {
      if (sample === undefined || sample === null) return;
      const running: Promise<unknown> = (async () => plugin.discard?.(sample))()
        .catch((error) => outbox.fault("error", `cannot discard a sample: ${messageOf(error)}`))
        .finally(() => this.#running.delete(running));
      this.#running.add(running);
    };
    this.discard = plugin.discard && discard;
  }

  async done(): Promise<void> {
    await Promise.all(this.#running);
  }
}

interface RunnerDeps {
  readonly config: Config;
  readonly context: PluginContext;
  readonly enrichment: Enrichment;
  readonly outbox: Outbox;
  readonly runtime: Runtime;
}

/** Calls one Measurement's plugin on its timer and with its inputs, and survives what that does. */
export class MeasurementRunner implements Collector {
  readonly heartbeat: Collector["heartbeat"];
  readonly #entry: MeasurementEntry;
  readonly #plugin: Measurement;
  readonly #deps: SamplePathDeps;
  readonly #path: SamplePath;
  readonly #listensTo: (topic: string) => boolean;
  readonly #isFlush: (topic: string) => boolean;
  readonly #runtime: Runtime;
  readonly #discards: Discards;
  readonly #sampleLimit: TimeLimit;
  readonly #receiveLimit: TimeLimit;
  /** Only while it is started. */
  #timeline: Timeline | undefined;
  #cancelTicks: Cancel | undefined;
  #isSampling = false;
  #hasStarted = false;

  private constructor(
    entry: MeasurementEntry,
    plugin: Measurement,
    given: SamplePathDeps,
    newLimit: () => TimeLimit,
    runtime: Runtime,
  ) {
    this.#discards = new Discards(plugin, given.outbox);
    const parts = { ...given, discard: this.#discards.discard };
    this.#runtime = runtime;
    this.#isFlush = topicTest([{ topic: entry.settings.flush_topic }]);
    this.heartbeat = plugin.heartbeat?.bind(plugin);
    this.#entry = entry;
    this.#plugin = plugin;
    this.#deps = parts;
    this.#path = new SamplePath(parts);
    this.#listensTo = topicTest(entry.ownInputs);
    this.#sampleLimit = newLimit();
    this.#receiveLimit = newLimit();
  }

  static async create(entry: MeasurementEntry, deps: RunnerDeps): Promise<MeasurementRunner> {
    const { log, clock } = deps.context;
    const { config, outbox } = deps;
    let runner: MeasurementRunner | undefined;
    const now = (): bigint => (runner ? runner.#timeline?.now() : undefined) ?? clock.wallNs();
    const contextOf = (id: string): CollectorContext =>
      collectorContext(config, { id, log, clock, now });
    if (entry.settings.buffer_duration_sec > 0 && conditionsOf(entry.settings).length > 0) {
      log.warn({}, `the Conditions of "${entry.id}" have no effect beside buffer_duration_sec`);
    }
    const newLimit = (): TimeLimit => new TimeLimit(clock, entry.settings.timeout);
    const conditions = new Map<string, AskedCondition>();
    for (const asked of entry.conditions) {
      const condition = await blamingEntry(config, asked, async () =>
        asked.definition.create(asked.config, contextOf(asked.id)),
      );
      conditions.set(asked.id, new AskedCondition(asked, condition, newLimit(), outbox));
    }
    const check = await sampleCheckOf(entry, deps.context);
    const shape = shaper(entry, deps.enrichment);
    const plugin = await entry.definition.create(entry.config, contextOf(entry.id));
    if (!plugin?.sample && !plugin?.receive) {
      throw new Error(`the kind "${entry.definition.kind}" has neither sample nor receive`);
    }
    const parts = { gating: new Gating(entry.settings), conditions, check, shape, outbox };
    runner = new MeasurementRunner(entry, plugin, parts, newLimit, deps.runtime);
    return runner;
  }

  start(timeline: Timeline): void {
    const { settings } = this.#entry;
    this.#timeline = timeline;
    if (!this.#hasStarted) settleCrashedBuffer(this.#deps.outbox, this.#deps.discard);
    this.#hasStarted = true;
    if (settings.buffer_duration_sec > 0) {
      this.#path.buffer = new IncidentBuffer(settings, this.#deps.outbox, timeline, this.#runtime);
    }
    if (!this.#plugin.sample) return;
    const { polling_interval, init_collect } = settings;
    this.#cancelTicks = timeline.every(polling_interval, init_collect, (missed) =>
      this.#tick(timeline.now(), missed),
    );
  }

  receive(record: DcRecord): Promise<void> | undefined {
    for (const condition of this.#deps.conditions.values()) condition.receive(record);
    if (this.#isFlush(record.topic)) this.#path.buffer?.flush(incidentOf(record));
    if (!this.#plugin.receive || !this.#listensTo(record.topic)) return undefined;
    let isCurrent = true;
    // A plugin may keep `publish`, and call it when the Record is long past.
    const publish = (sample: unknown): void => {
      if (isCurrent) this.#path.offer(sample, record);
      else if (this.#timeline) this.#path.offer(sample, { time: this.#timeline.now() });
      else {
        this.#deps.outbox.filter("inactive");
        this.#deps.discard?.(sample);
      }
    };
    const done = (): Promise<void> | undefined => {
      isCurrent = false;
      return this.#path.pending;
    };
    try {
      const result = this.#receiveLimit.call(() => this.#plugin.receive?.(record, publish));
      if (result instanceof Promise) return result.catch((error) => this.#failed(error)).then(done);
    } catch (error) {
      this.#failed(error);
    }
    return done();
  }

  async stop(): Promise<void> {
    this.#cancelTicks?.();
    this.#sampleLimit.cancel();
    await this.#path.pending;
    this.#timeline = undefined;
    this.#path.buffer?.stop();
    this.#path.buffer = undefined;
    await this.#discards.done();
  }

  close(): Promise<void> | void {
    return this.#plugin.close?.();
  }

  async #tick(time: bigint, missed: number): Promise<void> {
    const { gating, outbox } = this.#deps;
    if (gating.isExhausted) return this.#cancelTicks?.();
    const skipped = missed + Number(this.#isSampling);
    if (skipped > 0) outbox.fault("overrun", "it cannot keep its polling_interval", skipped);
    if (this.#isSampling) return;
    this.#isSampling = true;
    try {
      const result = this.#sampleLimit.call((signal) => this.#plugin.sample?.(signal));
      const sample = result instanceof Promise ? await result : result;
      if (this.#timeline) this.#path.offer(sample, { time });
      else this.#deps.discard?.(sample);
      if (this.#path.pending) await this.#path.pending;
    } catch (error) {
      this.#failed(error);
    }
    this.#isSampling = false;
  }

  #failed(error: unknown): void {
    this.#deps.outbox.fault(error instanceof TimeoutError ? "timeout" : "error", error);
  }
}
