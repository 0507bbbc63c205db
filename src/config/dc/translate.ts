/** A DC 2.0 params file becomes a configuration of our own form, which is all that runs. */

import { z } from "zod";
import { addressText, tcpPort } from "../../plugins/api/endpoint.js";
import { absoluteTopic } from "../../plugins/measurements/options.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { describeFault, type Fault, refuse } from "../faults.js";
import type { KeyPath, Provenance } from "../model.js";
import type { Translated } from "../origins.js";
import { DEFAULT_VECTOR_ADDRESS } from "../vector/keys.js";
import { destinationsOf, uploaderOf } from "./destinations.js";
import { measurementServer } from "./measurements.js";
import { type Nodes, nodesOf, PARAMETERS, warnOfUnread } from "./nodes.js";
import type { Findings, Param } from "./param.js";
import { Placed, settle, unlessEmpty } from "./placed.js";
import { rawModeOf } from "./raw.js";
import { Translation } from "./translation.js";

// Who ships for a DC file, and where its data folder and its gate are.

const DEFAULT_DATA_DIR = "$HOME/.dc/buffer";

const NO_VECTOR = "it has no effect, since this file needs no Vector: dc-engine delivers by itself";

/** An unmanaged Vector's `data_dir` may be in another container, so the log cannot go there. */
function dataDirOf({ dc_bridge: node }: Nodes): Placed<string | undefined> {
  const isManaged = node.get("shipper.managed").flag(true);
  return node.get(isManaged ? "shipper.data_dir" : "uploader.data_dir").expanded(DEFAULT_DATA_DIR);
}

function gateOf({ bridge_ready_gate: node }: Nodes): object {
  const keys = ["service", "timeout_s", "poll_interval_s"];
  return Object.fromEntries(keys.map((key) => [key, node.get(key).kept()]));
}

/** Comes after the Destinations, some of which only Vector can serve. */
function shipperOf(dc: Translation, forVector: boolean): object {
  const node = dc.nodes.dc_bridge;
  const [host, port] = [node.get("vector_forward_host"), node.get("vector_forward_port")];
  const [managed, bindHost] = [node.get("shipper.managed"), node.get("shipper.bind_host")];
  const [binary, configPath] = [node.get("vector_binary"), node.get("shipper.config_path")];
  const files = node.get("custom_config_files");
  const address = addressText({
    host: host.text() ?? DEFAULT_VECTOR_ADDRESS.host,
    port: port.as(tcpPort) ?? DEFAULT_VECTOR_ADDRESS.port,
  });
  const snippets = files
    .names()
    .map(({ value, from }) => new Placed(value, from, { hasVariables: true }));
  const vector = {
    managed: managed.flag(true) ? undefined : false,
    binary: binary.expanded(),
    config_path: configPath.expanded(),
    data_dir: node.get("shipper.data_dir").expanded(DEFAULT_DATA_DIR),
    bind_host: bindHost.gives(bindHost.text()),
    buffer_size: node.get("shipper.buffer_max_bytes").kept(),
    snippets: files.gives(unlessEmpty(snippets)),
    templates: dc.hasTemplates || undefined,
  };
  const data_dir = dataDirOf(dc.nodes);
  const isChosen = forVector || snippets.length > 0 || vector.managed === false;
  if (!isChosen) {
    dc.needsVector?.warn("only Vector can do this, so the file runs with shipper.mode: vector");
  }
  if (isChosen || dc.needsVector) {
    return { mode: "vector", data_dir, address: host.gives(address), vector };
  }
  for (const param of [binary, configPath, bindHost]) if (param.value) param.warn(NO_VECTOR);
  if (address !== addressText(DEFAULT_VECTOR_ADDRESS)) (port.isGiven ? port : host).warn(NO_VECTOR);
  return { data_dir, max_size: vector.buffer_size };
}

// The node `group_server`.

function groupOf(name: string, block: Param, plugins: Placed<unknown>, dc: Translation): object {
  const id = dc.idFor(name, "group");
  const renamed = id === name ? undefined : name;
  const inputs = block.get("inputs").required();
  const output = block.get("output");
  const groupKey = block.get("group_key");
  const excluded = block.get("exclude_keys");
  const topic = absoluteTopic(output.text() ?? `/dc/group/${name}`);
  dc.outputs.add(topic);
  const config = {
    inputs: inputs.gives(dc.topicsIn(inputs)),
    output: output.gives(topic === `/dc/group/${id}` ? undefined : topic),
    group_key: groupKey.gives(groupKey.text() ?? renamed),
    sync_delay: block.get("sync_delay").duration(),
    sync_timeout: block.get("sync_timeout").duration(),
    on_sync_timeout: block.get("on_sync_timeout").kept(),
    sync_timeout_log_throttle: block.get("sync_timeout_log_throttle").duration(),
    exclude_keys: excluded.gives(unlessEmpty(excluded.names())),
    nested_data: block.get("nested_data").kept(),
    include_group_name: block.get("include_group_name").flag(true),
    group_name: renamed,
    group_measurement_plugins: plugins,
    // DC's default does reach its Records.
    tags: block.get("tags").as(z.array(z.string())) ?? [""],
  };
  return block.gives({ id: block.gives(id), config });
}

function groupServer(dc: Translation): object {
  const node = dc.nodes.group_server;
  const plugins = node.get("group_measurement_plugins").kept();
  const groups = dc
    .listed(node, "groups")
    .map(([name, block]) => groupOf(name, block, plugins, dc));
  return { groups: unlessEmpty(groups) };
}

const WARNINGS_SHOWN_MAX = 50;

export interface TranslateOptions {
  /** Translates for `shipper.mode: vector` even if the file does not need it. */
  readonly forVector?: boolean;
  /** Set when the command line names an endpoint, which is then joined. */
  readonly rosEndpoint?: string;
  warn?(message: string): void;
}

function readNodes(value: unknown, file: Provenance): { nodes: Nodes; findings: Findings } {
  const givenPath = (path: KeyPath): KeyPath => path.filter((step) => step !== PARAMETERS);
  const findings = { provenance: { ...file, givenPath }, faults: [], warnings: [] };
  const nodes = nodesOf(value, findings);
  refuse(findings.provenance, findings.faults);
  return { nodes, findings };
}

/** A key that is read twice is at fault once. */
function distinct(faults: readonly Fault[]): Fault[] {
  return [...new Map(faults.map((fault) => [JSON.stringify(fault), fault])).values()];
}

function conclude(draft: object, { provenance: file, faults }: Findings): Translated {
  const { value, origins } = settle(draft, faults);
  const originOf = (path: KeyPath): KeyPath => origins.of(path) ?? [];
  refuse(file, distinct(faults));
  const provenance: Provenance = {
    baseDir: file.baseDir,
    locate: (path) => file.locate(originOf(path)),
    givenPath: (path) => file.givenPath?.(originOf(path)) ?? path,
  };
  return { value, provenance };
}

/** DC subscribes to every input, so those that the file does not produce come from the graph. */
function hasOutsideInputs(dc: Translation): boolean {
  const outside = dc.inputs.filter(({ value }) => !dc.outputs.has(value) && !value.includes("*"));
  const doubtful = outside.filter(({ value }) => /^\/dc\/(measurement|group)\//.test(value));
  for (const input of doubtful.slice(0, WARNINGS_SHOWN_MAX)) {
    const outcome = "so it is subscribed to on the ROS graph";
    const hint = didYouMean(input.value, dc.outputs);
    dc.warn(input, `nothing in this file publishes ${input.value}, ${outcome}${hint}`);
  }
  return outside.length > 0;
}

function report({ provenance, warnings }: Findings, warn: TranslateOptions["warn"]): void {
  const shown = warnings.slice(0, WARNINGS_SHOWN_MAX);
  for (const warning of shown) warn?.(describeFault(provenance, warning));
  if (warnings.length > shown.length) warn?.(`and ${warnings.length - shown.length} more warnings`);
}

/**
 * Leaves variables unexpanded. Throws a `ConfigError` for what DC would refuse, and `parseConfig`
 * finds the rest.
 */
export async function translateParams(
  params: unknown,
  file: Provenance,
  { forVector = false, rosEndpoint, warn }: TranslateOptions = {},
): Promise<Translated> {
  const { nodes, findings } = readNodes(params, file);
  const dc = new Translation(nodes, findings);
  const collection = { ...(await measurementServer(dc)), ...groupServer(dc) };
  const raw = rawModeOf(dc);
  const destinations = destinationsOf(dc, raw);
  const joins = hasOutsideInputs(dc) || dc.needsGraph || rosEndpoint !== undefined;
  const draft = {
    shipper: shipperOf(dc, forVector),
    ros: joins ? rosSection() : undefined,
    ready: gateOf(nodes),
    sources: raw && [raw.source],
    ...collection,
    destinations,
    uploader: uploaderOf(dc),
  };
  for (const node of Object.values(nodes)) {
    const simTime = node.get("use_sim_time");
    if (simTime.flag(false)) simTime.warn("it has no effect here: /clock is not followed");
    warnOfUnread(node);
  }
  report(findings, warn);
  return conclude(draft, findings);
}

/** Only what tells where the file's engine is found. */
export function translateEngineLocation(params: unknown, file: Provenance): Translated {
  const { nodes, findings } = readNodes(params, file);
  const draft = {
    shipper: { data_dir: dataDirOf(nodes) },
    ros: rosSection(),
    ready: gateOf(nodes),
  };
  return conclude(draft, findings);
}

/** A params file says nothing of the ROS graph: its nodes take that from the environment. */
function rosSection(): object {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is expanded when the file is loaded
  const domain = new Placed("${ROS_DOMAIN_ID:-0}", ["ROS_DOMAIN_ID"], { hasVariables: true });
  return { domain };
}
