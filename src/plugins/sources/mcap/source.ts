import { openRecordings, type Recordings } from "../../../formats/recordings/open.js";
import type { RecordedChannel } from "../../../formats/recordings/recording.js";
import { absentTopics, topicFilter, topicGlob } from "../../../formats/recordings/selection.js";
import { topicFault } from "../../../record/record.js";
import {
  defineSource,
  type Source,
  type SourceBatch,
  type SourceContext,
  type SourceDefinition,
} from "../../api/source.js";
import { channelOf } from "./channels.js";
import { type McapConfig, type McapConfigInput, mcapConfig } from "./config.js";
import { RecordingReader } from "./reading.js";

export { type McapConfig, type McapConfigInput, mcapConfig };

interface TopicCount {
  readonly topic: string;
  /** Empty for a channel without a schema. */
  readonly type: string;
  /** The selected messages that have been read, by this run and by earlier ones. */
  readonly count: number;
  /** How many of `count` were read by earlier runs. */
  readonly earlier: number;
}

/** The log times of a file's first and last message of some topics. */
export interface TimeSpan {
  readonly first: bigint;
  readonly last: bigint;
}

export interface McapSource extends Source {
  configure(): Promise<void>;
  /** By topic. A topic that has no messages is listed too. */
  counts(): TopicCount[];
  /** What the ids of the Records that have been read start with. */
  idPrefixes(): string[];
  /** Of each file in which this run has read any of the topics. */
  spans(topics: readonly string[]): TimeSpan[];
}

interface McapSourceOptions {
  /** Reads everything, whatever earlier runs have read. The Records get the same ids. */
  readonly again?: boolean;
}

/** Reports each kind of channel once, however many files have it. */
function announce({ files }: Recordings, config: McapConfig, context: SourceContext): void {
  const isWanted = topicFilter(config);
  const known = new Map<RecordedChannel["schema"], Set<string>>();
  for (const channel of files.flatMap(({ channels }) => channels)) {
    const { topic, schema } = channel;
    const topics = known.get(schema) ?? new Set();
    if (topics.has(topic) || !isWanted(topic) || topicFault(topic)) continue;
    known.set(schema, topics.add(topic));
    context.announce(channelOf(channel));
  }
}

function countsOf(
  { files }: Recordings,
  config: McapConfig,
  reading?: RecordingReader,
): TopicCount[] {
  const isWanted = topicFilter(config);
  const rows = new Map<string, TopicCount>();
  for (const recording of files) {
    const countsByChannel = reading?.progress.get(recording)?.countsByChannel;
    for (const { id, topic, schema } of recording.channels) {
      if (!isWanted(topic)) continue;
      const type = schema?.name ?? "";
      const key = `${topic}\0${type}`;
      const parts = [rows.get(key), countsByChannel?.get(id)];
      const sum = (name: "count" | "earlier"): number =>
        parts.reduce((total, part) => total + (part?.[name] ?? 0), 0);
      rows.set(key, { topic, type, count: sum("count"), earlier: sum("earlier") });
    }
  }
  return [...rows].sort(([left], [right]) => (left < right ? -1 : 1)).map(([, row]) => row);
}

function spansOf(reading: RecordingReader, topics: readonly string[]): TimeSpan[] {
  return [...reading.progress].flatMap(([{ channels }, { countsByChannel }]) => {
    const times = channels
      .filter(({ topic }) => topics.includes(topic))
      .flatMap(({ id }) =>
        [countsByChannel.get(id)?.first ?? [], countsByChannel.get(id)?.last ?? []].flat(),
      )
      .sort((left, right) => Number(left - right));
    return times.length > 0 ? { first: times[0] as bigint, last: times.at(-1) as bigint } : [];
  });
}

/** Takes a configuration as `mcapConfig` has parsed it. */
export function createMcapSource(
  config: McapConfig,
  context: SourceContext,
  { again = false }: McapSourceOptions = {},
): McapSource {
  let recordings: Recordings | undefined;
  let reading: RecordingReader | undefined;
  const open = async (): Promise<Recordings> => {
    const resolved = (paths: readonly string[]): string[] =>
      paths.map((path) => context.resolvePath(path));
    recordings = await openRecordings(resolved(config.paths), resolved(config.msg_dirs));
    for (const warning of [...recordings.warnings, ...absentTopics(recordings.files, config)]) {
      context.log.warn({}, warning);
    }
    announce(recordings, config, context);
    return recordings;
  };
  return {
    resumes: true,
    recorded: true,
    async configure(): Promise<void> {
      await open();
    },
    async *read(signal: AbortSignal): AsyncGenerator<SourceBatch> {
      reading = new RecordingReader(recordings ?? (await open()), config, context, again);
      yield* reading.batches(signal);
    },
    counts: () => (recordings ? countsOf(recordings, config, reading) : []),
    spans: (topics) => (reading ? spansOf(reading, topics) : []),
    idPrefixes: () => [
      ...new Set([...(reading?.progress.values() ?? [])].flatMap((file) => file.idPrefixes)),
    ],
  };
}

export const mcapSource: SourceDefinition<"mcap", McapConfig, McapConfigInput> = defineSource({
  kind: "mcap",
  description: "Reads recordings: MCAP files, `.db3` files, rosbag2 folders and ROS 1 bags.",
  config: mcapConfig,
  topics: (config) => config.topics?.map(topicGlob),
  create: (config, context) => createMcapSource(config, context),
});
