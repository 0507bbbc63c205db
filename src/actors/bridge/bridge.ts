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
import { Notifier } from "../../support/notifier.js";
import type { BlackBox } from "../black-box/black-box.js";
import { LastPose } from "../link/last-pose.js";
import type { LinkStage } from "../link/link-stage.js";
import { absentInputs } from "../measurements/absent-inputs.js";
import { batchBytesOf } from "../shipper/commit/disk-quota.js";
import { Emitter } from "./emitter.js";
import { LifecycleManager } from "./lifecycle-manager.js";
import type { PipelineDeps } from "./pipeline.js";
import { SchemaCheck } from "./schema-check.js";
import { SourceNode, type SourceNodeDeps } from "./source-node.js";
import type { SourceTraits, Stage, StageDeps, Stages } from "./stage.js";
import { RateLimits } from "./thinning.js";

type BridgeDeps = Pick<PipelineDeps, "config" | "runtime" | "shipper" | "observer" | "deadline">;

interface BridgeStages extends Stages {
  readonly blackBox?: BlackBox;
  readonly links?: LinkStage;
}

/** Loads the code of the stages that the configuration needs. None opens anything yet. */
async function loadStages(deps: StageDeps): Promise<BridgeStages> {
  const { collectors, ruleEngine, captures, ingest, files } = deps.config;
  return {
    ...(collectors.length > 0 && {
      measurements: new (await import("../measurements/collection.js")).Collection(deps),
    }),
    ...(ruleEngine && { rules: new (await import("../rules/rule-engine.js")).RuleEngine(deps) }),
    ...(captures && { blackBox: new (await import("../black-box/black-box.js")).BlackBox(deps) }),
    ...(ingest && { links: new (await import("../link/link-stage.js")).LinkStage(deps) }),
    ...(files && { uploads: new (await import("../uploads/uploads.js")).Uploads(deps) }),
  };
}

/** The Sources, `emit` and the stages, under one lifecycle manager. */
export class Bridge {
  readonly sources: readonly SourceNode[];
  /** The Sources, and then the stages' own, each after those that feed it. */
  readonly nodes: readonly SourceNode[];
  readonly emitter: Emitter;
  readonly manager: LifecycleManager;
  readonly stages: BridgeStages;
  /** For the health of an engine that has a `forward` Destination. */
  readonly lastPose: LastPose | undefined;
  readonly #canEnd: boolean;
  readonly #endings = new Notifier();

  private constructor(manager: LifecycleManager, stages: BridgeStages, deps: SourceNodeDeps) {
    const { config, runtime, schemaCheck, traits } = deps;
    const ended = (): void => this.#endings.notify();
    const nodesOf = (entries: Stage["entries"]): SourceNode[] =>
      entries.map((entry) => new SourceNode(entry, deps, ended));
    this.sources = nodesOf(config.sources);
    const owned = Object.values(stages).map(
      (stage: Stage) => [stage, nodesOf(stage.entries)] as const,
    );
    this.nodes = [...this.sources, ...owned.flatMap(([, nodes]) => nodes)];
    this.emitter = new Emitter(deps);
    this.manager = manager;
    this.lastPose = deps.lastPose;
    this.stages = stages;
    this.#canEnd = this.sources.length > 0 || config.collectors.length === 0;
    // A reader is up before what feeds it and down after it, so it misses no Record.
    const readers = owned.flatMap(([stage, nodes]) => [...nodes, stage]).toReversed();
    manager.manage({
      nodes: [...readers, ...this.sources].map((node) => node.lifecycle),
      bonds: () => this.nodes.flatMap((node) => node.bonds()),
      configured(): void {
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
    const { config, shipper, deadline } = given;
    const keys = await shipper.ask("destinationKeys", {});
    const manager = new LifecycleManager(config.lifecycle, given.runtime, deadline);
    const { runtime } = manager;
    const traits = new Map<string, SourceTraits>();
    const hasUplink = config.destinations.some(({ definition }) => definition.kind === "forward");
    const lastPose = hasUplink ? new LastPose(config.origin, runtime.clock) : undefined;
    const deps = { ...given, runtime, traits, lastPose, batchBytes: batchBytesOf(config.shipper) };
    const stages = await loadStages(deps);
    const datasets = datasetsById(config.datasets);
    const schemaCheck = new SchemaCheck(config, datasets, runtime);
    const routing = { stages, keys, datasets, schemaCheck, rateLimits: new RateLimits() };
    return new Bridge(manager, stages, { ...deps, ...routing });
  }

  /**
   * Resolves when the Sources have ended and all that was made of their Records is on disk, or
   * when the nodes are shut down. Measurements and Groups without any Source have no other end.
   */
  async finished(stopped: AbortSignal): Promise<void> {
    const { sources, nodes, manager } = this;
    const isShutDown = (): boolean => manager.state === "finalized";
    const committed = (): unknown => Promise.all(nodes.map(({ pipeline }) => pipeline.committed()));
    await this.#endings.until(
      () => isShutDown() || (this.#canEnd && sources.every((node) => node.outcome)),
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
