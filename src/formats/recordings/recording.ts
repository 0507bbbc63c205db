/** What the readers of all recording formats have in common. */
import { RECORD_BYTES_MAX, type Schema, topicFault } from "../../record/record.js";
import type { InputFile } from "./input-file.js";

/** The latest time that fits a signed 64-bit integer, in the year 2262. */
export const TIME_MAX: bigint = 2n ** 63n - 1n;

/** Messages that are not in a chunk are read in spans of about this size. */
export const SPAN_BYTES: number = 512 * 1024;

/** The smallest unit in which a disk writes, and so in which a power cut leaves zeros. */
export const SECTOR_BYTES = 512;

/** A channel as the file describes it. */
export interface RecordedChannel {
  readonly id: number;
  /** With a leading slash. */
  readonly topic: string;
  readonly recordedTopic: string;
  readonly encoding: string;
  /** Its `text` is null when no definition of the type was found. */
  readonly schema: Schema | undefined;
  /** rosbag2's `offered_qos_profiles`: YAML, with an entry for each publisher. */
  readonly qosProfiles: string | undefined;
  /** Takes a payload out of the ROS message that carries it. Undefined if the message has none. */
  unwrap?(data: Uint8Array): Uint8Array | undefined;
  /** Rewrites a message that is stored in another encoding than the channel's. */
  convert?(message: RecordedMessage): RecordedMessage;
}

export interface RecordedMessage {
  readonly recording: Recording;
  readonly channel: RecordedChannel;
  /** The log time in nanoseconds. */
  readonly time: bigint;
  /** The sort key: `time`, unless a faulty index gives the message's span another range. */
  readonly due: bigint;
  /** Grows with the message's place in the file, and is the same whatever else is read. */
  readonly serial: number;
  readonly sequence: number;
  readonly publishTime: bigint;
  readonly payload: Uint8Array;
}

/** Takes the description of a part that cannot be read, without the file's name. */
export type Report = (fault: string) => void;

/** Log times, both inclusive. */
interface TimeRange {
  startTime: bigint;
  endTime: bigint;
}

export function widen(range: TimeRange, time: bigint): void {
  if (time < range.startTime) range.startTime = time;
  if (time > range.endTime) range.endTime = time;
}

export function earliest(times: readonly bigint[]): bigint {
  let [first = 0n] = times;
  for (const time of times) if (time < first) first = time;
  return first;
}

/** A part of a file that is read in one go. Its messages can be in any order. */
export interface Span extends Readonly<TimeRange> {
  readonly firstSerial: number;
  /** The bytes of the file that it takes up. */
  readonly length: number;
  /** The channels that have messages in it, where that is known. */
  readonly channelIds?: readonly number[];
}

/** A message before its channel is looked up. */
export interface StoredMessage {
  readonly channelId: number;
  readonly time: bigint;
  readonly serial: number;
  readonly sequence: number;
  readonly publishTime: bigint;
  readonly payload: Uint8Array;
}

export interface Layout<Part extends Span = Span> {
  readonly spans: readonly Part[];
  channel(id: number): RecordedChannel | undefined;
  /** Returns views of buffers that are never written again. `report` replaces that of `layOut`. */
  load(span: Part, report?: Report): Promise<StoredMessage[]>;
  /** Such as "the chunk at offset 42". */
  describe(span: Part): string;
}

/** What a format's reader finds out when a file is opened. */
export interface Contents {
  readonly channels: readonly RecordedChannel[];
  /** No message is earlier. */
  readonly startTime: bigint;
  /** For a file whose only fault is that it ends early: its messages have lower serials. */
  readonly cutSerial?: number;
  /** The file's earlier bytes change as it grows, while its messages keep their serials. */
  readonly growsInPlace?: boolean;
  /** A file that holds the latest part of the recording. */
  readonly journal?: InputFile;
  /** Called when the file's turn comes, so that waiting files take up little memory. */
  layOut(report: Report): Promise<Layout>;
}

export interface Recording extends Contents {
  readonly file: InputFile;
  /** Names the content, whatever the path. */
  fingerprint(): Promise<string>;
}

export async function closeRecording({ file, journal }: Recording): Promise<void> {
  await Promise.all([file.close(), journal?.close()]);
}

/** The ROS release of the recorder. */
export interface Release {
  readonly name: string;
  /** False for a guess. */
  readonly isStated: boolean;
}

/** Turns a schema as a file has it into the one to use. */
export type ResolveSchema = (recorded: Schema, release?: Release) => Schema;

/** Stands in for a file of which nothing can be read. */
export function unreadableContents(fault: string): Contents {
  return {
    channels: [],
    startTime: 0n,
    async layOut(report: Report): Promise<Layout> {
      report(fault);
      return { spans: [], channel: () => undefined, load: async () => [], describe: () => "" };
    },
  };
}

/** The file is no recording that can be read. The message says what it is and what to do. */
export class RefusedFileError extends Error {
  override readonly name: string = "RefusedFileError";
}

/** Some bytes are not what the format prescribes. Any other error, such as EIO, ends the read. */
export class DamageError extends Error {
  override readonly name: string = "DamageError";
}

/** The cause of a `DamageError`, or of a read past a buffer's end. Throws any other error on. */
export function damageOf(error: unknown): string {
  if (error instanceof DamageError) return error.message;
  const code = error instanceof RangeError && "code" in error ? error.code : undefined;
  if (code === "ERR_OUT_OF_RANGE" || code === "ERR_BUFFER_OUT_OF_BOUNDS") return "it ends early";
  throw error;
}

export function cutShort(offset: number, detail: string = ""): string {
  return `cut short at offset ${offset}${detail}; every intact message before that is read`;
}

export function withLeadingSlash(topic: string): string {
  return topic.startsWith("/") ? topic : `/${topic}`;
}

export const TOO_LARGE: string = `larger than the limit of ${RECORD_BYTES_MAX >> 20} MiB`;

/** Why the message cannot become a Record, or undefined when it can. */
export function messageFault(
  time: bigint,
  payload: Uint8Array | undefined,
  channel: RecordedChannel,
): string | undefined {
  if (topicFault(channel.topic)) return `on channel ${channel.id} (${topicFault(channel.topic)})`;
  if (!payload) return `on ${channel.topic} without the form that its channel states`;
  if (payload.length > RECORD_BYTES_MAX) return `on ${channel.topic} ${TOO_LARGE}`;
  if (time > TIME_MAX) return `on ${channel.topic} with a log time past the year 2262`;
  return undefined;
}
