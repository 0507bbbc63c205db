import { ReadingParser } from "../../formats/json/reading.js";
import { type Decoder, KafkaChannels, type Part } from "../../plugins/sources/kafka/decoder.js";
import type { KafkaMessage } from "../../protocols/kafka/batches.js";
import { partitionOf } from "../../protocols/kafka/partitioner.js";
import type { Reading } from "../../record/reading.js";
import type { Channel, RawRecord } from "../../record/record.js";
import { messageOf } from "../../support/errors.js";
import type { Logger } from "../../support/logger.js";
import { READINGS_TOPIC } from "./names.js";

/** Ids are the senders' to choose, so what is known of them starts afresh at this size. */
const HOMES_MAX = 262_144;

const UNKEYED =
  "some readings have no key, so a robot's are spread over the partitions: " +
  "run one process for detection, or key them by robot_id";

/** Checks each message once, for the log and for the Rules. */
export class ReadingDecoder implements Decoder {
  readonly withLabels = false;
  readonly #keepsRecords: boolean;
  readonly #log: Logger;
  readonly #parser = new ReadingParser();
  readonly #channels = new KafkaChannels();
  readonly #homes = new Map<string, number>();
  #partitionCount = 1;
  #holdsAll = false;
  /** Until a key is seen where the Java client would not have put it. */
  #isHashKnown = true;
  #hasWarned = false;

  constructor(keepsRecords: boolean, log: Logger) {
    this.#keepsRecords = keepsRecords;
    this.#log = log;
  }

  decode(parts: readonly Part[], partitionCount: number): void {
    const firsts = new Map(parts.toReversed().map((part) => [part.assigned.partition, part]));
    this.#partitionCount = partitionCount;
    this.#holdsAll = firsts.size === partitionCount;
    if (this.#homes.size > HOMES_MAX) this.#homes.clear();
    const unkeyed: Reading[] = [];
    for (const part of parts) this.#decodePart(part, partitionCount > 1 ? unkeyed : undefined);
    if (unkeyed.length === 0) return;
    if (!this.#hasWarned && !this.#holdsAll) this.#log.warn({}, UNKEYED);
    this.#hasWarned ||= !this.#holdsAll;
    this.#isHashKnown = false;
    // The Rules need a robot's readings in one share, and in order.
    for (const reading of unkeyed.sort((left, right) => left.timeMs - right.timeMs)) {
      const home = this.#homes.get(reading.robot) ?? partitionOf(reading.robot, partitionCount);
      const part = firsts.get(home) ?? (parts[0] as Part);
      this.#homes.set(reading.robot, part.assigned.partition);
      part.readings?.push(reading);
    }
  }

  homeOf(robot: string): number | undefined {
    // A robot that is looked for in the wrong partition would seem silent while another has it.
    const mayGuess = this.#isHashKnown || this.#holdsAll;
    return (
      this.#homes.get(robot) ?? (mayGuess ? partitionOf(robot, this.#partitionCount) : undefined)
    );
  }

  #decodePart(part: Part, unkeyed: Reading[] | undefined): void {
    const { assigned, idPrefix, messages, records, malformed } = part;
    const { partition } = assigned;
    const channels = this.#channels.of(part);
    const readings: Reading[] = [];
    const byRobot = new Map<Channel, RawRecord[]>();
    for (const message of messages) {
      const reading = this.#read(message, part);
      if (!reading) continue;
      const { robot } = reading;
      let channel: Channel | undefined = channels.get(robot);
      if (!channel) {
        channel = { topic: READINGS_TOPIC, encoding: "json", origin: robot, idPrefix };
        channels.set(robot, channel);
        if (message.hasKey) this.#settle(robot, partition);
      }
      (message.hasKey ? readings : (unkeyed ?? readings)).push(reading);
      if (!this.#keepsRecords) continue;
      const payload = message.value as Uint8Array;
      const record = { channel, time: this.#parser.time.ns, payload, serial: message.offset };
      if (!byRobot.get(channel)?.push(record)) byRobot.set(channel, [record]);
    }
    // A block of the log repeats each of its channels, so a robot's readings are kept together.
    for (const own of byRobot.values()) for (const record of own) records.push(record);
    part.readings = readings;
    const watched = messages.length - malformed.length - records.length;
    if (watched > 0) part.filtered.watched = watched;
  }

  #settle(robot: string, partition: number): void {
    this.#homes.set(robot, partition);
    this.#isHashKnown &&= partitionOf(robot, this.#partitionCount) === partition;
  }

  #read(message: KafkaMessage, { malformed }: Part): Reading | undefined {
    try {
      if (message.fault || !message.value) throw new Error(message.fault ?? "it has no value");
      return this.#parser.read(message.value);
    } catch (error) {
      malformed.push({ message, reason: messageOf(error) });
      return undefined;
    }
  }
}
