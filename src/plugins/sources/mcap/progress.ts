/**
 * How far one file has been read, as it is kept in the Source's positions:
 *
 *   v1/<fingerprint>/<selection>          the last message given out, and the counts up to it
 *   v1/<fingerprint>/<selection>/faults   the parts that could not be read
 *   v1/<fingerprint>/cut                  where the file ends, if it is cut short
 *
 * Only the first changes with each batch.
 */
import { createHash } from "node:crypto";
import { type Outline, outlineOf, startsWith } from "../../../formats/recordings/copies.js";
import { FaultList } from "../../../formats/recordings/faults.js";
import type {
  RecordedChannel,
  RecordedMessage,
  Recording,
} from "../../../formats/recordings/recording.js";
import { type Selection, topicGlob } from "../../../formats/recordings/selection.js";
import { compareMarks, type Mark } from "../../../formats/recordings/span-reader.js";
import type { Channel, JsonValue } from "../../../record/record.js";
import { channelOf } from "./channels.js";

type Positions = Readonly<Record<string, JsonValue>>;

/** `counts` is by channel id. */
type StoredPosition = {
  readonly after: readonly [due: string, serial: number] | "end" | null;
  readonly counts: Readonly<Record<string, number>>;
};

type StoredCut = Outline & { readonly serial: number };

/** A file that is, or was, the start of this one. Messages keep the ids that they have there. */
interface Part {
  readonly fingerprint: string;
  /** Its messages have lower serials. */
  readonly serial: number;
  readonly after: Mark | "end" | undefined;
  readonly channels: Map<RecordedChannel, Channel>;
}

interface Counts {
  count: number;
  earlier: number;
  /** The log times of the first and the last message that this run has passed. */
  first: bigint | undefined;
  last: bigint | undefined;
}

function selectionKey({ topics, start, end }: Selection): string {
  if (!topics && start === undefined && end === undefined) return "all";
  const parts = [topics && [...new Set(topics.map(topicGlob))].sort(), `${start}`, `${end}`];
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 16);
}

function markOf(position: JsonValue | undefined): Mark | "end" | undefined {
  const after = (position as StoredPosition | undefined)?.after;
  if (!after) return undefined;
  return after === "end" ? after : { due: BigInt(after[0]), serial: after[1] };
}

/** The cut-short files that earlier runs have read, by fingerprint, the shortest first. */
export function storedCuts(positions: Positions): (readonly [string, StoredCut])[] {
  return Object.entries(positions)
    .flatMap(([key, value]) => {
      const fingerprint = /^v1\/(\w+)\/cut$/.exec(key)?.[1];
      return fingerprint ? [[fingerprint, value as StoredCut] as const] : [];
    })
    .sort(([, left], [, right]) => left.size - right.size);
}

export interface History {
  /** Empty when everything is to be read again. */
  readonly positions: Positions;
  readonly cuts: ReturnType<typeof storedCuts>;
  readonly selection: Selection;
}

export class FileProgress {
  readonly faults: FaultList = new FaultList();
  /** By channel id. */
  readonly tallies: Map<number, Counts> = new Map();
  after: Mark | "end" | undefined;
  readonly #key: string;
  readonly #whole: Part;
  readonly #cuts: readonly Part[];
  /** What the next batch has to store besides the position. */
  #unsaved: Record<string, JsonValue> = {};

  static async restore(recording: Recording, history: History): Promise<FileProgress> {
    const { file, cutSerial } = recording;
    const keyOf = (fingerprint: string): string =>
      `v1/${fingerprint}/${selectionKey(history.selection)}`;
    const partOf = (fingerprint: string, serial: number): Part => {
      const after = markOf(history.positions[keyOf(fingerprint)]);
      return { fingerprint, serial, after, channels: new Map() };
    };
    const cuts: Part[] = [];
    for (const [fingerprint, cut] of history.cuts) {
      if (await startsWith(file, cut, () => fingerprint))
        cuts.push(partOf(fingerprint, cut.serial));
    }
    const whole = partOf(await recording.fingerprint(), Number.POSITIVE_INFINITY);
    const progress = new FileProgress(keyOf(whole.fingerprint), whole, cuts, history.positions);
    if (cutSerial) {
      const cut: StoredCut = { ...(await outlineOf(file)), serial: cutSerial };
      progress.#unsaved[`v1/${whole.fingerprint}/cut`] = cut;
    }
    return progress;
  }

  private constructor(key: string, whole: Part, cuts: readonly Part[], positions: Positions) {
    this.#key = key;
    this.#whole = whole;
    this.#cuts = cuts;
    this.after = whole.after;
    const { counts = {} } = (positions[key] ?? {}) as Partial<StoredPosition>;
    for (const [id, count] of Object.entries(counts)) {
      this.tallies.set(Number(id), { count, earlier: count, first: undefined, last: undefined });
    }
    for (const fault of (positions[`${key}/faults`] ?? []) as string[]) this.faults.add(fault);
  }

  /** What the ids of the file's Records start with. */
  get idPrefixes(): string[] {
    return [this.#whole, ...this.#cuts].map((part) => part.fingerprint);
  }

  /** Returns what there is to report, if anything. */
  addFault(fault: string): string | undefined {
    const news = this.faults.add(fault);
    if (news) this.#unsaved[`${this.#key}/faults`] = this.faults.all;
    return news;
  }

  /** Whether an earlier run gave the message out from a cut-short copy of the file. */
  wasRead({ time, serial }: RecordedMessage): boolean {
    for (const { after, serial: end } of this.#cuts) {
      if (serial >= end || after === undefined) continue;
      if (after === "end" || compareMarks({ due: time, serial }, after) <= 0) return true;
    }
    return false;
  }

  channelFor({ channel: recorded, serial }: RecordedMessage): Channel {
    const part = this.#cuts.find((cut) => serial < cut.serial) ?? this.#whole;
    let channel = part.channels.get(recorded);
    if (!channel) {
      channel = channelOf(recorded, part.fingerprint);
      part.channels.set(recorded, channel);
    }
    return channel;
  }

  advance(message: RecordedMessage, wasRead: boolean): void {
    this.after = { due: message.due, serial: message.serial };
    let tally = this.tallies.get(message.channel.id);
    if (!tally) {
      tally = { count: 0, earlier: 0, first: undefined, last: undefined };
      this.tallies.set(message.channel.id, tally);
    }
    tally.count++;
    tally.first ??= message.time;
    tally.last = message.time;
    if (wasRead) tally.earlier++;
  }

  /** The changes to the Source's positions. */
  save(): Positions {
    const { after = null } = this;
    const position: StoredPosition = {
      after: after === null || after === "end" ? after : [String(after.due), after.serial],
      counts: Object.fromEntries(Array.from(this.tallies, ([id, { count }]) => [id, count])),
    };
    const changes = { ...this.#unsaved, [this.#key]: position };
    this.#unsaved = {};
    return changes;
  }
}
