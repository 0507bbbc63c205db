/** A fleet file becomes a configuration of the pipeline's form, which is all that runs. */

import { type Fault, refuse } from "../../config/faults.js";
import { isMapping } from "../../config/mapping.js";
import type { KeyPath, Provenance } from "../../config/model.js";
import { Origins, type Translated } from "../../config/origins.js";
import type { Plugin } from "../../config/plugins.js";
import { DEFAULT_RULES } from "../../config/rule-engine.js";
import { addressText } from "../../plugins/api/endpoint.js";
import type { SourceDefinition } from "../../plugins/api/source.js";
import { builtInSources } from "../../plugins/built-in.js";
import type { DatasetInput } from "../../plugins/datasets/config.js";
import { ALERTS_TOPIC } from "../../record/alert.js";
import { matchesTopic } from "../../record/record.js";
import { ODOMETRY_TYPE, READINGS_TOPIC } from "../sources/names.js";
import { robotOdometry } from "../sources/robot-odometry.js";
import { questdbServerOf } from "./questdb.js";
import { ROLES, type Role } from "./roles.js";
import type { Fleet } from "./schema.js";

type List = "sources" | "datasets" | "destinations" | "rules" | "plugins";

/** A fleet file's own pipeline sections, and what is added to them, with the keys it came from. */
class ConfigBuilder {
  readonly value: Record<string, unknown>;
  /** At the keys of the fleet file. */
  readonly faults: Fault[] = [];
  readonly #file: Provenance;
  readonly #origins = new Origins();

  constructor({ pipeline, written }: Fleet) {
    this.value = { ...pipeline };
    this.#file = written.provenance;
  }

  /** What the file has there, if that is a list. Anything else is left for the schema to refuse. */
  listed(list: List): readonly unknown[] | undefined {
    const given = this.value[list] ?? [];
    if (typeof given === "string" && list === "plugins") return [given];
    return Array.isArray(given) ? given : undefined;
  }

  /** After the file's own, which so keep their places. Returns the entry's path. */
  add(list: List, entry: unknown, from: KeyPath): KeyPath {
    const entries = this.listed(list);
    const { id } = entry as { id?: string };
    const twin =
      id === undefined ? -1 : (entries ?? []).findIndex((own) => isMapping(own) && own.id === id);
    if (twin >= 0 && !this.#origins.has([list, twin])) {
      const message =
        list === "rules"
          ? `${from[0]} defines ${id} too: remove one of them`
          : `the fleet has a "${id}" of its own: choose another id`;
      this.faults.push({ path: [list, twin, "id"], message });
    }
    const path = [list, entries?.length ?? -1];
    if (entries) this.value[list] = [...entries, entry];
    this.trace(path, from);
    return path;
  }

  addSource(id: string, plugin: Plugin, config: unknown, from: KeyPath): KeyPath {
    this.add("plugins", plugin, from);
    return this.add("sources", { id, kind: plugin.kind, config }, from);
  }

  trace(path: KeyPath, from: KeyPath): void {
    this.#origins.set(path, from);
  }

  /** Throws a `ConfigError` if there are faults. */
  finish(): Translated {
    refuse(this.#file, this.faults);
    const { baseDir, locate, textAt } = this.#file;
    const givenPath = (path: KeyPath): KeyPath => this.#origins.of(path) ?? path;
    return {
      value: this.value,
      provenance: {
        baseDir,
        givenPath,
        locate: (path) => locate(givenPath(path)),
        textAt: (path) => textAt?.(givenPath(path)),
      },
    };
  }
}

// The Datasets of a fleet. Their fields' ids are part of the stored format.

type Field = DatasetInput["fields"][number];

const ROBOT_ID: Field = { id: 1000, name: "robot_id", type: "str", from_origin: true };

/** Each column, with its path in a reading and in Odometry. */
const COLUMNS = [
  ["pos_x", "position.x", "pose.pose.position.x"],
  ["pos_y", "position.y", "pose.pose.position.y"],
  ["pos_z", "position.z", "pose.pose.position.z"],
  ["vel_x", "linear_velocity.x", "twist.twist.linear.x"],
  ["vel_y", "linear_velocity.y", "twist.twist.linear.y"],
  ["ang_vel_z", "angular_velocity_z", "twist.twist.angular.z"],
] as const;

export function readingsTable(
  id: string,
  match: DatasetInput["match"],
  payload: "reading" | "odometry",
): DatasetInput {
  const numbers = COLUMNS.map(([name, inReading, inOdometry], index): Field => {
    const from = `/${payload === "reading" ? inReading : inOdometry}`;
    return { id: 1001 + index, name, from, type: "f64", default: 0 };
  });
  return { id, match, fields: [ROBOT_ID, ...numbers] };
}

const ALERT_KEYS: readonly string[] = ["robot_id", "alert_type", "event"];

export function alertsTable(id: string): DatasetInput {
  const texts = [...ALERT_KEYS, "severity"].map((name) => ({ name, type: "str" }));
  const numbers = ["pos_x", "pos_y"].map((name) => ({ name, type: "f64" }));
  const fields = [...texts, ...numbers].map((field, index) => ({ ...field, id: 1000 + index }));
  return { id, match: { topic: ALERTS_TOPIC }, fields };
}

/** Only routes: a topic among the inputs would also take what the file's own Sources have on it. */
function allOf(id: string, source: string): DatasetInput {
  return { id, match: { source, topic: "/**" }, fields: [ROBOT_ID] };
}

// The Sources of a fleet's roles.

const ANY_ROBOT = "/*/odom";

export type KafkaKeys = NonNullable<Fleet["kafka"]>;

/** The keys that say how to reach the cluster, in a form that can be checked again. */
function clusterOf({ bootstrap, client_id, tls, sasl, timeout }: KafkaKeys): object {
  return { brokers: bootstrap.map(addressText), client_id, tls, sasl, timeout: `${timeout}ms` };
}

async function addProducer(builder: ConfigBuilder, fleet: Fleet): Promise<void> {
  const { robots, producer, pipeline } = fleet;
  const { recordings, pace } = producer;
  const others = robots
    .map((robot) => robot.odom_topic)
    .filter((one) => !matchesTopic(ANY_ROBOT, one));
  const topics = [ANY_ROBOT, ...others];
  const msg_dirs = isMapping(pipeline.ros) ? pipeline.ros.msg_dirs : undefined;
  const config = recordings
    ? { paths: recordings, topics, pace, msg_dirs }
    : { topics: topics.map((name) => ({ name, type: ODOMETRY_TYPE })), msg_dirs };
  const inner = (await builtInSources[recordings ? "mcap" : "ros2_live"]()) as SourceDefinition;
  const path = builder.addSource("producer", robotOdometry(inner, robots), config, ["producer"]);
  builder.trace([...path, "config", "paths"], ["producer", "recordings"]);
  builder.trace([...path, "config", "msg_dirs"], ["ros", "msg_dirs"]);
  for (const [index, topic] of others.entries()) {
    const robot = robots.findIndex(({ odom_topic }) => odom_topic === topic);
    builder.trace([...path, "config", "topics", index + 1], ["robots", robot, "odom_topic"]);
  }
}

/** A Condition, or a Rule with a topic, may listen to the readings, and needs them as Records. */
function mayListen(builder: ConfigBuilder): boolean {
  const hasTopic = (rule: unknown): boolean =>
    isMapping(rule) &&
    (rule.kind === "topic_rate" || (isMapping(rule.config) && "topic" in rule.config));
  return builder.value.conditions !== undefined || (builder.listed("rules") ?? []).some(hasTopic);
}

async function addConsumers(
  builder: ConfigBuilder,
  kafka: KafkaKeys,
  roles: ReadonlySet<Role>,
): Promise<void> {
  const { kafkaReadings } = await import("../sources/kafka-readings.js");
  const { odom_topic: topic, dlq_topic, start, partitions, session_timeout } = kafka;
  const shared = {
    ...clusterOf(kafka),
    topic,
    start,
    partitions,
    commit: "delivered",
    session_timeout: `${session_timeout}ms`,
  };
  const add = (id: Role, config: object): unknown =>
    builder.addSource(id, kafkaReadings, { ...shared, ...config }, ["kafka"]);
  const stores = roles.has("storage");
  if (stores) {
    add("storage", {
      group: kafka.storage_group,
      dead_letter_topic: dlq_topic,
      keeps_records: true,
    });
  }
  if (!roles.has("detection")) return;
  add("detection", {
    group: kafka.detection_group,
    ...(!stores && { dead_letter_topic: dlq_topic, defers_to: kafka.storage_group }),
    keeps_records: !stores && mayListen(builder),
  });
}

const STUCK = "stuck_robot";

/** A longer wait after a broker's outage would let the robots look silent. */
const RETRY = { max_backoff: "2s" };

/** A Source of readings that takes the place of the ROS graph, in a fleet without Kafka. */
interface StandIn {
  readonly id: string;
  readonly definition: SourceDefinition;
}

export interface FleetOptions {
  /** By default, all. */
  readonly roles?: readonly Role[];
  readonly standIn?: StandIn;
}

/** The Sources whose readings are stored, and those whose readings are judged. */
interface Feeds {
  readonly stored: readonly string[];
  readonly judged: readonly string[];
}

/** In every role, since the file's own Destinations may name them. Returns their ids. */
function addTables(
  builder: ConfigBuilder,
  fleet: Fleet,
  { stored }: Feeds,
  standIn?: StandIn,
): [string, string] {
  const { questdb, kafka } = fleet;
  const { odom_table = "robot_odom", alerts_table = "robot_alerts" } = questdb ?? {};
  const payload = kafka || standIn ? "reading" : "odometry";
  const match = { source: stored[0], topic: kafka ? READINGS_TOPIC : "/**" };
  const tables = {
    odom_table: readingsTable(odom_table, match, payload),
    alerts_table: alertsTable(alerts_table),
  };
  for (const [key, table] of Object.entries(tables)) {
    const path = builder.add("datasets", table, questdb ? ["questdb", key] : ["datasets"]);
    if (questdb) builder.trace([...path, "id"], ["questdb", key]);
  }
  return [odom_table, alerts_table];
}

function addStore(
  builder: ConfigBuilder,
  { questdb }: Fleet,
  { stored }: Feeds,
  [odom_table, alerts_table]: [string, string],
): void {
  const inputs = stored.length > 0 ? [odom_table, alerts_table] : [alerts_table];
  if (!questdb)
    return void builder.add("destinations", { id: "sqlite", kind: "sqlite", inputs }, []);
  const keys = inputs.map((id) => [id, id === odom_table ? ["robot_id"] : ALERT_KEYS]);
  const config = {
    ...questdbServerOf(questdb),
    keys: Object.fromEntries(keys),
    time_key: "timestamp",
  };
  const entry = { id: "questdb", kind: "questdb", inputs, config };
  builder.trace(
    [...builder.add("destinations", entry, ["questdb"]), "config", "url"],
    ["questdb", "host"],
  );
}

function addBus(
  builder: ConfigBuilder,
  { producer }: Fleet,
  kafka: NonNullable<Fleet["kafka"]>,
): void {
  const { odom_topic: topic, partitions } = kafka;
  const config = {
    ...clusterOf(kafka),
    topic,
    partitions,
    value: "reading",
    stamp: producer.stamp,
  };
  builder.add("datasets", allOf("produced", "producer"), ["datasets"]);
  builder.add("destinations", { id: "kafka", kind: "kafka", inputs: ["produced"], config }, [
    "kafka",
  ]);
}

function addRules(builder: ConfigBuilder, { detector }: Fleet): void {
  builder.value.rules ??= DEFAULT_RULES.filter(({ id }) => !detector || id !== STUCK);
  // A fleet's robots are meant to drive all the time, and only their odometry is read.
  const withStandstill = (rule: unknown): unknown =>
    isMapping(rule) && rule.kind === "stuck_robot" && isMapping(rule.config ?? {})
      ? { ...rule, config: { when: "always", ...(rule.config as object) } }
      : rule;
  builder.value.rules = builder.listed("rules")?.map(withStandstill) ?? builder.value.rules;
  if (!detector) return;
  builder.add("rules", { id: STUCK, kind: "stuck_variance", config: detector }, ["detector"]);
}

function addWatch(builder: ConfigBuilder, fleet: Fleet, { stored, judged }: Feeds): void {
  const { postgres, pipeline } = fleet;
  const judges = judged.length > 0;
  if (judges) addRules(builder, fleet);
  else builder.value.rules = [];
  if (pipeline.fleet !== undefined) {
    const message = "a fleet file has robots and postgres in place of this section";
    builder.faults.push({ path: ["fleet"], message });
  }
  builder.value.fleet = {
    robots: fleet.robots.map(({ id, model, color, rules }) => {
      return { id, model, color, rules: judges ? rules : undefined };
    }),
    store: postgres && { kind: "postgres", config: postgres },
    rule_sources: judged,
    heartbeat_sources: stored,
  };
  builder.trace(["fleet", "robots"], ["robots"]);
  builder.trace(["fleet", "store"], ["postgres"]);
}

/** Without the key `destinations` a file's own Datasets go to SQLite, as they do in a pipeline. */
function keepOwnDatasets(builder: ConfigBuilder): void {
  const inputs =
    builder.listed("datasets")?.map((dataset) => isMapping(dataset) && dataset.id) ?? [];
  if (builder.value.destinations !== undefined || inputs.length === 0) return;
  if (!inputs.every((id) => typeof id === "string")) return;
  builder.add("destinations", { id: "local", kind: "sqlite", inputs }, ["datasets"]);
}

/** Throws a `ConfigError` for what only a fleet file can get wrong. `parseConfig` finds the rest. */
export async function translateFleet(
  fleet: Fleet,
  options: FleetOptions = {},
): Promise<Translated> {
  const { kafka, written } = fleet;
  const { standIn } = options;
  const roles = new Set(options.roles ?? ROLES);
  const builder = new ConfigBuilder(fleet);
  if (!kafka && roles.size < ROLES.length) {
    const message = "--role needs Kafka between the roles: add kafka, or set KAFKA_BOOTSTRAP";
    refuse(written.provenance, [{ path: [], message }]);
  }
  keepOwnDatasets(builder);
  if (standIn) builder.addSource(standIn.id, standIn.definition, undefined, []);
  else if (roles.has("producer")) await addProducer(builder, fleet);
  const feed = (role: Role): string[] => {
    if (kafka) return roles.has(role) ? [role] : [];
    return [standIn?.id ?? "producer"];
  };
  const feeds = { stored: feed("storage"), judged: feed("detection") };
  if (kafka) {
    if (roles.has("producer")) addBus(builder, fleet, kafka);
    await addConsumers(builder, kafka, roles);
    const { shipper = {} } = builder.value;
    if (isMapping(shipper)) builder.value.shipper = { retry: RETRY, ...shipper };
  }
  const tables = addTables(builder, fleet, feeds, standIn);
  if (roles.has("storage") || roles.has("detection")) {
    addStore(builder, fleet, feeds, tables);
    addWatch(builder, fleet, feeds);
  } else {
    builder.value.rules = undefined;
  }
  return builder.finish();
}
