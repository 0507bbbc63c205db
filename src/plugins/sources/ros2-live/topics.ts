/** What the configuration and the `.msg` files say about a topic: its entry, limit and channel. */

import { type Definition, openDefinitions } from "../../../formats/msg/definitions.js";
import { codecFor } from "../../../formats/payload.js";
import { FLUSH_EVENT, flushEventDefinition } from "../../../protocols/ros/flush-event.js";
import { isHidden, type TypedName } from "../../../protocols/ros/keys.js";
import { STRING_STAMPED, stringStampedVersions } from "../../../protocols/ros/string-stamped.js";
import { type Channel, isGlob, matchesTopic, type Schema } from "../../../record/record.js";
import { schemaId } from "../../../record/schema-id.js";
import { BadRecordError, messageOf, OptionError } from "../../../support/errors.js";
import { RateLimit } from "../../../support/rate-limit.js";
import type { PluginContext } from "../../api/context.js";
import type { SourceContext } from "../../api/source.js";
import { type Ros2LiveConfig, storedTopic, type TopicEntry } from "./config.js";

const GID_ATTRIBUTE = "ros2.gid";

/** In the order of a Record's `attrValues`. */
const ATTR_NAMES: readonly string[] = [
  "ros2.seq",
  GID_ATTRIBUTE,
  "ros2.source_time",
  "ros2.late_join",
  "ros2.dropped",
];

export interface Resolution {
  readonly channel: Channel;
  /** Why the samples cannot be decoded safely, and what to do about it. */
  readonly fault: string | undefined;
}

function channelOf(topic: string, { name, type, typeHash }: TypedName, schema: Schema): Channel {
  const attrs = {
    topic: name,
    "ros2.type": type,
    "ros2.type_hash": typeHash,
    "mcap.schema_hash": schemaId(schema),
  };
  return { topic, encoding: "cdr", schema, attrs, attrNames: ATTR_NAMES };
}

/** Finds the definition that a publisher was built with. */
export class SchemaResolver {
  readonly #config: Ros2LiveConfig;
  readonly #context: SourceContext;
  readonly #dirs: readonly string[];
  /** By hash. A definition stays when its file changes, since nodes are updated one by one. */
  readonly #known = new Map<string, Definition>();
  readonly #configured = new Map<TopicEntry, Definition>();

  constructor(config: Ros2LiveConfig, context: SourceContext) {
    this.#config = config;
    this.#context = context;
    this.#dirs = config.msg_dirs.map((dir) => context.resolvePath(dir));
  }

  /** Assembles and compiles the types that the configuration names. */
  configure(): void {
    const definitions = openDefinitions(this.#dirs);
    for (const folder of definitions.missingDirs) {
      this.#context.log.warn({ folder }, `the folder ${folder} in msg_dirs does not exist`);
    }
    for (const [index, entry] of this.#config.topics.entries()) {
      if (entry.type === undefined) continue;
      try {
        const schema = this.#keep(definitions.schemaFor(entry.type));
        this.#configured.set(entry, schema);
      } catch (error) {
        if (!(error instanceof BadRecordError)) throw error;
        throw new OptionError(["topics", index, "type"], error.message);
      }
      const typed = this.configured(entry);
      if (typed) this.#context.announce(this.resolve(typed).channel);
    }
  }

  /** Undefined for a glob, and for a topic without a `type`. */
  configured(entry: TopicEntry): TypedName | undefined {
    const schema = isGlob(entry.name) ? undefined : this.#configured.get(entry);
    return schema && { name: entry.name, type: schema.name, typeHash: schema.typeHash };
  }

  /** Reads `msg_dirs` again when the hash is new, since the robot may have been updated. */
  resolve(typed: TypedName): Resolution {
    const topic = storedTopic(this.#config, typed.name);
    try {
      return { channel: channelOf(topic, typed, this.#definition(typed)), fault: undefined };
    } catch (error) {
      const { name, type, typeHash } = typed;
      const unknown = { name: type, encoding: "ros2msg", text: null, typeHash };
      const fault = `${name} is published as ${type} with the hash ${typeHash}, but ${messageOf(error)}`;
      return { channel: channelOf(topic, typed, unknown), fault };
    }
  }

  #definition({ type, typeHash }: TypedName): Definition {
    const known = this.#known.get(typeHash);
    if (known?.name === type) return known;
    const definitions = openDefinitions(this.#dirs);
    const ofDc = type === STRING_STAMPED ? stringStampedVersions() : [];
    if (type === FLUSH_EVENT) ofDc.push(flushEventDefinition());
    const match = [...definitions.candidatesFor(type), ...ofDc].find(
      (one) => one.typeHash === typeHash,
    );
    if (match) return this.#keep(match);
    const nearest = definitions.schemaFor(type);
    if (!this.#config.verify_hash) return this.#keep(nearest);
    throw new Error(
      `our definition has the hash ${nearest.typeHash}; add the folder with the publisher's ` +
        ".msg files to msg_dirs, or set verify_hash: false if the layout is the same",
    );
  }

  #keep(schema: Definition): Definition {
    codecFor({ encoding: "cdr", schema });
    this.#known.set(schema.typeHash, schema);
    return schema;
  }
}

/** Bounds the state that is kept per topic or key. A large robot has some hundreds of topics. */
export const TOPICS_MAX = 10_000;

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

/** Each block of the log repeats its channels, so publishers that take turns share one. */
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

/** While a type is unknown, `msg_dirs` is read again this often, so a fix needs no restart. */
const RETRY_MS = 5000;

/** A topic with one type and one type hash. */
export class TypedTopic {
  readonly typed: TypedName;
  readonly entry: TopicEntry;
  readonly rateLimit: RateLimit | undefined;
  /** Kept across connections, since a publisher's samples can come back before its tokens do. */
  latched = false;
  readonly #schemas: SchemaResolver;
  readonly #context: PluginContext;
  #resolution: Resolution | undefined;
  #retryAtMs = 0;

  constructor(
    typed: TypedName,
    entry: TopicEntry,
    rateLimit: RateLimit | undefined,
    schemas: SchemaResolver,
    context: PluginContext,
  ) {
    this.typed = typed;
    this.entry = entry;
    this.rateLimit = rateLimit;
    this.#schemas = schemas;
    this.#context = context;
  }

  resolution(): Resolution {
    const last = this.#resolution;
    const { clock, log } = this.#context;
    if (last && (!last.fault || clock.monotonicMs() < this.#retryAtMs)) return last;
    this.#retryAtMs = clock.monotonicMs() + RETRY_MS;
    const next = this.#schemas.resolve(this.typed);
    if (last && next.fault === last.fault) return last;
    const { name: topic, type } = this.typed;
    if (next.fault) log.error({ topic }, `${next.fault}. Until then its messages are parked`);
    else if (last) log.info({ topic }, `${topic} now has a definition with its hash`);
    else if (type !== (this.entry.type ?? type)) {
      log.warn({ topic }, `${topic} is published and stored as ${type}, not ${this.entry.type}`);
    }
    this.#resolution = next;
    return next;
  }
}

/** Why a key has no topic: the key does not name a ROS topic, or no entry takes the topic. */
type NoTopic = "not_ros" | "unwanted";

/** Decides once for each key what becomes of its samples. A key is the transport's own name. */
export class TypedTopics {
  readonly #entries: readonly TopicEntry[];
  readonly #schemas: SchemaResolver;
  readonly #context: PluginContext;
  readonly #byKey = new Map<string, TypedTopic | NoTopic>();
  readonly #limits = new Map<string, RateLimit>();

  constructor(entries: readonly TopicEntry[], schemas: SchemaResolver, context: PluginContext) {
    this.#entries = entries;
    this.#schemas = schemas;
    this.#context = context;
  }

  of(key: string, parse: (key: string) => TypedName | undefined): TypedTopic | NoTopic {
    let topic = this.#byKey.get(key);
    if (topic === undefined) {
      if (this.#byKey.size >= TOPICS_MAX) {
        this.#byKey.clear();
        this.#limits.clear();
      }
      topic = this.#create(parse(key));
      this.#byKey.set(key, topic);
    }
    return topic;
  }

  #create(typed: TypedName | undefined): TypedTopic | NoTopic {
    if (!typed) return "not_ros";
    const entry = entryFor(this.#entries, typed.name, typed.type);
    if (!entry) return "unwanted";
    if (entry.max_rate_hz !== undefined && !this.#limits.has(typed.name)) {
      this.#limits.set(typed.name, new RateLimit(entry.max_rate_hz));
    }
    return new TypedTopic(typed, entry, this.#limits.get(typed.name), this.#schemas, this.#context);
  }
}
