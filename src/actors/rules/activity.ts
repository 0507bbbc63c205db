/** Adds up what each robot does, for `report`. */

import type { Config } from "../../config/model.js";
import { RecordView } from "../../formats/record-view.js";
import { ACCELERATION_MAX, isGap } from "../../plugins/rules/cadence.js";
import type { Reading } from "../../record/reading.js";
import { millisOf } from "../../record/record.js";
import { forEachStretch, type RoutedChannel, type RoutedRecord } from "../../record/routed.js";
import type { Activity, ActivityEvent, Travel } from "../../storage/alerts/types.js";
import { bufferOf } from "../../support/bytes.js";
import type { Faults } from "./faults.js";

const HOUR_MS = 3_600_000;

/** While the store is unavailable, so many spans and so many events wait. */
const WAITING_MAX = 200_000;

export const INTERVENTION = "intervention";

const OUTCOMES: readonly unknown[] = ["succeeded", "failed", "cancelled", "aborted"];

/** A Measurement's sample, whether it is plain, `nested` or `flatten`ed. */
function sampleOf(data: unknown): Record<string, unknown> {
  const entries = Object.entries(data ?? {});
  const inner = entries.flatMap(([, value]) =>
    typeof value === "object" && value?.event ? Object.entries(value) : [],
  );
  return Object.fromEntries(
    [...entries, ...inner].map(([key, value]) => [key.replace(/^.*\//s, ""), value]),
  );
}

/** Of an event that `ActivityLog` has noted. Undefined for an intervention. */
export function missionIdOf({ id }: ActivityEvent): string | undefined {
  return /^\S+ (.+) \S+$/s.exec(id)?.[1];
}

/** What waits to be saved. */
export class ActivityLog {
  readonly #faults: Faults;
  /** The topics of this engine's own Measurements. Those of robots are known by their usual names. */
  readonly #outputs: ReadonlySet<string>;
  #travel = new Map<string, Travel>();
  #events: ActivityEvent[] = [];
  /** Grows at each `take`, after which the spans that were handed out must not change. */
  round = 0;

  constructor(config: Config, faults: Faults) {
    this.#faults = faults;
    this.#outputs = new Set(config.measurements.map(({ output }) => output));
  }

  /** The span that the reading's step is added to. Undefined when too many wait. */
  spanOf(robot: string, recording: string, fromMs: number, timeMs: number): Travel | undefined {
    const hour_ms = Math.floor(timeMs / HOUR_MS) * HOUR_MS;
    const key = `${hour_ms} ${recording} ${robot}`;
    const known = this.#travel.get(key);
    if (known || !this.#hasSpace(this.#travel.size)) return known;
    const from_ms = Math.min(Math.max(fromMs, hour_ms), timeMs);
    const span = {
      robot,
      hour_ms,
      recording,
      from_ms,
      until_ms: timeMs,
      distance_m: 0,
      moving_s: 0,
    };
    this.#travel.set(key, span);
    return span;
  }

  mayHaveEvents({ topic, encoding }: RoutedChannel): boolean {
    return encoding !== "cdr" && (topic.startsWith("/dc/measurement/") || this.#outputs.has(topic));
  }

  noteEvents(records: readonly RoutedRecord[]): void {
    forEachStretch(records, (channel, start, end) => {
      if (!this.mayHaveEvents(channel)) return;
      for (const record of records.slice(start, end)) {
        // Most samples are of other Measurements, and searching is cheaper than decoding.
        const bytes = bufferOf(record.payload);
        if (bytes.includes("mission_end") || bytes.includes("from_mode")) this.#noteEvent(record);
      }
    });
  }

  take(): Activity | undefined {
    if (this.#travel.size + this.#events.length === 0) return undefined;
    const activity = { travel: [...this.#travel.values()], events: this.#events };
    [this.#travel, this.#events] = [new Map(), []];
    this.round++;
    return activity;
  }

  #noteEvent(record: RoutedRecord): void {
    let sample: Record<string, unknown>;
    try {
      sample = sampleOf(new RecordView(record).data);
    } catch {
      // A Destination parks a Record that cannot be decoded, and says why.
      return;
    }
    const { event, mission_id, outcome, from_mode } = sample;
    const isMission = event === "mission_end" && OUTCOMES.includes(outcome);
    const isIntervention = event === "start" && from_mode === "autonomous";
    if (!(isMission || isIntervention) || !this.#hasSpace(this.#events.length)) return;
    const kind = isMission ? String(outcome) : INTERVENTION;
    const id = `${kind} ${isMission ? mission_id : ""} ${record.time}`;
    this.#events.push({ robot: record.channel.origin, id, time_ms: millisOf(record.time), kind });
  }

  #hasSpace(waiting: number): boolean {
    if (waiting >= WAITING_MAX)
      this.#faults.fault(
        "report",
        "the fleet store is unavailable for so long that the report will lack some activity",
      );
    return waiting < WAITING_MAX;
  }
}

/** Slower than this, in m/s and rad/s, a robot stands. Poses are noisier than a reported speed. */
const SPEED_MIN = 0.01;
const POSE_SPEED_MIN = 0.05;
const TURN_RATE_MIN = 0.05;

/** A step is a jump when it is this much longer than twice what the speed explains, in m. */
const JUMP_M = 0.25;

/** A longer pause is a gap, however slow the topic is. */
const GAP_S = 30;

/** Two odometry topics tell of the same way, so another is used only when the first stays away. */
const SWITCH_MS = 3000;

/** One robot's distance and moving time. It passes over gaps and jumps. */
export class Odometer {
  readonly #robot: string;
  readonly #log: ActivityLog;
  #track: object | undefined;
  #last: Reading | undefined;
  #hasTwist = false;
  #lastSeconds = Number.POSITIVE_INFINITY;
  #lastPace = 0;
  #span: Travel | undefined;
  #round = -1;

  constructor(robot: string, log: ActivityLog) {
    this.#robot = robot;
    this.#log = log;
  }

  read(reading: Reading, track: object, recording = ""): void {
    const { timeMs } = reading;
    if (track !== this.#track) {
      if (this.#last && Math.abs(timeMs - this.#last.timeMs) < SWITCH_MS) return;
      [this.#track, this.#last, this.#hasTwist] = [track, undefined, false];
    }
    const last = this.#last;
    this.#last = reading;
    this.#hasTwist ||= reading.speed > 0;
    const seconds = last?.frame === reading.frame ? (reading.stampMs - last.stampMs) / 1000 : 0;
    // What a simulator's recorder logs at time 0 belongs to no day.
    if (!last || !(seconds > 0) || timeMs === 0) return;
    const metres = Math.sqrt((reading.x - last.x) ** 2 + (reading.y - last.y) ** 2);
    const followsGap = seconds > GAP_S || isGap(1000 * seconds, 1000 * this.#lastSeconds);
    const speed = this.#hasTwist
      ? Math.max(reading.speed, last.speed)
      : this.#lastPace + ACCELERATION_MAX * seconds;
    const isJump = metres > 2 * speed * seconds + JUMP_M;
    this.#lastSeconds = seconds;
    this.#lastPace = metres / seconds;
    const span = this.#spanAt(last.timeMs, timeMs, recording);
    if (!span) return;
    span.until_ms = Math.max(span.until_ms, timeMs);
    if (followsGap || isJump) return;
    const isDriving = this.#hasTwist
      ? metres > 0 && speed > SPEED_MIN
      : metres / seconds > POSE_SPEED_MIN;
    if (isDriving) span.distance_m += metres;
    if (isDriving || (Math.abs(reading.turnRate) > TURN_RATE_MIN && reading.yaw !== last.yaw))
      span.moving_s += seconds;
  }

  #spanAt(fromMs: number, timeMs: number, recording: string): Travel | undefined {
    const span = this.#span;
    const isCurrent = span && this.#round === this.#log.round && span.recording === recording;
    if (isCurrent && timeMs >= span.hour_ms && timeMs < span.hour_ms + HOUR_MS) return span;
    this.#round = this.#log.round;
    this.#span = this.#log.spanOf(this.#robot, recording, fromMs, timeMs);
    return this.#span;
  }
}
