/**
 * Measures one connection by its receipts. An Alert can overtake only what has not been written to
 * the socket, and a reset wastes what has, so the sender keeps just enough in flight to fill the link.
 */
import type { Clock } from "../../support/clock.js";

export const WINDOW_BYTES_MIN = 2048;
const WINDOW_BYTES_MAX: number = 4 * 1024 * 1024;

/** How long bytes may queue in the network. It is less on a link whose connections are short. */
const QUEUE_MS_MAX = 1500;
const QUEUE_MS_MIN = 250;
const LIFETIMES_PER_QUEUE = 12;

/** Receipts within this time are added up, so that the list of them stays short. */
const SAMPLE_MS = 50;

/** When receipts are this late, and stay so for `CLOGGED_MS`, the link has become much slower. */
const LATE_MS = 2500;
const CLOGGED_MS = 1000;

/** No mobile network answers this fast. */
const LOCAL_ROUND_TRIP_MS = 5;
/** A local link carries so many bytes, counted before compression, in that time. */
const LOCAL_BYTES: number = 1024 * 1024;
const LOCAL_MS = 250;
/** It stays local until it is this many times slower, since a busy server also delays receipts. */
const LOCAL_SLOWDOWN_MAX = 4;
/** This fills a local link. More would only wait in the memory of a busy server. */
const LOCAL_WINDOW_BYTES: number = 512 * 1024;

interface PieceExtent {
  /** The stream's offsets before and after it. */
  readonly start: number;
  readonly end: number;
  readonly bytes: number;
}

interface SentPiece extends PieceExtent {
  /** The connection's `writtenBytes` after it. */
  readonly writtenBytes: number;
  /** Undefined where no receipt was asked for, since one then comes at any later time. */
  readonly sentMs: number | undefined;
}

export class LinkMeter {
  /** Whether so much is in flight that a new connection is sooner than waiting for it. */
  isClogged = false;
  /** All that was written to the connection, heads included, and how much of that is confirmed. */
  writtenBytes = 0;
  carriedBytes = 0;
  readonly #clock: Clock;
  readonly #beganMs: number;
  readonly #lastLifetimeMs: number;
  readonly #streams: { readonly pieces: SentPiece[]; bytes: number }[] = [];
  readonly #recent: { readonly atMs: number; bytes: number }[] = [];
  #recentBytes = 0;
  #roundTripMs: number | undefined;
  #lateSinceMs: number | undefined;
  /** Towards the next `LOCAL_BYTES`. The time counts only while bytes are in flight. */
  readonly #trial = { bytes: 0, busyMs: 0, countedMs: 0 };
  #isFast = false;

  /** `lastLifetimeMs` is how long the connection before this one lasted. */
  constructor(clock: Clock, lastLifetimeMs: number) {
    this.#clock = clock;
    this.#beganMs = clock.monotonicMs();
    this.#lastLifetimeMs = lastLifetimeMs;
  }

  get lifetimeMs(): number {
    return this.#clock.monotonicMs() - this.#beganMs;
  }

  /**
   * What the link has carried in the last round trip and queueing time. While the link has capacity
   * to spare, that doubles with each round trip.
   */
  get windowBytes(): number {
    const lifetimeMs = Math.max(this.lifetimeMs, this.#lastLifetimeMs);
    const queueMs = clamp(lifetimeMs / LIFETIMES_PER_QUEUE, QUEUE_MS_MIN, QUEUE_MS_MAX);
    const sinceMs = this.#clock.monotonicMs() - queueMs - (this.#roundTripMs ?? 0);
    while (this.#recent[0] && this.#recent[0].atMs < sinceMs) {
      this.#recentBytes -= this.#recent.shift()?.bytes ?? 0;
    }
    const bytesMax = this.#isNear ? LOCAL_WINDOW_BYTES : WINDOW_BYTES_MAX;
    return clamp(this.#recentBytes, WINDOW_BYTES_MIN, bytesMax);
  }

  /** Whether a backlog flows over loopback or a cable, which carries it faster than it is compressed. */
  get isLocalBulk(): boolean {
    return this.#isNear && this.#isFast && this.windowBytes >= LOCAL_WINDOW_BYTES / 4;
  }

  get #isNear(): boolean {
    return (this.#roundTripMs ?? Number.POSITIVE_INFINITY) < LOCAL_ROUND_TRIP_MS;
  }

  /** Of one stream, or of all. */
  inFlight(stream?: number): number {
    if (stream !== undefined) return this.#streams[stream]?.bytes ?? 0;
    return this.#streams.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /** Follows the write of a piece. */
  sent(stream: number, { start, end, bytes }: PieceExtent, wantsReceipt: boolean): void {
    if (this.inFlight() === 0) this.#trial.countedMs = this.#clock.monotonicMs();
    this.#streams[stream] ??= { pieces: [], bytes: 0 };
    const sentMs = wantsReceipt ? this.#clock.monotonicMs() : undefined;
    this.#streams[stream].pieces.push({
      start,
      end,
      bytes,
      writtenBytes: this.writtenBytes,
      sentMs,
    });
    this.#streams[stream].bytes += bytes;
  }

  confirmed(stream: number, offset: number): void {
    const flight = this.#streams[stream];
    const count = (flight?.pieces.findLastIndex(({ end }) => end <= offset) ?? -1) + 1;
    if (!flight || count === 0) return;
    const pieces = flight.pieces.splice(0, count);
    const bytes = pieces.reduce((sum, piece) => sum + piece.bytes, 0);
    const nowMs = this.#clock.monotonicMs();
    flight.bytes -= bytes;
    this.carriedBytes = Math.max(this.carriedBytes, pieces.at(-1)?.writtenBytes ?? 0);
    this.#recentBytes += bytes;
    const last = this.#recent.at(-1);
    if (last && nowMs - last.atMs < SAMPLE_MS) last.bytes += bytes;
    else this.#recent.push({ atMs: nowMs, bytes });
    this.#try(offset - (pieces[0]?.start ?? offset), nowMs);
    const sentMs = pieces.at(-1)?.sentMs;
    if (sentMs !== undefined) this.#timed(nowMs - sentMs, nowMs);
  }

  #try(plainBytes: number, nowMs: number): void {
    const trial = this.#trial;
    trial.bytes += plainBytes;
    trial.busyMs += nowMs - trial.countedMs;
    trial.countedMs = nowMs;
    if (trial.bytes < LOCAL_BYTES) return;
    const allowedMs = this.#isFast ? LOCAL_SLOWDOWN_MAX * LOCAL_MS : LOCAL_MS;
    this.#isFast = trial.bytes / trial.busyMs >= LOCAL_BYTES / allowedMs;
    [trial.bytes, trial.busyMs] = [0, 0];
  }

  #timed(tookMs: number, nowMs: number): void {
    this.#roundTripMs = Math.min(this.#roundTripMs ?? tookMs, tookMs);
    const isLate = tookMs > this.#roundTripMs + LATE_MS && this.inFlight() > 4 * this.windowBytes;
    this.#lateSinceMs = isLate ? (this.#lateSinceMs ?? nowMs) : undefined;
    this.isClogged = nowMs - (this.#lateSinceMs ?? nowMs) >= CLOGGED_MS;
  }
}

export function clamp(value: number, min: number, max: number): number {
  return Math.min(max, Math.max(min, value));
}
