/** A fleet file becomes a configuration of the pipeline's form, which is all that runs. */

import { refuse } from "../../config/faults.js";
import { isMapping } from "../../config/mapping.js";
import type { Translated } from "../../config/origins.js";
import { DEFAULT_RULES } from "../../config/rule-engine.js";
import type { SourceDefinition } from "../../plugins/api/source.js";
import { READINGS_TOPIC } from "../sources/names.js";
import { Draft } from "./config-builder.js";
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
  draft: Draft,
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
    const path = draft.add("datasets", table, questdb ? ["questdb", key] : ["datasets"]);
    if (questdb) draft.trace([...path, "id"], ["questdb", key]);
  }
  return [odom_table, alerts_table];
}

function addStore(
  draft: Draft,
  { questdb }: Fleet,
  { stored }: Feeds,
  [odom_table, alerts_table]: [string, string],
): void {
  const inputs = stored.length > 0 ? [odom_table, alerts_table] : [alerts_table];
  if (!questdb) return void draft.add("destinations", { id: "sqlite", kind: "sqlite", inputs }, []);
  const keys = inputs.map((id) => [id, id === odom_table ? ["robot_id"] : ALERT_KEYS]);
  const config = {
    ...questdbServerOf(questdb),
    keys: Object.fromEntries(keys),
    time_key: "timestamp",
  };
  const entry = { id: "questdb", kind: "questdb", inputs, config };
  draft.trace(
    [...draft.add("destinations", entry, ["questdb"]), "config", "url"],
    ["questdb", "host"],
  );
}

function addBus(draft: Draft, { producer }: Fleet, kafka: NonNullable<Fleet["kafka"]>): void {
  const { odom_topic: topic, partitions } = kafka;
  const config = {
    ...clusterOf(kafka),
    topic,
    partitions,
    value: "reading",
    stamp: producer.stamp,
  };
  draft.add("datasets", allOf("produced", "producer"), ["datasets"]);
  draft.add("destinations", { id: "kafka", kind: "kafka", inputs: ["produced"], config }, [
    "kafka",
  ]);
}

function addRules(draft: Draft, { detector }: Fleet): void {
  if (!detector) return;
  draft.value.rules ??= DEFAULT_RULES.filter(({ id }) => id !== STUCK);
  draft.add("rules", { id: STUCK, kind: "stuck_variance", config: detector }, ["detector"]);
}

function addWatch(draft: Draft, fleet: Fleet, { stored, judged }: Feeds): void {
  const { postgres, pipeline } = fleet;
  const judges = judged.length > 0;
  if (judges) addRules(draft, fleet);
  else draft.value.rules = [];
  if (pipeline.fleet !== undefined) {
    const message = "a fleet file has robots and postgres in place of this section";
    draft.faults.push({ path: ["fleet"], message });
  }
  draft.value.fleet = {
    robots: fleet.robots.map(({ id, model, color, rules }) => {
      return { id, model, color, rules: judges ? rules : undefined };
    }),
    store: postgres && { kind: "postgres", config: postgres },
    rule_sources: judged,
    heartbeat_sources: stored,
  };
  draft.trace(["fleet", "robots"], ["robots"]);
  draft.trace(["fleet", "store"], ["postgres"]);
}

/** Without the key `destinations` a file's own Datasets go to SQLite, as they do in a pipeline. */
function keepOwnDatasets(draft: Draft): void {
  const inputs = draft.listed("datasets")?.map((dataset) => isMapping(dataset) && dataset.id) ?? [];
  if (draft.value.destinations !== undefined || inputs.length === 0) return;
  if (!inputs.every((id) => typeof id === "string")) return;
  draft.add("destinations", { id: "local", kind: "sqlite", inputs }, ["datasets"]);
}

/** Throws a `ConfigError` for what only a fleet file can get wrong. `parseConfig` finds the rest. */
export async function translateFleet(
  fleet: Fleet,
  options: FleetOptions = {},
): Promise<Translated> {
  const { kafka, written } = fleet;
  const { standIn } = options;
  const roles = new Set(options.roles ?? ROLES);
  const draft = new Draft(fleet);
  if (!kafka && roles.size < ROLES.length) {
    const message = "--role needs Kafka between the roles: add kafka, or set KAFKA_BOOTSTRAP";
    refuse(written.provenance, [{ path: [], message }]);
  }
  keepOwnDatasets(draft);
  if (standIn) draft.addSource(standIn.id, standIn.definition, undefined, []);
  else if (roles.has("producer")) await addProducer(draft, fleet);
  const feed = (role: Role): string[] => {
    if (kafka) return roles.has(role) ? [role] : [];
    return [standIn?.id ?? "producer"];
  };
  const feeds = { stored: feed("storage"), judged: feed("detection") };
  if (kafka) {
    if (roles.has("producer")) addBus(draft, fleet, kafka);
    await addConsumers(draft, kafka, roles);
    const { shipper = {} } = draft.value;
    if (isMapping(shipper)) draft.value.shipper = { retry: RETRY, ...shipper };
  }
  const tables = addTables(draft, fleet, feeds, standIn);
  if (roles.has("storage") || roles.has("detection")) {
    addStore(draft, fleet, feeds, tables);
    addWatch(draft, fleet, feeds);
  } else {
    draft.value.rules = undefined;
  }
  return draft.finish();
}
