import { isInHistory } from "../../config/history.js";
import { isThinned } from "../../config/inputs.js";
import type { Config } from "../../config/model.js";
import { RULES_SOURCE } from "../../config/rule-engine.js";
import type { Dataset } from "../../plugins/datasets/dataset.js";
import { CAPTURES_LANE } from "../../record/capture.js";
import { type Channel, matchesTopic, type RawRecord } from "../../record/record.js";
import {
  type ParkedRecord,
  type RoutedChannel,
  type RoutedRecord,
  routedChannel,
} from "../../record/routed.js";
import { messageOf } from "../../support/errors.js";
import type { CheckedBatch } from "./check.js";
import type { SchemaCheck } from "./schema-check.js";
import type { Stage, Stages } from "./stage.js";
import { ChannelThinning, type RateLimits, ThinningCounts } from "./thinning.js";

export interface RouterDeps {
  readonly config: Config;
  readonly datasets: ReadonlyMap<string, Dataset>;
  readonly schemaCheck: SchemaCheck;
  readonly stages: Stages;
  readonly rateLimits: RateLimits;
  /** By Destination id: its name in a Route. */
  readonly keys: Readonly<Record<string, string>>;
}

export interface RoutedRecords {
  readonly records: RoutedRecord[];
  readonly parked: ParkedRecord[];
  readonly thinning: ThinningCounts["counts"];
}

/** Gives one Source's Records their ids, lanes and routes. */
export class Router {
  readonly #source: string;
  readonly #routing: () => RouterDeps;
  /** What the cached channels were routed by. */
  #deps: RouterDeps | undefined;
  readonly #epoch: string;
  #positioned = new WeakMap<Channel, RoutedChannel>();
  #counted = new WeakMap<Channel, RoutedChannel>();
  /** For the channels of which some Destination takes less than all. */
  readonly #thinnings = new WeakMap<RoutedChannel, ChannelThinning>();
  #counter = 0;

  /** The epoch starts the ids of Records that have no position of their own. */
  constructor(source: string, epoch: string, routing: () => RouterDeps) {
    this.#source = source;
    this.#epoch = epoch;
    this.#routing = routing;
  }

  routeBatch(batch: CheckedBatch): RoutedRecords {
    const records: RoutedRecord[] = [];
    const parked: ParkedRecord[] = [];
    const park = (record: RawRecord, cause: string, reason: string): void => {
      // An invalid Record has no route, so that it is never retried.
      const channel = cause === "invalid" ? this.#withoutRoutes(record.channel) : undefined;
      parked.push({ record: this.#route(record, channel), cause, reason });
    };
    const counts = new ThinningCounts();
    const mayThin = this.#routing().config.destinations.some(isThinned);
    for (const record of batch.records) {
      try {
        const whole = this.channelOf(record);
        const thinning = mayThin ? this.#thinnings.get(whole) : undefined;
        records.push(this.#route(record, thinning?.thin(whole, record.time, counts) ?? whole));
      } catch (error) {
        park(record, "invalid", messageOf(error));
      }
    }
    for (const { record, cause, reason } of batch.dead) {
      const channel = cause === "type_hash" ? this.channelOf(record) : undefined;
      // The history keeps bytes, and needs no definition.
      if (channel?.kept && channel.routes.length === 0) records.push(this.#route(record));
      else park(record, cause, reason);
    }
    return { records, parked, thinning: counts.counts };
  }

  /** The lane that the Record will get, and its routes unless a rate holds it back. */
  channelOf({ channel, serial }: RawRecord): RoutedChannel {
    if (this.#deps !== this.#routing()) {
      this.#deps = this.#routing();
      [this.#positioned, this.#counted] = [new WeakMap(), new WeakMap()];
    }
    const idPrefix = serial === undefined ? undefined : channel.idPrefix;
    const cache = idPrefix === undefined ? this.#counted : this.#positioned;
    let routed = cache.get(channel);
    if (!routed) {
      routed = this.#routeChannel(channel, idPrefix ?? this.#epoch);
      cache.set(channel, routed);
    }
    return routed;
  }

  #route(record: RawRecord, channel: RoutedChannel = this.channelOf(record)): RoutedRecord {
    const { time, payload, attrValues } = record;
    const serial = channel.idPrefix === this.#epoch ? this.#counter++ : (record.serial as number);
    return { channel, time, payload, serial, attrValues };
  }

  #withoutRoutes({ topic }: Channel): RoutedChannel {
    const names = { topic, origin: this.#routing().config.origin, idPrefix: this.#epoch };
    return routedChannel({ ...names, encoding: "unknown", lane: "default", routes: [] });
  }

  #routeChannel(channel: Channel, idPrefix: string): RoutedChannel {
    const { config, datasets, schemaCheck, keys, stages, rateLimits } = this.#routing();
    const takes = (pattern: string): boolean => matchesTopic(pattern, channel.topic);
    const origin = channel.origin ?? config.origin;
    const thinning = new ChannelThinning(channel, origin, rateLimits);
    // Nobody has asked for what the Rules subscribe to by themselves, so it is not stored or sent.
    if (this.#source === RULES_SOURCE) {
      const seen = { ...channel, origin, idPrefix, lane: "default", routes: [] };
      return routedChannel({ ...seen, claim: stages.rules?.claim(this.#source, seen) });
    }
    for (const entry of config.destinations) {
      const { id, inputs } = entry;
      const plain = inputs.some((input) => input.startsWith("/") && takes(input));
      const rows = [...new Set(inputs)].filter((input) =>
        datasets.get(input)?.matches(this.#source, channel.topic),
      );
      if (!plain && rows.length === 0) continue;
      thinning.add(entry, { destination: keys[id] ?? id, plain, datasets: rows });
    }
    const { routes } = thinning;
    schemaCheck.check(this.#source, channel);
    const own = config.shipper.lanes.find(({ topics }) => topics.some(takes))?.id ?? "default";
    const routed = { ...channel, origin, idPrefix, lane: own, routes };
    const claims = Object.values(stages).map((stage: Stage) => stage.claim(this.#source, routed));
    const kept = isInHistory(config.history, channel.topic);
    const staged = claims.includes("logged") ? "logged" : claims.find(Boolean);
    const claim = kept ? (staged ? "logged" : "kept") : staged;
    const lane = own === "default" && claim && routes.length === 0 ? CAPTURES_LANE : own;
    const whole = routedChannel({ ...routed, lane, kept, claim });
    if (thinning.isNeeded) this.#thinnings.set(whole, thinning);
    return whole;
  }
}
