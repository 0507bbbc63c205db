/**
 * Checksums of some of a file's messages. They recognise a longer or a shorter copy of the file.
 *
 * The samples are the first 128 messages, up to 64 more at each doubling of the serial, and the last
 * ones. They are stored with the position. Two files that agree in every sample that both reach count
 * as one recording.
 */
import { crc32 } from "node:zlib";
import type { Layout, Span, StoredMessage } from "./recording.js";

const SAMPLE_MESSAGES_MAX = 64;

/** Of the messages whose serials are from `start` to before `end`. Samples are stored. */
export type Sample = readonly [start: number, end: number, checksum: number];

export class Sampler {
  readonly #layout: Layout;
  readonly #spans: readonly Span[];
  #loaded: { readonly span: Span; readonly messages: StoredMessage[] } | undefined;

  constructor(layout: Layout) {
    this.#layout = layout;
    this.#spans = layout.spans.toSorted((left, right) => left.firstSerial - right.firstSerial);
  }

  /** One sample at each doubling of the serial, and one that ends with the last message. */
  async samples(): Promise<Sample[]> {
    const last = await this.#lastMessages();
    const fileEnd = (last.at(-1)?.serial ?? -1) + 1;
    const first = this.#spans[0]?.firstSerial ?? 0;
    const samples: Sample[] = [];
    for (let start = first, length = 1; start < fileEnd; start = first + length, length *= 2) {
      const end = Math.min(first + length, fileEnd);
      const span = this.#spans.findLast(({ firstSerial }) => firstSerial < end) as Span;
      const messages = (end === fileEnd ? last : await this.#load(span))
        .filter(({ serial }) => serial >= start && serial < end)
        .slice(-SAMPLE_MESSAGES_MAX);
      const [head, tail] = [messages[0], messages.at(-1)];
      if (head && tail) samples.push([head.serial, tail.serial + 1, this.#checksum(messages, 0)]);
    }
    return samples;
  }

  /** Whether this file has the very messages that the samples were taken of. */
  async matches(samples: readonly Sample[]): Promise<boolean> {
    for (const [start, end, expected] of samples) {
      let checksum = 0;
      for (const [index, span] of this.#spans.entries()) {
        const spanEnd = this.#spans[index + 1]?.firstSerial ?? end;
        if (span.firstSerial >= end || spanEnd <= start) continue;
        const messages = await this.#load(span);
        const sampled = messages.filter(({ serial }) => serial >= start && serial < end);
        checksum = this.#checksum(sampled, checksum);
      }
      if (checksum !== expected) return false;
    }
    return true;
  }

  async #lastMessages(): Promise<StoredMessage[]> {
    for (const span of this.#spans.toReversed()) {
      const messages = await this.#load(span);
      if (messages.length > 0) return messages;
    }
    return [];
  }

  /** Damage is not reported here, because the span may be outside the selection. */
  async #load(span: Span): Promise<StoredMessage[]> {
    if (this.#loaded?.span !== span) {
      this.#loaded = { span, messages: await this.#layout.load(span, () => undefined) };
    }
    return this.#loaded.messages;
  }

  #checksum(messages: readonly StoredMessage[], initial: number): number {
    return messages.reduce((checksum, { channelId, time, payload }) => {
      const topic = this.#layout.channel(channelId)?.topic;
      const head = crc32(`${topic} ${time} ${payload.length}`, checksum);
      return payload.length > 0 ? crc32(payload, head) : head;
    }, initial);
  }
}
