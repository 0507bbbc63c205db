import type { Fault } from "../../config/faults.js";
import type { Config } from "../../config/model.js";
import { listenedInputs, suppliedTopics } from "../../config/references.js";
import { isGlob, matchesTopic } from "../../record/record.js";
import { didYouMean } from "../../support/did-you-mean.js";
import type { StageDeps } from "../bridge/stage.js";

/** The inputs that were left to a recording, which turns out not to have them. */
export function absentInputs(config: Config, traits: StageDeps["traits"]): Fault[] {
  const recordings = new Map([...traits].filter(([, { recorded }]) => recorded));
  const recorded = [...recordings.values()].flatMap(({ topics }) => [...topics]);
  const expected = [...recordings.keys()].flatMap((id) => suppliedTopics(config, id));
  const sources = config.sources.filter(({ id }) => !recordings.has(id));
  const supplied = [...recorded, ...suppliedTopics({ ...config, sources })];
  const inputs = listenedInputs(config);
  return inputs.flatMap(({ path, topic, optional }) => {
    const has = (pattern: string): boolean => matchesTopic(pattern, topic);
    if (optional || isGlob(topic) || !expected.some(has) || supplied.some(has)) return [];
    return [
      { path, message: `no recording has the topic "${topic}"${didYouMean(topic, supplied)}` },
    ];
  });
}
