import type {
  DeadRecord,
  PartitionAssignment,
  SourceBatch,
  SourceContext,
} from "../../api/source.js";
import type { KafkaSourceConfig } from "./config.js";
import type { DeadLetterTopic } from "./dead-letter-topic.js";
import { type Decoder, type Part, timeOf } from "./decoder.js";
import type { AssignedPartition } from "./partitions.js";
import { idPrefixOf, type Position, positionAfter } from "./position.js";
import type { Fetched, KafkaSession } from "./session.js";

/** The limit on unconfirmed messages, and so on what a crash repeats or an outage piles up. */
const UNCONFIRMED_BYTES_MAX: number = 32 * 1024 * 1024;
const UNCONFIRMED_BATCHES_MAX = 16_384;

/** The batches that the engine has been given, and whose offsets may not be committed yet. */
class InFlightBatches {
  readonly #changed: () => void;
  /** Since the last `seal`. */
  #moved = new Map<AssignedPartition, Position>();
  #movedBytes = 0;
  #bytes = 0;
  #batches = 0;

  constructor(changed: () => void) {
    this.#changed = changed;
  }

  get hasSpace(): boolean {
    return this.#bytes < UNCONFIRMED_BYTES_MAX && this.#batches < UNCONFIRMED_BATCHES_MAX;
  }

  get isConfirmed(): boolean {
    return this.#batches === 0;
  }

  get hasMoved(): boolean {
    return this.#moved.size > 0;
  }

  advance(assigned: AssignedPartition, next: Position, bytes: number): void {
    if (next !== assigned.fetched) this.#moved.set(assigned, next);
    assigned.fetched = next;
    this.#movedBytes += bytes;
  }

  /** Returns a function that confirms all batches so far. Call these functions in order. */
  seal(): () => void {
    const [moved, bytes] = [this.#moved, this.#movedBytes];
    [this.#moved, this.#movedBytes] = [new Map(), 0];
    this.#bytes += bytes;
    this.#batches++;
    return () => {
      for (const [assigned, next] of moved) assigned.safe = next;
      this.#bytes -= bytes;
      this.#batches--;
      this.#changed();
    };
  }
}

/** How often an idle partition reports how far it has been read. */
const TICK_MS = 700;

/** A confirmation costs an fsync, so offsets without Records wait this long to be confirmed. */
const SEAL_MS = 500;

/** A fetch that takes this long met an outage. */
const STALL_MS = 2000;

/** After an outage the producers need time to come back, so an empty partition proves nothing. */
const GRACE_MS = 10_000;

const EMPTY: SourceBatch = { records: [] };

interface FetchLoopDeps {
  readonly session: KafkaSession;
  readonly decoder: Decoder;
  readonly deadLetters: DeadLetterTopic | undefined;
  readonly skipsMalformed: boolean;
  readonly commit: KafkaSourceConfig["commit"];
  readonly followsOutage: boolean;
  readonly context: SourceContext;
  readonly signal: AbortSignal;
}

interface FetchedPart extends Part, Fetched {
  readonly bytes: number;
}

/** At least one part, and each of about `bytesMax` at most. */
function split(fetched: Fetched, bytesMax: number): FetchedPart[] {
  const { assigned, messages, next, isAtEnd } = fetched;
  const idPrefix = idPrefixOf(assigned.partition, next);
  const parts: FetchedPart[] = [];
  let at = 0;
  do {
    const first = at;
    let bytes = 0;
    while (at < messages.length && bytes < bytesMax)
      bytes += 32 + (messages[at++]?.value?.length ?? 0);
    const following = messages[at];
    parts.push({
      ...fetched,
      idPrefix,
      bytes,
      messages: messages.slice(first, at),
      next: following ? positionAfter(next, messages[at - 1], following.offset) : next,
      isAtEnd: isAtEnd && !following,
      records: [],
      malformed: [],
      filtered: {},
    });
  } while (at < messages.length);
  return parts;
}

/** Turns the fetches of one session into batches. */
export class FetchLoop {
  readonly #deps: FetchLoopDeps;
  readonly #window: InFlightBatches;
  #sealedMs = Number.NEGATIVE_INFINITY;
  #trustedFromMs: number;

  constructor(deps: FetchLoopDeps) {
    this.#deps = deps;
    this.#window = new InFlightBatches(() => deps.session.changes.notify());
    this.#trustedFromMs = deps.context.clock.monotonicMs() + (deps.followsOutage ? GRACE_MS : 0);
  }

  async *batches(): AsyncGenerator<SourceBatch> {
    const { session, signal } = this.#deps;
    try {
      while (!signal.aborted) {
        yield* this.#releases();
        await session.refreshIfDue(signal);
        if (session.mayRead && this.#window.hasSpace) yield* this.#round();
        else await session.changes.wait(signal);
      }
    } catch (error) {
      if (!signal.aborted) {
        session.assignment.release(() => true);
        yield* this.#releases();
        throw error;
      }
    }
    yield* this.#parting();
  }

  async *#parting(): AsyncGenerator<SourceBatch> {
    const { session, commit } = this.#deps;
    const { assignment } = session;
    if (this.#window.hasMoved) yield this.#sealed(EMPTY);
    await session.leave(() => this.#window.isConfirmed);
    // From here on the group's offset is all that counts, wherever an operator moves it.
    const saved = assignment.all.map((assigned) => assignment.saved(assigned, assigned.fetched));
    if (commit === "logged") yield { records: [], positions: Object.assign({}, ...saved) };
    assignment.release(() => true);
    yield* this.#releases();
  }

  *#releases(): Generator<SourceBatch> {
    for (const partition of this.#deps.session.assignment.released.splice(0)) {
      yield { records: [], partition: { ...this.#assignmentOf(partition), isReleased: true } };
    }
  }

  async *#round(): AsyncGenerator<SourceBatch> {
    const { session, decoder, context, signal } = this.#deps;
    const { clock } = context;
    const [askedNs, askedMs] = [clock.wallNs(), clock.monotonicMs()];
    const round = await session.fetch(decoder.withLabels, signal);
    const nowMs = clock.monotonicMs();
    if (nowMs - askedMs > STALL_MS) this.#trustedFromMs = nowMs + GRACE_MS;
    const parts = round.flatMap((fetched) => split(fetched, context.batchBytes));
    decoder.decode(parts, session.topic.partitionCount);
    for (const part of parts) {
      const { assigned, next, readings } = part;
      const isIdle = next === assigned.fetched && !readings?.length;
      if (isIdle && nowMs - assigned.givenMs < TICK_MS) continue;
      const batch = await this.#batchOf(part, askedNs);
      if (!session.assignment.holds(assigned)) continue;
      assigned.givenMs = nowMs;
      const isLogged = part.records.length > 0 || batch.dead !== undefined;
      this.#window.advance(assigned, next, isLogged ? part.bytes : 0);
      const given = isLogged ? this.#sealed(batch) : batch;
      yield given;
      // The batch is appended now. The engine keeps it until its delivery, but needs no message.
      Object.assign(given, { records: [], readings: undefined });
    }
    if (this.#window.hasMoved && nowMs - this.#sealedMs > SEAL_MS) yield this.#sealed(EMPTY);
  }

  /** Batches are confirmed in order, so this batch also confirms all earlier batches. */
  #sealed(batch: SourceBatch): SourceBatch {
    this.#sealedMs = this.#deps.context.clock.monotonicMs();
    const confirm = this.#window.seal();
    const isLogEnough = this.#deps.commit === "logged";
    return isLogEnough ? { ...batch, acknowledge: confirm } : { ...batch, delivered: confirm };
  }

  async #batchOf(part: FetchedPart, askedNs: bigint): Promise<SourceBatch> {
    const { session, deadLetters, skipsMalformed, commit, signal } = this.#deps;
    const { assigned, next, records, readings, filtered, malformed, gaps = 0 } = part;
    const partition = {
      ...this.#assignmentOf(assigned.partition),
      readUpTo: this.#readUpTo(part, askedNs),
    };
    // Under `delivered` the group's offset says where to go on, and the position only serves ids.
    const isFirst = assigned.givenMs === Number.NEGATIVE_INFINITY;
    const isSaved = commit === "logged" ? next !== assigned.fetched : records.length > 0;
    const positions = isFirst || isSaved ? session.assignment.saved(assigned, next) : undefined;
    const truncations = part.isTruncated ? { log_truncated: 1 } : undefined;
    const batch = { records, readings, filtered, gaps, partition, positions, faults: truncations };
    if (malformed.length === 0) return batch;
    if (skipsMalformed) return { ...batch, filtered: { ...filtered, malformed: malformed.length } };
    const isWritten = (await deadLetters?.write(session.topic, part, signal)) ?? true;
    const faults = isWritten ? undefined : { dead_letter_topic: malformed.length };
    return { ...batch, faults, dead: this.#deadOf(part, askedNs) };
  }

  #deadOf({ idPrefix, malformed }: Part, nowNs: bigint): DeadRecord[] {
    const { name } = this.#deps.session.topic;
    const channel = { topic: `/${name}`, encoding: "json", idPrefix };
    return malformed.map(({ message, reason }) => {
      const payload = message.value ?? new Uint8Array();
      const record = { channel, time: timeOf(message, nowNs), payload, serial: message.offset };
      return { record, cause: "malformed", reason };
    });
  }

  #readUpTo({ messages, isAtEnd }: FetchedPart, askedNs: bigint): bigint | undefined {
    if (this.#deps.context.clock.monotonicMs() < this.#trustedFromMs) return undefined;
    if (isAtEnd) return askedNs;
    const last = messages.at(-1);
    const timeNs = last && timeOf(last, askedNs);
    return timeNs !== undefined && timeNs > askedNs ? askedNs : timeNs;
  }

  #assignmentOf(partition: number): PartitionAssignment {
    const { session, decoder } = this.#deps;
    return {
      id: `${session.topic.name}/${partition}`,
      has: (robot) => decoder.homeOf(robot) === partition,
    };
  }
}
