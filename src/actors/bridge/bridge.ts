import { describeFault } from "../../config/faults.js";
import { datasetsById } from "../../plugins/datasets/dataset.js";
import {
  addCounts,
  EMIT_SOURCE,
  type SourceStatus,
  type Status,
  sourceStatus,
  totalOf,
} from "../../record/ledger.js";
import type { PartChange } from "../../record/lifecycle.js";
import { withTimeout } from "../../support/deadline.js";
import { Notifier } from "../../support/notifier.js";
import { LastPose } from "../link/last-pose.js";
import { absentInputs, topicsInSupply } from "../measurements/absent-inputs.js";
import { batchBytesOf } from "../shipper/commit/disk-quota.js";
import { Emitter } from "./emitter.js";
import { Intake } from "./intake.js";
import { LifecycleManager } from "./lifecycle-manager.js";
import { BridgeParts, type PartsDeps } from "./parts.js";
import type { PipelineDeps } from "./pipeline.js";
import type { RouterDeps } from "./router.js";
import { SchemaCheck } from "./schema-check.js";
import type { SourceNode } from "./source-node.js";
import type { SourceTraits, Stage } from "./stage.js";
import type { BridgeStages } from "./stage-kinds.js";
import { RateLimits } from "./thinning.js";

type BridgeDeps = Pick<
  PipelineDeps,
  "config" | "runtime" | "shipper" | "observer" | "meter" | "deadline"
>;

/** A batch that waits for space in the log must not hold up the reload that would make space. */
const COMMIT_WAIT_MS = 1000;

/** What the Shipper says a Bridge must route by. */
export type Routing = Pick<RouterDeps, "config" | "keys">;

/** The Sources, `emit` and the stages, under one lifecycle manager. */
export class Bridge {
  /** The topics and globs that can come, apart from those that a program emits. */
  readonly suppliedTopics: () => string[];
  readonly emitter: Emitter;
  readonly manager: LifecycleManager;
  /** For the health of an engine that has a `forward` Destination. */
  lastPose: LastPose | undefined;
  readonly #parts: BridgeParts;
  readonly #deps: PartsDeps;
  readonly #endings = new Notifier();
  #routing: RouterDeps;
  #canEnd: boolean;

  private constructor(given: BridgeDeps, keys: Routing["keys"]) {
    const { config, deadline } = given;
    const manager = new LifecycleManager(config.lifecycle, given.runtime, deadline);
    const { runtime } = manager;
    const ended = (): void => this.#endings.notify();
    const traits = new Map<string, SourceTraits>();
    const deps = {
      ...given,
      runtime,
      traits,
      batchBytes: batchBytesOf(config.shipper),
      routing: () => this.#routing,
      intake: new Intake(runtime.clock),
      lastPose: () => this.lastPose,
      health: () => this.stages.links?.health() ?? [],
    };
    this.#deps = deps;
    this.#parts = new BridgeParts(deps, ended);
    this.#routing = this.#routingOf({ config, keys }, new RateLimits());
    this.emitter = new Emitter({ ...deps, stages: this.stages });
    this.manager = manager;
    this.suppliedTopics = () => topicsInSupply(this.#routing.config, traits);
    this.#canEnd = config.sources.length > 0 || config.collectors.length === 0;
    manager.manage({
      nodes: () => this.#parts.lifecycles,
      bonds: () => this.nodes.flatMap((node) => node.bonds()),
      configured: () => {
        const { config, schemaCheck } = this.#routing;
        schemaCheck.conclude();
        // An absent input is no error here, since a program can emit any topic.
        for (const fault of absentInputs(config, traits)) {
          runtime.log.warn({}, describeFault(config, fault));
        }
      },
    });
    // The answer to a `shutdown` from another process goes out before the stop that follows it.
    void manager.finalized.then(() => setImmediate(ended));
  }

  static async create(given: BridgeDeps): Promise<Bridge> {
    const bridge = new Bridge(given, await given.shipper.ask("destinationKeys", {}));
    await bridge.#parts.create(given.config);
    return bridge;
  }

  get sources(): readonly SourceNode[] {
    return this.#parts.sources;
  }

  /** The Sources, and then the stages' own, each after those that feed it. */
  get nodes(): readonly SourceNode[] {
    return this.#parts.nodes;
  }

  get stages(): BridgeStages {
    return this.#parts.stages;
  }

  get routing(): Routing {
    return this.#routing;
  }

  /** Routes by the configuration from now on, and replaces the Sources and stages that differ. */
  reconfigure(routing: Routing): Promise<PartChange[]> {
    const { config } = routing;
    const reroute = (): void => {
      this.#routing = { ...this.#routing };
    };
    return this.manager.reloading(async (follow, isConfigured) => {
      const hadNothing = this.#canEnd && this.sources.length === 0;
      this.#canEnd = false;
      this.#routing = this.#routingOf(routing, this.#routing.rateLimits);
      if (isConfigured) this.#routing.schemaCheck.conclude();
      const changes = await this.#parts.update(config, follow, reroute);
      // To remove the last Source is no end: the engine goes on delivering, and can get another.
      this.#canEnd = config.sources.length > 0 || (hadNothing && config.collectors.length === 0);
      this.#endings.notify();
      // What was routed to a Destination that leaves is committed before that one drains.
      const committed = Promise.all(
        [this.emitter, ...this.nodes].map(({ pipeline }) => pipeline.committed()),
      );
      await withTimeout(this.#deps.runtime.clock, COMMIT_WAIT_MS, () => committed);
      return changes;
    });
  }

  #routingOf({ config, keys }: Routing, rateLimits: RateLimits): RouterDeps {
    if (config.destinations.some(({ definition }) => definition.kind === "forward")) {
      this.lastPose ??= new LastPose(config.origin, this.#deps.runtime.clock);
    }
    const datasets = datasetsById(config.datasets);
    const schemaCheck = new SchemaCheck(config, datasets, this.#deps.runtime);
    return { config, keys, datasets, schemaCheck, rateLimits, stages: this.stages };
  }

  /**
   * Resolves when the Sources have ended and all that was made of their Records is on disk, or
   * when the nodes are shut down. Measurements and Groups without any Source have no other end.
   */
  async finished(stopped: AbortSignal): Promise<void> {
    const { manager } = this;
    const isShutDown = (): boolean => manager.state === "finalized";
    const committed = (): unknown =>
      Promise.all(this.nodes.map(({ pipeline }) => pipeline.committed()));
    await this.#endings.until(
      () => isShutDown() || (this.#canEnd && this.sources.every((node) => node.outcome)),
    );
    await this.emitter.drained();
    await committed();
    for (const stage of Object.values(this.stages) as Stage[]) {
      if (isShutDown()) return;
      await stage.settled(stopped);
      await committed();
    }
  }

  /** Adds what only the Bridge knows to the committed counts. */
  status(committed: Status["sources"]): Status["sources"] {
    const entries = Object.entries(committed).map(([id, status]): [string, SourceStatus] => {
      if (id === EMIT_SOURCE) return [id, { ...status, in_flight: this.emitter.inFlight }];
      const node = this.nodes.find((source) => source.id === id);
      if (!node) return [id, status];
      const { accepted, dead, ...losses } = node.uncommitted();
      const counts = addCounts({ ...status, ...status.causes }, losses);
      return [
        id,
        {
          ...sourceStatus(counts, status.origins),
          in_flight: accepted + totalOf(dead),
          ...node.health(),
        },
      ];
    });
    return Object.fromEntries(entries);
  }
}
