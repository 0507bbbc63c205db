/** The Sources and stages that a Bridge has at present. A reload replaces them one by one. */
import { isSameSetting, sourceSettings } from "../../config/changes.js";
import type { Config, SourceEntry } from "../../config/model.js";
import { changeOf, type PartChange } from "../../record/lifecycle.js";
import { type ManagedNode, windDown } from "../managed-node.js";
import { deadlineBelow, stopWithin } from "../stop-deadline.js";
import type { Intake } from "./intake.js";
import type { Follow } from "./lifecycle-manager.js";
import { SourceNode, type SourceNodeDeps } from "./source-node.js";
import type { Stage } from "./stage.js";
import {
  type BridgeStages,
  STAGE_KINDS,
  STAGE_NAMES,
  type StageName,
  type Turn,
} from "./stage-kinds.js";

export interface PartsDeps extends Omit<SourceNodeDeps, "config" | "stages"> {
  readonly intake: Intake;
}

/** A Source, or a stage with its own Sources. */
interface Part {
  /** What it was made from. Undefined while a reload has not brought it up. */
  settings: unknown;
  readonly stage?: Stage;
  readonly nodes: readonly SourceNode[];
  /** Aborts when the part's own stop, or the engine's, has taken too long. */
  readonly deadline: AbortController;
}

/** In the order in which they come up. */
function lifecyclesOf({ stage, nodes }: Part): ManagedNode[] {
  return [...(stage ? [stage] : []), ...nodes.toReversed()].map(({ lifecycle }) => lifecycle);
}

export class BridgeParts {
  /** The pipelines share this object, so they see a stage as soon as it is put in. */
  readonly stages: BridgeStages = {};
  readonly #deps: PartsDeps;
  readonly #onEnd: () => void;
  #sources = new Map<string, Part>();
  readonly #stageParts = new Map<StageName, Part>();

  /** `onEnd` is called when a Source has ended by itself. */
  constructor(deps: PartsDeps, onEnd: () => void) {
    this.#deps = deps;
    this.#onEnd = onEnd;
  }

  get sources(): SourceNode[] {
    return [...this.#sources.values()].flatMap(({ nodes }) => nodes);
  }

  /** The Sources, and then the stages' own, each after those that feed it. */
  get nodes(): SourceNode[] {
    return [...this.sources, ...this.#orderedStages.flatMap(({ nodes }) => nodes)];
  }

  /** A reader is up before what feeds it and down after it, so it misses no Record. */
  get lifecycles(): ManagedNode[] {
    return [...this.#orderedStages.toReversed(), ...this.#sources.values()].flatMap(lifecyclesOf);
  }

  /** Makes the parts of the first configuration. The lifecycle manager brings them up. */
  async create(config: Config): Promise<void> {
    for (const name of STAGE_NAMES) {
      const part = await this.#newStage(name, config);
      if (part) part.settings = STAGE_KINDS[name].settings(config);
      this.#putStage(name, part);
    }
    for (const entry of config.sources) {
      const part = this.#newSource(entry, config);
      this.#sources.set(entry.id, { ...part, settings: sourceSettings(config, entry) });
    }
  }

  /**
   * Replaces the parts that differ from the configuration's. After a failure it can be called again,
   * with the configuration that ran before. `reroute` is called whenever the stages have changed.
   */
  async update(config: Config, follow: Follow, reroute: () => void): Promise<PartChange[]> {
    const changes: PartChange[] = [];
    const changed = STAGE_NAMES.filter((name) => !this.#isCurrent(name, config)).toReversed();
    const replace = async (turn: Turn): Promise<void> => {
      for (const name of changed.filter((one) => STAGE_KINDS[one].replaced === turn)) {
        changes.push(await this.#replaceStage(name, config, follow, reroute));
      }
    };
    await replace("first");
    const stopped = await this.#stopChangedSources(config);
    await replace("withSources");
    const added = config.sources.filter(({ id }) => !this.#sources.has(id));
    this.#sources = new Map(
      config.sources.map((entry) => [
        entry.id,
        this.#sources.get(entry.id) ?? this.#newSource(entry, config),
      ]),
    );
    const fresh = added.flatMap(({ id }) => lifecyclesOf(this.#sources.get(id) as Part));
    await follow(fresh, "configure");
    const needsPause = changed.some((name) => STAGE_KINDS[name].replaced === "inPause");
    if (needsPause) await this.#deps.intake.pausedFor(() => replace("inPause"));
    await follow(fresh, "activate");
    for (const entry of added) {
      (this.#sources.get(entry.id) as Part).settings = sourceSettings(config, entry);
    }
    for (const id of new Set([...stopped, ...added.map((entry) => entry.id)])) {
      changes.push({
        part: "source",
        id,
        change: changeOf(stopped.includes(id), this.#sources.has(id)),
      });
    }
    return changes;
  }

  get #orderedStages(): Part[] {
    return STAGE_NAMES.flatMap((name) => this.#stageParts.get(name) ?? []);
  }

  #isCurrent(name: StageName, config: Config): boolean {
    const [part, wanted] = [this.#stageParts.get(name), STAGE_KINDS[name].settings(config)];
    return wanted === undefined ? part === undefined : isSameSetting(part?.settings, wanted);
  }

  /** A Source that has failed is started again too. Returns their ids. */
  async #stopChangedSources(config: Config): Promise<string[]> {
    const wanted = new Map(config.sources.map((one) => [one.id, sourceSettings(config, one)]));
    const stale = [...this.#sources].filter(
      ([id, { settings, nodes }]) =>
        !wanted.has(id) ||
        !isSameSetting(settings, wanted.get(id)) ||
        nodes.some(({ outcome }) => outcome?.failure !== undefined),
    );
    await Promise.all(stale.map(([, part]) => this.#stop(part, config)));
    for (const [id] of stale) this.#sources.delete(id);
    return stale.map(([id]) => id);
  }

  async #replaceStage(
    name: StageName,
    config: Config,
    follow: Follow,
    reroute: () => void,
  ): Promise<PartChange> {
    const old = this.#stageParts.get(name);
    if (old) await this.#stop(old, config);
    const part = await this.#newStage(name, config);
    this.#putStage(name, part);
    reroute();
    if (part) {
      await follow(lifecyclesOf(part), "configure");
      await follow(lifecyclesOf(part), "activate");
      part.settings = STAGE_KINDS[name].settings(config);
    }
    return { part: STAGE_KINDS[name].part, change: changeOf(!!old, !!part) };
  }

  async #stop(part: Part, { shutdown_timeout }: Config): Promise<void> {
    const { runtime, traits } = this.#deps;
    part.settings = undefined;
    const stopping = windDown(lifecyclesOf(part), runtime.log);
    await stopWithin(runtime, shutdown_timeout, part.deadline, stopping);
    for (const { id } of part.nodes) traits.delete(id);
  }

  /** Keeps the keys of `stages` in the stages' order. */
  #putStage(name: StageName, part: Part | undefined): void {
    if (part) this.#stageParts.set(name, part);
    else this.#stageParts.delete(name);
    const stages = this.stages as Record<string, Stage>;
    for (const key of STAGE_NAMES) {
      const stage = this.#stageParts.get(key)?.stage;
      delete stages[key];
      if (stage) stages[key] = stage;
    }
  }

  #depsOf(config: Config, { signal: deadline }: AbortController): SourceNodeDeps {
    return { ...this.#deps, config, deadline, stages: this.stages };
  }

  #newSource(entry: SourceEntry, config: Config): Part {
    const deadline = deadlineBelow(this.#deps.deadline);
    const node = new SourceNode(entry, this.#depsOf(config, deadline), this.#onEnd);
    return { settings: undefined, nodes: [node], deadline };
  }

  async #newStage(name: StageName, config: Config): Promise<Part | undefined> {
    if (STAGE_KINDS[name].settings(config) === undefined) return undefined;
    const deadline = deadlineBelow(this.#deps.deadline);
    // A batch in a stage can wait for the stages' own Sources, so those are never paused.
    const deps = { ...this.#depsOf(config, deadline), intake: undefined };
    const stage: Stage = await STAGE_KINDS[name].create(deps);
    const nodes = stage.entries.map((entry) => new SourceNode(entry, deps, this.#onEnd));
    return { settings: undefined, stage, nodes, deadline };
  }
}
