/** A Measurement's incident buffer, and the node `trigger_broadcast_node` that flushes it. */

import { z } from "zod";
import { builtInConditions } from "../../plugins/conditions/built-in.js";
import { absoluteTopic } from "../../plugins/measurements/options.js";
import { FLUSH_TOPIC } from "../../protocols/ros/flush-event.js";
import { plainKind } from "../entries.js";
import { DC_CONDITION_LISTS } from "../measurement.js";
import type { Param } from "./param.js";
import { type Placed, unlessEmpty } from "./placed.js";
import { pluginOf } from "./plugins.js";
import type { Translation } from "./translation.js";

const AMOUNTS: readonly string[] = [
  "buffer_duration_sec",
  "post_roll_duration_sec",
  "cooldown_sec",
  "max_flush_rate_hz",
];

export function incidentKeysOf(block: Param, dc: Translation): object {
  const amounts = AMOUNTS.map((key) => {
    const amount = block.get(key).as(z.number().min(0, "it cannot be negative"));
    return [key, block.get(key).gives(amount || undefined)];
  });
  const topic = block.get("flush_topic");
  const keys = { ...Object.fromEntries(amounts), flush_topic: topic.gives(topic.text()) };
  if (!keys.buffer_duration_sec.value) return {};
  dc.needsRouter = true;
  return keys;
}

interface Trigger {
  readonly measurements: Placed<object>[];
  readonly conditions: Placed<object>[];
}

/** An EdgeTrigger is a Measurement that passes one sample each time its Conditions hold. */
export async function triggerOf(dc: Translation, taken: ReadonlySet<string>): Promise<Trigger> {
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
