import { FLUSH_EVENT } from "../protocols/ros/flush-event.js";
import { isHidden, nameFault } from "../protocols/ros/names.js";
import { STRING_STAMPED } from "../protocols/ros/string-stamped.js";
import { GRAPH_SOURCE } from "../record/ledger.js";
import { isGlob, matchesTopic } from "../record/record.js";
import type { Config, SourceEntry } from "./model.js";
import { listenedInputs, suppliedTopics } from "./references.js";

/** No `.msg` file is needed for these, so their publishers are left to say which version. */
const OF_DC: readonly unknown[] = [STRING_STAMPED, FLUSH_EVENT];

/** The Source of the inputs that nothing here produces. Undefined when there are none. */
export async function graphSourceOf(config: Config): Promise<SourceEntry | undefined> {
  const supplied = suppliedTopics(config);
  // A ROS Source takes a hidden topic, such as an action's status, only by a name that is hidden too.
  const others = config.sources.filter(({ definition }) => definition.kind !== "ros2_live");
  const suppliedHidden = [
    ...supplied.filter(isHidden),
    ...suppliedTopics({ ...config, sources: others }),
  ];
  // A trigger in here leaves other nodes free to announce an incident too.
  const inward = config.collectors.filter(({ settings }) => !settings.publish_on_graph);
  const isShared = ({ topic, type }: { topic: string; type?: string }): boolean =>
    type === FLUSH_EVENT &&
    supplied.filter((pattern) => matchesTopic(pattern, topic)).length ===
      inward.filter(({ output }) => output === topic).length;
  const inputs: { topic: string; type?: string }[] = [
    ...listenedInputs(config),
    ...config.destinations.flatMap(({ inputs }) => inputs.map((topic) => ({ topic }))),
    ...(config.history?.topics ?? []).map((topic) => ({ topic })),
  ];
  const types = new Map<string, string | undefined>();
  for (const { topic, type } of inputs) {
    if (isGlob(topic) || !topic.startsWith("/") || nameFault(topic)) continue;
    const patterns = isHidden(topic) ? suppliedHidden : supplied;
    const isSupplied = patterns.some((pattern) => matchesTopic(pattern, topic));
    if (isSupplied && !isShared({ topic, type })) continue;
    types.set(topic, types.get(topic) ?? (OF_DC.includes(type) ? undefined : type));
  }
  if (types.size === 0) return undefined;
  const { rosGraphSource: definition } = await import("../plugins/sources/ros-graph.js");
  const topics = Array.from(types, ([name, type]) => ({ name, type }));
  const own = definition.config?.parse({ topics, msg_dirs: config.ros.msg_dirs });
  return { id: GRAPH_SOURCE, path: ["ros"], definition, config: own };
}
