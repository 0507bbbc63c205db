import type { DeadRecord, Share, SourceBatch, SourceContext } from "../../api/source.js";
import type { KafkaSourceConfig } from "./config.js";
import type { DeadLetterTopic } from "./dead-letter-topic.js";
import { type Decoder, type Part, timeOf } from "./decoder.js";
import { Window } from "./in-flight.js";
import { idPrefixOf, positionAfter } from "./position.js";
import type { Fetched, Session } from "./session.js";

/** An idle partition tells this often how far it has been read. */
const TICK_MS = 700;

/** A confirmation costs an fsync, which offsets without Records wait this long for. */
const SEAL_MS = 500;

/** A fetch that takes this long met an outage. */
const STALL_MS = 2000;

/** After an outage the producers need time to come back, so an empty partition proves nothing. */
const GRACE_MS = 10_000;

const EMPTY: SourceBatch = { records: [] };

interface RoundsParts {
  readonly session: Session;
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
  const { holding, messages, next, isAtEnd } = fetched;
  const idPrefix = idPrefixOf(holding.partition, next);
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
export class Rounds {
  readonly #parts: RoundsParts;
  readonly #window: Window;
  #sealedMs = Number.NEGATIVE_INFINITY;
  #trustedFromMs: number;

  constructor(parts: RoundsParts) {
    this.#parts = parts;
    this.#window = new Window(() => parts.session.changes.notify());
    this.#trustedFromMs = parts.context.clock.monotonicMs() + (parts.followsOutage ? GRACE_MS : 0);
  }

  async *batches(): AsyncGenerator<SourceBatch> {
    const { session, signal } = this.#parts;
    try {
      while (!signal.aborted) {
        yield* this.#releases();
        await session.refreshIfDue(signal);
        if (session.mayRead && this.#window.hasRoom) yield* this.#round();
        else await session.changes.wait(signal);
      }
    } catch (error) {
      if (!signal.aborted) {
        session.holdings.release(() => true);
        yield* this.#releases();
        throw error;
      }
    }
    yield* this.#parting();
  }

  async *#parting(): AsyncGenerator<SourceBatch> {
    const { session, commit } = this.#parts;
    const { holdings } = session;
    if (this.#window.hasMoved) yield this.#sealed(EMPTY);
    await session.part(() => this.#window.isConfirmed);
    // From here on the group's offset is all that counts, wherever an operator moves it.
    const saved = holdings.all.map((holding) => holdings.saved(holding, holding.fetched));
    if (commit === "logged") yield { records: [], positions: Object.assign({}, ...saved) };
    holdings.release(() => true);
    yield* this.#releases();
  }

  *#releases(): Generator<SourceBatch> {
    for (const partition of this.#parts.session.holdings.released.splice(0)) {
      yield { records: [], share: { ...this.#shareOf(partition), isReleased: true } };
    }
  }

  async *#round(): AsyncGenerator<SourceBatch> {
    const { session, decoder, context, signal } = this.#parts;
    const { clock } = context;
    const [askedNs, askedMs] = [clock.wallNs(), clock.monotonicMs()];
    const round = await session.fetch(decoder.withLabels, signal);
    const nowMs = clock.monotonicMs();
    if (nowMs - askedMs > STALL_MS) this.#trustedFromMs = nowMs + GRACE_MS;
    const parts = round.flatMap((fetched) => split(fetched, context.batchBytes));
    decoder.decode(parts, session.topic.partitionCount);
    for (const part of parts) {
      const { holding, next, readings } = part;
      const isIdle = next === holding.fetched && !readings?.length;
      if (isIdle && nowMs - holding.givenMs < TICK_MS) continue;
      const batch = await this.#batchOf(part, askedNs);
      if (!session.holdings.holds(holding)) continue;
      holding.givenMs = nowMs;
      const isLogged = part.records.length > 0 || batch.dead !== undefined;
      this.#window.advance(holding, next, isLogged ? part.bytes : 0);
      yield isLogged ? this.#sealed(batch) : batch;
    }
    if (this.#window.hasMoved && nowMs - this.#sealedMs > SEAL_MS) yield this.#sealed(EMPTY);
  }

  /** Batches are confirmed in order, so this one answers for all before it. */
  #sealed(batch: SourceBatch): SourceBatch {
    this.#sealedMs = this.#parts.context.clock.monotonicMs();
    const confirm = this.#window.seal();
    const isLogEnough = this.#parts.commit === "logged";
    return isLogEnough ? { ...batch, acknowledge: confirm } : { ...batch, delivered: confirm };
  }

  async #batchOf(part: FetchedPart, askedNs: bigint): Promise<SourceBatch> {
    const { session, deadLetters, skipsMalformed, commit, signal } = this.#parts;
    const { holding, next, records, readings, filtered, malformed, gaps = 0 } = part;
    const share = { ...this.#shareOf(holding.partition), readUpTo: this.#readUpTo(part, askedNs) };
    // Under `delivered` the group's offset says where to go on, and the position only serves ids.
    const isFirst = holding.givenMs === Number.NEGATIVE_INFINITY;
    const isSaved = commit === "logged" ? next !== holding.fetched : records.length > 0;
    const positions = isFirst || isSaved ? session.holdings.saved(holding, next) : undefined;
    const truncations = part.isTruncated ? { log_truncated: 1 } : undefined;
    const batch = { records, readings, filtered, gaps, share, positions, faults: truncations };
    if (malformed.length === 0) return batch;
    if (skipsMalformed) return { ...batch, filtered: { ...filtered, malformed: malformed.length } };
    const isWritten = (await deadLetters?.write(session.topic, part, signal)) ?? true;
    const faults = isWritten ? undefined : { dead_letter_topic: malformed.length };
    return { ...batch, faults, dead: this.#deadOf(part, askedNs) };
  }

  #deadOf({ idPrefix, malformed }: Part, nowNs: bigint): DeadRecord[] {
    const { name } = this.#parts.session.topic;
    const channel = { topic: `/${name}`, encoding: "json", idPrefix };
    return malformed.map(({ message, reason }) => {
      const payload = message.value ?? new Uint8Array();
      const record = { channel, time: timeOf(message, nowNs), payload, serial: message.offset };
      return { record, cause: "malformed", reason };
    });
  }

  #readUpTo({ messages, isAtEnd }: FetchedPart, askedNs: bigint): bigint | undefined {
    if (this.#parts.context.clock.monotonicMs() < this.#trustedFromMs) return undefined;
    if (isAtEnd) return askedNs;
    const last = messages.at(-1);
    const timeNs = last && timeOf(last, askedNs);
    return timeNs !== undefined && timeNs > askedNs ? askedNs : timeNs;
  }

  #shareOf(partition: number): Share {
    const { session, decoder } = this.#parts;
    return {
      id: `${session.topic.name}/${partition}`,
      has: (robot) => decoder.homeOf(robot) === partition,
    };
  }
}
