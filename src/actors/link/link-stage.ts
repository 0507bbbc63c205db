/** The server's side of its links: what robots tell it, and what it asks of them. */
import type { SourceEntry } from "../../config/model.js";
import type { IngestHost, LinkHandler, RobotPeer } from "../../plugins/api/link.js";
import { HEALTH_TOPIC, type Health, LINK_SOURCE } from "../../record/health.js";
import { millisOf } from "../../record/record.js";
import { sleep } from "../../support/clock.js";
import { within } from "../../support/deadline.js";
import type { Stage, StageDeps } from "../bridge/stage.js";
import { ManagedNode } from "../managed-node.js";
import { type AnsweredBy, type ArgsOf, answerPeer, answerWith } from "../requests.js";
import { FleetKeeper } from "./fleet-keeper.js";
import { LinkSource } from "./link-source.js";
import { LinkedRobots } from "./linked-robots.js";

const SYNC_MS = 500;

export class LinkStage implements Stage, IngestHost {
  readonly lifecycle: ManagedNode;
  readonly entries: readonly SourceEntry[];
  readonly dataDir: string;
  readonly #deps: StageDeps;
  readonly #robots: LinkedRobots;
  readonly #keeper: FleetKeeper;
  readonly #source: LinkSource | undefined;
  #stop = new AbortController();
  #running: Promise<void> | undefined;

  constructor(deps: StageDeps) {
    const { config, runtime, deadline } = deps;
    const source = config.ingest?.publishes ? new LinkSource(runtime.clock) : undefined;
    this.dataDir = config.shipper.data_dir;
    this.#deps = deps;
    this.#robots = new LinkedRobots(runtime);
    this.#keeper = new FleetKeeper(config, runtime, this.#robots);
    this.#source = source;
    const definition = source && ({ role: "source", kind: "link", create: () => source } as const);
    const entry = { id: LINK_SOURCE, path: ["sources"], config: undefined };
    this.entries = definition ? [{ ...entry, definition }] : [];
    const close = (): Promise<void> => within(deadline, this.#keeper.close());
    this.lifecycle = new ManagedNode("links", runtime, {
      activate: () => {
        this.#stop = new AbortController();
        this.#running = this.#run(this.#stop.signal);
      },
      deactivate: () => {
        this.#stop.abort();
        return within(deadline, this.#running);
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
      joinAlerts: ({ alerts }) => this.#keeper.join(peer, alerts),
    });
    return { answer: (request) => answerPeer({ server }, request) };
  }

  health(): Health[] {
    return this.#robots.health();
  }

  claim(): undefined {}

  beforeAppend(): undefined {}

  afterLastBatch(): void {}

  async settled(): Promise<void> {}

  #reported(peer: RobotPeer, { report, time_ms }: ArgsOf<"health">): number {
    const nowMs = millisOf(this.#deps.runtime.clock.wallNs());
    // Before its first answer the robot cannot know the offset, so it gives its time.
    const offset = time_ms === undefined ? null : Math.round((time_ms - nowMs) / 10) / 100;
    const clock_offset_s = report.clock_offset_s ?? offset;
    const reported = this.#robots.report(peer, { ...report, clock_offset_s });
    this.#keeper.note(reported);
    this.#source?.add({ topic: HEALTH_TOPIC, origin: peer.robot, data: reported.health });
    return nowMs;
  }

  async #run(stopped: AbortSignal): Promise<void> {
    while (!stopped.aborted) {
      await sleep(this.#deps.runtime.clock, SYNC_MS, stopped);
      await this.#keeper.sync();
    }
  }
}
