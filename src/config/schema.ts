import { z } from "zod";
import { DEFAULT_ZENOH_ENDPOINT, rosDomain, zenohEndpoint } from "../plugins/api/endpoint.js";
import { duration } from "../plugins/api/options.js";
import { datasetConfig } from "../plugins/datasets/config.js";
import { captureSections } from "./captures.js";
import { consoleKeys } from "./console.js";
import { enrichKeys } from "./enrich.js";
import { fileSections } from "./files.js";
import { gateKeys } from "./gate.js";
import { entryId } from "./id.js";
import { lifecycleKeys } from "./lifecycle.js";
import { ruleEngineSections } from "./rule-engine.js";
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
  inputs: z
    .array(z.string().min(1).max(1024))
    .min(1, 'a Destination needs at least one input; "/**" is every topic')
    .describe("Topics, globs and Datasets' ids. Nothing else routes."),
  receives: z
    .enum(["records", "files"])
    .default("records")
    .describe("Records, or the Files that they point to."),
  renamed_from: entryId.optional().describe("A former id, whose backlog and counts it takes over."),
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
      endpoint: zenohEndpoint.prefault(DEFAULT_ZENOH_ENDPOINT).describe("The Zenoh router."),
      domain: rosDomain.default(0).describe("The `ROS_DOMAIN_ID`."),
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
  ...fileSections,
  ...captureSections,
  ...ruleEngineSections,
});

export type ConfigKeys = z.output<typeof configKeys>;
