import { z } from "zod";
import { DEFAULT_ROS_ENDPOINT, rosDomain, rosEndpoint } from "../plugins/api/endpoint.js";
import { backoff, duration, retention, size, topicPattern } from "../plugins/api/options.js";
import { datasetConfig } from "../plugins/datasets/config.js";
import { ROBOT_ID_LENGTH_MAX } from "../record/reading.js";
import { consoleKeys } from "./console.js";
import { enrichKeys } from "./enrich.js";
import { fetchKeys } from "./fetches.js";
import { gateKeys } from "./gate.js";
import { historyKeys } from "./history.js";
import { entryId } from "./id.js";
import { inputKeys } from "./inputs.js";
import { lifecycleKeys } from "./lifecycle.js";
import { refuseIdleLanes, shipperKeys } from "./shipper.js";

export const sourceKeys = z.strictObject({
  id: entryId.describe("Names the Source in `status`, and its positions in the data folder."),
  kind: z.string().describe("Which plugin it is."),
  config: z.unknown().optional().describe("The plugin's own keys."),
});

const measurementKeys = z.strictObject({
  ...sourceKeys.shape,
  id: entryId.describe("Names the Measurement in `status`, and its topic."),
  config: z.unknown().optional().describe("The keys of every Measurement, and the plugin's own."),
});

const conditionKeys = z.strictObject({
  ...sourceKeys.shape,
  id: entryId.describe("The name by which Measurements list it."),
});

export const groupKeys = z.strictObject({
  id: entryId.describe("Names the Group in `status`, and its topic."),
  kind: z.enum(["group"]).default("group").describe("There is one kind."),
  config: z.unknown().optional().describe("The Group's keys."),
});

export const destinationKeys = z.strictObject({
  ...sourceKeys.shape,
  id: entryId.describe("Names the Destination in `status`, and its cursor in the data folder."),
  ...inputKeys,
  receives: z
    .enum(["records", "files"])
    .default("records")
    .describe("Records, or the Files that they point to."),
  renamed_from: entryId.optional().describe("A former id, whose backlog and counts it takes over."),
});

/** S3's limits. */
export const PART_BYTES_MIN: number = 5 * 2 ** 20;
const PART_BYTES_MAX: number = 5 * 2 ** 30;

const uploaderKeys = z.strictObject({
  run_uploader: z
    .boolean()
    .default(true)
    .describe("Whether the engine starts the Uploader. If not, run `dc-engine uploader`."),
  concurrency: z.int().min(1).max(32).default(4).describe("How many Files are sent at once."),
  multipart_threshold: size
    .refine((bytes) => bytes <= PART_BYTES_MAX, "S3 takes at most 5GiB in one request")
    .meta({ title: "size" })
    .prefault("16MiB")
    .describe("A File of this size or more goes in parts, and can be resumed."),
  part_size: size
    .refine(
      (bytes) => bytes >= PART_BYTES_MIN && bytes <= PART_BYTES_MAX,
      "S3 takes parts of 5MiB to 5GiB",
    )
    .meta({ title: "size" })
    .prefault("8MiB")
    .describe("It grows for a File that would have over 10,000 parts."),
  quiet_period: duration
    .prefault("1s")
    .describe("How long a File must have been unchanged before it is sent."),
  retry: backoff("1s", "30s").describe("The waits between attempts at one intent."),
  retention: retention("off", "off").describe(
    "Past these limits the oldest Files that wait are deleted unsent, and reported. With either set, they also yield to `shipper.min_free`.",
  ),
  dc_queue: z
    .string()
    .min(1)
    .optional()
    .describe("A DC Bridge's intents, to take over. By default `<data_dir>/queue/upload`."),
});

export const captureKeys = z.strictObject({
  id: entryId.describe("Names the capture's folder and its Files."),
  kind: z.enum(["mcap"]).default("mcap").describe("There is one kind."),
  config: z.unknown().optional().describe("The capture's keys."),
});

const ruleKeys = z.strictObject({
  id: entryId.describe("The `alert_type` of its Alerts."),
  kind: z.string().describe("Which plugin it is."),
  config: z.unknown().optional().describe("The keys of every Rule, and the plugin's own."),
});

const robotKeys = z.strictObject({
  id: z.string().min(1).max(ROBOT_ID_LENGTH_MAX).describe("Its `robot_id`, namespace or origin."),
  model: z.string().min(1).max(255).optional().describe("What it is, for the registry."),
  color: z.string().max(64).optional().describe("Red, green, blue and alpha, each from 0 to 1."),
  rules: z
    .record(z.string(), z.record(z.string(), z.unknown()))
    .default({})
    .describe("By a Rule's id: keys of its `config` that differ for this robot."),
});

const sourceIds = (description: string): z.ZodOptional<z.ZodArray<z.ZodString>> =>
  z.array(z.string()).optional().describe(description);

export const fleetKeys = z.strictObject({
  robots: z
    .array(robotKeys)
    .default([])
    .describe("Those that are expected. Any other is registered and watched all the same."),
  store: z
    .strictObject({
      kind: z.enum(["sqlite", "postgres"]).default("sqlite").describe("Which database it is."),
      config: z.unknown().optional().describe("For `postgres`, the keys of that Destination."),
    })
    .prefault({})
    .describe("Where robots and Alerts are kept. By default, in the embedded SQLite."),
  odometry: z
    .array(topicPattern)
    .optional()
    .describe("The topics of readings. By default, Odometry and untyped topics named with `odom`."),
  rule_sources: sourceIds("The Sources whose readings the Rules get. By default, all."),
  heartbeat_sources: sourceIds("The Sources whose readings the registry gets. By default, all."),
});

/** A configuration, but for each plugin's `config`, which that plugin's own schema checks. */
export const configKeys = z.strictObject({
  origin: z
    .string()
    .min(1)
    .max(255)
    .optional()
    .describe("The robot that Records come from. By default, the host name."),
  shutdown_timeout: duration
    .prefault("10s")
    .describe("How long a stop may drain. What is left stays in the log for the next start."),
  plugins: z
    .array(z.unknown())
    .default([])
    .describe("Paths of modules that export plugins; in a program, plugins too."),
  ros: z
    .strictObject({
      endpoint: rosEndpoint
        .prefault(DEFAULT_ROS_ENDPOINT)
        .describe(
          "`local` is what runs on this computer, `dds` is DDS as a ROS node would join it, and `tcp/HOST:PORT` is that Zenoh router.",
        ),
      domain: rosDomain
        .optional()
        .describe("By default `ROS_DOMAIN_ID`, or 0 when that is unset or a router is named."),
      msg_dirs: z
        .array(z.string().min(1))
        .default([])
        .describe("Folders with `<pkg>/msg/<Type>.msg`, for inputs that come from the graph."),
      string_stamped: z
        .enum(["with_incident_id", "without_incident_id"])
        .default("with_incident_id")
        .describe("The version of DC's message that is published. Both are subscribed to."),
    })
    .prefault({})
    .describe("The defaults of whatever uses the ROS graph. With it, the engine joins the graph."),
  console: consoleKeys
    .optional()
    .describe("With it, the console, `/health`, `/ready` and `/metrics` are served over HTTP."),
  ready: gateKeys.prefault({}).describe("The readiness gate."),
  shipper: shipperKeys.superRefine(refuseIdleLanes).prefault({}).describe("The log."),
  sources: z.array(sourceKeys).default([]).describe("Where Records come from."),
  measurements: z.array(measurementKeys).default([]).describe("What is sampled."),
  conditions: z.array(conditionKeys).default([]).describe("What can hold samples back."),
  groups: z.array(groupKeys).default([]).describe("Merge Records whose times line up."),
  enrich: enrichKeys.prefault({}).describe("What is added to every Measurement's Records."),
  lifecycle: lifecycleKeys.prefault({}).describe("The manager of the collecting nodes."),
  datasets: z.array(datasetConfig).default([]).describe("Typed views of topics."),
  destinations: z
    .array(destinationKeys)
    .optional()
    .describe("Where Records go. Without the key, the Datasets go to the embedded SQLite."),
  uploader: uploaderKeys.prefault({}).describe("The Uploader of Files."),
  history: historyKeys
    .optional()
    .describe("With it, the log keeps the recent Records of these topics, for `export`."),
  captures: z
    .array(captureKeys)
    .default([])
    .describe("The black box: windows of Records that a trigger writes as MCAP."),
  rules: z
    .array(ruleKeys)
    .optional()
    .describe("What opens and resolves Alerts. With `fleet` and without this, the default six."),
  fleet: fleetKeys.optional().describe("The robots that are watched, and where Alerts are kept."),
  fetches: fetchKeys.optional().describe("On a server: the windows that it gets from its robots."),
});

export type ConfigKeys = z.output<typeof configKeys>;
