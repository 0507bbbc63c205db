/** How far one file has been read. `history.ts` says how that is stored. */
import { FaultList } from "../../../formats/recordings/faults.js";
import type { RecordedChannel, RecordedMessage } from "../../../formats/recordings/recording.js";
import { compareMarks, type Mark } from "../../../formats/recordings/span-reader.js";
import type { Channel, JsonValue } from "../../../record/record.js";
import { channelOf } from "./channels.js";
import {
  type Copies,
  type EarlierRead,
  markOf,
  type Part,
  type Positions,
  type StoredPosition,
} from "./history.js";

interface PartChannels extends Part {
  readonly channels: Map<RecordedChannel, Channel>;
}

interface Counts {
  count: number;
  earlier: number;
  /** The log times of the first and the last message that this run has passed. */
  first: bigint | undefined;
  last: bigint | undefined;
}

export class FileProgress {
  readonly faults: FaultList = new FaultList();
  /** By channel id. */
  readonly countsByChannel: Map<number, Counts> = new Map();
  after: Mark | "end" | undefined;
  readonly #key: string;
  readonly #whole: PartChannels;
  #parts: readonly PartChannels[] = [];
  #earlierReads: readonly EarlierRead[] = [];
  /** What the next batch has to store besides the position. */
  #unsaved: Record<string, JsonValue> = {};

  constructor(fingerprint: string, key: string, positions: Positions) {
    this.#key = key;
    this.#whole = { fingerprint, end: Number.POSITIVE_INFINITY, channels: new Map() };
    this.after = markOf(positions[key]);
    const { counts = {} } = (positions[key] ?? {}) as Partial<StoredPosition>;
    for (const [id, count] of Object.entries(counts)) {
      this.countsByChannel.set(Number(id), {
        count,
        earlier: count,
        first: undefined,
        last: undefined,
      });
    }
    for (const fault of (positions[`${key}/faults`] ?? []) as string[]) this.faults.add(fault);
  }

  setCopies({ parts, earlierReads, unsaved }: Copies): void {
    this.#parts = parts.map((part) => ({ ...part, channels: new Map() }));
    this.#earlierReads = earlierReads;
    Object.assign(this.#unsaved, unsaved);
  }

  /** The id prefixes of the file's Records. */
  get idPrefixes(): string[] {
    return [this.#whole, ...this.#parts].map((part) => part.fingerprint);
  }

  /** Returns what there is to report, if anything. */
  addFault(fault: string): string | undefined {
    const newFault = this.faults.add(fault);
    if (newFault) this.#unsaved[`${this.#key}/faults`] = this.faults.all;
    return newFault;
  }

  /** Whether an earlier run gave the message out from another copy of the file. */
  wasRead({ time, serial }: RecordedMessage): boolean {
    for (const { after, end } of this.#earlierReads) {
      if (serial >= end) continue;
      if (after === "end" || compareMarks({ due: time, serial }, after) <= 0) return true;
    }
    return false;
  }

  channelFor({ channel: recorded, serial }: RecordedMessage): Channel {
    const part = this.#parts.find(({ end }) => serial < end) ?? this.#whole;
    let channel = part.channels.get(recorded);
    if (!channel) {
      channel = channelOf(recorded, part.fingerprint);
      part.channels.set(recorded, channel);
    }
    return channel;
  }

  advance(message: RecordedMessage, wasRead: boolean): void {
    this.after = { due: message.due, serial: message.serial };
    let counts = this.countsByChannel.get(message.channel.id);
    if (!counts) {
      counts = { count: 0, earlier: 0, first: undefined, last: undefined };
      this.countsByChannel.set(message.channel.id, counts);
    }
    counts.count++;
    counts.first ??= message.time;
    counts.last = message.time;
    if (wasRead) counts.earlier++;
  }

  /** The changes to the Source's positions. */
  save(): Positions {
    const { after = null } = this;
    const position: StoredPosition = {
      after: after === null || after === "end" ? after : [String(after.due), after.serial],
      counts: Object.fromEntries(
        Array.from(this.countsByChannel, ([id, { count }]) => [id, count]),
      ),
    };
    const changes = { ...this.#unsaved, [this.#key]: position };
    this.#unsaved = {};
    return changes;
  }
}
