/** The Sources of a fleet's roles. */

import { isMapping } from "../../config/mapping.js";
import { addressText } from "../../plugins/api/endpoint.js";
import type { SourceDefinition } from "../../plugins/api/source.js";
import { builtInSources } from "../../plugins/built-in.js";
import { matchesTopic } from "../../record/record.js";
import { ODOMETRY_TYPE } from "../sources/names.js";
import { robotOdometry } from "../sources/robot-odometry.js";
import type { ConfigBuilder } from "./config-builder.js";
import type { Fleet } from "./load.js";
import type { Role } from "./roles.js";

const ANY_ROBOT = "/*/odom";

export type KafkaKeys = NonNullable<Fleet["kafka"]>;

/** The keys that say how to reach the cluster, in a form that can be checked again. */
export function clusterOf({ bootstrap, client_id, tls, sasl, timeout }: KafkaKeys): object {
  return { brokers: bootstrap.map(addressText), client_id, tls, sasl, timeout: `${timeout}ms` };
}

export async function addProducer(builder: ConfigBuilder, fleet: Fleet): Promise<void> {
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
    isMapping(rule) && isMapping(rule.config) && "topic" in rule.config;
  return builder.value.conditions !== undefined || (builder.listed("rules") ?? []).some(hasTopic);
}

export async function addConsumers(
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
