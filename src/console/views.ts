/** Joins the four views to their routes. This module is loaded at the first request for a view. */
import type { Observable } from "rxjs";
import { commandFolder } from "../actors/shipper/commands.js";
import { millisOf } from "../record/record.js";
import type { RoutedRecord } from "../record/routed.js";
import type { FleetStore } from "../storage/alerts/types.js";
import { sleep } from "../support/clock.js";
import { LiveTopics } from "./data/live-topics.js";
import { dataRoutes } from "./data/routes.js";
import { ReadingThread } from "./data/stores/thread.js";
import { TopicsView } from "./data/view.js";
import { AlertsView } from "./fleet/alerts.js";
import { ExportsView } from "./fleet/exports.js";
import { type FleetDeps, RobotsView } from "./fleet/robots.js";
import { fleetRoutes } from "./fleet/routes.js";
import type { Handler } from "./http/listener.js";
import { bodyOf, mapQuery, queryOf, retryBody } from "./http/requests.js";
import { ActorsView, type InspectorDeps } from "./inspector.js";
import { MapView } from "./map/view.js";
import { readDeadLetters } from "./pipeline/dead-letters.js";
import { type PipelineDeps, PipelineView } from "./pipeline/view.js";
import { changesOf, Recent } from "./recent.js";
import { type Content, handlerOf } from "./routes.js";

/** How often live Records are sampled and the map is updated. Less often for a larger fleet. */
const SAMPLE_MS = 250;
const SAMPLE_MS_MAX = 1000;
const MS_PER_ROBOT = 10;

export interface ViewDeps extends PipelineDeps, InspectorDeps, Pick<FleetDeps, "stages"> {
  /** `Views.close` closes the store. */
  readonly store: FleetStore;
  /** The SQLite store of the Records. */
  readonly storePath: string;
  readonly records?: Observable<readonly RoutedRecord[]>;
}

export class Views {
  readonly handle: Handler;
  readonly #deps: ViewDeps;
  readonly #closed = new AbortController();
  readonly #actors: ActorsView;
  readonly #map: MapView;
  readonly #live: LiveTopics;
  readonly #stores: ReadingThread;
  readonly #data: TopicsView;
  readonly #robots: RobotsView;
  readonly #alerts: AlertsView;
  readonly #exports: ExportsView;
  readonly #running: Promise<unknown>;

  static async open(deps: ViewDeps): Promise<Views> {
    return new Views(deps, await ActorsView.open(deps));
  }

  private constructor(deps: ViewDeps, actors: ActorsView) {
    const { runtime, mask } = deps;
    const { clock } = runtime;
    const fleet = { ...deps, signal: this.#closed.signal };
    this.#actors = actors;
    this.#deps = deps;
    this.#live = new LiveTopics(clock);
    this.#stores = new ReadingThread(deps);
    this.#data = new TopicsView(this.#live, this.#stores, clock, mask);
    this.#robots = new RobotsView(fleet);
    this.#alerts = new AlertsView({ ...fleet, robots: this.#robots, data: this.#data });
    this.#exports = new ExportsView(deps);
    this.#map = new MapView({ ...deps, robots: () => this.#robots.placed() });
    this.#running = Promise.all([actors.record(this.#closed.signal), this.#sample()]);
    this.handle = handlerOf(this.#content());
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await Promise.all([this.#running, this.#exports.close()]);
    await this.#stores.close();
    await this.#deps.store.close();
  }

  get #fleetMs(): number {
    return Math.min(SAMPLE_MS_MAX, Math.max(SAMPLE_MS, this.#robots.size * MS_PER_ROBOT));
  }

  async #sample(): Promise<void> {
    const { records, runtime } = this.#deps;
    const { signal } = this.#closed;
    const subscription = records?.subscribe((batch) => {
      this.#live.see(batch);
      this.#map.see(batch);
    });
    while (subscription && !signal.aborted) {
      await sleep(runtime.clock, this.#fleetMs, signal);
      const nowMs = millisOf(runtime.clock.wallNs());
      this.#live.settle((record) => this.#robots.onRecord(record, nowMs), this.#robots.size);
    }
    subscription?.unsubscribe();
  }

  #content(): Content {
    const { config, isLive, dataDir, runtime, mask } = this.#deps;
    const { clock } = runtime;
    const [data, robots, alerts, inspectorLog] = [
      this.#data,
      this.#robots,
      this.#alerts,
      this.#actors.log,
    ];
    const fleet = fleetRoutes({ ...this.#deps, robots, alerts, exports: this.#exports });
    const pipelineView = new PipelineView(this.#deps);
    const pipeline = new Recent(clock, 400, () => pipelineView.read());
    const letters = new Recent(clock, 400, () => readDeadLetters(dataDir, runtime, mask));
    const fleetMs = (): number => this.#fleetMs;
    return {
      about: isLive
        ? { mode: "live", title: config?.origin ?? dataDir }
        : { mode: "folder", title: dataDir },
      clock,
      mask,
      inspector: inspectorLog,
      get: {
        ...fleet.get,
        "/api/map": ({ request }) => this.#map.read(queryOf(request, mapQuery)),
        "/api/pipeline": () => pipeline.get(),
        "/api/dead-letters": () => letters.get(),
        ...dataRoutes(data),
      },
      downloads: { ...fleet.downloads },
      post: {
        ...fleet.post,
        "/api/dead-letters/retry": async ({ request }) => {
          const { ids, from: owner, topic } = await bodyOf(request, retryBody);
          const retry = { ids, owner, topic };
          return commandFolder(dataDir, "retry", retry, runtime).finally(() => letters.forget());
        },
      },
      streams: {
        fleet: () => ({ everyMs: fleetMs, next: robots.follow() }),
        alerts: () => ({ everyMs: () => 500, next: changesOf(() => alerts.list()) }),
        pipeline: () => ({ everyMs: () => 1000, next: () => pipeline.get() }),
        topics: () => ({ everyMs: () => 1000, next: changesOf(() => data.topics.get()) }),
        tail: (topic) => ({ everyMs: () => SAMPLE_MS, next: data.tail(topic) }),
      },
    };
  }
}
