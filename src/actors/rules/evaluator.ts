import { RecordView } from "../../formats/record-view.js";
import type { Share, Source } from "../../plugins/api/source.js";
import type { Reading } from "../../record/reading.js";
import type { RoutedRecord } from "../../record/routed.js";
import { Turns } from "../../support/mutex.js";
import type { Journal } from "./alert-writer.js";
import type { Channels, ChannelUse } from "./channels.js";
import type { Robot } from "./robot.js";
import type { Roster } from "./robot-registry.js";
import type { Timelines } from "./timelines.js";

/** A share can have a thousand robots, and a batch every few milliseconds. */
const SWEEP_MS = 250;

export interface Case {
  readonly source: string;
  readonly traits: Pick<Source, "recorded" | "shared">;
  readonly records: readonly RoutedRecord[];
  /** Each at the index of its Record. */
  readonly decoded?: readonly (Reading | undefined)[];
  /** Those that the Source has parsed itself. */
  readonly handed?: readonly Reading[];
  readonly share?: Share;
}

interface JudgeParts {
  readonly roster: Roster;
  readonly timelines: Timelines;
  readonly channels: Channels;
  readonly journal: Journal;
}

/** Puts batches before the Rules, one at a time and in order. */
export class Judge {
  readonly #parts: JudgeParts;
  readonly #turns = new Turns();
  #isLoaded = false;

  constructor(parts: JudgeParts) {
    this.#parts = parts;
  }

  concerns({ records, decoded, handed, share, traits }: Case): boolean {
    const { channels, timelines } = this.#parts;
    if (decoded || handed?.length || share) return true;
    if (traits.recorded && timelines.followsRecordings) return true;
    return channels.hasInputs && records.some(({ channel }) => isHeard(channels.useOf(channel)));
  }

  /** Resolves when the batch's transitions are in the store, to whether there were any. */
  async take(batch: Case): Promise<boolean> {
    const { journal } = this.#parts;
    const before = journal.count;
    await this.#turns.take(() => this.#judge(batch));
    if (journal.isBehind) await journal.flush();
    return journal.count > before;
  }

  /** Learns what operators and other processes have done to the Alerts. */
  async refresh(signal?: AbortSignal): Promise<void> {
    const { journal, roster } = this.#parts;
    const lastChange = journal.count;
    await journal.flush(signal);
    const alerts = await journal.insist((store) => store.alerts({ status: "unresolved" }), signal);
    roster.compare(alerts, lastChange);
    this.#isLoaded = true;
  }

  async #judge(batch: Case): Promise<void> {
    const { timelines, journal } = this.#parts;
    const { source, share, handed, records, decoded, traits } = batch;
    const isTakeover = share && !share.isReleased && !timelines.holds(source, share);
    if (isTakeover || !this.#isLoaded) await this.refresh();
    if (isTakeover) {
      timelines.takeOver(source, share, await journal.insist((store) => store.robots()));
    }
    const given = share ? timelines.ofShare(source, share) : timelines.live();
    if (!given) return;
    if (decoded || traits.recorded || this.#parts.channels.hasInputs) {
      await this.#judgeRecords(records, decoded, traits.recorded ? undefined : given);
    }
    for (const reading of handed ?? []) {
      const robot = this.#parts.roster.robotOf(reading.robot);
      if (robot?.isGated) await robot.askGates(reading);
      robot?.read(reading, given);
    }
    if (share?.isReleased) timelines.release(source, share);
    else if (share) given.sweep(SWEEP_MS);
  }

  /** Without a timeline, each Record goes by that of its file. */
  async #judgeRecords(
    records: Case["records"],
    decoded: Case["decoded"],
    given: Robot["timeline"],
  ): Promise<void> {
    const { roster, channels, timelines } = this.#parts;
    const lastTimes = new Map<string, bigint>();
    for (let index = 0; index < records.length; index++) {
      const record = records[index] as RoutedRecord;
      const { channel, time } = record;
      const reading = decoded?.[index];
      const use = channels.hasInputs ? channels.useOf(channel) : undefined;
      if (!given) {
        if (!lastTimes.has(channel.idPrefix)) timelines.ofFile(channel.idPrefix, time);
        lastTimes.set(channel.idPrefix, time);
      }
      if (!reading && !(use && isHeard(use))) continue;
      const timeline = given ?? timelines.ofFile(channel.idPrefix, time);
      if (use && isHeard(use)) {
        const view = new RecordView(record);
        await this.#listenerOf(view, use, channel.encoding)?.receive(view, timeline);
      }
      const robot = reading && roster.robotOf(reading.robot);
      if (!robot) continue;
      if (robot.isGated) await robot.askGates(reading);
      robot.read(reading, timeline, channel);
    }
    for (const [file, time] of lastTimes) timelines.ofFile(file, time).sweep();
  }

  #listenerOf(view: RecordView, use: ChannelUse, encoding: string): Robot | undefined {
    const { roster } = this.#parts;
    const named = use.isInput && encoding !== "cdr" ? robotIdOf(view) : undefined;
    if (named !== undefined) return roster.robotOf(named);
    const known = use.namespace === undefined ? undefined : roster.robots.get(use.namespace);
    if (known) return known;
    return use.isInput || use.robot === use.namespace ? roster.robotOf(use.robot) : undefined;
  }
}

function isHeard({ isInput, isInputBelow }: ChannelUse): boolean {
  return isInput || isInputBelow;
}

function robotIdOf(view: RecordView): string | undefined {
  try {
    const id = (view.data as { robot_id?: unknown } | null)?.robot_id;
    return typeof id === "string" ? id : undefined;
  } catch {
    // The Rule that reads it says what is wrong with it.
    return undefined;
  }
}
