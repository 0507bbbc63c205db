/** Reads the wanted messages of one file, a span at a time. */
import { loadZstd, type Zstd } from "../zstd.js";
import { isCompressed, unpackMessage } from "./compressed-messages.js";
import {
  type Layout,
  messageFault,
  type RecordedMessage,
  type Recording,
  type Report,
  type Span,
  TIME_MAX,
} from "./recording.js";
import { type Selection, topicFilter } from "./selection.js";

/** A place in the order in which one file's messages are given out. */
export type Mark = Pick<RecordedMessage, "due" | "serial">;

export function compareMarks(left: Mark, right: Mark): number {
  if (left.due === right.due) return left.serial - right.serial;
  return left.due < right.due ? -1 : 1;
}

/** Copies the payloads, so that a few small messages do not keep a whole chunk in memory. */
export function detached(messages: readonly RecordedMessage[]): RecordedMessage[] {
  const bytes = new Uint8Array(payloadBytes(messages));
  let end = 0;
  return messages.map((message) => {
    bytes.set(message.payload, end);
    end += message.payload.length;
    return { ...message, payload: bytes.subarray(end - message.payload.length, end) };
  });
}

function payloadBytes(messages: readonly { payload: Uint8Array }[]): number {
  return messages.reduce((sum, { payload }) => sum + payload.length, 0);
}

function isPacked({ channel, payload }: RecordedMessage): boolean {
  return isCompressed(payload) && channel.encoding === "cdr" && !channel.convert;
}

export class SpanReader {
  readonly recording: Recording;
  readonly #layout: Layout;
  readonly #selection: Selection;
  readonly #isWanted: (topic: string) => boolean;
  readonly #report: Report;
  /** Loaded with the first compressed message. */
  #zstd: Zstd | undefined;

  constructor(recording: Recording, layout: Layout, selection: Selection, report: Report) {
    this.recording = recording;
    this.#layout = layout;
    this.#selection = selection;
    this.#isWanted = topicFilter(selection);
    this.#report = report;
  }

  /** The spans that may hold a wanted message behind the mark. */
  spans(after: Mark | undefined): Span[] {
    const { start, end } = this.#selection;
    const mayBeWanted = (id: number): boolean => {
      const channel = this.#layout.channel(id);
      return !channel || this.#isWanted(channel.topic);
    };
    return this.#layout.spans.filter(
      ({ startTime, endTime, channelIds }) =>
        (after === undefined || endTime >= after.due) &&
        (start === undefined || endTime >= start) &&
        (end === undefined || startTime <= end) &&
        (channelIds?.some(mayBeWanted) ?? true),
    );
  }

  /**
   * A message of `read` as it is given out, or undefined when it is lost. It is unpacked only now,
   * since a span of compressed messages can stand for gigabytes.
   */
  unpacked(message: RecordedMessage): RecordedMessage | undefined {
    const { channel } = message;
    if (channel.convert) return channel.convert(message);
    if (!this.#zstd || !isPacked(message)) return message;
    const payload = unpackMessage(this.#zstd, message.payload);
    if (typeof payload !== "string") return { ...message, payload };
    this.#report(`the message on ${channel.topic} at ${message.time} is left out: ${payload}`);
    return undefined;
  }

  /** The wanted messages of the span, in order. */
  async read(span: Span): Promise<RecordedMessage[]> {
    const { recording } = this;
    const { start = -TIME_MAX - 1n, end } = this.#selection;
    const { startTime, endTime } = span;
    const stored = await this.#layout.load(span);
    const messages: RecordedMessage[] = [];
    const leftOut = new Map<string, number>();
    for (const message of stored) {
      const { channelId, time, serial, sequence, publishTime } = message;
      const channel = this.#layout.channel(channelId);
      if (time < start || (end !== undefined && time > end)) continue;
      if (channel && !this.#isWanted(channel.topic)) continue;
      const payload = channel?.unwrap ? channel.unwrap(message.payload) : message.payload;
      const fault = channel
        ? messageFault(time, payload, channel)
        : `on channel ${channelId}, which the file does not define`;
      if (fault) leftOut.set(fault, (leftOut.get(fault) ?? 0) + 1);
      if (fault || !channel || !payload) continue;
      // Spans are skipped and merged by their ranges, which holds only if every message is within.
      let due = time;
      if (time < startTime) due = startTime;
      if (time > endTime) due = endTime;
      messages.push({ recording, channel, time, due, serial, sequence, publishTime, payload });
    }
    for (const [fault, count] of leftOut) {
      const counted = count === 1 ? "1 message is" : `${count} messages are`;
      this.#report(`in ${this.#layout.describe(span)}, ${counted} left out: ${fault}`);
    }
    if (!this.#zstd && messages.some(isPacked)) this.#zstd = await loadZstd();
    messages.sort(compareMarks);
    const held = Math.max(payloadBytes(stored), stored[0]?.payload.buffer.byteLength ?? 0);
    return payloadBytes(messages) * 4 < held ? detached(messages) : messages;
  }
}
