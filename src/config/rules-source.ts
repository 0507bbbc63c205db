import type { Ros2LiveConfig } from "../plugins/sources/ros2-live/config.js";
import { nameFault } from "../protocols/ros/names.js";
import type { Config, SourceEntry } from "./model.js";
import { RULES_SOURCE } from "./rule-engine.js";

/**
 * The Source of the topics that the Rules find by themselves, such as a robot's commands. It joins
 * the graph that the Rules' first ROS Source does. Undefined without one, or with nothing to add.
 */
export async function rulesSourceOf({
  ruleEngine,
  sources,
}: Config): Promise<SourceEntry | undefined> {
  const feeds = sources.filter(
    ({ id, definition }) =>
      definition.kind === "ros2_live" && (ruleEngine?.rule_sources?.includes(id) ?? true),
  );
  const configs = feeds
    .map(({ config }) => config as Ros2LiveConfig)
    .filter((config) => config.topics);
  const [first] = configs;
  if (!ruleEngine || !first) return undefined;
  const { entryFor } = await import("../plugins/sources/ros2-live/topics.js");
  const isTaken = (name: string): boolean =>
    configs.some(
      ({ topics, topic_prefix }) => !topic_prefix && entryFor(topics, name) !== undefined,
    );
  const named = (ruleEngine.inputs ?? [])
    .filter(({ subscribes }) => subscribes)
    .map(({ topic }) => topic);
  const wanted = [...new Set([...named, ...(ruleEngine.observed ?? [])])];
  const names = wanted.filter((name) => !nameFault(name, true) && !isTaken(name));
  if (names.length === 0) return undefined;
  const { rulesGraphSource: definition } = await import("../plugins/sources/ros-graph.js");
  const own = definition.config?.parse({ topics: names.map((name) => ({ name })) });
  const { endpoint, domain, msg_dirs, reconnect } = first;
  return {
    id: RULES_SOURCE,
    path: ["rules"],
    definition,
    config: { ...own, endpoint, domain, msg_dirs, reconnect },
  };
}
