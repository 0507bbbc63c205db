import { isHidden } from "../../../protocols/ros/keys.js";
import { isGlob, matchesTopic } from "../../../record/record.js";
import type { TopicEntry } from "./config.js";

/** What is kept for each topic or key is bounded by this. A large robot has some hundreds. */
export const TOPICS_MAX = 10_000;

/** The one entry that governs a topic, so that overlapping entries store nothing twice. */
export function entryFor(
  entries: readonly TopicEntry[],
  topic: string,
  type?: string,
): TopicEntry | undefined {
  const takes = ({ name, exclude, ...regexes }: TopicEntry): boolean =>
    isGlob(name) &&
    (regexes.include_regex?.some((regex) => regex.test(topic)) ?? true) &&
    !regexes.exclude_regex?.some((regex) => regex.test(topic)) &&
    !regexes.exclude_type_regex?.some((regex) => type !== undefined && regex.test(type)) &&
    (isHidden(name) || !isHidden(topic)) &&
    matchesTopic(name, topic) &&
    !exclude.some((pattern) => matchesTopic(pattern, topic));
  return entries.find(({ name }) => name === topic) ?? entries.find(takes);
}

/** Keeps the long-run rate at the limit, and lets a stream at just that rate through its jitter. */
export class RateLimit {
  readonly #periodMs: number;
  #dueMs: number = Number.NEGATIVE_INFINITY;

  constructor(rateHz: number) {
    this.#periodMs = 1000 / rateHz;
  }

  admits(nowMs: number): boolean {
    if (nowMs < this.#dueMs - this.#periodMs / 2) return false;
    this.#dueMs = Math.max(this.#dueMs, nowMs) + this.#periodMs;
    return true;
  }
}
