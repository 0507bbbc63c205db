import { RosNode } from "../../../protocols/ros/node.js";
import { openSession } from "../../../protocols/zenoh/open-session.js";
import { unlessAborted, type ZenohSession } from "../../../protocols/zenoh/session.js";
import { sleep } from "../../../support/clock.js";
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
import { SampleIntake } from "./intake.js";
import { LateJoin } from "./late-join.js";
import { type Receiver, Subscriptions } from "./subscriptions.js";
import { Schemas, Streams } from "./topics.js";

/** A wake-up costs more than twenty samples do. It adds up to this much to a Record's time. */
const BURST_MS = 40;
const SWEEP_INTERVAL_MS = 60_000;
/** At a stop, how long to wait for what the router has already sent. */
const LAST_SAMPLES_MS = 250;

/** Bursts must be shorter than a rate limit's period, or it would keep one sample of each. */
function burstMsFor({ topics }: Ros2LiveConfig): number {
  const fastestHz = topics.reduce((rate, { max_rate_hz = 0 }) => Math.max(rate, max_rate_hz), 0);
  return Math.min(BURST_MS, Math.floor(250 / fastestHz));
}

class Ros2Live implements Source {
  readonly live = true;
  readonly reconnect: Backoff;
  readonly #config: Ros2LiveConfig;
  readonly #context: SourceContext;
  readonly #schemas: Schemas;
  #receiver: Receiver | undefined;
  #session: ZenohSession | undefined;

  constructor(config: Ros2LiveConfig, context: SourceContext) {
    this.reconnect = config.reconnect;
    this.#config = config;
    this.#context = context;
    this.#schemas = new Schemas(config, context);
  }

  configure(): void {
    this.#schemas.configure();
  }

  async connect(signal: AbortSignal): Promise<void> {
    const { id, clock, log, ros } = this.#context;
    const { endpoint = ros.endpoint, domain = ros.domain } = this.#config;
    this.#receiver ??= this.#newReceiver();
    const { intake } = this.#receiver;
    const session = await openSession(endpoint, {
      clock,
      signal,
      burstMs: burstMsFor(this.#config),
    });
    this.#session = session;
    session.ended.addEventListener("abort", () => intake.queue.wake());
    const node = new RosNode(session, domain, `/dc_engine_${id.replace(/\W/g, "_")}`);
    const subscriptions = new Subscriptions(node, this.#receiver);
    // If the session is lost meanwhile, `read` still hands over what came, and then says so.
    await unlessAborted(signal, () => void session.close(), subscriptions.declare());
    if (session.ended.aborted) return;
    const unpublished = subscriptions.unpublished();
    const waiting =
      unpublished.length > 0 ? `; nothing publishes ${unpublished.join(", ")} yet` : "";
    log.info({ endpoint, domain }, `subscribed at ${endpoint} in domain ${domain}${waiting}`);
    void this.#sweep(session.ended, subscriptions, intake);
  }

  async *read(signal: AbortSignal): AsyncIterable<SourceBatch> {
    const session = this.#session;
    if (!session || !this.#receiver) throw new Error("read was called before connect");
    const { queue } = this.#receiver.intake;
    while (!signal.aborted && !session.ended.aborted) {
      const batch = queue.take();
      if (batch) yield batch;
      else await queue.arrival(signal);
    }
    await Promise.race([
      session.sync(),
      sleep(this.#context.clock, LAST_SAMPLES_MS, session.ended),
    ]);
    await this.disconnect();
    for (let batch = queue.take(); batch; batch = queue.take()) yield batch;
    if (!signal.aborted) throw session.ended.reason;
  }

  unreported(): LossCounts {
    return this.#receiver?.intake.queue.untaken() ?? {};
  }

  async disconnect(): Promise<void> {
    await this.#session?.close();
    this.#session = undefined;
    this.#receiver?.lateJoin.releaseAll();
    this.#receiver?.intake.losses.flush();
  }

  #newReceiver(): Receiver {
    const { topics: entries, queue } = this.#config;
    const context = this.#context;
    const limits = { items: queue.max_messages, bytes: queue.max_size };
    const intake = new SampleIntake(limits, context);
    const streams = new Streams(entries, this.#schemas, context);
    return {
      entries,
      context,
      schemas: this.#schemas,
      streams,
      intake,
      lateJoin: new LateJoin(intake, limits),
    };
  }

  /** Runs only while connected, since an outage says nothing about which publishers are gone. */
  async #sweep(
    ended: AbortSignal,
    subscriptions: Subscriptions,
    intake: SampleIntake,
  ): Promise<void> {
    for (;;) {
      await sleep(this.#context.clock, SWEEP_INTERVAL_MS, ended);
      if (ended.aborted) return;
      intake.publishers.sweep((topic) => subscriptions.publishersOf(topic));
      intake.losses.flush();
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
