/** A reader's state for one remote writer: order, reassembly, acknowledgement and repair. */
import { RECORD_BYTES_MAX } from "../../record/record.js";
import {
  ackNack,
  type Data,
  type DataFrag,
  type Gap,
  type Heartbeat,
  nackFrag,
  SET_SPAN,
} from "./wire.js";

/** Fast DDS puts a HEARTBEAT after most fragments, so an answer at once would ask for the rest. */
const ANSWER_DELAY_MS = 5;
const RETRY_MIN_MS = 20;
const RETRY_MAX_MS = 1000;
/** How long a volatile reader holds its first samples, while it asks for those just before. */
const START_WAIT_MS = 300;
const STALE_FRAGMENTS_MS = 10_000;

const HELD_MAX = 8192;
const REASSEMBLIES_MAX = 64;
/** Without repair, a fragment that is this many samples late is not going to come. */
const BEST_EFFORT_REASSEMBLIES_MAX = 3;
const SAMPLE_OVERHEAD_BYTES = 256;
const NO_PAYLOAD: Buffer = Buffer.alloc(0);

/** What all the proxies of a participant may hold. The largest sample fits twice. */
export const HELD_BYTES_MAX: number = 2.5 * RECORD_BYTES_MAX;

export type Sample = Pick<Data, "sequence" | "sourceTime" | "inlineQos" | "payload" | "isKey"> & {
  /** Set when the sample is too large for a Record. Its payload is then empty. */
  readonly refusedBytes?: number;
};

/** Numbers up to `end` that will never come. */
interface Absence {
  readonly end: number;
  /** The writer meant them for other readers, so they are no loss. */
  readonly isIrrelevant: boolean;
}

interface Reassembly {
  readonly sample: Sample;
  readonly fragmentBytes: number;
  /** A byte for each fragment, which is 1 once it has come. */
  readonly received: Uint8Array;
  missing: number;
  lastArrivalMs: number;
}

export interface ProxyDeps {
  /** The remote writer's entity id. */
  readonly writer: number;
  /** Whether to ask for what was written before the match. */
  readonly wantsHistory: boolean;
  /** The base of an ACKNACK that asks for a first HEARTBEAT. Fast DDS answers only to 0. */
  readonly firstBase: 0 | 1;
  /** Shared by the participant's proxies. */
  readonly memory: { heldBytes: number };
  /** Samples come in order. `skipped` counts the irrelevant numbers since the sample before. */
  deliver(sample: Sample, skipped: number): void;
  send(submessage: Buffer): void;
  /** Asks for calls of `tick`, until one returns Infinity. */
  wake(proxy: WriterProxy): void;
  /** A sample was given up before all its fragments had come. */
  lostFragments?(sampleBytes: number): void;
}

/** Every entry counts, so that tiny samples and fragments are bounded too. */
function bytesOf(entry: Sample | Absence): number {
  return SAMPLE_OVERHEAD_BYTES + ("payload" in entry ? entry.payload.length : 0);
}

export class WriterProxy {
  /** The last number that the writer had when it first answered. Up to here, samples are history. */
  historyEnd = 0;
  /** How many samples that history spans. */
  historyLength = 0;
  readonly #deps: ProxyDeps;
  readonly #held = new Map<number, Sample | Absence>();
  readonly #reassemblies = new Map<number, Reassembly>();
  /** Our reliable readers that match the writer. Each acknowledges, and the first asks for repair. */
  #readers: readonly number[] = [];
  /** The next number to deliver. It is 0 until we know where the samples start. */
  #next = 0;
  /** The highest number that is known to exist. */
  #highest = 0;
  #skipped = 0;
  #hasDelivered = false;
  #firstHeldMs: number | undefined;
  #owesAnswer = false;
  #dueMs: number = Number.POSITIVE_INFINITY;
  #retryMs: number = RETRY_MIN_MS;

  constructor(deps: ProxyDeps) {
    this.#deps = deps;
  }

  /** Whether all that the writer had at the match has been delivered or given up. */
  get hasHistory(): boolean {
    return this.#next > this.historyEnd;
  }

  /** Whether samples are known to exist and have not come yet. */
  get isBehind(): boolean {
    return this.#readers.length > 0 && (this.#next === 0 || this.#next <= this.#highest);
  }

  /** With no readers, the proxy reads best effort. */
  setReliableReaders(readers: readonly number[], nowMs: number): void {
    if (readers.join() === this.#readers.join()) return;
    this.#readers = readers;
    if (readers.length === 0) this.flush();
    else this.#answerAt(nowMs);
  }

  onData(sample: Sample, nowMs: number): void {
    const { sequence } = sample;
    if (sequence < this.#next || this.#hasSample(sequence)) return;
    this.#highest = Math.max(this.#highest, sequence);
    this.#retryMs = RETRY_MIN_MS;
    if (this.#readers.length === 0) this.#skipTo(sequence);
    if (sequence === this.#next) {
      this.#dropReassembly(sequence);
      this.#deliver(sample);
      this.#release();
      return;
    }
    // A small sample would keep its whole datagram in memory.
    const isView = sample.payload.length < sample.payload.buffer.byteLength / 2;
    this.#dropReassembly(sequence);
    this.#hold(sequence, isView ? { ...sample, payload: Buffer.from(sample.payload) } : sample);
    this.#firstHeldMs ??= nowMs;
    this.#dueAt(nowMs + ANSWER_DELAY_MS);
  }

  onFragment(fragment: DataFrag, nowMs: number): void {
    const { sequence, first, count, fragmentBytes, sampleBytes } = fragment;
    if (sequence < this.#next || this.#hasSample(sequence)) return;
    if (sampleBytes > RECORD_BYTES_MAX) {
      this.onData({ ...fragment, payload: NO_PAYLOAD, refusedBytes: sampleBytes }, nowMs);
      return;
    }
    this.#highest = Math.max(this.#highest, sequence);
    const whole = this.#reassemblies.get(sequence) ?? this.#beginReassembly(fragment);
    if (whole?.fragmentBytes !== fragmentBytes || whole.sample.payload.length !== sampleBytes)
      return;
    fragment.payload.copy(whole.sample.payload, (first - 1) * fragmentBytes);
    for (let index = first - 1; index < first - 1 + count; index++) {
      whole.missing -= 1 - (whole.received[index] as number);
      whole.received[index] = 1;
    }
    // Cyclone sends the time and the inline QoS only with the first fragment.
    if (first === 1) Object.assign(whole.sample, this.#headOf(fragment));
    whole.lastArrivalMs = nowMs;
    this.#retryMs = RETRY_MIN_MS;
    if (whole.missing === 0) this.onData(whole.sample, nowMs);
    else this.#dueAt(nowMs + (this.#readers.length > 0 ? ANSWER_DELAY_MS : STALE_FRAGMENTS_MS));
  }

  onHeartbeat({ reader, first, last, isFinal }: Heartbeat, nowMs: number): void {
    if (this.#readers.length === 0) return;
    if (this.#isForFirstReader(reader)) {
      if (this.#next === 0 && first > 0) {
        this.historyEnd = this.#deps.wantsHistory ? last : 0;
        this.historyLength = last - first + 1;
      }
      this.#highest = Math.max(this.#highest, last);
      if (first > 0) this.#skipTo(first);
    }
    if (!isFinal) this.#answerAt(nowMs + ANSWER_DELAY_MS);
    else if (this.isBehind) this.#dueAt(nowMs + ANSWER_DELAY_MS);
  }

  /**
   * A writer sends the same GAP for a sample that has left its history and for one that was never
   * meant for us. Only the second can come before we knew of the sample, unless the writer has
   * dropped us and matched us again: it then says that its whole history is not for us.
   */
  onGap({ reader, first, base, members }: Gap, mayHaveRematched: boolean): void {
    if (!this.#isForFirstReader(reader)) return;
    const ranges = [[first, base], ...members.map((member) => [member, member + 1])];
    for (const [start = 0, end = 0] of ranges) {
      if (end <= Math.max(start, this.#next)) continue;
      const isIrrelevant = start === this.#highest + 1 && !mayHaveRematched;
      this.#highest = Math.max(this.#highest, end - 1);
      if (start < this.#next) this.#skipTo(end);
      else if (!this.#held.has(start)) this.#hold(start, { end, isIrrelevant });
      this.#release();
    }
  }

  /** Returns when to call again. */
  tick(nowMs: number): number {
    if (nowMs < this.#dueMs) return this.#dueMs;
    this.#dueMs = Number.POSITIVE_INFINITY;
    for (const [sequence, { lastArrivalMs }] of this.#reassemblies) {
      if (nowMs - lastArrivalMs >= STALE_FRAGMENTS_MS) this.#giveUpReassembly(sequence);
      else this.#dueAt(lastArrivalMs + STALE_FRAGMENTS_MS);
    }
    const hasWaited = nowMs - (this.#firstHeldMs ?? nowMs) >= START_WAIT_MS;
    if (hasWaited && !this.#hasDelivered && !this.#deps.wantsHistory) this.#skipOldestHole();
    if (this.#readers.length === 0 || !(this.#owesAnswer || this.isBehind)) return this.#dueMs;
    if (this.#isOnlyWaitingForFragmentsInFlight(nowMs)) this.#dueAt(nowMs + ANSWER_DELAY_MS);
    else this.#answer(nowMs);
    return this.#dueMs;
  }

  /** Delivers what is held, and gives up what is missing before it. */
  flush(): void {
    if (this.#held.size > 0) this.#skipTo(Math.max(...this.#held.keys()), true);
    for (const sequence of this.#reassemblies.keys()) this.#dropReassembly(sequence);
  }

  #isForFirstReader(reader: number): boolean {
    return reader === 0 || this.#readers.length === 0 || reader === this.#readers[0];
  }

  #hasSample(sequence: number): boolean {
    const entry = this.#held.get(sequence);
    return entry !== undefined && "payload" in entry;
  }

  #headOf({ sequence, sourceTime, inlineQos, isKey }: DataFrag): Omit<Sample, "payload"> {
    return { sequence, sourceTime, inlineQos, isKey };
  }

  #dueAt(timeMs: number): void {
    if (timeMs >= this.#dueMs) return;
    this.#dueMs = timeMs;
    this.#deps.wake(this);
  }

  #answerAt(timeMs: number): void {
    this.#owesAnswer = true;
    this.#dueAt(timeMs);
  }

  #deliver(sample: Sample): void {
    const skipped = this.#skipped;
    this.#next = sample.sequence + 1;
    this.#skipped = 0;
    this.#hasDelivered = true;
    this.#deps.deliver(sample, skipped);
  }

  #hold(sequence: number, entry: Sample | Absence): void {
    const { memory } = this.#deps;
    this.#takeHeld(sequence);
    this.#held.set(sequence, entry);
    memory.heldBytes += bytesOf(entry);
    if (this.#held.size > HELD_MAX) this.flush();
    else if (memory.heldBytes > HELD_BYTES_MAX) this.#skipOldestHole();
  }

  #takeHeld(sequence: number): Sample | Absence | undefined {
    const entry = this.#held.get(sequence);
    if (entry) this.#deps.memory.heldBytes -= bytesOf(entry);
    this.#held.delete(sequence);
    return entry;
  }

  /** Delivers the held samples that follow with no hole. */
  #release(): void {
    while (this.#hasSample(this.#next)) this.#deliver(this.#takeHeld(this.#next) as Sample);
    if (this.#held.has(this.#next)) this.#skipTo(this.#next, true);
  }

  #skipOldestHole(): void {
    if (this.#held.size > 0) this.#skipTo(Math.min(...this.#held.keys()), true);
  }

  /** Stops waiting for the numbers before `end`. The work does not grow with how many they are. */
  #skipTo(end: number, isForced = false): void {
    if (end <= this.#next && !isForced) return;
    let until = end;
    const waiting = this.#held.size > 0 ? [...this.#held.keys()].sort((a, b) => a - b) : [];
    for (const sequence of waiting) {
      if (sequence > until) break;
      const entry = this.#takeHeld(sequence) as Sample | Absence;
      if ("payload" in entry) this.#deliver(entry);
      else if (entry.isIrrelevant) this.#skipped += entry.end - sequence;
      until = Math.max(until, "payload" in entry ? sequence + 1 : entry.end);
    }
    this.#next = Math.max(this.#next, until);
    for (const sequence of this.#reassemblies.keys()) {
      if (sequence < this.#next) this.#giveUpReassembly(sequence);
    }
  }

  /** Undefined when there is no memory for the sample. A reliable reader asks for it again later. */
  #beginReassembly(fragment: DataFrag): Reassembly | undefined {
    const { sequence, fragmentBytes, sampleBytes } = fragment;
    const { memory } = this.#deps;
    const missing = Math.ceil(sampleBytes / fragmentBytes);
    const isReliable = this.#readers.length > 0;
    const hasSpace = (): boolean =>
      memory.heldBytes + sampleBytes + missing <= HELD_BYTES_MAX &&
      this.#reassemblies.size < (isReliable ? REASSEMBLIES_MAX : BEST_EFFORT_REASSEMBLIES_MAX);
    // A reliable reader needs the oldest sample first, and a best-effort one can complete only new ones.
    while (!hasSpace() && this.#reassemblies.size > 0) {
      const other = (isReliable ? Math.max : Math.min)(...this.#reassemblies.keys());
      if (isReliable && other < sequence) break;
      this.#giveUpReassembly(other);
    }
    if (!hasSpace() && isReliable && this.#reassemblies.size === 0) this.flush();
    if (!hasSpace() || sequence < this.#next) return undefined;
    const sample = { ...this.#headOf(fragment), payload: Buffer.allocUnsafeSlow(sampleBytes) };
    const whole = {
      sample,
      fragmentBytes,
      received: new Uint8Array(missing),
      missing,
      lastArrivalMs: 0,
    };
    this.#reassemblies.set(sequence, whole);
    memory.heldBytes += sampleBytes + missing;
    return whole;
  }

  #giveUpReassembly(sequence: number): void {
    this.#deps.lostFragments?.(this.#reassemblies.get(sequence)?.sample.payload.length ?? 0);
    this.#dropReassembly(sequence);
  }

  #dropReassembly(sequence: number): void {
    const whole = this.#reassemblies.get(sequence);
    if (whole) this.#deps.memory.heldBytes -= whole.sample.payload.length + whole.received.length;
    this.#reassemblies.delete(sequence);
  }

  #isInFlight(sequence: number, nowMs: number): boolean {
    const lastArrivalMs = this.#reassemblies.get(sequence)?.lastArrivalMs;
    return lastArrivalMs !== undefined && nowMs - lastArrivalMs < ANSWER_DELAY_MS;
  }

  #isOnlyWaitingForFragmentsInFlight(nowMs: number): boolean {
    return this.#next === this.#highest && this.#isInFlight(this.#next, nowMs) && !this.#owesAnswer;
  }

  #answer(nowMs: number): void {
    const { writer, firstBase, send } = this.#deps;
    const [reader = 0, ...others] = this.#readers;
    const missing: number[] = [];
    const last = this.#next === 0 ? -1 : Math.min(this.#highest, this.#next + SET_SPAN - 1);
    for (let sequence = this.#next; sequence <= last; sequence++) {
      const entry = this.#held.get(sequence);
      const whole = this.#reassemblies.get(sequence);
      if (entry) sequence = "end" in entry ? entry.end - 1 : sequence;
      else if (!whole) missing.push(sequence);
      else if (!this.#isInFlight(sequence, nowMs)) {
        send(nackFrag({ reader, writer }, sequence, missingFragmentsOf(whole)));
      }
    }
    const base = this.#next || firstBase;
    send(ackNack({ reader, writer }, base, missing, !this.isBehind));
    for (const other of others) send(ackNack({ reader: other, writer }, base, [], true));
    this.#owesAnswer = false;
    if (!this.isBehind) return;
    this.#dueAt(nowMs + this.#retryMs);
    this.#retryMs = Math.min(2 * this.#retryMs, RETRY_MAX_MS);
  }
}

function missingFragmentsOf({ received }: Reassembly): number[] {
  const start = received.indexOf(0);
  const missing: number[] = [];
  for (let index = start; index < Math.min(received.length, start + SET_SPAN); index++) {
    if (received[index] === 0) missing.push(index + 1);
  }
  return missing;
}
