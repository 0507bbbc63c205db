import { createHash } from "node:crypto";
import { type KafkaMessage, readBatches } from "../../../protocols/kafka/batches.js";
import { type MemberIdentity, Membership } from "../../../protocols/kafka/membership.js";
import {
  type FetchedPartition,
  LEADER_MOVED,
  OFFSET_OUT_OF_RANGE,
} from "../../../protocols/kafka/requests.js";
import type { Topic } from "../../../protocols/kafka/topic.js";
import { sleep } from "../../../support/clock.js";
import { Deadline, withTimeout } from "../../../support/deadline.js";
import { Notifier } from "../../../support/notifier.js";
import type { SourceContext } from "../../api/source.js";
import type { KafkaSourceConfig } from "./config.js";
import { type AssignedPartition, AssignedPartitions } from "./partitions.js";
import { PartitionLog, type Position, positionAfter } from "./position.js";

/** The size of one round. More would outlive V8's young generation, which costs time. */
const ROUND_BYTES: number = 1024 * 1024;
const PARTITION_BYTES_MIN: number = 32 * 1024;

/** While messages flow, the broker gathers them for this long, since each round has a fixed cost. */
const GATHER_MS = 50;
const IDLE_MS = 400;

/** How often the topic is checked for new partitions. */
const REFRESH_MS = 15_000;

/** A stop waits this long for confirmations, and as long again for the group. */
const LEAVE_MS = 2000;

/** Between two fetches this far apart, a topic can be deleted and made again unnoticed. */
const RECREATE_MS = 200;

/** In this time a broker can restart, or a leader can be replaced and come back. */
const RESTART_MS = 2000;

export interface Fetched {
  readonly assigned: AssignedPartition;
  /** The messages are all of one leader epoch, which is the epoch of `next`. */
  readonly messages: readonly KafkaMessage[];
  /** The partition's own `fetched`, unless the position has moved. */
  readonly next: Position;
  readonly isAtEnd: boolean;
  /** The offsets that retention took before they were read. */
  readonly gaps?: number;
  /** Set when the broker has lost messages that were read, so that `next` lies further back. */
  readonly isTruncated?: boolean;
}

/** One connection of a consumer. The member stays in the group, whether or not it fetches. */
export class KafkaSession {
  readonly topic: Topic;
  readonly assignment: AssignedPartitions;
  /** Notified when partitions come or go, a heartbeat is answered, or the session fails. */
  readonly changes: Notifier = new Notifier();
  readonly #context: SourceContext;
  readonly #identity: string;
  readonly #membership: Membership;
  readonly #ending = new AbortController();
  #running: Promise<void> | undefined;
  #failure: unknown;
  #refreshedMs: number;
  #askedMs = Number.NEGATIVE_INFINITY;
  /** When the last round ended. Validating many partitions takes time, which is no pause. */
  #endedMs = Number.NEGATIVE_INFINITY;
  #pace: "behind" | "flowing" | "idle" = "behind";

  private constructor(
    topic: Topic,
    identity: string,
    member: MemberIdentity,
    { start, commit }: KafkaSourceConfig,
    context: SourceContext,
  ) {
    this.topic = topic;
    this.#context = context;
    this.#identity = identity;
    this.#refreshedMs = context.clock.monotonicMs();
    this.assignment = new AssignedPartitions({
      topic,
      start,
      groupId: member.groupId,
      signal: this.#ending.signal,
      resumesFromLog: commit === "logged",
      topicHash: createHash("sha256").update(identity).digest("hex").slice(0, 16),
      positions: () => context.positions(),
      changed: () => this.changes.notify(),
    });
    this.#membership = new Membership(topic, member, this.assignment, context.clock);
  }

  static async open(
    topic: Topic,
    member: MemberIdentity,
    config: KafkaSourceConfig,
    context: SourceContext,
    signal: AbortSignal,
  ): Promise<KafkaSession> {
    await topic.client.ensureTopic(topic.name, config.partitions, signal);
    await topic.refresh(signal);
    const session = new KafkaSession(topic, await topic.identity(signal), member, config, context);
    session.#running = session.#membership.run(session.#ending.signal).catch((error) => {
      session.#failure = error;
      session.changes.notify();
    });
    return session;
  }

  /** Whether the member has partitions that it may read now. Throws once the session has failed. */
  get mayRead(): boolean {
    if (this.#failure) throw this.#failure;
    return this.#membership.isCurrent && this.assignment.all.length > 0;
  }

  /** One round over all assigned partitions. */
  async fetch(withLabels: boolean, signal: AbortSignal): Promise<Fetched[]> {
    const held = new Map(this.assignment.all.map((assigned) => [assigned.partition, assigned]));
    // Only the first partition with messages may exceed its limit (KIP-74), so they take turns.
    const partitions = [...held.values()]
      .sort((left, right) => left.servedMs - right.servedMs)
      .map(({ partition, fetched }) => ({ partition, offset: fetched.offset }));
    const partitionBytes = Math.max(PARTITION_BYTES_MIN, Math.floor(ROUND_BYTES / held.size));
    const waitMs = { behind: 0, flowing: GATHER_MS, idle: IDLE_MS }[this.#pace];
    const minBytes = this.#pace === "flowing" ? partitionBytes : 1;
    const { clock } = this.#context;
    const previousMs = this.#askedMs;
    this.#askedMs = clock.monotonicMs();
    const answers = await this.topic.fetch(
      { partitions, partitionBytes, waitMs, minBytes },
      signal,
    );
    const answeredMs = clock.monotonicMs();
    if (answeredMs - previousMs > RECREATE_MS && answers.some(({ bytes }) => bytes.length > 0)) {
      await this.#checkIdentity(signal);
    }
    const round: Fetched[] = [];
    for (const answer of answers) {
      const assigned = held.get(answer.partition) as AssignedPartition;
      const hasMoved = LEADER_MOVED.includes(answer.errorCode);
      if (hasMoved || answeredMs - this.#endedMs > RESTART_MS) assigned.isValidated = false;
      if (!hasMoved) round.push(await this.#read(assigned, answer, withLabels, signal));
    }
    if (round.length < answers.length) {
      await sleep(clock, IDLE_MS, signal);
      this.#refreshedMs = Number.NEGATIVE_INFINITY;
    }
    this.#endedMs = clock.monotonicMs();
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
  async leave(isConfirmed: () => boolean): Promise<void> {
    const { clock, log } = this.#context;
    await withTimeout(clock, LEAVE_MS, (signal) => this.changes.until(isConfirmed, signal));
    await this.end();
    const deadline = new Deadline(clock, LEAVE_MS);
    const note = (error: unknown): void => log.debug({}, `${error}`);
    await this.#membership.commit(deadline.signal).catch(note);
    await this.#membership.leave(deadline.signal).catch(note);
    deadline.clear();
  }

  async end(): Promise<void> {
    this.#ending.abort();
    await this.#running;
  }

  /** Throws if the topic has changed since the member joined. A new session then starts. */
  async #refresh(signal: AbortSignal): Promise<void> {
    const { topic } = this;
    const before = topic.partitionCount;
    this.#refreshedMs = this.#context.clock.monotonicMs();
    await topic.refresh(signal);
    await this.#checkIdentity(signal);
    if (topic.partitionCount === before) return;
    throw new Error(`the topic ${topic.name} has new partitions, so the group is joined again`);
  }

  async #checkIdentity(signal: AbortSignal): Promise<void> {
    if ((await this.topic.identity(signal)) === this.#identity) return;
    throw new Error(`the topic ${this.topic.name} was deleted and made again, and is read anew`);
  }

  async #read(
    assigned: AssignedPartition,
    { errorCode, end, aborted, bytes }: FetchedPartition,
    withLabels: boolean,
    signal: AbortSignal,
  ): Promise<Fetched> {
    const { partition, fetched } = assigned;
    const { offset } = fetched;
    const { clock, log } = this.#context;
    const subject = `partition ${partition} of ${this.topic.name}`;
    const isOutOfRange = errorCode === OFFSET_OUT_OF_RANGE;
    if (errorCode !== 0 && !isOutOfRange)
      throw new Error(`${subject} cannot be fetched: Kafka's error ${errorCode}`);
    const batches = await readBatches(bytes, { offset, aborted, withLabels });
    const { messages, epoch = fetched.epoch } = batches;
    const nothing = { assigned, messages: [], isAtEnd: false };
    if (isOutOfRange || !assigned.isValidated || epoch !== fetched.epoch) {
      const next = await new PartitionLog(this.topic, partition, signal).validated(fetched);
      // A topic that was made again looks truncated too.
      if (next !== fetched || isOutOfRange) await this.#refresh(signal);
      assigned.isValidated = true;
      if (next !== fetched) {
        const loss = `the broker has lost messages of ${subject} before offset ${offset}`;
        log.warn({}, `${loss}: reading on from ${next.offset}`);
        assigned.parkedFrom = Math.min(assigned.parkedFrom, next.offset);
        return { ...nothing, next, isTruncated: true };
      }
    }
    if (isOutOfRange) {
      const firsts = await this.topic.bounds([partition], "earliest", signal);
      const first = firsts.get(partition) as number;
      if (first <= offset) return { ...nothing, next: fetched };
      log.warn({}, `${subject} has no offset ${offset}: reading on from ${first}`);
      const next = { ...fetched, offset: first, epoch: -1, timeMs: undefined };
      return { ...nothing, next, gaps: first - offset };
    }
    const isAtEnd = batches.next >= end;
    if (batches.next === offset) return { ...nothing, next: fetched, isAtEnd };
    assigned.servedMs = clock.monotonicMs();
    const next = positionAfter({ ...fetched, epoch }, messages.at(-1), batches.next);
    return { assigned, messages, next, isAtEnd };
  }
}
