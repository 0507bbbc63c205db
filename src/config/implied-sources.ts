/** The Sources that a configuration does not list, and that its other parts need. */

import { builtInSources } from "../plugins/built-in.js";
import type { McapDestinationConfig } from "../plugins/destinations/mcap/config.js";
import type { Ros2LiveConfig } from "../plugins/sources/ros2-live/config.js";
import { FLUSH_EVENT } from "../protocols/ros/flush-event.js";
import { isHidden, nameFault } from "../protocols/ros/names.js";
import { STRING_STAMPED } from "../protocols/ros/string-stamped.js";
import { FILES_TOPIC } from "../record/files.js";
import { GRAPH_SOURCE } from "../record/ledger.js";
import { isGlob, matchesTopic } from "../record/record.js";
import type { DestinationEntry, SourceEntry } from "./entry-types.js";
import type { Fault } from "./faults.js";
import { reservedIdFaults } from "./id-faults.js";
import { inputNames, isExcluded } from "./inputs.js";
import type { Config } from "./model.js";
import { listenedInputs, suppliedTopics } from "./references.js";
import { RULES_SOURCE } from "./rule-engine.js";
import type { ConfigKeys } from "./schema.js";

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

function pathOf({ config }: DestinationEntry): string {
  return (config as McapDestinationConfig).path;
}

function splitsTopicOf({ id }: DestinationEntry): string {
  return `/dc/bags/${id}`;
}

function isUploaded({ destinations = [] }: ConfigKeys, topic: string): boolean {
  return destinations.some(
    (one) =>
      one.receives === "files" &&
      inputNames(one).some((input) => matchesTopic(input, topic)) &&
      !isExcluded(one, topic),
  );
}

/** Adds a Source that offers the splits of each `mcap` Destination whose splits are uploaded. */
export async function withBags(
  given: readonly DestinationEntry[],
  keys: ConfigKeys,
  resolvePath: (path: string) => string,
  faults: Fault[],
): Promise<{ destinations: DestinationEntry[]; sources: SourceEntry[] }> {
  const bags = given.filter(({ definition }) => definition.kind === "mcap");
  for (const bag of bags) {
    const first = bags.find((other) => resolvePath(pathOf(other)) === resolvePath(pathOf(bag)));
    const message = `"${first?.id}" writes to that folder too`;
    if (first !== bag) faults.push({ path: [...bag.path, "config", "path"], message });
  }
  const uploaded = bags.filter((bag) => isUploaded(keys, splitsTopicOf(bag)));
  const sources: SourceEntry[] = [];
  for (const bag of uploaded) {
    const [id, definition] = [`${bag.id}.splits`, await builtInSources.directory()];
    const config = { path: pathOf(bag), topic: splitsTopicOf(bag), include: ["*.mcap"] };
    faults.push(...reservedIdFaults(keys, id.toLowerCase(), `each split of "${bag.id}"`));
    sources.push({ id, path: bag.path, definition, config: definition.config?.parse(config) });
  }
  // The Records about one split would open the next, and so on for ever.
  const reports = uploaded.length > 0 ? [...uploaded.map(splitsTopicOf), FILES_TOPIC] : [];
  const destinations = given.map((entry) =>
    uploaded.includes(entry) ? { ...entry, exclude: [...entry.exclude, ...reports] } : entry,
  );
  return { destinations, sources };
}
