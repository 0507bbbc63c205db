/** Recordings for a program, with no engine and no data folder. */
import { codecFor } from "./formats/payload.js";
import type { RecordedMessage } from "./formats/recordings/recording.js";
import { timeOption } from "./formats/recordings/selection.js";
import { BadRecordError, ConfigError } from "./support/errors.js";

export interface RecordingMessage<Data = unknown> {
  readonly topic: string;
  /** The log time, in nanoseconds since 1970. */
  readonly time: bigint;
  readonly publishTime: bigint;
  /** Such as `sensor_msgs/msg/Imu`, where the recording names one. */
  readonly type: string | undefined;
  /** Such as `cdr`. */
  readonly encoding: string;
  /** A view of a part of the file. Copy it to keep it without the rest. */
  readonly payload: Uint8Array;
  /** The payload, decoded on first use. Throws `BadRecordError` if it cannot be. */
  readonly data: Data;
  /** `data` as JSON, with every digit of its integers. */
  dataJson(): string;
}

export interface ReadRecordingOptions {
  /** Topics, prefixes that end in `/`, or globs. By default, all. */
  readonly topics?: readonly string[] | undefined;
  /** Log times, both inclusive: nanoseconds, or RFC 3339. */
  readonly start?: bigint | string | undefined;
  readonly end?: bigint | string | undefined;
  /** Folders with definitions, for types that a recording does not define. */
  readonly msgDirs?: readonly string[] | undefined;
  readonly signal?: AbortSignal | undefined;
  /**
   * Gets each part that cannot be read, and each of `topics` that no file has. Without it, the
   * iteration throws them after the last message.
   */
  readonly onUnreadable?: ((message: string) => void) | undefined;
}

class MessageView<Data> implements RecordingMessage<Data> {
  readonly topic: string;
  readonly time: bigint;
  readonly publishTime: bigint;
  readonly type: string | undefined;
  readonly encoding: string;
  readonly payload: Uint8Array;
  declare readonly data: Data;
  readonly #channel: RecordedMessage["channel"];
  readonly #whyMissing: string | undefined;
  #data: unknown;

  /** An own property, so that spreading a message keeps it. */
  static readonly #DATA: PropertyDescriptor = {
    enumerable: true,
    get(this: MessageView<unknown>): unknown {
      this.#data ??= this.#codec().decode(this.payload);
      return this.#data;
    },
  };

  constructor({ channel, time, publishTime, payload }: RecordedMessage, whyMissing?: string) {
    this.topic = channel.topic;
    this.time = time;
    this.publishTime = publishTime;
    this.type = channel.schema?.name;
    this.encoding = channel.encoding;
    this.payload = payload;
    this.#channel = channel;
    this.#whyMissing = whyMissing;
    Object.defineProperty(this, "data", MessageView.#DATA);
  }

  dataJson(): string {
    return this.#codec().json(this.payload);
  }

  #codec(): ReturnType<typeof codecFor> {
    if (this.#whyMissing === undefined) return codecFor(this.#channel);
    throw new BadRecordError(this.#whyMissing.replaceAll("msg_dirs", "msgDirs"));
  }
}

/**
 * The messages of files or folders, in order of log time. It reads only as far as it is iterated.
 *
 * @example
 * for await (const { data } of readRecording<sensor_msgs.Imu>("run.mcap", { topics: ["/imu"] })) {
 *   console.log(data.linear_acceleration.x);
 * }
 */
export async function* readRecording<Data = unknown>(
  paths: string | readonly string[],
  options: ReadRecordingOptions = {},
): AsyncGenerator<RecordingMessage<Data>, void, undefined> {
  const { topics, msgDirs, signal } = options;
  const [start, end] = [timeOption("start", options.start), timeOption("end", options.end)];
  if (start !== undefined && end !== undefined && start > end) {
    throw new ConfigError("end is before start");
  }
  const faults: string[] = [];
  const onUnreadable = options.onUnreadable ?? ((message) => faults.push(message));
  const { absentTopics, openRecordings, playRecordings } = await import(
    "./formats/recordings/play.js"
  );
  const recordings = await openRecordings([paths].flat(), msgDirs);
  for (const absent of absentTopics(recordings.files, { topics })) onUnreadable(absent);
  const groups = playRecordings(recordings, { topics, start, end, signal, onUnreadable });
  for await (const messages of groups) {
    for (const message of messages) {
      signal?.throwIfAborted();
      yield new MessageView<Data>(message, recordings.schemas.whyMissing(message.channel.schema));
    }
  }
  signal?.throwIfAborted();
  if (faults.length > 0) throw new Error(faults.join("\n"));
}
