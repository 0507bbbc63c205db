/** What the commands, the library and the console do with fetches. No engine needs to run. */
import { resolve } from "node:path";
import type { IngestSettings } from "../../config/ingest.js";
import { RecordView } from "../../formats/record-view.js";
import { exactTimeText, timeOption, topicGlob } from "../../formats/recordings/selection.js";
import { type AlertPayload, isOfType, isoTime } from "../../record/alert.js";
import { FETCH_TOPICS_MAX, type Fetch, type FetchOptions, isFinished } from "../../record/fetch.js";
import { nanosOfMs, topicFault } from "../../record/record.js";
import type { RoutedRecord } from "../../record/routed.js";
import { FetchRefusal, FetchStore, type NewFetch } from "../../storage/fetches.js";
import { TokenStore } from "../../storage/tokens.js";
import { type Clock, sleep } from "../../support/clock.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { ConfigError } from "../../support/errors.js";

const POLL_MS = 100;

/** Throws `ConfigError`. */
export function newFetch(robot: string, { start, end, topics, output }: FetchOptions): NewFetch {
  const [from, to] = [timeOption("start", start), timeOption("end", end)];
  if (from > to) throw new ConfigError("the end is before the start");
  if (topics && (topics.length === 0 || topics.length > FETCH_TOPICS_MAX)) {
    throw new ConfigError(`a fetch names 1 to ${FETCH_TOPICS_MAX} topics; a glob stands for many`);
  }
  const globs = topics?.map(topicGlob);
  const fault = globs?.map(topicFault).find(Boolean);
  if (fault) throw new ConfigError(fault);
  if (robot.length === 0 || robot.length > 255) {
    throw new ConfigError("a robot's name has 1 to 255 characters");
  }
  return {
    robot_id: robot,
    start: exactTimeText(from),
    end: exactTimeText(to),
    topics: globs ?? null,
    output: output === undefined ? null : resolve(output),
  };
}

export class FetchRequests {
  readonly #dataDir: string;
  readonly #clock: Clock;
  readonly #linkedRobots: () => Promise<readonly string[]>;

  /** `linkedRobots` gives those that have reported their health. */
  constructor(dataDir: string, clock: Clock, linkedRobots: () => Promise<readonly string[]>) {
    this.#dataDir = dataDir;
    this.#clock = clock;
    this.#linkedRobots = linkedRobots;
  }

  /** Resolves when the request is durable. */
  async add(robot: string, options: FetchOptions): Promise<Fetch> {
    const request = newFetch(robot, options);
    await this.#checkRobot(robot);
    return this.#using(async (store) => store.view(await store.add(request, this.#now())));
  }

  /** Newest first. */
  list(limit?: number, robot?: string): Promise<Fetch[]> {
    return this.#using((store) => store.list(limit, robot).map((fetch) => store.view(fetch)));
  }

  get(id: number): Promise<Fetch> {
    return this.#using((store) => store.view(store.get(id)));
  }

  cancel(id: number): Promise<Fetch> {
    return this.#using((store) => store.view(store.cancel(id, this.#now())));
  }

  /** Resolves when it has finished, or as it is when the signal aborts. */
  wait(id: number, signal: AbortSignal, progress?: (fetch: Fetch) => void): Promise<Fetch> {
    return this.#using(async (store) => {
      for (;;) {
        const fetch = store.view(store.get(id));
        if (isFinished(fetch) || signal.aborted) return fetch;
        progress?.(fetch);
        await sleep(this.#clock, POLL_MS, signal);
      }
    });
  }

  /** A mistyped name would wait for ever. A server without tokens cannot know who will connect. */
  async #checkRobot(robot: string): Promise<void> {
    const tokens = new TokenStore(this.#dataDir);
    const enrolled = tokens.robots();
    tokens.close();
    if (enrolled.get(robot) === false) {
      throw new FetchRefusal("illegal", `the token of ${robot} is revoked`);
    }
    if (enrolled.size === 0 || enrolled.has(robot)) return;
    const known = [...enrolled.keys(), ...(await this.#linkedRobots())];
    if (known.includes(robot)) return;
    const message = `${robot} is not enrolled, and has never had a link${didYouMean(robot, known)}`;
    throw new FetchRefusal("unknown", message);
  }

  async #using<Value>(work: (store: FetchStore) => Promise<Value> | Value): Promise<Value> {
    const store = new FetchStore(this.#dataDir);
    try {
      return await work(store);
    } finally {
      store.close();
    }
  }

  #now(): string {
    return isoTime(this.#clock.wallNs());
  }
}

/** For an Alert's opening: the fetch of the first entry of `fetches.on_alert` that lists its type. */
export function fetchOfAlert(
  record: RoutedRecord,
  entries: IngestSettings["fetches"]["on_alert"],
): NewFetch | undefined {
  const { id, data, time } = new RecordView(record);
  const { alert_id, alert_type, robot_id, status, repeated } = data as AlertPayload;
  const entry = entries.find(
    ({ alerts }) => alerts.includes("*") || alerts.some((type) => isOfType(alert_type, type)),
  );
  if (!entry || status !== "open" || repeated) return undefined;
  // A robot that has just booted into 1970 has no earlier time.
  const [start, end] = [time - nanosOfMs(entry.before), time + nanosOfMs(entry.after)];
  const window = { start: start < 0n ? 0n : start, end, topics: entry.topics };
  return { ...newFetch(robot_id, window), alert: { id: alert_id, record: id } };
}
