import type { Source, SourceBatch, SourceDefinition } from "../../plugins/api/source.js";
import { ODOMETRY_TYPES } from "../../record/reading.js";
import type { Channel, RawRecord } from "../../record/record.js";

/** Stores tell a robot's readings apart by their microsecond. */
const STEP_NS = 1000n;

/** A time that is further back than this is a clock's jump, and is kept. */
const BURST_NS = 10_000_000n;

/** Publishers choose their topics, so what is kept of each starts afresh at this many. */
const TOPICS_MAX = 20_000;

interface RobotTopic {
  readonly id: string;
  readonly odom_topic: string;
}

/** Gives each Record its robot as the origin. */
class Labeller {
  readonly #byTopic: ReadonlyMap<string, string>;
  readonly #listed: ReadonlySet<string>;
  readonly #channels = new WeakMap<Channel, Channel | null>();
  /** By topic, whose channel changes with its publisher. */
  readonly #lastNs = new Map<string, bigint>();

  constructor(robots: readonly RobotTopic[]) {
    this.#byTopic = new Map(robots.map(({ id, odom_topic }) => [odom_topic, id]));
    this.#listed = new Set(robots.map(({ id }) => id));
  }

  /** Undefined for a channel that is no robot's odometry. */
  robotOf({ topic, schema }: Channel): string | undefined {
    if (!ODOMETRY_TYPES.includes(schema?.name ?? "")) return undefined;
    const namespace = topic.split("/")[1] as string;
    return this.#byTopic.get(topic) ?? (this.#listed.has(namespace) ? undefined : namespace);
  }

  label(batch: SourceBatch): SourceBatch {
    const records: RawRecord[] = [];
    for (const record of batch.records as readonly RawRecord[]) {
      let known = this.#channels.get(record.channel);
      if (known === undefined) {
        const origin = this.robotOf(record.channel);
        known = origin ? { ...record.channel, origin } : null;
        this.#channels.set(record.channel, known);
      }
      if (!known) continue;
      // Messages that arrive together can have one time.
      const earliest = (this.#lastNs.get(known.topic) ?? -BURST_NS) + STEP_NS;
      const collides = record.time < earliest && earliest - record.time < BURST_NS;
      const time = collides ? earliest : record.time;
      if (this.#lastNs.size >= TOPICS_MAX) this.#lastNs.clear();
      this.#lastNs.set(known.topic, time);
      records.push({ ...record, channel: known, time });
    }
    const other = batch.records.length - records.length;
    const filtered = other > 0 ? { ...batch.filtered, not_odometry: other } : batch.filtered;
    return { ...batch, records, filtered };
  }
}

/** A Source of ROS topics, narrowed to the robots' odometry. A namespace names an unlisted robot. */
export function robotOdometry<Config>(
  inner: SourceDefinition<string, Config>,
  robots: readonly RobotTopic[],
): SourceDefinition<"robot_odometry", Config> & { readonly madeFrom: unknown } {
  return {
    madeFrom: [inner, robots.map(({ id, odom_topic }) => [id, odom_topic])],
    ...inner,
    kind: "robot_odometry",
    async create(config, context): Promise<Source> {
      const labeller = new Labeller(robots);
      const announce = (channel: Channel): void => {
        const origin = labeller.robotOf(channel);
        if (origin) context.announce({ ...channel, origin });
      };
      const source = await inner.create(config, { ...context, announce });
      async function* read(signal: AbortSignal): AsyncGenerator<SourceBatch> {
        for await (const batch of source.read(signal)) yield labeller.label(batch);
      }
      return new Proxy(source, {
        get(target, key): unknown {
          const member = key === "read" ? read : Reflect.get(target, key);
          return typeof member === "function" ? member.bind(target) : member;
        },
      });
    },
  };
}
