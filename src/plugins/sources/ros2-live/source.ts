import { sleep } from "../../../support/clock.js";
import { withTimeout } from "../../../support/deadline.js";
import type { Backoff } from "../../api/options.js";
import {
  defineSource,
  type Source,
  type SourceBatch,
  type SourceContext,
  type SourceDefinition,
} from "../../api/source.js";
import type { LossCounts } from "./batch-queue.js";
import { type Ros2LiveConfig, type Ros2LiveInput, ros2LiveConfig, storedTopic } from "./config.js";
import { type LiveInput, LivePipeline } from "./pipeline.js";
import { SchemaResolver, TypedTopics } from "./topics.js";
import { ZenohInput } from "./zenoh-input.js";

const SWEEP_INTERVAL_MS = 60_000;
/** At a stop, how long to wait for the samples that the router has already sent. */
const LAST_SAMPLES_MS = 250;

/** Opens and closes the connection. pipeline.ts has the path of the samples. */
class Ros2Live implements Source {
  readonly live = true;
  readonly reconnect: Backoff;
  readonly #config: Ros2LiveConfig;
  readonly #context: SourceContext;
  readonly #schemas: SchemaResolver;
  readonly #topics: TypedTopics;
  /** Made at the first connection, when the stored positions are known. */
  #pipeline: LivePipeline | undefined;
  #input: ZenohInput | undefined;

  constructor(config: Ros2LiveConfig, context: SourceContext) {
    this.reconnect = config.reconnect;
    this.#config = config;
    this.#context = context;
    this.#schemas = new SchemaResolver(config, context);
    this.#topics = new TypedTopics(config.topics, this.#schemas, context);
  }

  configure(): void {
    this.#schemas.configure();
  }

  async connect(signal: AbortSignal): Promise<void> {
    const [config, context] = [this.#config, this.#context];
    const { endpoint = context.ros.endpoint, domain = context.ros.domain, queue } = config;
    const limits = { items: queue.max_messages, bytes: queue.max_size };
    this.#pipeline ??= new LivePipeline(limits, context);
    const deps = { entries: config.topics, context, schemas: this.#schemas, topics: this.#topics };
    const input = await ZenohInput.open(endpoint, domain, deps, signal);
    this.#input = input;
    this.#pipeline.start(input);
    // If the connection is lost meanwhile, `read` gives the samples that came, and then throws.
    await input.subscribe(signal);
    if (input.ended.aborted) return;
    const unpublished = input.unpublished();
    const waiting =
      unpublished.length > 0 ? `; nothing publishes ${unpublished.join(", ")} yet` : "";
    const message = `subscribed at ${endpoint} in domain ${domain}${waiting}`;
    context.log.info({ endpoint, domain }, message);
    void this.#sweep(this.#pipeline, input);
  }

  async *read(signal: AbortSignal): AsyncIterable<SourceBatch> {
    const [pipeline, input] = [this.#pipeline, this.#input];
    if (!pipeline || !input) throw new Error("read was called before connect");
    yield* pipeline.batches(input, signal);
    await withTimeout(this.#context.clock, LAST_SAMPLES_MS, () => input.sync(), input.ended);
    await this.disconnect();
    yield* pipeline.queuedBatches();
    if (!signal.aborted) throw input.ended.reason;
  }

  unreported(): LossCounts {
    return this.#pipeline?.unreported() ?? {};
  }

  async disconnect(): Promise<void> {
    await this.#input?.close();
    this.#input = undefined;
  }

  /** Runs only while connected, since an outage says nothing about which publishers are gone. */
  async #sweep(pipeline: LivePipeline, input: LiveInput): Promise<void> {
    for (;;) {
      await sleep(this.#context.clock, SWEEP_INTERVAL_MS, input.ended);
      if (input.ended.aborted) return;
      pipeline.sweep(input);
    }
  }
}

export const ros2LiveSource: SourceDefinition<"ros2_live", Ros2LiveConfig, Ros2LiveInput> =
  defineSource({
    kind: "ros2_live",
    description: "Subscribes to ROS 2 topics through a rmw_zenoh router, with no ROS installation.",
    config: ros2LiveConfig,
    topics: (config) => config.topics.map(({ name }) => storedTopic(config, name)),
    create: (config, context) => new Ros2Live(config, context),
  });
