import type { Actor } from "xstate";
import type { SamplingKeys } from "../../config/measurement.js";
import { packValue, unpackValue } from "../../formats/msgpack/index.js";
import { incidentMachine } from "../../machines/incident.js";
import type { JsonValue } from "../../record/record.js";
import type { Clock } from "../../support/clock.js";
import type { Runtime } from "../runtime.js";
import { spawn } from "../spawn.js";
import { type Outbox, QUEUE_MAX } from "./outbox.js";
import { type Cancel, RecordedTimeline, type Timeline } from "./timeline.js";

export interface Taken {
  readonly time: bigint;
  readonly origin?: string;
}

/** A sample that waits. It is packed, so its size is known and its plugin cannot change it. */
interface Held {
  readonly packed: Uint8Array;
  readonly time: bigint;
  readonly origin?: string;
  /** When it was taken, by a clock that is not set. */
  readonly atMs: number;
  /** The sample's key in the Source's positions, if it has Files. */
  readonly filesKey?: string;
  /** Undoes what was made for it, such as its Files. */
  readonly discard?: () => void;
}

/** A queue that knows its size. */
class HeldSamples {
  #items: (Held | undefined)[] = [];
  #head = 0;
  bytes = 0;

  get length(): number {
    return this.#items.length - this.#head;
  }

  get oldest(): Held | undefined {
    return this.#items[this.#head];
  }

  push(held: Held): void {
    this.#items.push(held);
    this.bytes += held.packed.length;
  }

  /** `Array.shift` would copy a long queue each time. */
  shift(): Held | undefined {
    const held = this.oldest;
    if (!held) return undefined;
    this.#items[this.#head++] = undefined;
    this.bytes -= held.packed.length;
    if (this.#head >= this.length) [this.#items, this.#head] = [this.#items.slice(this.#head), 0];
    return held;
  }
}

/** Half of the outbox, so that a whole window fits beside what waits there. */
const HELD_MAX = { items: QUEUE_MAX.items / 2, bytes: QUEUE_MAX.bytes / 2 };

/** New samples push old ones out, so the timer matters only when they cease. */
const SWEEP_MS_MIN = 1000;

/** In the Source's positions: how many samples are held, and the `local_paths` of each. */
const COUNT_KEY = "held";
const FILES_KEY = "held/";

/** Counts the samples that a crash took out of the buffer, and has their Files removed. */
export function settleCrashedBuffer(outbox: Outbox, discard?: (sample: unknown) => void): void {
  for (const [key, value] of Object.entries(outbox.saved)) {
    if (key === COUNT_KEY) outbox.filter("lost_in_crash", value as number);
    else if (key.startsWith(FILES_KEY)) discard?.({ local_paths: value });
    else continue;
    outbox.save(key, null);
  }
}

function clockOf(timeline: Timeline, clock: Clock): Clock {
  if (!(timeline instanceof RecordedTimeline)) return clock;
  return {
    wallNs: () => timeline.now(),
    monotonicMs: () => Number(timeline.now() / 1_000_000n),
    setTimeout: (callback, delayMs) => timeline.after(Math.ceil(delayMs), callback),
    clearTimeout: (cancel) => (cancel as Cancel | undefined)?.(),
  };
}

/** Holds a Measurement's latest samples, and publishes them when an incident is announced. */
export class IncidentBuffer {
  readonly #outbox: Outbox;
  readonly #clock: Clock;
  readonly #actor: Actor<typeof incidentMachine>;
  readonly #windowMs: number;
  /** Between two Records of a release. */
  readonly #gapMs: number;
  readonly #window = new HeldSamples();
  /** An incident's samples, which wait for their turn under `max_flush_rate_hz`. */
  readonly #released = new HeldSamples();
  #incident = "";
  #serial = 0;
  #nextTurnMs = 0;
  #sweepTimer: unknown;
  #turnTimer: unknown;

  constructor(keys: SamplingKeys, outbox: Outbox, timeline: Timeline, runtime: Runtime) {
    this.#outbox = outbox;
    this.#clock = clockOf(timeline, runtime.clock);
    this.#windowMs = keys.buffer_duration_sec * 1000;
    // A rate spares live subscribers, and a replay has its own pace.
    const isPaced = keys.max_flush_rate_hz > 0 && !(timeline instanceof RecordedTimeline);
    this.#gapMs = isPaced ? 1000 / keys.max_flush_rate_hz : 0;
    const input = {
      postRollMs: keys.post_roll_duration_sec * 1000,
      cooldownMs: keys.cooldown_sec * 1000,
    };
    const deps = { ...runtime, clock: this.#clock };
    this.#actor = spawn(incidentMachine, { name: "incident", input, detached: true }, deps).actor;
  }

  /** Throws `BadRecordError` for a value that cannot be stored. */
  hold(data: unknown, { time, origin }: Taken, discard?: () => void, paths?: JsonValue): void {
    const held = {
      packed: packValue(data),
      time,
      origin,
      atMs: this.#clock.monotonicMs(),
      discard,
      filesKey: paths === undefined ? undefined : `${FILES_KEY}${this.#serial++}`,
    };
    this.#expire();
    while (!this.#fits(held) && this.#window.length > 0) this.#overflow(this.#takeOldest());
    if (!this.#fits(held)) this.#overflow(held);
    else if (this.#actor.getSnapshot().matches("postRoll")) this.#release(held);
    else {
      this.#window.push(held);
      if (held.filesKey) this.#outbox.save(held.filesKey, paths as JsonValue);
    }
    this.#saveCount();
    this.#sweepLater();
  }

  flush(id: string): void {
    if (!this.#actor.getSnapshot().matches("armed")) {
      const reason = `the incident ${this.#incident} or its cooldown is not over`;
      this.#outbox.fault("flush_ignored", `a flush is ignored, since ${reason}`);
      return;
    }
    this.#expire();
    // A post-roll that came faster than the rate must not get the new incident's id.
    this.#publishAll();
    this.#incident = id;
    const releaseMs = Math.max(0, this.#window.length - 1) * this.#gapMs;
    this.#actor.send({ type: "flush", releaseMs });
    while (this.#window.length > 0) this.#release(this.#takeOldest() as Held);
  }

  /** What belongs to an incident goes out at once. */
  stop(): void {
    this.#actor.stop();
    this.#clock.clearTimeout(this.#sweepTimer);
    this.#clock.clearTimeout(this.#turnTimer);
    this.#publishAll();
    while (this.#window.length > 0) this.#dropOldest();
  }

  #fits({ packed }: Held): boolean {
    const bytes = this.#window.bytes + this.#released.bytes + packed.length;
    return this.#window.length + this.#released.length < HELD_MAX.items && bytes <= HELD_MAX.bytes;
  }

  #saveCount(): void {
    this.#outbox.save(COUNT_KEY, this.#window.length + this.#released.length || null);
  }

  #takeOldest(): Held | undefined {
    const held = this.#window.shift();
    if (held?.filesKey) this.#outbox.save(held.filesKey, null);
    this.#saveCount();
    return held;
  }

  #overflow(held: Held | undefined): void {
    this.#outbox.overflow("the incident buffer is full, so it holds less than buffer_duration_sec");
    held?.discard?.();
  }

  #dropOldest(): void {
    this.#outbox.filter("no_incident");
    this.#takeOldest()?.discard?.();
  }

  #expire(): void {
    const nowMs = this.#clock.monotonicMs();
    // A recording's time can also step back.
    const isOld = (held?: Held): boolean =>
      Math.abs(nowMs - (held?.atMs ?? nowMs)) > this.#windowMs;
    while (isOld(this.#window.oldest)) this.#dropOldest();
  }

  #sweepLater(): void {
    if (this.#sweepTimer !== undefined || this.#window.length === 0) return;
    const sweep = (): void => {
      this.#sweepTimer = undefined;
      this.#expire();
      this.#sweepLater();
    };
    this.#sweepTimer = this.#clock.setTimeout(sweep, Math.max(this.#windowMs, SWEEP_MS_MIN));
  }

  #release(held: Held): void {
    this.#released.push(held);
    this.#saveCount();
    if (this.#turnTimer !== undefined) return;
    this.#nextTurnMs = this.#gapMs && Math.max(this.#nextTurnMs, this.#clock.monotonicMs());
    this.#takeTurns();
  }

  #takeTurns(): void {
    this.#turnTimer = undefined;
    while (this.#released.length > 0) {
      const waitMs = this.#gapMs && this.#nextTurnMs - this.#clock.monotonicMs();
      if (waitMs > 0) {
        this.#turnTimer = this.#clock.setTimeout(() => this.#takeTurns(), Math.ceil(waitMs));
        return;
      }
      this.#nextTurnMs += this.#gapMs;
      this.#publishOldest();
    }
  }

  #publishAll(): void {
    while (this.#released.length > 0) this.#publishOldest();
  }

  #publishOldest(): void {
    const { packed, time, origin, discard } = this.#released.shift() as Held;
    this.#saveCount();
    try {
      const data = { ...(unpackValue(packed) as object), incident_id: this.#incident };
      if (this.#outbox.publish(data, time, origin, this.#incident)) return;
    } catch (error) {
      this.#outbox.fault("error", error);
    }
    discard?.();
  }
}
