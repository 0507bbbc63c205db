import { fullTypeName } from "../../formats/msg/syntax.js";
import { typeHash } from "../../formats/msg/type-hash.js";
import { qosOfProfiles } from "../../formats/recordings/qos-profiles.js";
import type { RecordedChannel } from "../../formats/recordings/recording.js";
import { type Qos, USUAL_QOS } from "../../record/qos.js";
import { messageOf } from "../../support/errors.js";
import { checkName } from "./names.js";
import type { Publication, RosTransport } from "./transport.js";

/** One publisher replaces all the recorded publishers, and each had its own transforms. */
const STATIC_TRANSFORMS_DEPTH = 1000;

/** Latched when every recorded publisher was, as in `ros2 bag play`. Reliable suits every subscriber. */
export function latchingOf({ topic, qosProfiles }: RecordedChannel): Partial<Qos> {
  // Converted recordings have no profiles, and tf2 accepts only a latched /tf_static.
  if (topic.endsWith("/tf_static"))
    return { durability: "transient_local", depth: STATIC_TRANSFORMS_DEPTH };
  const { durability, depth } = qosOfProfiles(qosProfiles);
  return durability === "transient_local" ? { durability, depth } : {};
}

interface PlayerOptions {
  /** Waits for slow subscribers, instead of dropping their samples. */
  readonly blocking: boolean;
  /** Called once for each topic and cause. */
  onUnplayable(message: string): void;
}

/** The publishers of a recording's channels. The files of a split recording share them. */
export class Player {
  readonly #transport: RosTransport;
  readonly #options: PlayerOptions;
  readonly #byChannel = new WeakMap<RecordedChannel, Publication | undefined>();
  readonly #byTopicAndHash = new Map<string, Publication>();
  readonly #reported = new Set<string>();

  constructor(transport: RosTransport, options: PlayerOptions) {
    this.#transport = transport;
    this.#options = options;
  }

  get publishers(): number {
    return this.#byTopicAndHash.size;
  }

  /** Undefined for a channel that ROS cannot carry. */
  publisherFor(channel: RecordedChannel): Publication | undefined {
    if (this.#byChannel.has(channel)) return this.#byChannel.get(channel);
    let publisher: Publication | undefined;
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

  #advertise(channel: RecordedChannel): Publication {
    const { topic: name, encoding, schema } = channel;
    if (encoding === "ros1")
      throw new Error("some of its ROS 1 messages do not fit their definition");
    if (encoding !== "cdr" || !schema) throw new Error("its messages are not those of ROS 2");
    const typed = { name, type: fullTypeName(schema.name), typeHash: typeHash(schema) };
    checkName(name);
    if (!/^\w+\/\w+\/\w+$/.test(typed.type)) {
      throw new Error(`${JSON.stringify(typed.type)} is not the name of a ROS 2 type`);
    }
    const id = `${name} ${typed.typeHash}`;
    const history = this.#options.blocking ? "keep_all" : "keep_last";
    const qos: Qos = { ...USUAL_QOS, ...latchingOf(channel), history };
    const publisher = this.#byTopicAndHash.get(id) ?? this.#transport.advertise(typed, qos);
    this.#byTopicAndHash.set(id, publisher);
    return publisher;
  }
}
