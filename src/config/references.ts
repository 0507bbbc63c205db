/** The checks that look across the entries of a configuration. */
import { EMIT_SOURCE, GRAPH_SOURCE } from "../record/ledger.js";
import { didYouMean } from "../record/nearest.js";
import { isGlob, matchesTopic } from "../record/topic.js";
import type { Fault } from "./faults.js";
import type { Config, KeyPath, PlacedInput } from "./model.js";
import type { ConfigKeys } from "./schema.js";
import type { Supply } from "./section.js";

const PRODUCERS = ["sources", "measurements", "groups"] as const;

type Named = readonly { readonly id: string }[];

/** Letter case aside, since ids become the names of tables and folders. */
export function duplicateIds(
  list: KeyPath,
  entries: Named,
  seen = new Map<string, KeyPath>(),
): Fault[] {
  return entries.flatMap(({ id }, index) => {
    const other = seen.get(id.toLowerCase());
    seen.set(id.toLowerCase(), other ?? list);
    if (!other) return [];
    const why = other === list ? "" : `: ${other.join(".")} has it, and status counts both by id`;
    return [{ path: [...list, index, "id"], message: `duplicate id "${id}"${why}` }];
  });
}

/** Sources, Measurements and Groups share one part of the Ledger. */
function producerFaults(keys: ConfigKeys): Fault[] {
  const seen = new Map<string, KeyPath>();
  const reserved = new Map([
    [EMIT_SOURCE, "engine.emit()"],
    [GRAPH_SOURCE, "what comes from the ROS graph"],
  ]);
  return PRODUCERS.flatMap((list) => [
    ...duplicateIds([list], keys[list], seen),
    ...keys[list].flatMap(({ id }, index) => {
      const message = `"${id}" is the id under which ${reserved.get(id)} is counted`;
      return reserved.has(id) ? [{ path: [list, index, "id"], message }] : [];
    }),
  ]);
}

function datasetFaults(keys: ConfigKeys): Fault[] {
  const ids = PRODUCERS.flatMap((list) => keys[list].map(({ id }) => id));
  return keys.datasets.flatMap(({ match: { source } }, index) => {
    if (source === undefined || source === EMIT_SOURCE || ids.includes(source)) return [];
    const message = `there is no Source "${source}"${didYouMean(source, ids)}`;
    return [{ path: ["datasets", index, "match", "source"], message }];
  });
}

function destinationFaults({ destinations = [], datasets }: ConfigKeys): Fault[] {
  const datasetIds = new Set(datasets.map(({ id }) => id));
  const claimed = new Set(destinations.map(({ id }) => id));
  return destinations.flatMap(({ inputs, renamed_from }, index) => {
    const faults: Fault[] = inputs.flatMap((input, place) => {
      if (input.startsWith("/") || datasetIds.has(input)) return [];
      const hint = didYouMean(input, datasetIds);
      const message = `there is no Dataset "${input}", and a topic starts with "/"${hint}`;
      return [{ path: ["destinations", index, "inputs", place], message }];
    });
    if (renamed_from !== undefined && claimed.size === claimed.add(renamed_from).size) {
      const message = `"${renamed_from}" is still in use, as an id or in another renamed_from`;
      faults.push({ path: ["destinations", index, "renamed_from"], message });
    }
    return faults;
  });
}

export function referenceFaults(keys: ConfigKeys): Fault[] {
  return [
    ...producerFaults(keys),
    ...duplicateIds(["conditions"], keys.conditions),
    ...duplicateIds(["captures"], keys.captures),
    ...duplicateIds(["datasets"], keys.datasets),
    ...duplicateIds(["destinations"], keys.destinations ?? []),
    ...duplicateIds(["shipper", "lanes"], keys.shipper.lanes),
    ...datasetFaults(keys),
    ...destinationFaults(keys),
  ];
}

function suppliesOf({ files, captures, watch }: Config): Supply[] {
  return [files, captures, watch].filter((section) => section !== undefined);
}

/** Several Measurements may list one Condition, whose input is still one. */
export function listenedInputs(config: Config): PlacedInput[] {
  const listeners = [...config.collectors, ...suppliesOf(config)];
  return [...new Set(listeners.flatMap(({ inputs = [] }) => inputs))];
}

/** The topics and globs that the engine can produce: all, or those of one id. */
export function suppliedTopics(config: Config, producer?: string): string[] {
  const { sources, collectors } = config;
  const own = suppliesOf(config).flatMap(({ outputs = {} }) => Object.entries(outputs));
  const isMeant = ({ id }: { id: string }): boolean => id === (producer ?? id);
  return [
    ...sources
      .filter(isMeant)
      .flatMap(({ definition, config }) => definition.topics?.(config) ?? ["/**"]),
    ...collectors.filter(isMeant).map(({ output }) => output),
    ...own.filter(([id]) => isMeant({ id })).map(([, topic]) => topic),
    // The status of Files is the engine's own.
    ...(producer === undefined ? ["/dc/files"] : []),
  ];
}

/** Topics that nothing can produce. A program can emit any, so this is for the CLI alone. */
export function unsuppliedTopics(config: Config): Fault[] {
  const faultOf = (path: KeyPath, topic: string, source?: string): Fault[] => {
    if (!topic.startsWith("/") || isGlob(topic)) return [];
    const supplied = suppliedTopics(config, source);
    if (supplied.some((pattern) => matchesTopic(pattern, topic))) return [];
    const lack = source === undefined ? "no Source has" : `the Source "${source}" does not have`;
    const isInput = path[0] !== "datasets" && !config.joinsRos;
    const remedy = isInput ? " (with a ros section, the ROS graph could supply it)" : "";
    return [
      { path, message: `${lack} the topic "${topic}"${didYouMean(topic, supplied)}${remedy}` },
    ];
  };
  return [
    ...config.datasets.flatMap(({ match }, index) =>
      faultOf(["datasets", index, "match", "topic"], match.topic, match.source),
    ),
    ...listenedInputs(config).flatMap(({ path, topic, optional }) =>
      optional ? [] : faultOf(path, topic),
    ),
    ...config.destinations.flatMap(({ path, inputs }) =>
      inputs.flatMap((input, index) => faultOf([...path, "inputs", index], input)),
    ),
  ];
}
