/** What becomes of a topic's samples: the entry that takes it, its rate limit and its channel. */
import { fitTester } from "../../../formats/cdr/codec.js";
import type { Definition } from "../../../formats/msg/definitions.js";
import { codecFor } from "../../../formats/payload.js";
import { isHidden, NO_TYPE_HASH, type TypedName } from "../../../protocols/ros/names.js";
import {
  type RosSample,
  type Subscriber,
  TOPICS_MAX,
  type TopicSelector,
} from "../../../protocols/ros/transport.js";
import { QOS_ATTRIBUTE, type Qos, qosAttributeOf } from "../../../record/qos.js";
import { type Channel, isGlob, matchesTopic, type Schema } from "../../../record/record.js";
import { schemaId } from "../../../record/schema-id.js";
import { BadRecordError, messageOf, OptionError } from "../../../support/errors.js";
import { RateLimit } from "../../../support/rate-limit.js";
import type { SourceContext } from "../../api/source.js";
import { hasRegexes, type Ros2LiveConfig, storedTopic, type TopicEntry } from "./config.js";
import type { RosType, RosTypes } from "./types.js";

const GID_ATTRIBUTE = "ros2.gid";

/** In the order of a Record's `attrValues`. */
const ATTR_NAMES: readonly string[] = [
  "ros2.seq",
  GID_ATTRIBUTE,
  "ros2.source_time",
  "ros2.late_join",
  "ros2.dropped",
];

interface Resolution {
  readonly channel: Channel;
  /** Why the samples cannot be decoded safely, and what to do about it. */
  readonly fault: string | undefined;
}

function channelOf(
  topic: string,
  { name, type, typeHash }: TypedName,
  schema: Schema,
  qos?: string,
): Channel {
  const attrs = {
    topic: name,
    "ros2.type": type,
    "ros2.type_hash": typeHash,
    "mcap.schema_hash": schemaId(schema),
    ...(qos && { [QOS_ATTRIBUTE]: qos }),
  };
  return { topic, encoding: "cdr", schema, attrs, attrNames: ATTR_NAMES };
}

/** The one entry that governs a topic, so that overlapping entries store nothing twice. */
export function entryFor(
  entries: readonly TopicEntry[],
  topic: string,
  type?: string,
): TopicEntry | undefined {
  const takes = ({ name, exclude, ...regexes }: TopicEntry): boolean =>
    isGlob(name) &&
    (regexes.include_regex?.some((regex) => regex.test(topic)) ?? true) &&
    !regexes.exclude_regex?.some((regex) => regex.test(topic)) &&
    !regexes.exclude_type_regex?.some((regex) => type !== undefined && regex.test(type)) &&
    (isHidden(name) || !isHidden(topic)) &&
    matchesTopic(name, topic) &&
    !exclude.some((pattern) => matchesTopic(pattern, topic));
  return entries.find(({ name }) => name === topic) ?? entries.find(takes);
}

/** Undefined when the payload fits the definition. */
function misfitOf(schema: Definition, payload: Uint8Array): string | undefined {
  try {
    codecFor({ encoding: "cdr", schema }).decode(payload);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

/** Zeros after the last field may be the further fields of another candidate. */
function bestFit(candidates: readonly Definition[], payload: Uint8Array): Definition | undefined {
  const fitting = candidates.filter((one) => !misfitOf(one, payload));
  return fitting.find((one) => fitTester(one)(payload) === "exact") ?? fitting[0];
}

interface TopicDeps {
  readonly config: Ros2LiveConfig;
  readonly context: SourceContext;
  readonly types: RosTypes;
}

/** What some publishers' samples are read with. It has a definition or a fault. */
interface Choice {
  readonly definition?: Definition;
  readonly fault?: string;
  /** By the QoS attribute. */
  readonly resolutions: Map<string | undefined, Resolution>;
}

/** Past this many publishers of a topic, the one that came first has to choose again. */
const CHOICES_MAX = 1024;

/** A topic with one type and one type hash. */
export class TypedTopic {
  readonly entry: TopicEntry;
  readonly rateLimit: RateLimit | undefined;
  readonly #typed: TypedName;
  readonly #type: RosType;
  readonly #deps: TopicDeps;
  /** Without a hash, by the publisher's id. With one, all publishers share the entry "". */
  readonly #choices = new Map<string, Choice>();
  #lastChoice: Choice | undefined;
  #latest: { choice: Choice; qos: Qos | undefined; resolution: Resolution } | undefined;

  constructor(
    typed: TypedName,
    entry: TopicEntry,
    rateLimit: RateLimit | undefined,
    deps: TopicDeps,
  ) {
    this.entry = entry;
    this.rateLimit = rateLimit;
    this.#typed = typed;
    this.#type = deps.types.of(typed);
    this.#deps = deps;
  }

  /** Set while the topic's samples should wait for their definition. */
  get wait(): Promise<void> | undefined {
    return this.#type.wait;
  }

  resolution({
    qos,
    payload,
    stamp,
  }: Pick<RosSample<unknown>, "qos" | "payload" | "stamp">): Resolution {
    const publisher = this.#isHumble ? (stamp?.gid ?? "") : "";
    const known = this.#choices.get(publisher);
    const choice = known?.definition ? known : this.#choose(publisher, payload, known);
    if (this.#latest?.choice === choice && this.#latest.qos === qos) return this.#latest.resolution;
    const attribute = qos && qosAttributeOf(qos);
    const resolution = choice.resolutions.get(attribute) ?? this.#resolve(choice, attribute);
    choice.resolutions.set(attribute, resolution);
    this.#latest = { choice, qos, resolution };
    return resolution;
  }

  get #isHumble(): boolean {
    return this.#typed.typeHash === NO_TYPE_HASH;
  }

  #resolve({ definition, fault }: Choice, qos: string | undefined): Resolution {
    const { name, type, typeHash } = this.#typed;
    const unknown = {
      name: type,
      encoding: "ros2msg",
      text: null,
      ...(!this.#isHumble && { typeHash }),
    };
    const channel = channelOf(
      storedTopic(this.#deps.config, name),
      this.#typed,
      definition ?? unknown,
      qos,
    );
    return { channel, fault };
  }

  /** Without a hash, only the bytes can tell which version of the type a publisher has. */
  #choose(publisher: string, payload: Uint8Array, known: Choice | undefined): Choice {
    if (this.#isHumble && !known) this.#deps.types.refresh(this.#type);
    const { candidates } = this.#type;
    const definition = this.#isHumble ? bestFit(candidates, payload) : candidates[0];
    if (!definition && this.#isHumble) this.#type.lacksFit = true;
    if (!definition && known) return known;
    const last = this.#lastChoice;
    const isAsLast = last && last.definition?.typeHash === definition?.typeHash;
    const choice = isAsLast ? last : this.#newChoice(definition, payload);
    if (this.#choices.size >= CHOICES_MAX)
      this.#choices.delete(this.#choices.keys().next().value as string);
    this.#choices.set(publisher, choice);
    this.#lastChoice = choice;
    return choice;
  }

  /** Logs what the user should know of it. */
  #newChoice(definition: Definition | undefined, payload: Uint8Array): Choice {
    const { name: topic, type, typeHash } = this.#typed;
    const { log } = this.#deps.context;
    const { candidates } = this.#type;
    const published = `${topic} is published as ${type} with ${this.#isHumble ? "no type hash" : `the hash ${typeHash}`}`;
    if (!definition) {
      const [likeliest] = candidates;
      const remedy = "add the folder with the publisher's .msg files to msg_dirs";
      const misfit =
        likeliest &&
        `it fits no definition that we have (${misfitOf(likeliest, payload)}); ${remedy}`;
      const fault = `${published}, but ${misfit ?? this.#type.fault}`;
      log.error({ topic }, `${fault}. Until then its messages are parked`);
      return { fault, resolutions: new Map() };
    }
    if (this.#lastChoice?.fault) log.info({ topic }, `${topic} now has a definition`);
    else if (type !== (this.entry.type ?? type)) {
      log.warn({ topic }, `${topic} is published and stored as ${type}, not ${this.entry.type}`);
    } else if (this.#isHumble && (candidates.length > 1 || this.#lastChoice)) {
      log.info(
        { topic },
        `${published}, so it is read with the first definition that fits it, ${definition.typeHash}`,
      );
    }
    return { definition, resolutions: new Map() };
  }
}

/** The configuration's side of a subscription. It outlives the connections. */
export class TypedTopics implements Subscriber<TypedTopic> {
  readonly selectors: readonly TopicEntry[];
  readonly expected: TypedName[] = [];
  readonly #deps: TopicDeps;
  readonly #topics = new Map<string, TypedTopic>();
  readonly #limits = new Map<string, RateLimit>();

  constructor(deps: TopicDeps) {
    this.selectors = deps.config.topics;
    this.#deps = deps;
  }

  /** Assembles and compiles the types that the configuration names. */
  configure(): void {
    const { config, context, types } = this.#deps;
    for (const folder of types.missingDirs) {
      context.log.warn({ folder }, `the folder ${folder} in msg_dirs does not exist`);
    }
    for (const [index, { name, type }] of config.topics.entries()) {
      if (type === undefined) continue;
      let schema: Definition;
      try {
        schema = types.named(type);
      } catch (error) {
        if (!(error instanceof BadRecordError)) throw error;
        throw new OptionError(
          ["topics", index, "type"],
          `${error.message}, or leave out the type, so that the publisher's node is asked`,
        );
      }
      if (isGlob(name)) continue;
      const typed = { name, type: schema.name, typeHash: schema.typeHash };
      this.expected.push(typed);
      context.announce(channelOf(storedTopic(config, name), typed, schema));
    }
  }

  selectorFor(name: string, type?: string): TopicEntry | undefined {
    return entryFor(this.selectors, name, type);
  }

  hasExclusions(selector: TopicSelector): boolean {
    return (selector.exclude?.length ?? 0) > 0 || hasRegexes(selector);
  }

  topicOf(typed: TypedName): TypedTopic {
    const key = `${typed.name} ${typed.type} ${typed.typeHash}`;
    let topic = this.#topics.get(key);
    if (topic) return topic;
    if (this.#topics.size >= TOPICS_MAX) {
      this.#topics.clear();
      this.#limits.clear();
    }
    const entry = this.selectorFor(typed.name, typed.type) as TopicEntry;
    if (entry.max_rate_hz !== undefined && !this.#limits.has(typed.name)) {
      this.#limits.set(typed.name, new RateLimit(entry.max_rate_hz));
    }
    topic = new TypedTopic(typed, entry, this.#limits.get(typed.name), this.#deps);
    this.#topics.set(key, topic);
    return topic;
  }
}

/** Each channel has to be defined in the log, so publishers that take turns share one. */
const SAMPLES_IN_A_ROW = 100;

interface RecentPublishers {
  lastGid: string;
  inARow: number;
  usual?: { readonly gid: string; readonly channel: Channel };
}

/**
 * Most topics have one publisher. That publisher's id goes into the channel. In each Record, the
 * id would be a tenth of what the log writes for an Imu message.
 */
export class UsualPublishers {
  readonly #seen = new WeakMap<Channel, RecentPublishers>();

  /** A channel that also has this id, or undefined when the Record must carry the id. */
  channelFor(general: Channel, gid: string): Channel | undefined {
    let seen = this.#seen.get(general);
    if (!seen) {
      seen = { lastGid: gid, inARow: 0 };
      this.#seen.set(general, seen);
    }
    seen.inARow = gid === seen.lastGid ? seen.inARow + 1 : 1;
    seen.lastGid = gid;
    if (seen.usual?.gid === gid) return seen.usual.channel;
    if (seen.inARow < SAMPLES_IN_A_ROW) return undefined;
    const channel = { ...general, attrs: { ...general.attrs, [GID_ATTRIBUTE]: gid } };
    seen.usual = { gid, channel };
    return channel;
  }
}
