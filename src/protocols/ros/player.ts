import { fullTypeName } from "../../formats/msg/syntax.js";
import { typeHash } from "../../formats/msg/type-hash.js";
import type { RecordedChannel } from "../../formats/recordings/recording.js";
import type { Clock } from "../../support/clock.js";
import { messageOf } from "../../support/errors.js";
import type { RosNode } from "./node.js";
import { RosPublisher } from "./publisher.js";
import type { Qos } from "./tokens.js";

/** One publisher replaces all the recorded publishers, and each had its own transforms. */
const STATIC_TRANSFORMS_DEPTH = 1000;

/** Latched when every recorded publisher was, as in `ros2 bag play`. */
export function latchingOf({ topic, qosProfiles = "" }: RecordedChannel): Partial<Qos> {
  const valuesOf = (key: string): string[] =>
    Array.from(
      qosProfiles.matchAll(new RegExp(`\\b${key}: *(\\w+)`, "g")),
      ([, value = ""]) => value,
    );
  const durabilities = valuesOf("durability");
  const durability = "transient_local";
  // Converted recordings have no profiles, and tf2 accepts only a latched /tf_static.
  if (topic.endsWith("/tf_static")) return { durability, depth: STATIC_TRANSFORMS_DEPTH };
  const latched = durabilities.filter((value) => value === "1" || value === durability);
  if (latched.length === 0 || latched.length < durabilities.length) return {};
  const depth = valuesOf("depth").reduce((sum, value) => sum + (Number(value) || 1), 0);
  return { durability, depth: depth || 1 };
}

interface PlayerOptions {
  readonly clock: Clock;
  /** Waits for slow subscribers, instead of letting the router drop their samples. */
  readonly blocking: boolean;
  /** Called once for each topic and cause. */
  onUnplayable(message: string): void;
}

/** The publishers of a recording's channels. The files of a split recording share them. */
export class Player {
  readonly #node: RosNode;
  readonly #options: PlayerOptions;
  readonly #byChannel = new WeakMap<RecordedChannel, RosPublisher | undefined>();
  readonly #byTopicAndHash = new Map<string, RosPublisher>();
  readonly #reported = new Set<string>();

  constructor(node: RosNode, options: PlayerOptions) {
    this.#node = node;
    this.#options = options;
  }

  get publishers(): number {
    return this.#byTopicAndHash.size;
  }

  /** Undefined for a channel that ROS cannot carry. */
  publisherFor(channel: RecordedChannel): RosPublisher | undefined {
    if (this.#byChannel.has(channel)) return this.#byChannel.get(channel);
    let publisher: RosPublisher | undefined;
    try {
      publisher = this.#advertise(channel);
    } catch (error) {
      const message = `${channel.topic} is not played: ${messageOf(error)}`;
      if (!this.#reported.has(message)) this.#options.onUnplayable(message);
      this.#reported.add(message);
    }
    this.#byChannel.set(channel, publisher);
    return publisher;
  }

  #advertise(channel: RecordedChannel): RosPublisher {
    const { topic, encoding, schema: recorded } = channel;
    if (encoding !== "cdr" || !recorded) throw new Error("its messages are not those of ROS 2");
    const schema = { ...recorded, name: fullTypeName(recorded.name), typeHash: typeHash(recorded) };
    const id = `${topic} ${schema.typeHash}`;
    const { clock, blocking } = this.#options;
    const qos: Partial<Qos> = {
      ...latchingOf(channel),
      history: blocking ? "keep_all" : "keep_last",
    };
    const publisher =
      this.#byTopicAndHash.get(id) ?? new RosPublisher(this.#node, { topic, schema, qos, clock });
    this.#byTopicAndHash.set(id, publisher);
    return publisher;
  }
}
