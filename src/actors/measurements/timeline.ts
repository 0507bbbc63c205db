import type { Clock } from "../../support/clock.js";

export type Cancel = () => void;

/** `missed` is how many ticks fell due before this one and never came. */
type Tick = (missed: number) => Promise<void> | void;

/** The time that a Measurement or a Group goes by. */
export interface Timeline {
  /** Nanoseconds since 1970. */
  now(): bigint;
  after(delayMs: number, fire: () => void): Cancel;
  /** Ticks on a fixed grid, however long each tick takes. */
  every(intervalMs: number, atOnce: boolean, tick: Tick): Cancel;
}

interface Beat {
  readonly intervalMs: number;
  readonly tick: Tick;
  /** Since the epoch. A multiple of the interval. */
  dueMs: number;
}

/** The real time. All grids start at one epoch, so ticks that fall together share a wake-up. */
export class LiveTimeline implements Timeline {
  readonly #clock: Clock;
  readonly #beats = new Set<Beat>();
  #epochMs = 0;
  #timer: unknown;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  now(): bigint {
    return this.#clock.wallNs();
  }

  after(delayMs: number, fire: () => void): Cancel {
    const timer = this.#clock.setTimeout(fire, delayMs);
    return () => this.#clock.clearTimeout(timer);
  }

  every(intervalMs: number, atOnce: boolean, tick: Tick): Cancel {
    if (this.#beats.size === 0) this.#epochMs = this.#clock.monotonicMs();
    // The first wait is at least half an interval, so that a rate has something to be taken over.
    const dueMs = (Math.round(this.#elapsedMs() / intervalMs) + 1) * intervalMs;
    const beat = { intervalMs, tick, dueMs };
    this.#beats.add(beat);
    this.#arm();
    if (atOnce) void tick(0);
    return () => {
      this.#beats.delete(beat);
      this.#arm();
    };
  }

  #elapsedMs(): number {
    return this.#clock.monotonicMs() - this.#epochMs;
  }

  #arm(): void {
    if (this.#timer !== undefined) this.#clock.clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#beats.size === 0) return;
    let dueMs = Number.POSITIVE_INFINITY;
    for (const beat of this.#beats) dueMs = Math.min(dueMs, beat.dueMs);
    const delayMs = Math.max(0, Math.ceil(dueMs - this.#elapsedMs()));
    this.#timer = this.#clock.setTimeout(() => this.#wake(), delayMs);
  }

  #wake(): void {
    // Timers count whole milliseconds, so one can fire a little early.
    const nowMs = this.#elapsedMs() + 1;
    for (const beat of this.#beats) {
      if (beat.dueMs > nowMs) continue;
      const missed = Math.max(0, Math.floor((nowMs - 1 - beat.dueMs) / beat.intervalMs));
      beat.dueMs += (missed + 1) * beat.intervalMs;
      void beat.tick(missed);
    }
    this.#arm();
  }
}

const NS_PER_MS = 1_000_000n;

/** A silence of more ticks than this lies between two recordings, or is a clock being set. */
const SILENT_TICKS_MAX = 10_000n;

interface Alarm {
  /** Until the first Record, a delay from it. */
  due: bigint;
  /** The timer's delay, or its interval. */
  readonly spanNs: bigint;
  readonly repeats: boolean;
  readonly tick: Tick;
}

/** The time of a recording, which passes only as its Records do. */
export class RecordedTimeline implements Timeline {
  readonly #alarms = new Set<Alarm>();
  readonly #rest: () => Promise<void> | undefined;
  #now: bigint | undefined;
  #next: Alarm | undefined;

  /** `rest` is awaited after each tick, so that what ticks make cannot pile up. */
  constructor(rest: () => Promise<void> | undefined) {
    this.#rest = rest;
  }

  now(): bigint {
    return this.#now ?? 0n;
  }

  after(delayMs: number, fire: () => void): Cancel {
    const spanNs = BigInt(delayMs) * NS_PER_MS;
    return this.#add({ due: this.now() + spanNs, spanNs, repeats: false, tick: fire });
  }

  every(intervalMs: number, atOnce: boolean, tick: Tick): Cancel {
    const spanNs = BigInt(intervalMs) * NS_PER_MS;
    return this.#add({ due: this.now() + (atOnce ? 0n : spanNs), spanNs, repeats: true, tick });
  }

  /** Fires what is due before that time, so a tick sees the Records that bear its own time. */
  advanceTo(time: bigint): Promise<void> | undefined {
    this.#bridgeJump(time);
    if (this.#next && this.#next.due < time) return this.#fireBefore(time);
    this.#now = time;
    return undefined;
  }

  /** Fires each alarm once more, so that the last Records are not left unsampled. */
  async finish(): Promise<void> {
    if (this.#now === undefined) return;
    for (let alarm = this.#next; alarm; alarm = this.#next) {
      this.#alarms.delete(alarm);
      await this.#fire(alarm);
    }
  }

  #add(alarm: Alarm): Cancel {
    this.#alarms.add(alarm);
    this.#findNext();
    return () => {
      this.#alarms.delete(alarm);
      this.#findNext();
    };
  }

  #findNext(): void {
    this.#next = undefined;
    for (const alarm of this.#alarms) {
      if (!this.#next || alarm.due < this.#next.due) this.#next = alarm;
    }
  }

  /** Moves the alarms along when time begins, or steps far back. */
  #bridgeJump(time: bigint): void {
    if (this.#now !== undefined && time >= this.#now) return;
    const step = time - this.now();
    for (const alarm of this.#alarms) {
      const isFar = alarm.due - time > alarm.spanNs * SILENT_TICKS_MAX;
      if (this.#now === undefined || isFar) alarm.due += step;
    }
    this.#now = time;
    this.#findNext();
  }

  async #fireBefore(time: bigint): Promise<void> {
    for (let alarm = this.#next; alarm && alarm.due < time; alarm = this.#next) {
      const { due, spanNs, repeats } = alarm;
      if (repeats) alarm.due = (time - due) / spanNs > SILENT_TICKS_MAX ? time : due + spanNs;
      else this.#alarms.delete(alarm);
      await this.#fire({ ...alarm, due });
    }
    this.#now = time;
  }

  async #fire({ due, tick }: Alarm): Promise<void> {
    this.#now = due;
    this.#findNext();
    await tick(0);
    await this.#rest();
  }
}
