import type { Config } from "../../config/model.js";
import type { Dataset } from "../../plugins/datasets/dataset.js";
import { CAPTURES_LANE } from "../../record/capture.js";
import type { Channel, RawRecord } from "../../record/record.js";
import {
  type Route,
  type RoutedChannel,
  type RoutedRecord,
  routedChannel,
} from "../../record/routed.js";
import { matchesTopic } from "../../record/topic.js";
import type { DatasetCheck } from "./dataset-check.js";
import type { BridgeService } from "./service.js";

export interface RouterDeps {
  readonly config: Config;
  readonly datasets: ReadonlyMap<string, Dataset>;
  readonly datasetCheck: DatasetCheck;
  readonly services: readonly BridgeService[];
  /** By Destination id. */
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

  route({ channel, time, payload, serial, attrValues }: RawRecord): RoutedRecord {
    const idPrefix = serial === undefined ? undefined : channel.idPrefix;
    const cache = idPrefix === undefined ? this.#counted : this.#positioned;
    let routed = cache.get(channel);
    if (!routed) {
      routed = this.#routeChannel(channel, idPrefix ?? this.#epoch);
      cache.set(channel, routed);
    }
    const place = idPrefix === undefined ? this.#counter++ : (serial as number);
    return { channel: routed, time, payload, serial: place, attrValues };
  }

  #routeChannel(channel: Channel, idPrefix: string): RoutedChannel {
    const { config, datasets, datasetCheck, keys, services } = this.#deps;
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
    datasetCheck.see(this.#source, channel);
    const own = config.shipper.lanes.find(({ topics }) => topics.some(takes))?.id ?? "default";
    const origin = channel.origin ?? config.origin;
    const routed = { ...channel, origin, idPrefix, lane: own, routes };
    const claims = services.map((service) => service.claim?.(this.#source, routed));
    const collected = config.collectors.flatMap(({ inputs }) => inputs);
    if (collected.some(({ topic }) => takes(topic))) claims.push("seen");
    const claim = claims.includes("logged") ? "logged" : claims.find(Boolean);
    const lane = own === "default" && claim && routes.length === 0 ? CAPTURES_LANE : own;
    return routedChannel({ ...routed, lane, claim });
  }
}
