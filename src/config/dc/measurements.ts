/** The node `measurement_server`. */

import { z } from "zod";
import { builtInConditions } from "../../plugins/conditions/built-in.js";
import { builtInMeasurements } from "../../plugins/measurements/built-in.js";
import { absoluteTopic } from "../../plugins/measurements/options.js";
import { FLUSH_TOPIC } from "../../protocols/ros/flush-event.js";
import { keysOf, plainKind } from "../entries.js";
import { DC_CONDITION_LISTS } from "../measurement.js";
import type { Param } from "./param.js";
import { type Placed, unlessEmpty } from "./placed.js";
import { savingKeysOf } from "./saving.js";
import type { Translation } from "./translation.js";

// The block of a Measurement or a Condition, as one of our kinds with its keys.

interface Definition {
  readonly config?: z.ZodType;
  readonly inputs?: unknown;
}

type Loaders = Readonly<Record<string, () => Promise<Definition>>>;

interface Plugin {
  /** Ours, or else DC's name, of which `parseConfig` will say that we lack it. */
  readonly kind: Placed<string>;
  readonly keys: Record<string, Placed<unknown>>;
}

/** The keys that the plugin's own schema names, which are DC's. */
function ownKeys(block: Param, schema: z.ZodType | undefined): Plugin["keys"] {
  const keys = keysOf(schema);
  const given = Object.fromEntries(keys.map((key) => [key, block.get(key).value]));
  // So that `007` stays as it was typed where text is wanted.
  const wantText = (schema?.safeParse(given).error?.issues ?? []).flatMap((issue) =>
    issue.code === "invalid_type" && issue.expected === "string" ? [issue.path.join()] : [],
  );
  const translated = (key: string): Placed<unknown> => {
    const param = block.get(key);
    if (key === "path") return param.expanded();
    return wantText.includes(key) ? param.gives(param.text()) : param.kept();
  };
  return Object.fromEntries(keys.map((key) => [key, translated(key)]));
}

async function pluginOf(
  block: Param,
  loaders: Loaders,
  dc: Translation,
  isUsed: boolean,
): Promise<Plugin> {
  const plugin = block.get("plugin").required();
  const name = plugin.text() ?? "";
  const [kind = name, load] =
    Object.entries(loaders).find(([known]) => plainKind(known) === plainKind(name)) ?? [];
  const definition = await load?.();
  if (!definition) block.isSettled = true;
  if (definition?.inputs && isUsed) dc.needsGraph = true;
  return { kind: plugin.gives(kind), keys: ownKeys(block, definition?.config) };
}

// A Measurement's incident buffer, and the node `trigger_broadcast_node` that flushes it.

const AMOUNTS: readonly string[] = [
  "buffer_duration_sec",
  "post_roll_duration_sec",
  "cooldown_sec",
  "max_flush_rate_hz",
];

function incidentKeysOf(block: Param, dc: Translation): object {
  const amounts = AMOUNTS.map((key) => {
    const amount = block.get(key).as(z.number().min(0, "it cannot be negative"));
    return [key, block.get(key).gives(amount || undefined)];
  });
  const topic = block.get("flush_topic");
  const keys = { ...Object.fromEntries(amounts), flush_topic: topic.gives(topic.text()) };
  if (!keys.buffer_duration_sec.value) return {};
  dc.needsGraph = true;
  return keys;
}

interface Trigger {
  readonly measurements: Placed<object>[];
  readonly conditions: Placed<object>[];
}

/** An EdgeTrigger is a Measurement that passes one sample each time its Conditions hold. */
async function triggerOf(dc: Translation, taken: ReadonlySet<string>): Promise<Trigger> {
  const node = dc.nodes.trigger_broadcast_node;
  const block = node.get("trigger");
  if (!block.isGiven) return { measurements: [], conditions: [] };
  const plugin = block.get("plugin").required();
  if (plainKind(plugin.text() ?? "edgetrigger") !== "edgetrigger") {
    plugin.refuse("the only Trigger is dc_triggers/EdgeTrigger");
  }
  // Each node has Conditions of its own.
  const idOf = (name: string): string => (taken.has(name.toLowerCase()) ? `trigger_${name}` : name);
  const conditions: Placed<object>[] = [];
  for (const [name, given] of dc.listed(node, "condition_plugins")) {
    const { kind, keys } = await pluginOf(given, builtInConditions, dc, true);
    conditions.push(given.gives({ id: given.gives(idOf(name)), kind, config: keys }));
  }
  const lists = DC_CONDITION_LISTS.map((key) => {
    const ids = block.get(key).names();
    return [key, unlessEmpty(ids.map((id) => id.with(idOf(id.value))))] as const;
  });
  const [topic, interval] = [block.get("topic"), block.get("polling_interval").duration(1)];
  const output = absoluteTopic(topic.text() ?? FLUSH_TOPIC);
  dc.outputs.add(output);
  const config = {
    polling_interval: interval.with(interval.value ?? "100ms"),
    topic_output: topic.gives(output),
    ...Object.fromEntries(lists),
    [lists.some(([, ids]) => ids) ? "condition_max_measurements" : "init_max_measurements"]: 1,
  };
  const id = block.gives(dc.idFor("trigger", "measurement"));
  return { measurements: [block.gives({ id, kind: "flush_event", config })], conditions };
}

/** Those whose name, type and default are ours too. */
const SAME_KEYS: readonly string[] = [
  "init_collect",
  "condition_max_measurements",
  "enable_validator",
  "nested",
  "flatten",
  "include_measurement_plugin",
];

const INEFFECTIVE =
  "these Conditions have no effect, in DC as here: while init_max_measurements is 0, its default, every sample skips them. Set it to -1";

function conditionKeys(block: Param, used: Set<string>): Record<string, Placed<unknown>> {
  const [gate, initMax] = [block.get("gate_condition"), block.get("init_max_measurements")];
  const count = initMax.as(z.int()) ?? 0;
  const lists = DC_CONDITION_LISTS.map((key) => {
    const list = block.get(key);
    const names = list.names();
    for (const { value } of names) used.add(value);
    if (names.length > 0 && count === 0) list.warn(INEFFECTIVE);
    return [key, list.gives(unlessEmpty(names))] as const;
  });
  const gateName = gate.text();
  if (gateName) used.add(gateName);
  // Our own default is -1 where Conditions are listed.
  const isStated = count !== 0 || gateName || lists.some(([, { value }]) => value);
  return {
    gate_condition: gate.gives(gateName),
    init_max_measurements: initMax.gives(isStated ? count : undefined),
    ...Object.fromEntries(lists),
  };
}

async function measurementOf(
  name: string,
  block: Param,
  dc: Translation,
  used: Set<string>,
): Promise<Placed<object>> {
  const topic = block.get("topic_output");
  const groupKey = block.get("group_key");
  const tags = block.get("tags");
  const output = absoluteTopic(topic.text() ?? `/dc/measurement/${name}`);
  const plugin = block.get("plugin").text();
  const id = dc.idFor(name, "measurement");
  const renamed = id === name ? undefined : name;
  const debug = block.get("debug");
  if (debug.flag(false))
    debug.warn("it has no effect here: a console Destination shows the samples");
  const isPluginNamed = block.get("include_measurement_plugin").flag(false);
  const config = {
    polling_interval: block.get("polling_interval").duration(1),
    topic_output: topic.gives(output === `/dc/measurement/${id}` ? undefined : output),
    group_key: groupKey.gives(groupKey.text() ?? renamed),
    tags: tags.gives(unlessEmpty(tags.names())),
    ...conditionKeys(block, used),
    ...Object.fromEntries(SAME_KEYS.map((key) => [key, block.get(key).kept()])),
    json_schema_path: block.get("json_schema_path").expanded(),
    include_measurement_name: block.get("include_measurement_name").flag(true),
    include_shape: true,
    measurement_name: renamed,
    plugin_name: isPluginNamed ? plugin : undefined,
    ...incidentKeysOf(block, dc),
  };
  dc.outputs.add(output);
  const { kind, keys } = await pluginOf(block, builtInMeasurements, dc, true);
  const saving = savingKeysOf(kind.value, block, dc);
  return block.gives({ id: block.gives(id), kind, config: { ...keys, ...saving, ...config } });
}

function runIdOf(runId: Param): object {
  const isEnabled = runId.get("enabled").flag(true);
  const [counts, uuid] = [runId.get("counter").flag(true), runId.get("uuid")];
  const path = runId.get("counter_path").expanded("$HOME/run_id");
  if (!uuid.flag(false)) return isEnabled && counts ? { run_id: "counter", run_id_path: path } : {};
  if (isEnabled && counts) uuid.refuse("a run id is a counter or a UUID: set counter to false");
  return isEnabled ? { run_id: "uuid" } : {};
}

function customKeyOf(node: Param, { value: id }: Placed<string>): Placed<object> {
  const block = node.get("custom_keys_str").get(id);
  const [name, value] = [block.get("name"), block.get("value")];
  return block.gives({
    name: name.gives(name.text() ?? id),
    value: value.gives(value.text()),
    value_from_file: block.get("value_from_file").expanded(),
    force_override: block.get("force_override").kept(),
  });
}

export async function measurementServer(dc: Translation): Promise<object> {
  const node = dc.nodes.measurement_server;
  const used = new Set<string>();
  const measurements: Placed<object>[] = [];
  for (const [name, block] of dc.listed(node, "measurement_plugins")) {
    measurements.push(await measurementOf(name, block, dc, used));
  }
  const conditions: Placed<object>[] = [];
  const listed = dc.listed(node, "condition_plugins");
  for (const [name, block] of listed) {
    const { kind, keys } = await pluginOf(block, builtInConditions, dc, used.has(name));
    conditions.push(block.gives({ id: block.gives(name), kind, config: keys }));
  }
  const trigger = await triggerOf(dc, new Set(listed.map(([name]) => name.toLowerCase())));
  const customKeys = node
    .get("custom_key_str_list")
    .names()
    .map((id) => customKeyOf(node, id));
  const enrich = {
    ...runIdOf(node.get("run_id")),
    custom_keys: unlessEmpty(customKeys),
    include_custom_key_names: customKeys.length > 0 || undefined,
  };
  return {
    measurements: unlessEmpty([...measurements, ...trigger.measurements]),
    conditions: unlessEmpty([...conditions, ...trigger.conditions]),
    enrich: measurements.length > 0 ? enrich : undefined,
    // What DC's launch file passes to its lifecycle manager.
    lifecycle: measurements.length > 0 ? { bond_timeout: "10s" } : undefined,
  };
}
