/** The keys that a fleet file has beside those of a pipeline. */

import { z } from "zod";
import type { Provenance } from "../../config/model.js";
import { tcpPort } from "../../plugins/api/endpoint.js";
import { topicPattern } from "../../plugins/api/options.js";
import {
  brokerList,
  clusterKeys,
  kafkaTopic,
  readingKeys,
} from "../../plugins/destinations/kafka/keys.js";
import { tlsKeys } from "../../plugins/destinations/postgres/config.js";
import { varianceKeys } from "../../plugins/rules/stuck.js";
import { isGlob } from "../../record/record.js";

const ROBOTS_MAX = 100_000;

const COLOR = 'a color is red, green, blue and alpha from 0 to 1, as in "0.9 0.5 0.0 1"';

const host = z.string().trim().min(1);

const robotId = z
  .string()
  .max(200)
  .regex(
    /^[A-Za-z_]\w*$/,
    'an id is a ROS name: ASCII letters, digits and "_", and no digit first',
  );

/** Parses to four numbers with a space between each, as SDF has them. */
const color = z
  .union([z.string(), z.array(z.number())], { error: COLOR })
  .transform((given, context) => {
    const parts = typeof given === "string" ? given.trim().split(/[\s,]+/) : given.map(String);
    const isShare = (part: string): boolean =>
      /^(\d+\.?\d*|\.\d+)$/.test(part) && Number(part) <= 1;
    if (parts.length === 3) parts.push("1");
    if (parts.length === 4 && parts.every(isShare)) return parts.join(" ");
    context.addIssue({ code: "custom", message: COLOR });
    return z.NEVER;
  })
  .meta({ title: "color" });

const robotKeys = z
  .strictObject({
    id: robotId.describe("Names the robot, its topics and its frames."),
    model: z.string().min(1).max(200).default("turtlebot3_burger").describe("What it is."),
    color: color.prefault("0.5 0.5 0.5 1").describe("Red, green, blue and alpha, from 0 to 1."),
    spawn: z
      .strictObject({
        x: z.number().default(0).describe("Metres."),
        y: z.number().default(0).describe("Metres."),
        yaw: z.number().default(0).describe("Radians."),
      })
      .prefault({})
      .describe("Where it starts in a simulation."),
    drive: z
      .strictObject({
        linear: z.number().default(0).describe("Metres a second, forward."),
        angular: z.number().default(0).describe("Radians a second, to the left."),
      })
      .nullable()
      .default(null)
      .describe("Its pattern in a simulation. With `null` it never moves."),
    odom_topic: topicPattern
      .refine((topic) => !isGlob(topic), "a robot has one topic, not a glob")
      .optional()
      .describe("Its `nav_msgs/msg/Odometry`. By default, `/<id>/odom`."),
    rules: z.unknown().optional().describe("Keys of the Rules that differ for it, by Rule id."),
  })
  .transform((robot) => ({ ...robot, odom_topic: robot.odom_topic ?? `/${robot.id}/odom` }));

export type Robot = z.output<typeof robotKeys>;

function refuseTwins(robots: readonly Robot[], context: z.RefinementCtx): void {
  const [ids, topics] = [new Set<string>(), new Set<string>()];
  for (const [index, { id, odom_topic }] of robots.entries()) {
    const refuse = (key: string, message: string): void =>
      context.addIssue({ code: "custom", path: [index, key], message });
    if (ids.has(id)) refuse("id", `duplicate id "${id}"`);
    else if (topics.has(odom_topic)) refuse("odom_topic", `another robot has ${odom_topic}`);
    ids.add(id);
    topics.add(odom_topic);
  }
}

const group = z.string().min(1).max(255);

const kafkaKeys = z
  .strictObject({
    bootstrap: brokerList.prefault("localhost:9092"),
    odom_topic: kafkaTopic.prefault("robot_odom").describe("The topic of the readings."),
    dlq_topic: kafkaTopic.prefault("robot_odom_dlq").describe("Where malformed messages go."),
    storage_group: group.default("questdb_writer").describe("The consumer group that stores."),
    detection_group: group.default("anomaly_detector").describe("The one that runs the Rules."),
    ...readingKeys.shape,
    ...clusterKeys.omit({ brokers: true }).shape,
  })
  .refine(({ odom_topic, dlq_topic }) => odom_topic !== dlq_topic, {
    path: ["dlq_topic"],
    error: "malformed messages would be read again without end: name another topic",
  })
  .refine(({ storage_group, detection_group }) => storage_group !== detection_group, {
    path: ["detection_group"],
    error: "one group would give each reading to only one of the two: name another group",
  });

const questdbKeys = z.strictObject({
  host: host.default("localhost").describe("The server."),
  http_port: tcpPort.default(9000).describe("Rows are written here, and confirmed."),
  ilp_port: tcpPort.default(9009).describe("Not used, since nothing is confirmed on that port."),
  https: z.boolean().default(false).describe("Whether `http_port` speaks TLS."),
  user: z.string().min(1).optional().describe("For Basic authentication."),
  password: z.string().optional().describe("For Basic authentication."),
  odom_table: z.string().min(1).default("robot_odom").describe("The table of the readings."),
  alerts_table: z.string().min(1).default("robot_alerts").describe("That of the Alerts' events."),
});

const postgresKeys = z.strictObject({
  host: host.default("localhost").describe("The server."),
  port: tcpPort.default(5432).describe("Its port."),
  user: z.string().min(1).default("fleet").describe("The role to log in as."),
  password: z.string().optional().describe("Its password."),
  database: z.string().min(1).default("fleet").describe("Holds `robots` and `alerts`."),
  ...tlsKeys,
});

const producerKeys = z.strictObject({
  recordings: z
    .array(z.string().min(1))
    .min(1)
    .optional()
    .describe("Recordings to read the odometry from, in place of the ROS graph."),
  pace: z.unknown().optional().describe("For `recordings`, as in the `mcap` Source."),
  stamp: z.boolean().default(true).describe("Whether a reading has the key `stamp`."),
});

export const fleetKeys = z.strictObject({
  robots: z
    .array(robotKeys)
    .max(ROBOTS_MAX)
    .superRefine(refuseTwins)
    .describe("The fleet. A robot that reports and is not listed is watched too."),
  drive_rate_hz: z
    .number()
    .positive()
    .max(1000)
    .default(10)
    .describe("How often `fleet drive` publishes."),
  producer: producerKeys.prefault({}).describe("How odometry becomes readings."),
  kafka: kafkaKeys.optional().describe("The bus. Without it, every role runs in one process."),
  questdb: questdbKeys.optional().describe("Stores the readings, in place of SQLite."),
  postgres: postgresKeys.optional().describe("Holds robots and Alerts, in place of SQLite."),
  detector: varianceKeys.optional().describe("With it, `stuck_robot` goes by variance."),
});

export type FleetKeys = z.output<typeof fleetKeys>;

export interface Written {
  readonly value: Readonly<Record<string, unknown>>;
  readonly provenance: Provenance;
}

/** A checked fleet file, with its defaults filled in and the environment applied. */
export interface Fleet extends FleetKeys {
  /** The file's ordinary sections, such as `rules` and `ros`, unchecked. */
  readonly pipeline: Readonly<Record<string, unknown>>;
  /** All of the file, unchecked, and where each of its keys came from. */
  readonly written: Written;
}
