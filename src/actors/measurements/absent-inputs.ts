import type { Fault } from "../../config/faults.js";
import type { Config } from "../../config/model.js";
import { listenedInputs, suppliedTopics } from "../../config/references.js";
import { isGlob, matchesTopic } from "../../record/record.js";
import { didYouMean } from "../../support/did-you-mean.js";
import type { StageDeps } from "../bridge/stage.js";

type Traits = StageDeps["traits"];

function recordingsOf(traits: Traits): Traits {
  return new Map([...traits].filter(([, { recorded }]) => recorded));
}

/** As `suppliedTopics`, with the topics that each recording turns out to have. */
export function topicsInSupply(config: Config, traits: Traits): string[] {
  const recordings = recordingsOf(traits);
  const recorded = [...recordings.values()].flatMap(({ topics }) => [...topics]);
  const sources = config.sources.filter(({ id }) => !recordings.has(id));
  return [...recorded, ...suppliedTopics({ ...config, sources })];
}

/** The inputs that were left to a recording, which turns out not to have them. */
export function absentInputs(config: Config, traits: Traits): Fault[] {
  const expected = [...recordingsOf(traits).keys()].flatMap((id) => suppliedTopics(config, id));
  const supplied = topicsInSupply(config, traits);
  const inputs = listenedInputs(config);
  return inputs.flatMap(({ path, topic, optional }) => {
    const has = (pattern: string): boolean => matchesTopic(pattern, topic);
    if (optional || isGlob(topic) || !expected.some(has) || supplied.some(has)) return [];
    return [
      { path, message: `no recording has the topic "${topic}"${didYouMean(topic, supplied)}` },
    ];
  });
}
