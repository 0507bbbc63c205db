import type { TopicInput } from "../../plugins/api/measurement.js";
import { isGlob, matchesTopic } from "../../record/record.js";

/** Topics are the user's to choose, so the verdicts start afresh at this number. */
const VERDICTS_MAX = 4096;

/** Tells whether a topic is one of the inputs, cheaply enough to ask of every Record. */
export function topicTest(inputs: readonly TopicInput[]): (topic: string) => boolean {
  const patterns = inputs.map(({ topic }) => topic);
  if (!patterns.some(isGlob)) return (topic) => patterns.includes(topic);
  const verdicts = new Map<string, boolean>();
  return (topic) => {
    let verdict = verdicts.get(topic);
    if (verdict === undefined) {
      verdict = patterns.some((pattern) => matchesTopic(pattern, topic));
      if (verdicts.size >= VERDICTS_MAX) verdicts.clear();
      verdicts.set(topic, verdict);
    }
    return verdict;
  };
}
