import { type Definition, openDefinitions } from "../../../formats/msg/definitions.js";
import { codecFor } from "../../../formats/payload.js";
import { FLUSH_EVENT, flushEventDefinition } from "../../../protocols/ros/flush-event.js";
import type { TypedName } from "../../../protocols/ros/keys.js";
import { STRING_STAMPED, stringStampedVersions } from "../../../protocols/ros/string-stamped.js";
import { type Channel, isGlob, type Schema } from "../../../record/record.js";
import { schemaId } from "../../../record/schema-id.js";
import { BadRecordError, messageOf, OptionError } from "../../../support/errors.js";
import type { SourceContext } from "../../api/source.js";
import { type Ros2LiveConfig, storedTopic, type TopicEntry } from "./config.js";

export const GID_ATTRIBUTE = "ros2.gid";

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
  /** Why its samples cannot be decoded safely, and what to do about it. */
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
export class Schemas {
  readonly #config: Ros2LiveConfig;
  readonly #context: SourceContext;
  readonly #dirs: readonly string[];
  /** By hash. One stays when its file changes, since nodes are updated one by one. */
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
