import { createHash } from "node:crypto";
import { sleep } from "../../../record/clock.js";
import { Wakeup } from "../../../streams/wakeup.js";
import { type KafkaMessage, readBatches } from "../../../wire/kafka/batches.js";
import { Membership, type Seat } from "../../../wire/kafka/membership.js";
import type { FetchedPartition } from "../../../wire/kafka/requests.js";
import type { Topic } from "../../../wire/kafka/topic.js";
import type { SourceContext } from "../../source.js";
import type { KafkaSourceConfig } from "./config.js";
import { type Holding, Holdings } from "./holdings.js";

/** What one round asks for: more would outlive the young generation, which costs time. */
const ROUND_BYTES: number = 1024 * 1024;
const PARTITION_BYTES_MIN: number = 32 * 1024;

/** While messages flow, the broker gathers them for this long, since each round has a fixed cost. */
const GATHER_MS = 50;
const IDLE_MS = 400;

/** How often the topic is checked for new partitions. */
const REFRESH_MS = 15_000;

/** A stop waits this long for confirmations, and as long again for the group. */
const PARTING_MS = 2000;

const OFFSET_OUT_OF_RANGE = 1;

/** A leader has moved, or is being chosen: the codes 3, 5, 6, 74 and 75 of Kafka's protocol. */
const MOVED: readonly number[] = [3, 5, 6, 74, 75];

export interface Fetched {
  readonly holding: Holding;
  readonly messages: readonly KafkaMessage[];
  readonly next: number;
  readonly isAtEnd: boolean;
  /** The offsets that retention took before they were read. */
  readonly gaps: number;
}

/** One connection of a consumer: it stays in the group, whether or not anything is fetched. */
export class Session {
  readonly topic: Topic;
  readonly holdings: Holdings;
  /** Notified when partitions come or go, a heartbeat is answered, or the session fails. */
  readonly changes: Wakeup = new Wakeup();
  readonly #context: SourceContext;
  readonly #identity: string;
  readonly #membership: Membership;
  readonly #ending = new AbortController();
  #staying: Promise<void> | undefined;
  #failure: unknown;
  #refreshedMs: number;
  #pace: "behind" | "flowing" | "idle" = "behind";

  private constructor(
    topic: Topic,
    identity: string,
    seat: Seat,
    { start }: KafkaSourceConfig,
    context: SourceContext,
  ) {
    this.topic = topic;
    this.#context = context;
    this.#identity = identity;
    this.#refreshedMs = context.clock.monotonicMs();
    this.holdings = new Holdings({
      topic,
      start,
      groupId: seat.groupId,
      signal: this.#ending.signal,
      idPrefix: createHash("sha256").update(identity).digest("hex").slice(0, 16),
      positions: () => context.positions(),
      changed: () => this.changes.notify(),
    });
    this.#membership = new Membership(topic, seat, this.holdings, context.clock);
  }

  static async open(
    topic: Topic,
    seat: Seat,
    config: KafkaSourceConfig,
    context: SourceContext,
    signal: AbortSignal,
  ): Promise<Session> {
    await topic.client.ensureTopic(topic.name, config.partitions, signal);
    await topic.refresh(signal);
    const session = new Session(topic, await topic.identity(signal), seat, config, context);
    session.#staying = session.#membership.stay(session.#ending.signal).catch((error) => {
      session.#failure = error;
      session.changes.notify();
    });
    return session;
  }

  /** Whether there are partitions that it may read now. Throws once the session has failed. */
  get mayRead(): boolean {
    if (this.#failure) throw this.#failure;
    return this.#membership.isCurrent && this.holdings.all.length > 0;
  }

  /** One round over all its partitions. */
  async fetch(withLabels: boolean, signal: AbortSignal): Promise<Fetched[]> {
    const held = new Map(this.holdings.all.map((holding) => [holding.partition, holding]));
    const partitions = [...held.values()].map((one) => ({ ...one, offset: one.fetched }));
    const partitionBytes = Math.max(PARTITION_BYTES_MIN, Math.floor(ROUND_BYTES / held.size));
    const waitMs = { behind: 0, flowing: GATHER_MS, idle: IDLE_MS }[this.#pace];
    const minBytes = this.#pace === "flowing" ? partitionBytes : 1;
    const answers = await this.topic.fetch(
      { partitions, partitionBytes, waitMs, minBytes },
      signal,
    );
    const round: Fetched[] = [];
    for (const answer of answers) {
      const holding = held.get(answer.partition) as Holding;
      if (!MOVED.includes(answer.errorCode)) {
        round.push(await this.#read(holding, answer, withLabels, signal));
      }
    }
    if (round.length < answers.length) {
      await sleep(this.#context.clock, IDLE_MS, signal);
      this.#refreshedMs = Number.NEGATIVE_INFINITY;
    }
    const hasMessages = round.some(({ messages }) => messages.length > 0);
    const isBehind = round.some(({ isAtEnd }) => !isAtEnd);
    this.#pace = hasMessages ? (isBehind ? "behind" : "flowing") : "idle";
    return round;
  }

  async refreshIfDue(signal: AbortSignal): Promise<void> {
    if (this.#context.clock.monotonicMs() - this.#refreshedMs >= REFRESH_MS)
      await this.#refresh(signal);
  }

  /** Commits what is confirmed by now, and leaves the group. A failure costs only repeats. */
  async part(isConfirmed: () => boolean): Promise<void> {
    await this.changes.until(isConfirmed, AbortSignal.timeout(PARTING_MS));
    await this.end();
    const signal = AbortSignal.timeout(PARTING_MS);
    const note = (error: unknown): void => this.#context.log.debug({}, `${error}`);
    await this.#membership.commit(signal).catch(note);
    await this.#membership.leave(signal).catch(note);
  }

  async end(): Promise<void> {
    this.#ending.abort();
    await this.#staying;
  }

  /** Throws if the topic is no longer the one that was joined for, which makes a new session. */
  async #refresh(signal: AbortSignal): Promise<void> {
    const { topic } = this;
    const before = topic.partitionCount;
    this.#refreshedMs = this.#context.clock.monotonicMs();
    await topic.refresh(signal);
    if (topic.partitionCount === before && (await topic.identity(signal)) === this.#identity)
      return;
    throw new Error(`the topic ${topic.name} has new partitions, so the group is joined again`);
  }

  async #read(
    holding: Holding,
    { errorCode, end, aborted, bytes }: FetchedPartition,
    withLabels: boolean,
    signal: AbortSignal,
  ): Promise<Fetched> {
    const { partition, fetched: offset } = holding;
    const subject = `partition ${partition} of ${this.topic.name}`;
    if (errorCode === OFFSET_OUT_OF_RANGE) {
      await this.#refresh(signal);
      const firsts = await this.topic.bounds([partition], "earliest", signal);
      const next = firsts.get(partition) as number;
      this.#context.log.warn({}, `${subject} has no offset ${offset}: reading on from ${next}`);
      return { holding, messages: [], next, isAtEnd: false, gaps: Math.max(0, next - offset) };
    }
    if (errorCode !== 0)
      throw new Error(`${subject} cannot be fetched: Kafka's error ${errorCode}`);
    const { messages, next } = await readBatches(bytes, { offset, aborted, withLabels });
    return { holding, messages, next, isAtEnd: next >= end, gaps: 0 };
  }
}
