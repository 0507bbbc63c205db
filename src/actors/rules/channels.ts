import type { Config } from "../../config/model.js";
import type { RuleEngineSettings } from "../../config/rule-engine.js";
import type { Reading } from "../../record/reading.js";
import { matchesTopic } from "../../record/record.js";
import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";
import { messageOf } from "../../support/errors.js";
import type { Faults } from "./faults.js";
import { isOdometry, odometryReader, type ReadOdometry } from "./odometry.js";

/** What the Rules have of one channel. */
export interface ChannelUse {
  /** Whose it is, as far as the channel alone tells. */
  readonly robot: string;
  /** The first part of the topic, where that may turn out to be a robot's id. */
  readonly namespace: string | undefined;
  /** Whether a Rule or a Condition names the topic. */
  readonly isInput: boolean;
  /** Whether one names what follows the namespace. */
  readonly isInputBelow: boolean;
  read: ReadOdometry | undefined;
}

/** ros2_control publishes under its controller's name, which is the same on every robot. */
const ROBOT_ODOMETRY = /^\/(?![^/]*_(?:controller|cont)\/)[^/]+\/odom$/;

/** Decides, once for each channel, whose it is and what the Rules want of it. */
export class RuleChannels {
  readonly #uses = new WeakMap<RoutedChannel, ChannelUse>();
  readonly #settings: RuleEngineSettings;
  readonly #faults: Faults;
  readonly #listed: ReadonlySet<string>;
  readonly #inputs: readonly string[];
  /** The engine's own origin, unless that names a robot. */
  readonly #host: string | undefined;

  constructor(config: Config, settings: RuleEngineSettings, faults: Faults) {
    this.#settings = settings;
    this.#faults = faults;
    this.#listed = new Set(settings.robots.map(({ id }) => id));
    const rules = new Set([settings, ...settings.robots].flatMap((owner) => owner.rules));
    const inputs = [...rules]
      .flatMap((rule) => [rule, ...rule.conditions])
      .flatMap((listener) => listener.inputs.map(({ topic }) => topic));
    this.#inputs = [...new Set(inputs)];
    const isRobot =
      this.#listed.size === 0
        ? config.raw.input.origin !== undefined
        : this.#listed.has(config.origin);
    this.#host = isRobot ? undefined : config.origin;
  }

  get hasInputs(): boolean {
    return this.#inputs.length > 0;
  }

  useOf(channel: RoutedChannel): ChannelUse {
    let use = this.#uses.get(channel);
    if (!use) {
      use = this.#decide(channel);
      this.#uses.set(channel, use);
    }
    return use;
  }

  /** Whether a Rule, or a Condition that one asks, listens to the channel. */
  isListenedTo(channel: RoutedChannel): boolean {
    const { isInput, isInputBelow, namespace } = this.#decide(channel);
    return isInput || (isInputBelow && namespace !== undefined);
  }

  /** Each at the index of its Record. Undefined when there are none. */
  readingsOf(records: readonly RoutedRecord[]): (Reading | undefined)[] | undefined {
    let readings: (Reading | undefined)[] | undefined;
    for (let index = 0; index < records.length; index++) {
      const record = records[index] as RoutedRecord;
      try {
        const reading = this.useOf(record.channel).read?.(record);
        if (!reading) continue;
        readings ??= new Array(records.length);
        readings[index] = reading;
      } catch (error) {
        const { topic } = record.channel;
        this.#faults.fault("reading", `the Rules cannot read ${topic}: ${messageOf(error)}`);
      }
    }
    return readings;
  }

  #decide(channel: RoutedChannel): ChannelUse {
    const { topic, origin } = channel;
    const [, namespace, rest] = /^\/([^/]+)(\/.+)$/s.exec(topic) ?? [];
    const matching = this.#inputs.filter((pattern) => matchesTopic(pattern, topic));
    const isUnclaimed = origin === this.#host;
    const namesRobot =
      ROBOT_ODOMETRY.test(topic) || matching.some((pattern) => pattern.startsWith("/*/"));
    const isNamespaced =
      namespace !== undefined && (this.#listed.has(namespace) || (isUnclaimed && namesRobot));
    const robot = isNamespaced ? namespace : origin;
    const use: ChannelUse = {
      robot,
      namespace: isUnclaimed || namespace === robot ? namespace : undefined,
      isInput: matching.length > 0,
      isInputBelow: rest !== undefined && this.#inputs.some((one) => matchesTopic(one, rest)),
      read: undefined,
    };
    if (!this.mayHaveReadings(channel)) return use;
    // It is made when a Record asks, so that a type that cannot be decoded is that Record's fault.
    use.read = (record): Reading | undefined => {
      use.read = odometryReader(channel, robot);
      return use.read(record);
    };
    return use;
  }

  mayHaveReadings(channel: RoutedChannel): boolean {
    const { topic, encoding } = channel;
    const { odometry } = this.#settings;
    if (odometry && !odometry.some((pattern) => matchesTopic(pattern, topic))) return false;
    if (encoding !== "json" && encoding !== "msgpack") return isOdometry(channel);
    return odometry !== undefined || isOdometry(channel) || /odom/i.test(topic);
  }
}
