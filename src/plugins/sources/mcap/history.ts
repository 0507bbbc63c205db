/**
 * What earlier runs have read, as it is kept in the Source's positions:
 *
 *   v1/<fingerprint>/<selection>          the last message given out, and the counts up to it
 *   v1/<fingerprint>/<selection>/faults   the parts that could not be read
 *   v1/<fingerprint>/cut                  where the file ends, if it is cut short
 *   v1/<fingerprint>/content              samples of its messages, and the copy whose ids it shares
 *
 * Only the first changes with each batch. The last is written once, so a file's ids never change.
 */
import { createHash } from "node:crypto";
import { type Outline, outlineOf, startsWith } from "../../../formats/recordings/copies.js";
import type { Layout, Recording } from "../../../formats/recordings/recording.js";
import { type Sample, Sampler } from "../../../formats/recordings/samples.js";
import { type Selection, topicGlob } from "../../../formats/recordings/selection.js";
import type { Mark } from "../../../formats/recordings/span-reader.js";
import type { JsonValue } from "../../../record/record.js";

export type Positions = Readonly<Record<string, JsonValue>>;

/** `counts` is by channel id. */
export type StoredPosition = {
  readonly after: readonly [due: string, serial: number] | "end" | null;
  readonly counts: Readonly<Record<string, number>>;
};

type StoredCut = Outline & { readonly serial: number };

type StoredContent = {
  readonly samples: readonly Sample[];
  /** The fingerprint of the longest copy that was read before this file. */
  readonly base: string | null;
  readonly isCut: boolean;
};

/** A copy of a file. The file's messages with serials below `end` are in that copy too. */
export interface Part {
  readonly fingerprint: string;
  readonly end: number;
}

/** An earlier run gave out the messages with serials below `end`, up to the mark. */
export interface EarlierRead {
  readonly end: number;
  readonly after: Mark | "end";
}

export interface Copies {
  /** A message has the id that it has in the first part that holds it. */
  readonly parts: readonly Part[];
  readonly earlierReads: readonly EarlierRead[];
  /** What the positions still lack about the file. */
  readonly unsaved: Positions;
}

function selectionKey({ topics, start, end }: Selection): string {
  if (!topics && start === undefined && end === undefined) return "all";
  const parts = [topics && [...new Set(topics.map(topicGlob))].sort(), `${start}`, `${end}`];
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 16);
}

export function markOf(position: JsonValue | undefined): Mark | "end" | undefined {
  const after = (position as StoredPosition | undefined)?.after;
  if (!after) return undefined;
  return after === "end" ? after : { due: BigInt(after[0]), serial: after[1] };
}

const endOf = (samples: readonly Sample[]): number => samples.at(-1)?.[1] ?? 0;

export class ReplayHistory {
  /** Empty when everything is to be read again. */
  readonly positions: Positions;
  readonly #selectionKey: string;
  readonly #fingerprints = new Set<string>();
  /** By fingerprint, like `#contents`. */
  readonly #cuts = new Map<string, StoredCut>();
  readonly #contents = new Map<string, StoredContent>();
  /** The fingerprints of the files that start with the same message, by its checksum. */
  readonly #byFirstMessage = new Map<number | undefined, string[]>();

  constructor(stored: Positions, selection: Selection, again: boolean) {
    this.positions = again ? {} : stored;
    this.#selectionKey = selectionKey(selection);
    for (const [key, value] of Object.entries(stored)) {
      const [, fingerprint = "", kind] = key.split("/");
      this.#fingerprints.add(fingerprint);
      if (kind === "cut") this.#cuts.set(fingerprint, value as StoredCut);
      if (kind !== "content") continue;
      const content = value as StoredContent;
      this.#contents.set(fingerprint, content);
      const checksum = content.samples[0]?.[2];
      if (checksum === undefined) continue;
      this.#byFirstMessage.set(checksum, [...this.#startingLike(content.samples), fingerprint]);
    }
  }

  keyOf(fingerprint: string): string {
    return `v1/${fingerprint}/${this.#selectionKey}`;
  }

  /** Finds the longer and shorter copies of the recording that earlier runs have read. */
  async copiesOf(recording: Recording, layOut: () => Promise<Layout>): Promise<Copies> {
    const { file, cutSerial } = recording;
    const fingerprint = await recording.fingerprint();
    const cuts = await this.#cutsOf(recording);
    const unsaved: Record<string, JsonValue> = {};
    let content = this.#contents.get(fingerprint);
    if (!content) {
      const sampler = new Sampler(await layOut());
      const samples = await sampler.samples();
      // A file that has a position but no samples has given out its ids already.
      const isNew = !this.#fingerprints.has(fingerprint);
      const copy = isNew ? await this.#longestCopy(recording, sampler, samples) : undefined;
      content = { samples, base: copy ?? cuts.at(-1)?.fingerprint ?? null, isCut: !!cutSerial };
      unsaved[`v1/${fingerprint}/content`] = content;
      // A longer file takes its ids from a stored cut, so a copy with borrowed ids stores none.
      if (cutSerial && !copy) {
        unsaved[`v1/${fingerprint}/cut`] = { ...(await outlineOf(file)), serial: cutSerial };
      }
    }
    const parts = [...cuts, ...this.#basesOf(content)];
    const whole = { fingerprint, end: Number.POSITIVE_INFINITY };
    const others = [...parts, ...this.#copiesBasedOn([...parts, whole], content.samples)];
    const earlierReads = others.flatMap((part) =>
      part.fingerprint === fingerprint ? [] : this.#earlierRead(part),
    );
    return { parts, earlierReads, unsaved };
  }

  /** The cut-short files that the recording starts with, byte for byte, the shortest first. */
  async #cutsOf({ file }: Recording): Promise<Part[]> {
    const parts: Part[] = [];
    for (const [fingerprint, cut] of [...this.#cuts].sort(([, a], [, b]) => a.size - b.size)) {
      const isStart = await startsWith(file, cut, () => fingerprint);
      if (isStart) parts.push({ fingerprint, end: cut.serial });
    }
    return parts;
  }

  /** The `.db3` or ROS 1 bag that has grown into the recording, or the file that it is cut from. */
  async #longestCopy(
    { cutSerial, growsInPlace }: Recording,
    sampler: Sampler,
    own: readonly Sample[],
  ): Promise<string | undefined> {
    const end = endOf(own);
    const candidates = this.#startingLike(own)
      .map((fingerprint) => this.#partOf(fingerprint))
      .filter((other) => (growsInPlace && other.end <= end) || (cutSerial && other.end >= end))
      .sort((left, right) => right.end - left.end);
    for (const { fingerprint } of candidates) {
      const { samples } = this.#contents.get(fingerprint) as StoredContent;
      if (await sampler.matches(samples.filter((sample) => sample[1] <= end))) return fingerprint;
    }
    return undefined;
  }

  /** The file's base, the base of that file, and so on. The one that was read first comes first. */
  #basesOf({ base }: StoredContent): Part[] {
    const bases = new Set<string>();
    for (let next = base; next && !bases.has(next); next = this.#contents.get(next)?.base ?? null) {
      bases.add(next);
    }
    return [...bases].reverse().map((fingerprint) => this.#partOf(fingerprint));
  }

  /** The files that took their ids from the parts, each as far as it shares messages with them. */
  #copiesBasedOn(parts: readonly Part[], samples: readonly Sample[]): Part[] {
    const ends = new Map(parts.map(({ fingerprint, end }) => [fingerprint, end]));
    return this.#startingLike(samples).flatMap((fingerprint) => {
      const baseEnd = ends.get(this.#contents.get(fingerprint)?.base ?? "");
      if (baseEnd === undefined || ends.has(fingerprint)) return [];
      const end = Math.min(baseEnd, this.#partOf(fingerprint).end);
      ends.set(fingerprint, end);
      return { fingerprint, end };
    });
  }

  /** A damaged copy has left messages out. So all are given out again, under the same ids. */
  #earlierRead({ fingerprint, end }: Part): EarlierRead[] {
    const key = this.keyOf(fingerprint);
    const after = markOf(this.positions[key]);
    const faults = (this.positions[`${key}/faults`] ?? []) as string[];
    const cutFaults = this.#contents.get(fingerprint)?.isCut ? 1 : 0;
    const isIntact = this.#cuts.has(fingerprint) || faults.length <= cutFaults;
    return after && isIntact ? [{ end, after }] : [];
  }

  #partOf(fingerprint: string): Part {
    const samples = this.#contents.get(fingerprint)?.samples;
    const end = samples ? endOf(samples) : (this.#cuts.get(fingerprint)?.serial ?? 0);
    return { fingerprint, end };
  }

  #startingLike(samples: readonly Sample[]): readonly string[] {
    return this.#byFirstMessage.get(samples[0]?.[2]) ?? [];
  }
}
