/** The Destinations that a Shipper runs at present. A reload replaces them one by one. */
import { destinationSettings, isSameSetting } from "../../../config/changes.js";
import type { DestinationEntry, ShipperConfig } from "../../../config/model.js";
import { datasetsById } from "../../../plugins/datasets/dataset.js";
import { changeOf, type PartChange } from "../../../record/lifecycle.js";
import type { DestinationState } from "../../../storage/ledger/destination-state.js";
import { windDown } from "../../managed-node.js";
import type { Runtime } from "../../runtime.js";
import { deadlineBelow, stopWithin } from "../../stop-deadline.js";
import { type DestinationDeps, DestinationNode } from "./destination-node.js";

type SetDeps = Omit<DestinationDeps, "config" | "datasets">;

interface Running {
  readonly node: DestinationNode;
  /** What it was made from. Undefined while a reload has not brought it up. */
  settings: unknown;
  /** Aborts when the Destination's own stop, or the engine's, has taken too long. */
  readonly deadline: AbortController;
}

export class DestinationSet {
  nodes: readonly DestinationNode[] = [];
  readonly #deps: SetDeps;
  readonly #runtime: Runtime;
  readonly #onChange: () => void;
  readonly #running = new Map<string, Running>();
  /** The configuration that `prepare` was given, until `complete`. */
  #pending: ShipperConfig | undefined;
  /** The Destinations that this reload has stopped so far. */
  readonly #stopped = new Set<string>();
  /** By former id. A reload that is undone gives the backlogs their old names again. */
  readonly #renames = new Map<string, string>();

  constructor(config: ShipperConfig, deps: SetDeps, runtime: Runtime, onChange: () => void) {
    this.#deps = deps;
    this.#runtime = runtime;
    this.#onChange = onChange;
    for (const entry of config.destinations) {
      this.#add(entry, config).settings = destinationSettings(config, entry);
    }
  }

  /**
   * The first half of a reload, after which the Bridge can route by either configuration. The
   * Destinations that change are stopped, and keep their backlogs. Those that leave still deliver.
   */
  async prepare(config: ShipperConfig): Promise<void> {
    const { writer } = this.#deps;
    this.#pending = config;
    const names = config.destinations.map(({ id, renamed_from }) => {
      return { id, renamed_from: renamed_from ?? this.#renames.get(id) };
    });
    const stale = [...this.#running].filter(([id, { settings }]) => {
      const entry = config.destinations.find((one) => one.id === id);
      if (entry) return !isSameSetting(settings, destinationSettings(config, entry));
      return names.some(({ renamed_from }) => renamed_from === id);
    });
    for (const [, { node }] of stale) node.keepBacklog();
    await this.#stop(stale, config);
    const leaving = [...this.#running.keys()].filter((id) => !names.some((one) => one.id === id));
    const before = writer.ledger.destinations.map((state) => [state, state.id] as const);
    try {
      writer.ledger.nameDestinations([...names, ...leaving.map((id) => ({ id }))]);
    } finally {
      for (const [state, id] of before) if (state.id !== id) this.#renames.set(id, state.id);
    }
    // The log names Destinations by key, so the keys go to disk first.
    await writer.checkpointBoth();
  }

  /**
   * The second half, once nothing is routed to the Destinations that leave. They deliver what they
   * can and stop before any other starts, since a new one may take over their file or folder.
   */
  async complete(): Promise<PartChange[]> {
    const config = this.#pending;
    if (!config) return [];
    const ids = config.destinations.map(({ id }) => id);
    await this.#stop(
      [...this.#running].filter(([id]) => !ids.includes(id)),
      config,
    );
    this.#deps.writer.ledger.nameDestinations(ids.map((id) => ({ id })));
    const added = config.destinations.filter(({ id }) => !this.#running.has(id));
    for (const entry of added) {
      const running = this.#add(entry, config);
      await running.node.lifecycle.go("configure");
      await running.node.lifecycle.go("activate");
      running.settings = destinationSettings(config, entry);
    }
    const changes = [...new Set([...this.#stopped, ...added.map(({ id }) => id)])].map((id) => {
      return { part: "destination", id, change: changeOf(this.#stopped.has(id), ids.includes(id)) };
    });
    this.#pending = undefined;
    this.#stopped.clear();
    this.#renames.clear();
    this.#onChange();
    return changes;
  }

  #add(entry: DestinationEntry, config: ShipperConfig): Running {
    const state = this.#deps.writer.ledger.destinationNamed(entry.id) as DestinationState;
    const deadline = deadlineBelow(this.#deps.deadline);
    const own = { config, datasets: datasetsById(config.datasets), deadline: deadline.signal };
    const node = new DestinationNode(entry, state, { ...this.#deps, ...own }, this.#runtime);
    const running = { node, settings: undefined, deadline };
    node.changed.subscribe(this.#onChange);
    this.#running.set(entry.id, running);
    this.nodes = [...this.nodes, node];
    return running;
  }

  async #stop(
    stale: readonly [string, Running][],
    { shutdown_timeout }: ShipperConfig,
  ): Promise<void> {
    const stop = async ([id, { node, deadline }]: [string, Running]): Promise<void> => {
      const stopping = windDown([node.lifecycle], this.#runtime.log);
      await stopWithin(this.#runtime, shutdown_timeout, deadline, stopping);
      this.#running.delete(id);
      this.#stopped.add(id);
      this.nodes = this.nodes.filter((other) => other !== node);
    };
    await Promise.all(stale.map(stop));
  }
}
