/** Recordings as a plain stream of messages, for commands that need no engine. */
import { type Clock, systemClock } from "../../support/clock.js";
import { mergeRecordings } from "./merge.js";
import type { Recordings } from "./open.js";
import { Pacer } from "./pace.js";
import type { RecordedMessage } from "./recording.js";
import type { Selection } from "./selection.js";

export { openRecordings, type Recordings } from "./open.js";
export { parsePace } from "./pace.js";
export type { RecordedMessage } from "./recording.js";
export { absentTopics, parseTime, topicFilter } from "./selection.js";

export interface PlayOptions extends Selection {
  /** How many times as fast as it was recorded. By default there is no waiting. */
  readonly pace?: number;
  readonly clock?: Clock;
  /** Ends the stream, also in a wait. */
  readonly signal?: AbortSignal;
  /** Gets the file, the place and the cause of each part that cannot be read. */
  onUnreadable(message: string): void;
}

/**
 * The messages in order of log time, in groups of those that are due. It can be called again.
 *
 * @example
 * const recordings = await openRecordings(["run.mcap"]);
 * for await (const messages of playRecordings(recordings, { pace: 1, onUnreadable })) {
 *   for (const { channel, payload } of messages) publish(channel.topic, payload);
 * }
 */
export async function* playRecordings(
  { files, faults }: Recordings,
  options: PlayOptions,
): AsyncGenerator<readonly RecordedMessage[]> {
  const { pace = Number.POSITIVE_INFINITY, clock = systemClock, onUnreadable } = options;
  const { signal = new AbortController().signal } = options;
  const pacer = new Pacer(pace, clock);
  for (const fault of faults) onUnreadable(fault);
  const steps = mergeRecordings(files, {
    ...options,
    onFault: ({ file }, fault) => onUnreadable(`${file.path}: ${fault}`),
  });
  for await (const { messages } of steps) {
    let from = 0;
    for (const [index, { time }] of messages.entries()) {
      if (!pacer.isEarly(time)) continue;
      if (index > from) yield messages.slice(from, index);
      from = index;
      await pacer.until(time, signal);
      if (signal.aborted) return;
    }
    if (messages.length > from) yield messages.slice(from);
  }
}
