/** rosbag2's `metadata.yaml`, which makes a folder of splits one bag. */
import { stringify } from "yaml";

export const METADATA_FILE = "metadata.yaml";

/** The last version with the QoS as text, which Humble needs. Later releases read it too. */
const VERSION = 8;

export interface BagTopic {
  readonly name: string;
  readonly type: string;
  readonly serialization_format: string;
  readonly offered_qos_profiles: string;
  readonly type_description_hash: string;
}

export interface SplitContents {
  readonly startTime: bigint;
  readonly endTime: bigint;
  /** Equal topics are one object, across splits too. */
  readonly counts: ReadonlyMap<BagTopic, number>;
}

export function messageCountOf({ counts }: SplitContents): number {
  return [...counts.values()].reduce((sum, count) => sum + count, 0);
}

function extentOf(contents: SplitContents): object {
  return {
    starting_time: { nanoseconds_since_epoch: contents.startTime },
    duration: { nanoseconds: contents.endTime - contents.startTime },
    message_count: messageCountOf(contents),
  };
}

/** `splits` is by file name, in order, and not empty. */
export function metadataText(splits: ReadonlyMap<string, SplitContents>): string {
  const counts = new Map<BagTopic, number>();
  let { startTime, endTime } = splits.values().next().value as SplitContents;
  for (const split of splits.values()) {
    if (split.startTime < startTime) startTime = split.startTime;
    if (split.endTime > endTime) endTime = split.endTime;
    for (const [topic, count] of split.counts) counts.set(topic, (counts.get(topic) ?? 0) + count);
  }
  const rosbag2_bagfile_information = {
    version: VERSION,
    storage_identifier: "mcap",
    ...extentOf({ startTime, endTime, counts }),
    topics_with_message_count: Array.from(counts, ([topic_metadata, message_count]) => {
      return { topic_metadata, message_count };
    }),
    compression_format: "",
    compression_mode: "",
    relative_file_paths: [...splits.keys()],
    files: Array.from(splits, ([path, contents]) => ({ path, ...extentOf(contents) })),
    custom_data: {},
    ros_distro: "",
  };
  return stringify({ rosbag2_bagfile_information }, { lineWidth: 0, blockQuote: false });
}
