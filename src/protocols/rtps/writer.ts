/** One of our writers: its history, and what each matched reader has of it. */
import type { Qos } from "../../record/qos.js";
import {
  type AckNack,
  type Change,
  DATA_OVERHEAD_BYTES,
  data,
  dataFrag,
  gap,
  heartbeat,
  type NackFrag,
  type Prefix,
} from "./wire.js";

/** With its headers, one fragment fits an Ethernet frame. */
const FRAGMENT_BYTES = 1280;
/** What a reader may leave unacknowledged. It fits a socket buffer of the system's default size. */
const WINDOW_BYTES: number = 128 * 1024;
/** About what the kernel adds to a datagram in that buffer. */
const SAMPLE_OVERHEAD_BYTES = 512;
/** Whatever the QoS, the history holds at most this, or one larger sample. */
const HISTORY_BYTES_MAX: number = 64 * 1024 * 1024;
const HEARTBEAT_MIN_MS = 50;
const HEARTBEAT_MAX_MS = 1000;

export interface NewChange extends Omit<Change, "sequence"> {
  /** The participants that are to get the sample. By default, all. */
  readonly to?: readonly Prefix[];
  /** A sample replaces the earlier sample with its key. */
  readonly key?: string;
}

type Stored = NewChange & Change;

/** The way to one remote endpoint. */
export interface Route {
  readonly prefix: Prefix;
  readonly entity: number;
  /** The most that fits in one datagram. */
  readonly submessageBytesMax: number;
  send(submessage: Buffer): void;
}

interface ReaderProxy {
  readonly route: Route;
  readonly isReliable: boolean;
  /** The first number that is meant for this reader. */
  readonly start: number;
  /** The last number of the history that a latched reader gets. Its first HEARTBEAT must cover it. */
  readonly historyEnd: number;
  /**
   * A volatile reader may skip all that its first HEARTBEAT announces. So it gets no sample until
   * it has answered a HEARTBEAT that announces none.
   */
  isListening: boolean;
  sent: number;
  acknowledged: number;
  heartbeatDueMs: number;
  heartbeatMs: number;
}

function bytesOf({ payload }: Change): number {
  return payload.length + SAMPLE_OVERHEAD_BYTES;
}

export class RtpsWriter {
  readonly entity: number;
  readonly #qos: Qos;
  /** By number, oldest first. */
  readonly #history = new Map<number, Stored>();
  readonly #byKey = new Map<string, number>();
  /** The numbers of the samples that only say that their key has gone, oldest first. */
  readonly #departures = new Set<number>();
  /** By GUID. */
  readonly #readers = new Map<string, ReaderProxy>();
  #historyBytes = 0;
  #last = 0;

  constructor(entity: number, qos: Qos) {
    this.entity = entity;
    this.#qos = qos;
  }

  get nextSequence(): number {
    return this.#last + 1;
  }

  /** Whether a `keep_all` writer should wait for its readers before it writes more. */
  get isFull(): boolean {
    if (this.#qos.history !== "keep_all") return false;
    return [...this.#readers.values()].some(({ sent }) => sent < this.#last);
  }

  /** Whether every reader, or every reader of one participant, has all that was written. */
  isAcknowledged(prefix?: Prefix): boolean {
    for (const { route, acknowledged, isListening } of this.#readers.values()) {
      const isBehind = acknowledged < this.#last || !isListening;
      if (isBehind && (prefix ?? route.prefix) === route.prefix) return false;
    }
    return true;
  }

  /** Does nothing for a reader that asks for more than this writer offers. */
  match(guid: string, route: Route, { reliability, durability }: Qos): void {
    const isReliable = reliability === "reliable";
    const isLatched = durability === "transient_local";
    if (this.#readers.has(guid) || (isReliable && this.#qos.reliability !== "reliable")) return;
    if (isLatched && this.#qos.durability !== "transient_local") return;
    const before = isLatched ? Math.max(0, this.#last - this.#qos.depth) : this.#last;
    this.#readers.set(guid, {
      ...{ route, isReliable, start: before + 1, sent: before, acknowledged: before },
      historyEnd: isLatched ? this.#last : 0,
      isListening: isLatched || !isReliable,
      ...{ heartbeatDueMs: 0, heartbeatMs: HEARTBEAT_MIN_MS },
    });
  }

  unmatch(guid: string): void {
    this.#readers.delete(guid);
  }

  /** The sample leaves at the next `tick`. */
  write(change: NewChange): void {
    const stored = { ...change, sequence: ++this.#last };
    if (change.key !== undefined) {
      this.#remove(this.#byKey.get(change.key) ?? 0);
      this.#byKey.set(change.key, stored.sequence);
      if (change.payload.length === 0) this.#departures.add(stored.sequence);
    }
    this.#history.set(stored.sequence, stored);
    this.#historyBytes += bytesOf(stored);
  }

  /** Returns true when the reader has forgotten what it had, as after a restart. */
  onAckNack(guid: string, { base, missing, isFinal }: AckNack, nowMs: number): boolean {
    const reader = this.#readers.get(guid);
    if (!reader?.isReliable) return false;
    const acknowledged = Math.max(reader.start - 1, Math.min(base - 1, this.#last));
    const hasForgotten = base <= 1 && acknowledged < reader.acknowledged;
    if (acknowledged >= reader.acknowledged || hasForgotten) reader.acknowledged = acknowledged;
    reader.sent = hasForgotten ? acknowledged : Math.max(reader.sent, acknowledged);
    // An ACKNACK that only asks for a first HEARTBEAT is not final, and misses nothing.
    reader.isListening ||= isFinal || missing.length > 0;
    for (const sequence of missing) if (sequence <= reader.sent) this.#send(reader, sequence);
    reader.heartbeatMs = HEARTBEAT_MIN_MS;
    if (missing.length > 0) reader.heartbeatDueMs = Math.min(reader.heartbeatDueMs, nowMs + 10);
    else if (!isFinal) this.#sendHeartbeat(reader, nowMs);
    return hasForgotten;
  }

  onNackFrag(guid: string, { sequence, missing }: NackFrag, nowMs: number): void {
    const reader = this.#readers.get(guid);
    if (!reader || sequence > reader.sent) return;
    const change = this.#changeFor(reader, sequence);
    if (!change) this.#send(reader, sequence);
    else this.#sendFragments(reader, change, missing);
    this.#sendHeartbeat(reader, nowMs);
  }

  /** Sends what each reader has space for. Returns when to call again. */
  tick(nowMs: number): number {
    let dueMs = Number.POSITIVE_INFINITY;
    let acknowledgedByAll = this.#last;
    for (const reader of this.#readers.values()) {
      const hasSent = this.#sendNew(reader);
      if (!reader.isReliable) reader.acknowledged = reader.sent;
      acknowledgedByAll = Math.min(acknowledgedByAll, reader.acknowledged);
      if (reader.isListening && reader.acknowledged === this.#last) continue;
      const isWindowFull = hasSent && reader.sent < this.#last;
      if (isWindowFull || nowMs >= reader.heartbeatDueMs) this.#sendHeartbeat(reader, nowMs);
      dueMs = Math.min(dueMs, reader.heartbeatDueMs);
    }
    this.#trim(acknowledgedByAll);
    return dueMs;
  }

  #first(): number {
    return this.#history.keys().next().value ?? this.#last + 1;
  }

  #remove(sequence: number): void {
    const change = this.#history.get(sequence);
    if (!change) return;
    this.#history.delete(sequence);
    this.#departures.delete(sequence);
    this.#historyBytes -= bytesOf(change);
    if (change.key !== undefined) this.#byKey.delete(change.key);
  }

  /** A sample stays until it is acknowledged, whatever the depth, so a burst can be repaired. */
  #trim(acknowledgedByAll: number): void {
    const kept = this.#qos.durability === "transient_local" ? this.#qos.depth : 0;
    for (const sequence of this.#departures) {
      if (sequence > acknowledgedByAll) break;
      this.#remove(sequence);
    }
    for (const sequence of this.#history.keys()) {
      const isOverLimit = this.#historyBytes > HISTORY_BYTES_MAX && sequence < this.#last;
      if (!isOverLimit && sequence > Math.min(acknowledgedByAll, this.#last - kept)) return;
      this.#remove(sequence);
    }
  }

  #changeFor({ route, start }: ReaderProxy, sequence: number): Stored | undefined {
    const change = sequence >= start ? this.#history.get(sequence) : undefined;
    return change?.to?.includes(route.prefix) === false ? undefined : change;
  }

  #sendNew(reader: ReaderProxy): boolean {
    const before = reader.sent;
    if (!reader.isListening || before === this.#last) return false;
    let spaceBytes = reader.isReliable ? WINDOW_BYTES : Number.POSITIVE_INFINITY;
    reader.sent = Math.max(reader.sent, this.#first() - 1);
    for (let sequence = Math.max(reader.acknowledged + 1, this.#first()); ; sequence++) {
      if (sequence > this.#last || spaceBytes <= 0) return reader.sent > before;
      const change = this.#changeFor(reader, sequence);
      if (change) spaceBytes -= bytesOf(change);
      if (sequence <= reader.sent) continue;
      reader.sent = sequence;
      if (change || reader.isReliable) this.#send(reader, sequence);
    }
  }

  #send(reader: ReaderProxy, sequence: number): void {
    const { route } = reader;
    const ends = { reader: route.entity, writer: this.entity };
    const change = this.#changeFor(reader, sequence);
    if (!change) route.send(gap(ends, sequence, sequence + 1));
    else if (change.payload.length <= this.#payloadBytesMax(route, change))
      route.send(data(ends, change));
    else {
      const length = Math.ceil(change.payload.length / FRAGMENT_BYTES);
      this.#sendFragments(
        reader,
        change,
        Array.from({ length }, (_, index) => index + 1),
      );
    }
  }

  #payloadBytesMax(route: Route, { inlineQos }: Change): number {
    return route.submessageBytesMax - DATA_OVERHEAD_BYTES - (inlineQos?.length ?? 0);
  }

  /** Fragments in a row share a submessage, as far as a datagram holds them. */
  #sendFragments({ route }: ReaderProxy, change: Change, numbers: readonly number[]): void {
    const ends = { reader: route.entity, writer: this.entity };
    const countMax = Math.max(1, Math.floor(this.#payloadBytesMax(route, change) / FRAGMENT_BYTES));
    const last = Math.ceil(change.payload.length / FRAGMENT_BYTES);
    const existing = numbers.filter((number) => number >= 1 && number <= last);
    for (let index = 0, count = 0; index < existing.length; index += count) {
      const first = existing[index] as number;
      for (count = 1; count < countMax && existing[index + count] === first + count; ) count++;
      route.send(dataFrag(ends, change, { first, count, fragmentBytes: FRAGMENT_BYTES }));
    }
  }

  #sendHeartbeat(reader: ReaderProxy, nowMs: number): void {
    const { route, start, sent, historyEnd } = reader;
    const last = Math.max(sent, historyEnd);
    const first = Math.min(Math.max(start, this.#first()), last + 1);
    route.send(heartbeat({ reader: route.entity, writer: this.entity }, first, last));
    reader.heartbeatDueMs = nowMs + reader.heartbeatMs;
    reader.heartbeatMs = Math.min(2 * reader.heartbeatMs, HEARTBEAT_MAX_MS);
  }
}
