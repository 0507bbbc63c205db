import type { CollectorEntry, Config, SourceEntry } from "../../config/model.js";
import type { SourceContext } from "../../plugins/api/source.js";
import { matchesTopic } from "../../record/record.js";
import type { Claim, RoutedChannel } from "../../record/routed.js";
import type { Stage, StageBatch, StageDeps } from "../bridge/stage.js";
import { ManagedNode } from "../managed-node.js";
import { type CollectorDeps, CollectorSource, Dispatcher } from "./collector-source.js";
import { type Enrichment, NO_ENRICHMENT, newEnrichment } from "./enrichment.js";
import type { GraphOutlet } from "./graph-outlet.js";
import { GroupRunner } from "./group-runner.js";
import { MeasurementRunner } from "./measurement-runner.js";
import { Outbox } from "./outbox.js";
import { LiveTimeline } from "./timeline.js";

/** The stage of the Measurements and Groups. */
export class Collection implements Stage {
  /** Each as a Source, after those that feed it. */
  readonly entries: readonly SourceEntry[];
  /** Of what they share, which must be up before any of them. */
  readonly lifecycle: ManagedNode;
  readonly #config: Config;
  readonly #deps: CollectorDeps;
  readonly #sources = new Map<string, CollectorSource>();
  #enrichment: Enrichment = NO_ENRICHMENT;
  #outlet: GraphOutlet | undefined;

  constructor({ config, runtime, traits }: Pick<StageDeps, "config" | "runtime" | "traits">) {
    const dispatcher = new Dispatcher(config.collectors, traits);
    this.#config = config;
    this.#deps = { dispatcher, live: new LiveTimeline(runtime.clock) };
    this.entries = config.collectors.map((entry): SourceEntry => {
      const create = (_: unknown, context: SourceContext): Promise<CollectorSource> =>
        this.#create(entry, context);
      const definition = { role: "source", kind: entry.role, create } as const;
      return { id: entry.id, path: entry.path, definition, config: undefined };
    });
    const published = config.collectors.filter(({ settings }) => settings.publish_on_graph);
    const close = (): Promise<void> | undefined => this.#outlet?.close();
    this.lifecycle = new ManagedNode("measurements", runtime, {
      configure: async () => {
        dispatcher.reset();
        if (config.measurements.length > 0) this.#enrichment = await newEnrichment(config, runtime);
        if (published.length === 0) return;
        const { GraphOutlet } = await import("./graph-outlet.js");
        this.#outlet = new GraphOutlet(published, config.ros, this.lifecycle.runtime);
      },
      cleanup: close,
      shutdown: close,
    });
  }

  claim(_: string, { topic }: RoutedChannel): Claim | undefined {
    const inputs = this.#config.collectors.flatMap((collector) => collector.inputs);
    return inputs.some((input) => matchesTopic(input.topic, topic)) ? "seen" : undefined;
  }

  /** What is made of a recording's Records reaches the log before their position does. */
  beforeAppend({ source, records }: StageBatch): Promise<void> | undefined {
    return this.#deps.dispatcher.dispatch(source, records);
  }

  afterLastBatch(source: string): Promise<void> {
    return this.#deps.dispatcher.end(source);
  }

  async settled(): Promise<void> {
    for (const { id } of this.entries) await this.#sources.get(id)?.settled();
  }

  async #create(entry: CollectorEntry, context: SourceContext): Promise<CollectorSource> {
    const config = this.#config;
    const outbox = new Outbox(entry.output, context, this.#outlet?.mirrorOf(entry));
    const { runtime } = this.lifecycle;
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
