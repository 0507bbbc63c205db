import { parseDataKey, type TypedName } from "../../../protocols/ros/keys.js";
import type { PluginContext } from "../../api/context.js";
import type { TopicEntry } from "./config.js";
import type { Resolution, Schemas } from "./schemas.js";
import { entryFor, RateLimit, TOPICS_MAX } from "./selection.js";

/** While a type is unknown, `msg_dirs` is read again this often, so that mending it is enough. */
const RETRY_MS = 5000;

/** The samples of one key: a topic with one type and hash. */
export class Stream {
  readonly typed: TypedName;
  readonly entry: TopicEntry;
  readonly limit: RateLimit | undefined;
  /** Kept across sessions, since a publisher's samples can come back before its tokens do. */
  latched = false;
  readonly #schemas: Schemas;
  readonly #context: PluginContext;
  #resolution: Resolution | undefined;
  #retryAtMs = 0;

  constructor(
    typed: TypedName,
    entry: TopicEntry,
    limit: RateLimit | undefined,
    schemas: Schemas,
    context: PluginContext,
  ) {
    this.typed = typed;
    this.entry = entry;
    this.limit = limit;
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

/** Why a key has no stream: it is not rmw_zenoh's, or no entry takes its topic. */
type NoStream = "not_ros" | "unwanted";

/** Works out once for each key what becomes of its samples. */
export class Streams {
  readonly #entries: readonly TopicEntry[];
  readonly #schemas: Schemas;
  readonly #context: PluginContext;
  readonly #byKey = new Map<string, Stream | NoStream>();
  readonly #limits = new Map<string, RateLimit>();

  constructor(entries: readonly TopicEntry[], schemas: Schemas, context: PluginContext) {
    this.#entries = entries;
    this.#schemas = schemas;
    this.#context = context;
  }

  of(key: string): Stream | NoStream {
    let stream = this.#byKey.get(key);
    if (stream === undefined) {
      if (this.#byKey.size >= TOPICS_MAX) {
        this.#byKey.clear();
        this.#limits.clear();
      }
      stream = this.#create(key);
      this.#byKey.set(key, stream);
    }
    return stream;
  }

  #create(key: string): Stream | NoStream {
    const typed = parseDataKey(key);
    if (!typed) return "not_ros";
    const entry = entryFor(this.#entries, typed.name, typed.type);
    if (!entry) return "unwanted";
    if (entry.max_rate_hz !== undefined && !this.#limits.has(typed.name)) {
      this.#limits.set(typed.name, new RateLimit(entry.max_rate_hz));
    }
    return new Stream(typed, entry, this.#limits.get(typed.name), this.#schemas, this.#context);
  }
}
