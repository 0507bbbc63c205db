import { Observable, Subject } from "rxjs";
import type { Config, GroupEntry } from "../../config/model.js";
import type { PluginContext } from "../../plugins/api/context.js";
import { isObject } from "../../plugins/measurements/json-sample.js";
import { type DcRecord, GROUP_KEY_ATTRIBUTE } from "../../record/record.js";
import { type Stamped, type Synchronized, synchronize } from "../../streams/synchronize.js";
import { LogLimiter } from "../../support/log-limiter.js";
import type { Collector } from "./collector-source.js";
import { keyFilter, type MergeOptions, mergeMembers } from "./merge-members.js";
import type { Outbox } from "./outbox.js";
import type { Timeline } from "./timeline.js";

/** Each robot's Records are matched apart. Past this many, the queues of the first seen go. */
const ORIGINS_MAX = 1024;

interface Member extends Stamped {
  readonly record: DcRecord;
}

/** Merges the Records of one Group's inputs. */
export class GroupRunner implements Collector {
  readonly #entry: GroupEntry;
  readonly #outbox: Outbox;
  readonly #options: MergeOptions;
  /** By input, for a Record that brings no key of its own. */
  readonly #keys: readonly string[];
  readonly #byOrigin = new Map<string, Subject<Member>>();
  readonly #timeoutLog: LogLimiter;
  #timeline: Timeline | undefined;

  constructor(entry: GroupEntry, { collectors }: Config, context: PluginContext, outbox: Outbox) {
    const { inputs, exclude_keys, nested_data } = entry.settings;
    this.#entry = entry;
    this.#outbox = outbox;
    const periodMs = entry.settings.sync_timeout_log_throttle;
    this.#timeoutLog = new LogLimiter(context.log, context.clock, { periodMs });
    this.#options = { isExcluded: keyFilter(exclude_keys), nested: nested_data };
    this.#keys = inputs.map((topic) => {
      const feeder = collectors.find(({ output }) => output === topic);
      return feeder?.settings.group_key || feeder?.id || topic.slice(1).replaceAll("/", "_");
    });
  }

  start(timeline: Timeline): void {
    this.#timeline = timeline;
  }

  receive(record: DcRecord): undefined {
    const { origin, topic, time } = record;
    const members = this.#byOrigin.get(origin) ?? this.#follow(origin);
    members.next({ input: this.#entry.settings.inputs.indexOf(topic), time, record });
  }

  stop(): void {
    for (const origin of this.#byOrigin.keys()) this.#forget(origin);
  }

  #forget(origin: string): void {
    this.#byOrigin.get(origin)?.complete();
    this.#byOrigin.delete(origin);
  }

  #follow(origin: string): Subject<Member> {
    const { inputs, sync_delay, sync_timeout, on_sync_timeout, queue_size } = this.#entry.settings;
    const timeline = this.#timeline as Timeline;
    const timeout = new Observable<void>((subscriber) =>
      timeline.after(sync_timeout, () => {
        this.#warnOfTimeout();
        subscriber.next();
      }),
    );
    const members = new Subject<Member>();
    const sets = synchronize<Member>({
      inputs: inputs.length,
      delayNs: BigInt(sync_delay) * 1_000_000n,
      queueSize: queue_size,
      timeout: sync_timeout > 0 ? timeout : undefined,
      emitsPartial: on_sync_timeout === "emit_partial",
    });
    members.pipe(sets).subscribe((outcome) => this.#take(outcome, timeline.now(), origin));
    if (this.#byOrigin.size >= ORIGINS_MAX) this.#forget(this.#byOrigin.keys().next().value ?? "");
    this.#byOrigin.set(origin, members);
    return members;
  }

  #take(outcome: Synchronized<Member>, time: bigint, origin: string): void {
    if ("dropped" in outcome) {
      this.#outbox.filter(outcome.cause, outcome.dropped.length);
      return;
    }
    const members = outcome.set.filter((member) => member !== undefined);
    try {
      this.#outbox.publish(this.#merge(members, outcome.set), time, origin);
    } catch (error) {
      this.#outbox.filter("unmergeable", members.length);
      this.#outbox.fault("error", error);
    }
  }

  #merge(members: readonly Member[], set: readonly (Member | undefined)[]): object {
    const { id, settings } = this.#entry;
    const plugins: unknown[] = [];
    const keyed = members.map(({ input, record }): [string, unknown] => {
      const key = record.attrs[GROUP_KEY_ATTRIBUTE] ?? (this.#keys[input] as string);
      if (!isObject(record.data)) return [key, record.data];
      const { tags: _, ...data } = record.data;
      if (typeof data.plugin === "string") plugins.push(data.plugin);
      return [key, data];
    });
    const missing_inputs = settings.inputs.filter((_, input) => !set[input]);
    const own = {
      ...(settings.tags.length > 0 && { tags: settings.tags }),
      ...(settings.group_measurement_plugins && plugins.length > 0 && { plugins }),
      ...(settings.include_group_name && { name: settings.group_name ?? id }),
      ...(missing_inputs.length > 0 && { partial: true, missing_inputs }),
    };
    return mergeMembers(keyed, own, this.#options);
  }

  #warnOfTimeout(): void {
    const { sync_timeout, on_sync_timeout } = this.#entry.settings;
    this.#timeoutLog.warn({ on_sync_timeout }, `a set was not complete within ${sync_timeout}ms`);
  }
}
