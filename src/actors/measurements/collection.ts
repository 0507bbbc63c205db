import type { CollectorEntry, Config, SourceEntry } from "../../config/model.js";
import type { SourceContext } from "../../plugins/api/source.js";
import type { Feed } from "../bridge/feed.js";
import { ManagedNode } from "../managed-node.js";
import type { Runtime } from "../runtime.js";
import { runtimeAt } from "../spawn.js";
import { type CollectorDeps, CollectorSource } from "./collector-source.js";
import { type Enrichment, NO_ENRICHMENT, newEnrichment } from "./enrichment.js";
import type { GraphOutlet } from "./graph-outlet.js";
import { GroupRunner } from "./group-runner.js";
import { MeasurementRunner } from "./measurement-runner.js";
import { Outbox } from "./outbox.js";
import { LiveTimeline } from "./timeline.js";

/** The Measurements and Groups of one engine, and what they share. */
export class Collection {
  /** Each as a Source, after those that feed it. */
  readonly entries: readonly SourceEntry[];
  /** Of what they share, which must be up before any of them. */
  readonly lifecycle: ManagedNode;
  readonly #config: Config;
  readonly #runtime: Runtime;
  readonly #deps: CollectorDeps;
  readonly #sources = new Map<string, CollectorSource>();
  #enrichment: Enrichment = NO_ENRICHMENT;
  #outlet: GraphOutlet | undefined;

  constructor(config: Config, runtime: Runtime, feed: Feed) {
    this.#config = config;
    this.#runtime = runtime;
    this.#deps = { feed, live: new LiveTimeline(runtime.clock) };
    this.entries = config.collectors.map((entry): SourceEntry => {
      const create = (_: unknown, context: SourceContext): Promise<CollectorSource> =>
        this.#create(entry, context);
      const definition = { role: "source", kind: entry.role, create } as const;
      return { id: entry.id, path: entry.path, definition, config: undefined };
    });
    const published = config.collectors.filter(({ settings }) => settings.publish_on_graph);
    const close = (): Promise<void> | undefined => this.#outlet?.close();
    this.lifecycle = new ManagedNode(runtimeAt(runtime, "collection"), {
      configure: async () => {
        if (config.measurements.length > 0) this.#enrichment = await newEnrichment(config, runtime);
        if (published.length === 0) return;
        const { GraphOutlet } = await import("./graph-outlet.js");
        this.#outlet = new GraphOutlet(published, config.ros, runtime);
      },
      cleanup: close,
      shutdown: close,
    });
  }

  /** Resolves when each has passed on all that it makes of the Records so far. */
  async settled(): Promise<void> {
    for (const { id } of this.entries) await this.#sources.get(id)?.settled();
  }

  async #create(entry: CollectorEntry, context: SourceContext): Promise<CollectorSource> {
    const config = this.#config;
    const outbox = new Outbox(entry.output, context, this.#outlet?.mirrorOf(entry));
    const runtime = runtimeAt(this.#runtime, entry.id);
    const deps = { config, context, outbox, runtime, enrichment: this.#enrichment };
    const collector =
      entry.role === "group"
        ? new GroupRunner(entry, config, context, outbox)
        : await MeasurementRunner.create(entry, deps);
    const source = new CollectorSource(entry, collector, outbox, this.#deps);
    this.#sources.set(entry.id, source);
    return source;
  }
}
