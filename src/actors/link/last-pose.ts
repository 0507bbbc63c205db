import type { HealthPose } from "../../record/health.js";
import { ODOMETRY_TYPES } from "../../record/reading.js";
import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";
import type { Clock } from "../../support/clock.js";

/** Two odometry topics never agree, so another is used only when the first is silent this long. */
const SWITCH_MS = 10_000;

/** Keeps the engine's own last odometry Record for its health. It is decoded only when asked for. */
export class LastPose {
  readonly #origin: string;
  readonly #clock: Clock;
  readonly #verdicts = new WeakMap<RoutedChannel, boolean>();
  #record: RoutedRecord | undefined;
  #seenMs = Number.NEGATIVE_INFINITY;

  constructor(origin: string, clock: Clock) {
    this.#origin = origin;
    this.#clock = clock;
  }

  see(records: readonly RoutedRecord[]): void {
    const nowMs = this.#clock.monotonicMs();
    const topic = nowMs - this.#seenMs < SWITCH_MS ? this.#record?.channel.topic : undefined;
    let passed: RoutedChannel | undefined;
    const last = records.findLast(({ channel }) => {
      if (channel === passed) return false;
      passed = channel;
      return channel.topic === (topic ?? channel.topic) && this.#isOdometry(channel);
    });
    if (last) [this.#record, this.#seenMs] = [last, nowMs];
  }

  /** Undefined without odometry, and where the last cannot be read. */
  async read(): Promise<{ topic: string; pose: HealthPose } | undefined> {
    const record = this.#record;
    if (!record) return undefined;
    const { odometryReader } = await import("../rules/channels.js");
    const age_s = Math.round((this.#clock.monotonicMs() - this.#seenMs) / 1000);
    try {
      const reading = odometryReader(record.channel, this.#origin)(record);
      if (!reading) return undefined;
      const rounded = (value: number): number => Math.round(value * 1000) / 1000;
      const [x, y, yaw, speed] = [reading.x, reading.y, reading.yaw, reading.speed].map(rounded);
      // The server refuses a number that is not finite, and would take the robot for offline.
      if (![x, y, yaw, speed].every(Number.isFinite)) return undefined;
      return { topic: record.channel.topic, pose: { x, y, yaw, speed, age_s } as HealthPose };
    } catch {
      return undefined;
    }
  }

  #isOdometry(channel: RoutedChannel): boolean {
    let verdict = this.#verdicts.get(channel);
    if (verdict === undefined) {
      const { origin, schema, encoding, topic } = channel;
      const isUntyped = (encoding === "json" || encoding === "msgpack") && /odom/i.test(topic);
      verdict =
        origin === this.#origin && (isUntyped || ODOMETRY_TYPES.includes(schema?.name ?? ""));
      this.#verdicts.set(channel, verdict);
    }
    return verdict;
  }
}
