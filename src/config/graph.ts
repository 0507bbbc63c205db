import { GRAPH_SOURCE } from "../record/ledger.js";
import { isGlob, matchesTopic } from "../record/topic.js";
import { nameFault } from "../wire/ros/keys.js";
import { STRING_STAMPED } from "../wire/ros/string-stamped.js";
import type { Config, SourceEntry } from "./model.js";
import { suppliedTopics, suppliesOf } from "./references.js";

/** The Source of the inputs that nothing here produces. Undefined when there are none. */
export async function graphSourceOf(config: Config): Promise<SourceEntry | undefined> {
  const supplied = suppliedTopics(config);
  const inputs: { topic: string; type?: string }[] = [
    ...config.collectors.flatMap((collector) => collector.inputs),
    ...suppliesOf(config).flatMap(({ inputs = [] }) => inputs),
    ...config.destinations.flatMap(({ inputs }) => inputs.map((topic) => ({ topic }))),
  ];
  const types = new Map<string, string | undefined>();
  for (const { topic, type } of inputs) {
    if (isGlob(topic) || !topic.startsWith("/") || nameFault(topic)) continue;
    if (supplied.some((pattern) => matchesTopic(pattern, topic))) continue;
    // A StringStamped has two versions, so its publishers are left to say which.
    types.set(topic, types.get(topic) ?? (type === STRING_STAMPED ? undefined : type));
  }
  if (types.size === 0) return undefined;
  const { rosGraphSource: definition } = await import("../plugins/sources/ros-graph.js");
  const topics = Array.from(types, ([name, type]) => ({ name, type }));
  const own = definition.config?.parse({ topics, msg_dirs: config.ros.msg_dirs });
  return { id: GRAPH_SOURCE, path: ["ros"], definition, config: own };
}
