/** Tries the versions of a type on a channel's messages, before any of them is given out. */
import type { Schema } from "../../record/record.js";
import { BadRecordError } from "../../support/errors.js";
import { type Fit, fitTester } from "../cdr/codec.js";
import { codecFor } from "../payload.js";
import { loadZstd } from "../zstd.js";
import { isCompressed, unpackMessage } from "./compressed-messages.js";
import type { Contents, RecordedChannel, Span } from "./recording.js";
import type { Choice, RecordedSchemas } from "./schemas.js";

/** Of a channel, this many messages are tried in each of this many spans, until one version leads. */
const SPAN_MESSAGES_MAX = 16;
const SPANS_MAX = 32;

const testers = new WeakMap<Schema, (payload: Uint8Array) => Fit>();

function fitOf(schema: Schema, payload: Uint8Array): Fit | undefined {
  try {
    const test = testers.get(schema) ?? fitTester(schema);
    testers.set(schema, test);
    return test(payload);
  } catch (error) {
    if (error instanceof BadRecordError) return undefined;
    throw error;
  }
}

interface Score {
  readonly schema: Schema;
  fitting: number;
  exact: number;
}

/** The versions of one channel's type, and how each has done. */
class Trial {
  readonly #channel: RecordedChannel;
  readonly #choice: Choice;
  readonly #scores: readonly Score[];
  #tried = 0;
  /** A message that two versions fit equally well, and read differently. */
  #isAmbiguous = false;

  constructor(channel: RecordedChannel, choice: Choice) {
    this.#channel = channel;
    this.#choice = choice;
    this.#scores = choice.candidates.map((schema) => ({ schema, fitting: 0, exact: 0 }));
  }

  /** The best, the likeliest of them first. */
  get #leaders(): Score[] {
    const behind = (left: Score, right: Score): number =>
      right.fitting - left.fitting || right.exact - left.exact;
    const ranked = this.#scores.toSorted(behind);
    return ranked.filter((score) => behind(ranked[0] as Score, score) === 0);
  }

  get isDecided(): boolean {
    const [best, second] = this.#leaders as [Score, Score?];
    const isConfirmed =
      this.#choice.isStated && best === this.#scores[0] && best.exact === this.#tried;
    return this.#tried > 0 && (!second || isConfirmed);
  }

  try(payload: Uint8Array): void {
    this.#tried++;
    const fitting = this.#scores.filter((score) => {
      const fit = fitOf(score.schema, payload);
      if (fit) score.fitting++;
      if (fit === "exact") score.exact++;
      return fit;
    });
    const tied = this.#leaders.filter((score) => fitting.includes(score));
    if (this.#choice.isStated && tied[0] === this.#scores[0]) return;
    if (tied.length < 2 || this.#isAmbiguous) return;
    const texts = tied.map(({ schema }) => codecFor({ encoding: "cdr", schema }).json(payload));
    this.#isAmbiguous = new Set(texts).size > 1;
  }

  result(warn: (warning: string) => void): Schema {
    const { topic } = this.#channel;
    const { hasOwn, missing } = this.#choice;
    const [best, second] = this.#leaders as [Score, Score?];
    const { schema } = best;
    if (missing) return best.exact === this.#tried ? schema : missing;
    if (hasOwn && best !== this.#scores[0]) {
      warn(
        `${topic}: the recording's definition of ${schema.name} does not fit its messages, so another that does is used`,
      );
    }
    if (second && this.#isAmbiguous) {
      warn(
        `${topic}: several versions of ${schema.name} fit its messages, and read them differently; ` +
          `${schema.typeHash} is used. To choose, name the recorder's definitions with --msg-dir or msg_dirs`,
      );
    }
    return schema;
  }
}

/** At most `SPANS_MAX` of them, evenly spread. */
function spread(spans: readonly Span[]): Span[] {
  const stride = Math.ceil(spans.length / SPANS_MAX);
  return spans.filter((_, index) => index % stride === 0);
}

/** By channel id, the schema of each channel whose type has several versions. Damage is left to the read. */
export async function fitSchemas(
  contents: Contents,
  schemas: RecordedSchemas,
  warn: (warning: string) => void,
): Promise<Map<number, Schema>> {
  const doubtful = contents.channels.flatMap((channel) => {
    const choice =
      channel.encoding === "cdr" && !channel.unwrap ? schemas.choiceFor(channel.schema) : undefined;
    return choice ? [{ id: channel.id, trial: new Trial(channel, choice) }] : [];
  });
  if (doubtful.length === 0) return new Map();
  const layout = await contents.layOut(() => undefined);
  for (const { id, trial } of doubtful) {
    const listing = layout.spans.filter(({ channelIds }) => channelIds?.includes(id));
    const unlisted = layout.spans.filter(({ channelIds }) => !channelIds);
    let spansTried = 0;
    for (const span of [...spread(listing), ...unlisted]) {
      const messages = (await layout.load(span)).filter(({ channelId }) => channelId === id);
      for (const { payload } of messages.slice(0, SPAN_MESSAGES_MAX)) {
        const bytes = isCompressed(payload) ? unpackMessage(await loadZstd(), payload) : payload;
        if (typeof bytes !== "string") trial.try(bytes);
      }
      if (trial.isDecided || (messages.length > 0 && ++spansTried === SPANS_MAX)) break;
    }
  }
  return new Map(doubtful.map(({ id, trial }) => [id, trial.result(warn)]));
}
