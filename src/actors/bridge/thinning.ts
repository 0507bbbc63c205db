/** Applies the Destinations' `exclude` and `max_rate_hz` before the log, and counts what they do. */
import { closestInput, droppedFields, isExcluded } from "../../config/inputs.js";
import type { DestinationEntry } from "../../config/model.js";
import { ALERTS_TOPIC } from "../../record/alert.js";
import { CAPTURES_TOPIC } from "../../record/capture.js";
import { FILES_TOPIC } from "../../record/files.js";
import { type SourceCounts, type Thinning, thinningName } from "../../record/ledger.js";
import { type Channel, isGlob, millisOf } from "../../record/record.js";
import { type Route, type RoutedChannel, routedChannel } from "../../record/routed.js";
import { isLatchedChannel } from "../../storage/log/latched-slot.js";
import { RateLimit } from "../../support/rate-limit.js";

/** Topics and origins are the senders' to choose, so the limits start afresh at this number. */
const LIMITS_MAX = 100_000;

const EVENT_TOPICS: readonly string[] = [ALERTS_TOPIC, CAPTURES_TOPIC, FILES_TOPIC];

/** No later Record stands in for one of these, so a glob's rate does not hold for them. */
function isEventful(channel: Channel): boolean {
  return EVENT_TOPICS.includes(channel.topic) || isLatchedChannel(channel);
}

/** The rate limits of an engine. Channels of one topic and robot share one, across Sources too. */
export class RateLimits {
  readonly #limits = new Map<string, RateLimit>();

  of(names: readonly string[], rateHz: number | undefined): RateLimit | undefined {
    if (rateHz === undefined) return undefined;
    const key = JSON.stringify([names, rateHz]);
    const limit = this.#limits.get(key) ?? new RateLimit(rateHz);
    if (this.#limits.size >= LIMITS_MAX) this.#limits.clear();
    this.#limits.set(key, limit);
    return limit;
  }
}

/** What one batch adds to its Source's counts. */
export class ThinningCounts {
  readonly #filtered = new Map<string, number>();
  readonly #thinned = new Map<string, number>();

  /** The Record reaches no Destination, and no stage claims it. */
  filter(cause: Thinning): void {
    this.#filtered.set(cause, (this.#filtered.get(cause) ?? 0) + 1);
  }

  thin(name: string): void {
    this.#thinned.set(name, (this.#thinned.get(name) ?? 0) + 1);
  }

  get counts(): Pick<SourceCounts, "filtered" | "thinned"> | undefined {
    if (this.#thinned.size === 0) return undefined;
    const filtered = Object.fromEntries(this.#filtered);
    return { filtered, thinned: Object.fromEntries(this.#thinned) };
  }
}

/** A route, and what thins it. */
interface ThinnedRoute {
  readonly route: Route;
  /** The limit of the plain Record, and then that of each Dataset. */
  readonly limits: readonly (RateLimit | undefined)[];
  readonly isRedacted: boolean;
}

/** Thins the Records of one channel. */
export class ChannelThinning {
  readonly #names: Pick<RoutedChannel, "origin"> & Channel;
  readonly #limits: RateLimits;
  readonly #routes: ThinnedRoute[] = [];
  readonly #excluded: string[] = [];
  /** The channel with the routes that are left, by which of the limits have admitted a Record. */
  readonly #variants = new Map<string, RoutedChannel>();

  constructor(channel: Channel, origin: string, limits: RateLimits) {
    this.#names = { ...channel, origin };
    this.#limits = limits;
  }

  /** Takes the route that a Destination's inputs give the channel. */
  add(entry: DestinationEntry, route: Route): void {
    const { topic, origin } = this.#names;
    if (isExcluded(entry, topic)) {
      this.#excluded.push(thinningName(route.destination, "exclude"));
      return;
    }
    const input = route.plain ? closestInput(entry, topic) : undefined;
    const isExempt = input && isGlob(input.topic) && isEventful(this.#names);
    const names = [route.destination, origin, topic];
    const limits = [
      this.#limits.of(names, isExempt ? undefined : input?.max_rate_hz),
      ...route.datasets.map((id) => {
        const rateHz = entry.inputOptions.find((one) => one.topic === id)?.max_rate_hz;
        return this.#limits.of([...names, id], rateHz);
      }),
    ];
    this.#routes.push({ route, limits, isRedacted: droppedFields(entry, topic).length > 0 });
  }

  /** The routes of a Record that no rate holds back. */
  get routes(): Route[] {
    return this.#routes.map(({ route }) => route);
  }

  get isNeeded(): boolean {
    const isThinned = ({ limits, isRedacted }: ThinnedRoute): boolean =>
      isRedacted || limits.some(Boolean);
    return this.#excluded.length > 0 || this.#routes.some(isThinned);
  }

  /** The channel of the next Record. It keeps its lane, so that the topic keeps its order. */
  thin(whole: RoutedChannel, time: bigint, counts: ThinningCounts): RoutedChannel {
    const timeMs = millisOf(time);
    for (const name of this.#excluded) counts.thin(name);
    const verdicts = this.#routes.map(({ route, limits, isRedacted }) => {
      const admitted = limits.map(
        (limit, at) => (at > 0 || route.plain) && (limit?.admits(timeMs) ?? true),
      );
      if (!admitted.includes(true)) counts.thin(thinningName(route.destination, "max_rate_hz"));
      else if (isRedacted) counts.thin(thinningName(route.destination, "drop"));
      return admitted;
    });
    const key = verdicts.join();
    const channel = this.#variants.get(key) ?? this.#variantOf(whole, verdicts);
    this.#variants.set(key, channel);
    if (channel.routes.length === 0 && !channel.claim) {
      counts.filter(whole.routes.length === 0 ? "exclude" : "max_rate_hz");
    }
    return channel;
  }

  #variantOf(whole: RoutedChannel, verdicts: readonly (readonly boolean[])[]): RoutedChannel {
    const routes = this.#routes.flatMap(({ route }, index) => {
      const [plain = false, ...rows] = verdicts[index] ?? [];
      const datasets = route.datasets.filter((_, at) => rows[at]);
      return plain || datasets.length > 0 ? [{ ...route, plain, datasets }] : [];
    });
    return routedChannel({ ...whole, routes });
  }
}
