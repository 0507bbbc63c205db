import type { Config } from "../../config/model.js";
import type { Dataset } from "../../plugins/datasets/dataset.js";
import { CAPTURES_LANE } from "../../record/capture.js";
import { type Channel, matchesTopic, type RawRecord } from "../../record/record.js";
import {
  type ParkedRecord,
  type Route,
  type RoutedChannel,
  type RoutedRecord,
  routedChannel,
} from "../../record/routed.js";
import { messageOf } from "../../support/errors.js";
import type { CheckedBatch } from "./check.js";
import type { DatasetCheck } from "./dataset-check.js";
import type { Stage, Stages } from "./stage.js";

export interface RouterDeps {
  readonly config: Config;
  readonly datasets: ReadonlyMap<string, Dataset>;
  readonly datasetCheck: DatasetCheck;
  readonly stages: Stages;
  /** By Destination id: its name in a Route. */
  readonly keys: Readonly<Record<string, string>>;
}

/** Gives one Source's Records their ids, lanes and routes. */
export class Router {
  readonly #source: string;
  readonly #deps: RouterDeps;
  readonly #epoch: string;
  readonly #positioned = new WeakMap<Channel, RoutedChannel>();
  readonly #counted = new WeakMap<Channel, RoutedChannel>();
  #counter = 0;

  /** The epoch starts the ids of Records that have no position of their own. */
  constructor(source: string, epoch: string, deps: RouterDeps) {
    this.#source = source;
    this.#epoch = epoch;
    this.#deps = deps;
  }

  routeBatch(batch: CheckedBatch): { records: RoutedRecord[]; parked: ParkedRecord[] } {
    const records: RoutedRecord[] = [];
    const parked: ParkedRecord[] = [];
    const park = (record: RawRecord, cause: string, reason: string): void => {
      // An invalid Record has no route, so that it is never retried.
      const channel = cause === "invalid" ? this.#withoutRoutes(record.channel) : undefined;
      parked.push({ record: this.#route(record, channel), cause, reason });
    };
    for (const record of batch.records) {
      try {
        records.push(this.#route(record));
      } catch (error) {
        park(record, "invalid", messageOf(error));
      }
    }
    for (const { record, cause, reason } of batch.dead) park(record, cause, reason);
    return { records, parked };
  }

  /** The routes and the lane that the Record will get. */
  channelOf({ channel, serial }: RawRecord): RoutedChannel {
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
    const names = { topic, origin: this.#deps.config.origin, idPrefix: this.#epoch };
    return routedChannel({ ...names, encoding: "unknown", lane: "default", routes: [] });
  }

  #routeChannel(channel: Channel, idPrefix: string): RoutedChannel {
    const { config, datasets, datasetCheck, keys, stages } = this.#deps;
    const takes = (pattern: string): boolean => matchesTopic(pattern, channel.topic);
    const routes = config.destinations.flatMap(({ id, inputs }): Route[] => {
      const plain = inputs.some((input) => input.startsWith("/") && takes(input));
      const rows = [...new Set(inputs)].filter((input) =>
        datasets.get(input)?.matches(this.#source, channel.topic),
      );
      return plain || rows.length > 0
        ? [{ destination: keys[id] ?? id, plain, datasets: rows }]
        : [];
    });
    datasetCheck.check(this.#source, channel);
    const own = config.shipper.lanes.find(({ topics }) => topics.some(takes))?.id ?? "default";
    const origin = channel.origin ?? config.origin;
    const routed = { ...channel, origin, idPrefix, lane: own, routes };
    const claims = Object.values(stages).map((stage: Stage) => stage.claim(this.#source, routed));
    const claim = claims.includes("logged") ? "logged" : claims.find(Boolean);
    const lane = own === "default" && claim && routes.length === 0 ? CAPTURES_LANE : own;
    return routedChannel({ ...routed, lane, claim });
  }
}
