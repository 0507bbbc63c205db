import { z } from "zod";
import { RecordView } from "../../formats/record-view.js";
import { type DcRecord, isGlob } from "../../record/record.js";
import { BadRecordError } from "../../support/errors.js";
import { positiveDuration } from "../api/options.js";
import { defineRule, type Rule, type RuleAlert } from "../api/rule.js";
import { topicName } from "../measurements/options.js";
import { secondsText } from "./cadence.js";

const config = z.strictObject({
  topic: topicName
    .optional()
    .describe("A topic or a glob. By default, every sensor's topic that a Source has."),
  min_rate_hz: z
    .number()
    .positive()
    .optional()
    .describe("It opens below this rate. By default, below a share of the usual one."),
  share: z.number().gt(0).lt(1).default(0.5).describe("That share of the topic's usual rate."),
  after: positiveDuration
    .prefault("5s")
    .describe("The rate is measured over this long, or over five messages at the lowest rate."),
});

type Keys = z.output<typeof config>;

/** Commands, plans and joysticks stop in ordinary work. Sensors do not. */
const SENSOR_TYPE = /^sensor_msgs\/(?!.*Joy)/;
const SENSOR_NAME =
  /(^|[/_])(scan|lidar|laser|imu|image|camera|points|fix|gps|sonar|sensors?)($|[/_\d])/i;

const MESSAGES_MIN = 5;

/** The usual rate is first taken from this many messages, and then follows over this long. */
const LEARNED_MESSAGES = 10;
const FOLLOW_MS = 600_000;

/** The counts that a window keeps, however long it is. */
const MARKS = 20;

const TOPICS_MAX = 256;
const PASSED_OVER_MAX = 1024;

function isSensor(record: DcRecord): boolean {
  const type =
    record instanceof RecordView ? RecordView.rawOf(record).channel.schema?.name : undefined;
  if (record.topic.startsWith("/dc/") || /cmd|command/.test(record.topic)) return false;
  return SENSOR_TYPE.test(type ?? "") || SENSOR_NAME.test(record.topic);
}

const hertz = (rate: number): string => `${Number(rate.toPrecision(2))} Hz`;

class TopicMeter {
  readonly #topic: string;
  readonly #keys: Keys;
  #count = 0;
  #firstMs = Number.NaN;
  #lastMs = Number.NaN;
  #usualHz: number | undefined;
  /** The count at earlier times, the oldest first. */
  #marks: { timeMs: number; count: number }[] = [];

  constructor(topic: string, keys: Keys) {
    this.#topic = topic;
    this.#keys = keys;
  }

  note(timeMs: number): void {
    // A rate is learned from one unbroken run of messages.
    const isBroken = !(timeMs >= this.#firstMs) || timeMs - this.#lastMs > 60_000;
    if (this.#usualHz === undefined && this.#keys.min_rate_hz === undefined && isBroken) {
      [this.#count, this.#firstMs, this.#marks] = [0, timeMs, []];
    }
    this.#count++;
    this.#lastMs = timeMs;
    const spanMs = timeMs - this.#firstMs;
    if (this.#count < LEARNED_MESSAGES || !(spanMs >= Math.min(this.#keys.after, 2000))) return;
    this.#usualHz ??= ((this.#count - 1) * 1000) / spanMs;
  }

  judge(nowMs: number, alert: RuleAlert): void {
    const { min_rate_hz, share, after } = this.#keys;
    const lowestHz = min_rate_hz ?? (this.#usualHz ?? 0) * share;
    if (lowestHz === 0) return;
    const windowMs = Math.max(after, (MESSAGES_MIN * 1000) / lowestHz);
    const sinceMarkMs = nowMs - (this.#marks.at(-1)?.timeMs ?? Number.NEGATIVE_INFINITY);
    // The robot's clock has jumped, or the timer was paused.
    if (Math.abs(sinceMarkMs) > windowMs) this.#marks = [];
    else if (sinceMarkMs < windowMs / MARKS) return;
    this.#marks.push({ timeMs: nowMs, count: this.#count });
    while (nowMs - (this.#marks[1]?.timeMs ?? nowMs) >= windowMs) this.#marks.shift();
    const [first] = this.#marks;
    if (!first || nowMs - first.timeMs < windowMs) return;
    const spanS = (nowMs - first.timeMs) / 1000;
    const count = this.#count - first.count;
    // A window can just miss a message at either end.
    if ((count + 1) / spanS >= lowestHz) {
      if (count / spanS >= lowestHz) alert.resolve();
      if (this.#usualHz === undefined || alert.isOpen) return;
      this.#usualHz += (count / spanS - this.#usualHz) * Math.min(1, windowMs / MARKS / FOLLOW_MS);
      return;
    }
    const expected = min_rate_hz
      ? `at least ${hertz(min_rate_hz)}`
      : `its usual ${hertz(this.#usualHz ?? 0)}`;
    const isStopped = !(nowMs - this.#lastMs < (2 * 1000) / lowestHz);
    const state = isStopped
      ? "has stopped"
      : `has slowed to ${hertz(count / spanS)} over ${secondsText(windowMs)}`;
    alert.open(`${this.#topic} ${state}, against ${expected}`);
  }
}

export const topicRate = defineRule({
  kind: "topic_rate",
  description: "Opens when a topic stops or slows, against its own usual rate or a given one.",
  config,
  inputs: ({ topic = "/**" }) => [{ topic }],
  settleMs: ({ after }) => 3 * after,
  create(keys): Rule {
    const only = keys.topic !== undefined && !isGlob(keys.topic) ? keys.topic : undefined;
    const meters = new Map<string, TopicMeter>(only ? [[only, new TopicMeter(only, keys)]] : []);
    /** Saves testing each Record of a topic that is no sensor's. */
    const passedOver = new Set<string>();
    const addMeter = (record: DcRecord): TopicMeter | undefined => {
      const { topic } = record;
      if (passedOver.has(topic)) return undefined;
      if (keys.topic === undefined && !isSensor(record)) {
        if (passedOver.size < PASSED_OVER_MAX) passedOver.add(topic);
        return undefined;
      }
      if (meters.size >= TOPICS_MAX) {
        throw new BadRecordError(`it watches at most ${TOPICS_MAX} topics of a robot`);
      }
      return meters.set(topic, new TopicMeter(topic, keys)).get(topic);
    };
    return {
      receive(record) {
        (meters.get(only ?? record.topic) ?? addMeter(record))?.note(Number(record.time) / 1e6);
      },
      tick(nowMs, alert) {
        for (const [topic, meter] of meters) meter.judge(nowMs, only ? alert : alert.part(topic));
      },
    };
  },
});
