/** A fleet file becomes a configuration of the pipeline's form, which is all that runs. */

import { refuse } from "../../config/faults.js";
import { isMapping } from "../../config/mapping.js";
import type { Translated } from "../../config/origins.js";
import { DEFAULT_RULES } from "../../config/rule-engine.js";
import type { SourceDefinition } from "../../plugins/api/source.js";
import { READINGS_TOPIC } from "../sources/names.js";
import { ConfigBuilder } from "./config-builder.js";
import type { Fleet } from "./load.js";
import { questdbServerOf } from "./questdb.js";
import { ROLES, type Role } from "./roles.js";
import { addConsumers, addProducer, clusterOf } from "./sources.js";
import { ALERT_KEYS, alertsTable, allOf, readingsTable } from "./tables.js";

const STUCK = "stuck_robot";

/** A longer wait after a broker's outage would let the robots look silent. */
const RETRY = { max_backoff: "2s" };

/** A Source that takes the place of the ROS graph, in a fleet without Kafka. */
interface StandIn {
  readonly id: string;
  readonly definition: SourceDefinition;
  readonly payload: "reading" | "odometry";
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
  const payload = kafka ? "reading" : (standIn?.payload ?? "odometry");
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
  if (!detector) return;
  builder.value.rules ??= DEFAULT_RULES.filter(({ id }) => id !== STUCK);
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
