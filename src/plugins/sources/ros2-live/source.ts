import { openTransport } from "../../../protocols/ros/open-transport.js";
import type { RosTransport } from "../../../protocols/ros/transport.js";
import { countOf, countsOf } from "../../../record/ledger.js";
import { sleep } from "../../../support/clock.js";
import { cancelOnAbort, withTimeout } from "../../../support/deadline.js";
import { messageOf } from "../../../support/errors.js";
import type { Backoff } from "../../api/options.js";
import {
  defineSource,
  type Source,
  type SourceBatch,
  type SourceContext,
  type SourceDefinition,
} from "../../api/source.js";
import { type Ros2LiveConfig, type Ros2LiveInput, ros2LiveConfig, storedTopic } from "./config.js";
import { LivePipeline, type LossCounts } from "./pipeline.js";
import { TypedTopics } from "./topics.js";
import { RosTypes } from "./types.js";

const CHECK_MS = 5000;
const CHECKS_PER_SWEEP = 12;
/** At a stop, how long to wait for the samples that are already on their way. */
const LAST_SAMPLES_MS = 250;
/** One wake-up costs more than twenty samples. Reading in bursts delays a sample by up to this. */
const BURST_MS = 100;

/** A burst must be shorter than a rate limit's period, or the limit keeps one sample per burst. */
function burstMsFor({ topics }: Ros2LiveConfig): number {
  const fastestHz = topics.reduce((rate, { max_rate_hz = 0 }) => Math.max(rate, max_rate_hz), 0);
  return Math.min(BURST_MS, Math.floor(250 / fastestHz));
}

/** Opens and closes the connection. pipeline.ts has the path of the samples. */
export class Ros2Live implements Source {
  readonly live = true;
  readonly reconnect: Backoff;
  readonly #config: Ros2LiveConfig;
  readonly #context: SourceContext;
  readonly #types: RosTypes;
  readonly #topics: TypedTopics;
  /** Made at the first connection, when the stored positions are known. */
  #pipeline: LivePipeline | undefined;
  #warnings: readonly string[] = [];

  constructor(config: Ros2LiveConfig, context: SourceContext) {
    this.reconnect = config.reconnect;
    this.#config = config;
    this.#context = context;
    this.#types = new RosTypes(config, context);
    this.#types.onFoundLate = (): void => this.#pipeline?.wake();
    this.#topics = new TypedTopics({ config, context, types: this.#types });
  }

  /** Set while connected. */
  get transport(): RosTransport | undefined {
    return this.#types.transport;
  }

  configure(): void {
    this.#topics.configure();
  }

  async connect(signal: AbortSignal): Promise<void> {
    const { id, clock, log, ros } = this.#context;
    const { endpoint = ros.endpoint, domain = ros.givenDomain, queue } = this.#config;
    this.#pipeline ??= new LivePipeline(
      { items: queue.max_messages, bytes: queue.max_size },
      this.#context,
    );
    const transport = await openTransport(endpoint, {
      node: `/dc_engine_${id.replace(/\W/g, "_")}`,
      domain,
      clock,
      signal,
      burstMs: burstMsFor(this.#config),
      warn: (message) => log.warn({}, message),
    });
    this.#types.transport = transport;
    const subscription = transport.subscribe(this.#topics);
    this.#pipeline.start(subscription);
    // If the connection is lost meanwhile, `read` gives the samples that came, and then throws.
    await cancelOnAbort(signal, () => void transport.close(), subscription.start());
    void this.#watch(transport, this.#pipeline);
  }

  async *read(signal: AbortSignal): AsyncIterable<SourceBatch> {
    const [pipeline, transport] = [this.#pipeline, this.#types.transport];
    if (!pipeline || !transport) throw new Error("read was called before connect");
    yield* pipeline.batches(AbortSignal.any([signal, transport.ended]), () => this.#retryParked());
    await withTimeout(
      this.#context.clock,
      LAST_SAMPLES_MS,
      () => transport.flush(),
      transport.ended,
    );
    await this.disconnect();
    yield* pipeline.queuedBatches();
    if (!signal.aborted) throw transport.ended.reason;
  }

  unreported(): LossCounts {
    return this.#pipeline?.unreported() ?? {};
  }

  warnings(): readonly string[] {
    return this.#warnings;
  }

  graphTopics(): readonly string[] {
    const endpoints = this.#types.transport?.graph() ?? [];
    // Without a node's name, a subscription may be our own.
    const isOfOthers = ({ kind, node }: (typeof endpoints)[number]): boolean =>
      kind === "publisher" || (kind === "subscription" && /^\/(?!dc_engine)./.test(node));
    return [...new Set(endpoints.filter(isOfOthers).map(({ name }) => name))];
  }

  async disconnect(): Promise<void> {
    await this.#types.transport?.close();
    this.#types.transport = undefined;
    this.#warnings = [];
  }

  #retryParked(): void {
    if (this.#types.foundLate.length === 0) return;
    this.#context.retryParked("type_hash", this.#types.foundLate.splice(0)).catch((error) => {
      this.#context.log.warn({}, `parked messages were not retried: ${messageOf(error)}`);
    });
  }

  /** Runs only while connected, since an outage says nothing about which publishers are gone. */
  async #watch(transport: RosTransport, pipeline: LivePipeline): Promise<void> {
    const { clock, log } = this.#context;
    const { ended, place } = transport;
    const published = (): { name: string; type: string }[] =>
      transport.graph().filter(({ kind }) => kind === "publisher");
    const unpublished = (): string[] => {
      const taken = new Set(
        published().map(({ name, type }) => this.#topics.selectorFor(name, type)),
      );
      return this.#config.topics.filter((entry) => !taken.has(entry)).map(({ name }) => name);
    };
    await transport.discover();
    if (ended.aborted) return;
    const missing = unpublished();
    log.info(
      {},
      `subscribed ${place}${missing.length > 0 ? `; nothing publishes ${missing.join(", ")} yet` : ""}`,
    );
    let isSilent = missing.length === this.#config.topics.length;
    for (let checks = 1; !ended.aborted; checks++) {
      const hints = isSilent
        ? [`None of its topics is published ${place}.`, ...(await transport.hints())]
        : [];
      this.#warn(await transport.problems(), hints);
      await sleep(clock, CHECK_MS, ended);
      if (ended.aborted) return;
      this.#types.searchAgain();
      const isSweep = checks % CHECKS_PER_SWEEP === 0;
      if (isSilent || isSweep) isSilent = unpublished().length === this.#config.topics.length;
      if (!isSweep) continue;
      const counts = countsOf(published().map(({ name }) => name));
      pipeline.sweep((topic) => countOf(counts, topic));
    }
  }

  /** Hints are not logged, since an engine often starts before the nodes do. */
  #warn(problems: readonly string[], hints: readonly string[]): void {
    for (const problem of problems)
      if (!this.#warnings.includes(problem)) this.#context.log.warn({}, problem);
    this.#warnings = [...problems, ...hints];
  }
}

export const ros2LiveSource: SourceDefinition<"ros2_live", Ros2LiveConfig, Ros2LiveInput> =
  defineSource({
    kind: "ros2_live",
    description: "Subscribes to ROS 2 topics on DDS or Zenoh, with no ROS installation.",
    config: ros2LiveConfig,
    topics: (config) => config.topics.map(({ name }) => storedTopic(config, name)),
    create: (config, context) => new Ros2Live(config, context),
  });
