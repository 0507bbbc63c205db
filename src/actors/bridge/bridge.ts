import { describeFault } from "../../config/faults.js";
import type { SourceEntry } from "../../config/model.js";
import { totalOf } from "../../record/counts.js";
import {
  addCounts,
  EMIT_SOURCE,
  type SourceStatus,
  type Status,
  sourceStatus,
} from "../../record/ledger.js";
import { Notifier } from "../../support/notifier.js";
import { absentInputs } from "../measurements/absent-inputs.js";
import { Collection } from "../measurements/collection.js";
import type { Bond } from "./bonds.js";
import { Emitter } from "./emitter.js";
import { Feed } from "./feed.js";
import { LifecycleManager } from "./lifecycle-manager.js";
import type { Services } from "./load-services.js";
import type { BridgeService, ServiceDeps } from "./service.js";
import { SourceNode } from "./source-node.js";

/** Takes the Records of the collecting nodes and of `emit`, routes them, and hands them on. */
export class Bridge {
  readonly sources: readonly SourceNode[];
  /** The Sources, and then the Measurements, Groups and services' own, each after its feeders. */
  readonly nodes: readonly SourceNode[];
  readonly emitter: Emitter;
  readonly manager: LifecycleManager;
  readonly services: Services;
  readonly #collection: Collection;
  readonly #serviceList: readonly BridgeService[];
  readonly #canEnd: boolean;
  readonly #endings = new Notifier();

  constructor(given: ServiceDeps, named: Services) {
    const { config, runtime, datasetCheck, deadline } = given;
    const services: BridgeService[] = Object.values(named);
    const deps = { ...given, services, feed: new Feed(config.collectors) };
    const ended = (): void => this.#endings.notify();
    const nodeOf = (entry: SourceEntry): SourceNode => new SourceNode(entry, deps, ended);
    this.#collection = new Collection(config, runtime, deps.feed);
    this.sources = config.sources.map(nodeOf);
    const collectors = this.#collection.entries.map(nodeOf);
    const own = services.flatMap(({ entries = [] }) => entries).map(nodeOf);
    this.services = named;
    this.#serviceList = services;
    this.nodes = [...this.sources, ...collectors, ...own];
    this.#canEnd = this.sources.length > 0 || collectors.length === 0;
    this.emitter = new Emitter(deps);
    // A listener is up before what feeds it and down after it, so it misses no Record.
    const inOrder = [
      ...services.toReversed(),
      ...own.toReversed(),
      this.#collection,
      ...collectors.toReversed(),
      ...this.sources,
    ];
    const managed = {
      nodes: inOrder.flatMap((node) => node.lifecycle ?? []),
      bonds: (): Bond[] => this.nodes.flatMap((node) => node.bonds()),
      configured(): void {
        datasetCheck.conclude();
        // It is no error here, since a program can emit any topic.
        for (const fault of absentInputs(config, deps.feed.recordings)) {
          runtime.log.warn({}, describeFault(config, fault));
        }
      },
    };
    this.manager = new LifecycleManager(managed, config.lifecycle, runtime, deadline);
    // The answer to a `shutdown` from another process goes out before the stop that follows it.
    void this.manager.finalized.then(() => setImmediate(ended));
  }

  /**
   * Resolves when the Sources have ended and all that was made of their Records is on disk, or
   * when the nodes are shut down. Measurements and Groups without any Source have no other end.
   */
  async finished(stopped: AbortSignal): Promise<void> {
    const { sources, nodes, manager } = this;
    await this.#endings.until(
      () =>
        manager.state === "finalized" || (this.#canEnd && sources.every((node) => node.outcome)),
    );
    await this.emitter.drained();
    await this.#collection.settled();
    await Promise.all(nodes.map((node) => node.committed()));
    for (const service of this.#serviceList) {
      if (manager.state === "finalized") return;
      await service.settled?.(stopped);
      await Promise.all(nodes.map((node) => node.committed()));
    }
  }

  /** Undefined when the configuration has no service that answers it. */
  ask(name: string, request: unknown): Promise<unknown> | undefined {
    const answering = this.#serviceList.find(({ answers = {} }) => Object.hasOwn(answers, name));
    return answering?.answers?.[name]?.(request as never);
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
