/** The server's side of its links: what robots tell it, and what it asks of them. */
import type { IngestSettings } from "../../config/ingest.js";
import type { SourceEntry } from "../../config/model.js";
import { ALERTS_SOURCE } from "../../config/rule-engine.js";
import type { IngestHost, LinkHandler, RobotPeer } from "../../plugins/api/link.js";
import { HEALTH_TOPIC, type Health, LINK_SOURCE } from "../../record/health.js";
import type { HistoryTimeline } from "../../record/history.js";
import { millisOf } from "../../record/record.js";
import type { Claim, RoutedRecord } from "../../record/routed.js";
import { repeat } from "../../support/clock.js";
import { within } from "../../support/deadline.js";
import { messageOf } from "../../support/errors.js";
import { LogLimiter } from "../../support/log-limiter.js";
import type { Stage, StageBatch, StageDeps } from "../bridge/stage.js";
import { ManagedNode } from "../managed-node.js";
import { type AnsweredBy, type ArgsOf, answerPeer, answerWith, askingPeer } from "../requests.js";
import { FetchReceiver } from "./fetch-receiver.js";
import { fetchOfAlert } from "./fetch-requests.js";
import { FleetSync } from "./fleet-sync.js";
import { LinkSource } from "./link-source.js";
import { LinkedRobots } from "./linked-robots.js";

const SYNC_MS = 500;
const FETCH_SYNC_MS = 250;

export class LinkStage implements Stage, IngestHost {
  readonly lifecycle: ManagedNode;
  readonly entries: readonly SourceEntry[];
  readonly dataDir: string;
  readonly #deps: StageDeps;
  readonly #robots: LinkedRobots;
  readonly #fleet: FleetSync;
  readonly #fetches: FetchReceiver;
  readonly #onAlert: IngestSettings["fetches"]["on_alert"];
  readonly #warnings: LogLimiter;
  readonly #source: LinkSource | undefined;
  #stop = new AbortController();
  #running: Promise<unknown> | undefined;

  constructor(deps: StageDeps) {
    const { config, runtime, deadline } = deps;
    const source = config.ingest?.publishes ? new LinkSource(runtime.clock) : undefined;
    this.dataDir = config.shipper.data_dir;
    this.#deps = deps;
    this.#robots = new LinkedRobots(runtime);
    this.#fleet = new FleetSync(config, runtime, this.#robots);
    this.#source = source;
    this.#fetches = new FetchReceiver({
      config,
      runtime,
      source,
      robots: this.#robots,
      linkFile: (alertId, path) => this.#fleet.linkFile(alertId, path),
    });
    this.#onAlert = config.ingest?.fetches.on_alert ?? [];
    this.#warnings = new LogLimiter(runtime.log, runtime.clock);
    const definition = source && ({ role: "source", kind: "link", create: () => source } as const);
    const entry = { id: LINK_SOURCE, path: ["sources"], config: undefined };
    this.entries = definition ? [{ ...entry, definition }] : [];
    const close = (): Promise<void> => within(deadline, this.#fleet.close());
    this.lifecycle = new ManagedNode("links", runtime, {
      activate: () => {
        this.#stop = new AbortController();
        const every = (intervalMs: number, round: () => Promise<void>): Promise<void> =>
          repeat(runtime.clock, intervalMs, this.#stop.signal, round);
        // An outage of the fleet store must not hold up the fetches.
        this.#running = Promise.all([
          every(SYNC_MS, () => this.#fleet.sync()),
          every(FETCH_SYNC_MS, () => this.#fetches.sync()).then(() => this.#fetches.stop()),
        ]);
      },
      deactivate: async () => {
        this.#stop.abort();
        await within(deadline, this.#running);
      },
      cleanup: close,
      shutdown: close,
      recover: close,
    });
  }

  open(peer: RobotPeer): LinkHandler {
    this.#robots.add(peer);
    const server = answerWith<AnsweredBy<"server">>({
      health: (args) => this.#reported(peer, args),
      joinAlerts: ({ alerts }) => this.#fleet.join(peer, alerts),
    });
    return { answer: (request) => answerPeer({ server }, request) };
  }

  health(): Health[] {
    return this.#robots.health();
  }

  isLinked(robot: string): boolean {
    return this.#fetches.peerOf(robot) !== undefined;
  }

  /** Asks the robot. False where it lets nothing be fetched, and undefined without a link. */
  async timelineOf(robot: string): Promise<HistoryTimeline | false | undefined> {
    const peer = this.#fetches.peerOf(robot);
    return peer && askingPeer<"robot">(peer)("listHistory", {});
  }

  /** The robots that have ever reported their health. */
  async reportedRobots(): Promise<string[]> {
    const stored = await (await this.#fleet.store()).health();
    return [...stored, ...this.health()].map(({ robot_id }) => robot_id);
  }

  claim(source: string): Claim | undefined {
    return source === ALERTS_SOURCE && this.#onAlert.length > 0 ? "seen" : undefined;
  }

  /** An Alert's fetch is durable before its Record is, so a crash cannot lose it. */
  beforeAppend({ source, records }: StageBatch): Promise<void> | undefined {
    return this.claim(source) && this.#fetchAround(records);
  }

  afterLastBatch(): void {}

  async settled(): Promise<void> {}

  #reported(peer: RobotPeer, { report, time_ms, fetches = [] }: ArgsOf<"health">): number {
    const nowMs = millisOf(this.#deps.runtime.clock.wallNs());
    // Before its first answer the robot cannot know the offset, so it gives its time.
    const offset = time_ms === undefined ? null : Math.round((time_ms - nowMs) / 10) / 100;
    const clock_offset_s = report.clock_offset_s ?? offset;
    const reported = this.#robots.report(peer, { ...report, clock_offset_s });
    this.#fleet.note(reported);
    this.#fetches.releaseFinished(peer, fetches);
    this.#source?.add({ topic: HEALTH_TOPIC, origin: peer.robot, data: reported.health });
    return nowMs;
  }

  async #fetchAround(alerts: readonly RoutedRecord[]): Promise<void> {
    for (const record of alerts) {
      try {
        const request = fetchOfAlert(record, this.#onAlert);
        if (request && this.#fetches.mayLink(request.robot_id)) await this.#fetches.add(request);
      } catch (error) {
        // The Alert matters more than its fetch.
        const robot = record.channel.origin;
        this.#warnings.warn({ robot }, `cannot fetch around an Alert: ${messageOf(error)}`);
      }
    }
  }
}
