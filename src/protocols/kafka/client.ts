import { connect as connectTcp, isIP, type Socket } from "node:net";
import { connect as connectTls, type SecureContextOptions } from "node:tls";
import kafkajs, { type ISocketFactoryArgs, type Kafka, type SASLOptions } from "kafkajs";
import type { Clock } from "../../support/clock.js";
import { withIdleTimeout } from "../../support/deadline.js";
import { messageOf } from "../../support/errors.js";
import type { Logger } from "../../support/logger.js";
import { redact } from "../../support/redact.js";
import { retry } from "../../support/retry.js";
import { KafkaFault } from "./fault.js";
import { type Cluster, repair, type Seed } from "./internals.js";

/** Keeps a NAT from forgetting an idle connection. */
const KEEP_ALIVE_MS = 60_000;

/** The longest delay that Node's timers take, less a margin for the sums that kafkajs makes. */
const NEVER_MS: number = 2 ** 28;

/** A transient fault that outlasts these waits (6.35 s in all) is an outage. */
const BACKOFF = { min_backoff: 50, max_backoff: 3200 };
const RETRIES_MAX = 7;

interface ClientSettings {
  readonly seed: Seed;
  readonly clientId: string;
  readonly tls?: SecureContextOptions;
  readonly sasl?: {
    readonly mechanism: "plain" | "scram-sha-256" | "scram-sha-512";
    readonly username: string;
    readonly password: string;
  };
  readonly timeoutMs: number;
  readonly clock: Clock;
  readonly log: Logger;
}

/**
 * A kafkajs client whose sockets and timeouts are ours: it has no timer while it is idle, never
 * retries, and can be closed at any moment. Make a new one after a failure.
 */
export class KafkaClient {
  /** Makes producers, consumers and admins. Their calls must go through `call`. */
  readonly kafka: Kafka;
  readonly #makeCluster: (options: object) => Cluster;
  readonly #settings: ClientSettings;
  readonly #sockets = new Set<Socket>();
  #closedSocketsBytes = 0;
  #closed = false;

  constructor(settings: ClientSettings) {
    const { seed, clientId, sasl, log } = settings;
    this.#settings = settings;
    this.kafka = new kafkajs.Kafka({
      brokers: [],
      clientId,
      sasl: sasl && ({ ...sasl } as SASLOptions),
      socketFactory: (options) => this.#open(options),
      // kafkajs retries on timers that nothing can cancel, and its timeout polls all the time.
      retry: { retries: 0 },
      enforceRequestTimeout: false,
      connectionTimeout: NEVER_MS,
      logLevel: kafkajs.logLevel.INFO,
      // The other fields can hold the bytes of a login.
      logCreator:
        () =>
        ({ namespace, log: { message, broker, error } }): void => {
          const text = `kafkajs: ${messageOf(message)}${error ? `: ${messageOf(error)}` : ""}`;
          log.debug({ namespace, broker }, redact(text, [sasl?.password]));
        },
    });
    this.#makeCluster = repair(this.kafka, seed);
  }

  /** For single requests. This cluster creates no topic by itself, and sees no open transaction. */
  cluster(): Cluster {
    return this.#makeCluster({ allowAutoTopicCreation: false, isolationLevel: 1 });
  }

  get bytesWritten(): number {
    let bytes = this.#closedSocketsBytes;
    for (const socket of this.#sockets) bytes += socket.bytesWritten;
    return bytes;
  }

  /** Fails with a `KafkaFault` about the subject. After a timeout, only `close` ends the work. */
  async call<Result>(
    subject: string,
    signal: AbortSignal,
    work: () => Promise<Result>,
  ): Promise<Result> {
    try {
      return await withIdleTimeout(this.#settings, signal, work);
    } catch (error) {
      throw new KafkaFault(subject, error, this.#settings.sasl?.password);
    }
  }

  /** Repeats a call while the cluster is creating a topic, or moving a leader or a coordinator. */
  callWithRetries<Result>(
    subject: string,
    signal: AbortSignal,
    work: () => Promise<Result>,
    afterFault?: (fault: KafkaFault) => Promise<void>,
  ): Promise<Result> {
    return retry(() => this.call(subject, signal, work), {
      clock: this.#settings.clock,
      signal,
      attemptAfterAbort: true,
      backoff: BACKOFF,
      isFinal: (error, failures) => !(error as KafkaFault).isTransient || failures > RETRIES_MAX,
      beforeRetry: (error) => afterFault?.(error as KafkaFault),
    });
  }

  /** With the broker's own replication. A topic that exists is left as it is. */
  async ensureTopic(topic: string, numPartitions: number, signal: AbortSignal): Promise<void> {
    const subject = `the topic ${topic}`;
    const admin = this.kafka.admin();
    const isNew = await this.call(subject, signal, async () => {
      await admin.connect();
      if ((await admin.listTopics()).includes(topic)) return false;
      await admin.createTopics({ topics: [{ topic, numPartitions }], waitForLeaders: false });
      return true;
    });
    // A request that only some of the new partitions take is repeated whole, and so doubled.
    if (isNew) await this.callWithRetries(subject, signal, () => admin.fetchTopicOffsets(topic));
    await this.call(subject, signal, () => admin.disconnect());
  }

  /** The `disconnect` of kafkajs would wait for answers that may never come. */
  async close(): Promise<void> {
    this.#closed = true;
    const closing = [...this.#sockets].map((socket) => {
      // Only on an error does kafkajs fail its requests and clear its timers.
      socket.destroy(new Error("the client was closed"));
      return new Promise((resolve) => socket.once("close", resolve));
    });
    await Promise.all(closing);
  }

  #open({ host, port, onConnect }: ISocketFactoryArgs): Socket {
    if (this.#closed) throw new Error("the client was closed");
    const { tls } = this.#settings;
    const socket = tls
      ? connectTls({ ...tls, host, port, servername: isIP(host) ? undefined : host }, onConnect)
      : connectTcp({ host, port }, onConnect);
    this.#sockets.add(socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS));
    return socket.once("close", () => {
      this.#closedSocketsBytes += socket.bytesWritten ?? 0;
      this.#sockets.delete(socket);
    });
  }
}
