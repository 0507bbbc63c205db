import { RecordView } from "../../formats/record-view.js";
import type { PartitionAssignment, Source } from "../../plugins/api/source.js";
import type { Reading } from "../../record/reading.js";
import type { RoutedChannel, RoutedRecord } from "../../record/routed.js";
import { Mutex } from "../../support/mutex.js";
import type { AlertWriter } from "./alert-writer.js";
import type { ChannelUse, RuleChannels } from "./channels.js";
import type { Delivery, Robot } from "./robot.js";
import type { RobotRegistry } from "./robot-registry.js";
import type { Timelines } from "./timeline.js";

/**
 * Silence is checked only this often: a partition can have a thousand robots, and a batch every few
 * milliseconds.
 */
const SWEEP_MS = 250;

export interface RuleInput {
  readonly source: string;
  readonly delivery: Delivery;
  readonly traits: Pick<Source, "recorded" | "partitioned">;
  readonly records: readonly RoutedRecord[];
  /** The readings decoded from the Records, each at the index of its Record. */
  readonly decoded?: readonly (Reading | undefined)[];
  /** The readings that the Source has parsed itself. */
  readonly parsed?: readonly Reading[];
  readonly partition?: PartitionAssignment;
}

interface EvaluatorDeps {
  readonly registry: RobotRegistry;
  readonly timelines: Timelines;
  readonly channels: RuleChannels;
  readonly writer: AlertWriter;
  readClocks(): unknown;
}

/** Gives batches to the Rules, one at a time and in order. */
export class RuleEvaluator {
  readonly #deps: EvaluatorDeps;
  readonly #mutex = new Mutex();

  constructor(deps: EvaluatorDeps) {
    this.#deps = deps;
  }

  concerns({ records, decoded, parsed, partition, traits }: RuleInput): boolean {
    const { channels, timelines } = this.#deps;
    if (decoded || parsed?.length || partition) return true;
    if (traits.recorded && timelines.followsRecordings) return true;
    const isWanted = (use: ChannelUse): boolean => use.isObserved || isRuleInput(use);
    return channels.hasInputs && records.some(({ channel }) => isWanted(channels.useOf(channel)));
  }

  /** Resolves when the batch's transitions are in the store. True means that there were some. */
  async evaluate(batch: RuleInput): Promise<boolean> {
    const { writer } = this.#deps;
    const before = writer.count;
    await this.#mutex.runExclusive(() => this.#evaluateBatch(batch));
    if (writer.isBehind) await this.#callStore(batch, () => writer.flush());
    return writer.count > before;
  }

  #callStore({ delivery: { live } }: RuleInput, call: () => Promise<void>): Promise<void> {
    return live ? this.#deps.writer.waitBriefly(call) : call();
  }

  async #evaluateBatch(batch: RuleInput): Promise<void> {
    const { registry, timelines, writer } = this.#deps;
    const { source, partition, parsed, decoded, traits, delivery } = batch;
    const isTakeover = partition && !partition.isReleased && !timelines.holds(source, partition);
    if (isTakeover || !registry.isLoaded) await this.#callStore(batch, () => registry.refresh());
    if (isTakeover) {
      timelines.takeOver(source, partition, await writer.retry((store) => store.robots()));
    }
    const given = partition ? timelines.ofPartition(source, partition) : timelines.live();
    if (!given) return;
    this.#deps.readClocks();
    if (decoded || traits.recorded || this.#deps.channels.hasInputs) {
      await this.#evaluateRecords(batch, traits.recorded ? undefined : given);
    }
    for (const reading of parsed ?? []) {
      const robot = registry.robotOf(reading.robot);
      if (robot?.isGated) await robot.askGates(reading);
      robot?.read(reading, given, delivery);
    }
    if (partition?.isReleased) timelines.release(source, partition);
    else if (partition) given.sweep(SWEEP_MS);
  }

  /** Without a given timeline, each Record uses the timeline of its file. */
  async #evaluateRecords(
    { records, decoded, delivery }: RuleInput,
    given: Robot["timeline"],
  ): Promise<void> {
    const { registry, channels, timelines } = this.#deps;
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
      if (use?.isObserved) {
        const id = channels.observerOf(use, (namespace) => registry.robots.has(namespace));
        registry.robotOf(id)?.observe(new RecordView(record));
      }
      if (!reading && !(use && isRuleInput(use))) continue;
      const timeline = given ?? timelines.ofFile(channel.idPrefix, time);
      if (use && isRuleInput(use)) {
        const view = new RecordView(record);
        await this.#listenerOf(view, use, channel)?.receive(view, timeline, delivery);
      }
      const robot = reading && registry.robotOf(reading.robot);
      if (!robot) continue;
      if (robot.isGated) await robot.askGates(reading);
      robot.read(reading, timeline, delivery, channel);
    }
    for (const [file, time] of lastTimes) timelines.ofFile(file, time).sweep();
  }

  #listenerOf(view: RecordView, use: ChannelUse, channel: RoutedChannel): Robot | undefined {
    const { registry } = this.#deps;
    const mayName = channel.encoding !== "cdr" && !channel.sender?.isEnrolled;
    const named = use.isInput && mayName ? robotIdOf(view) : undefined;
    if (named !== undefined) return registry.robotOf(named);
    const known = use.namespace === undefined ? undefined : registry.robots.get(use.namespace);
    if (known) return known;
    return use.isInput || use.robot === use.namespace ? registry.robotOf(use.robot) : undefined;
  }
}

function isRuleInput({ isInput, isInputBelow }: ChannelUse): boolean {
  return isInput || isInputBelow;
}

function robotIdOf(view: RecordView): string | undefined {
  try {
    const id = (view.data as { robot_id?: unknown } | null)?.robot_id;
    return typeof id === "string" ? id : undefined;
  } catch {
    // The Rule that reads this Record will report the fault.
    return undefined;
  }
}
