/** The topics that the entries of a configuration refer to, and what can produce them. */
import { FILES_TOPIC } from "../record/files.js";
import { isGlob, matchesTopic } from "../record/record.js";
import { didYouMean } from "../support/did-you-mean.js";
import type { Fault } from "./faults.js";
import type { Config, KeyPath, PlacedInput, StageTopics } from "./model.js";

function suppliesOf({ files, captures, ingest, ruleEngine }: Config): StageTopics[] {
  return [files, captures, ingest, ruleEngine].filter((section) => section !== undefined);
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
    ...(producer === undefined ? [FILES_TOPIC] : []),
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
    ...(config.history?.topics ?? []).flatMap((topic, index) =>
      faultOf(["history", "topics", index], topic),
    ),
    ...config.destinations.flatMap(({ path, inputs }) =>
      inputs.flatMap((input, index) => faultOf([...path, "inputs", index], input)),
    ),
  ];
}
