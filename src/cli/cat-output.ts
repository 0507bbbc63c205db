/** `cat --output`: the messages of recordings as tables, or as one MCAP file. */
import type { RecordedChannel, RecordedMessage } from "../formats/recordings/recording.js";
import { tableFormatOf } from "../formats/tables/table-file.js";
import {
  type TablesOptions,
  TopicTables,
  type WrittenTable,
} from "../formats/tables/topic-tables.js";
import type { Channel, RawRecord } from "../record/record.js";
import { limitOldGeneration } from "./heap-limits.js";
import { reportUnreadable } from "./output.js";
import {
  abortOnStop,
  type OutputOptions,
  printWritten,
  syncFolderOf,
  writeMcapFile,
} from "./output-file.js";
import type { SelectionOptions } from "./selection.js";

type Groups = AsyncIterable<readonly RecordedMessage[]>;

async function* recordsOf(groups: Groups, signal: AbortSignal): AsyncGenerator<RawRecord[]> {
  const { channelOf, recordOf } = await import("../plugins/sources/mcap/channels.js");
  const channels = new WeakMap<RecordedChannel, Channel>();
  for await (const messages of groups) {
    signal.throwIfAborted();
    yield messages.map((message) => {
      const channel = channels.get(message.channel) ?? channelOf(message.channel);
      channels.set(message.channel, channel);
      return recordOf(message, channel);
    });
  }
}

async function writeTables(
  groups: Groups,
  options: TablesOptions,
  signal: AbortSignal,
): Promise<WrittenTable[]> {
  const tables = new TopicTables(options);
  try {
    for await (const messages of groups) {
      signal.throwIfAborted();
      for (const message of messages) tables.add(message);
    }
    return await tables.end(signal);
  } finally {
    tables.discard();
  }
}

export async function writeMessages(
  path: string,
  groups: Groups,
  options: OutputOptions & SelectionOptions,
  onUndecodable: TablesOptions["onUndecodable"],
): Promise<void> {
  const [format, signal] = [await tableFormatOf(path), await abortOnStop()];
  const [namesTopics, replaces] = [(options.topic?.length ?? 0) > 1, options.force === true];
  const tables = { path, namesTopics, replaces, hasOrigins: false, onUndecodable };
  // A chunk of a recording has more messages than a small young generation holds.
  limitOldGeneration(50);
  const files = format
    ? await writeTables(groups, { ...tables, format }, signal)
    : [await writeMcapFile(path, recordsOf(groups, signal))];
  await syncFolderOf(path);
  await printWritten(files, options);
  if (files.every(({ rows }) => rows === 0)) reportUnreadable("there is no message to write");
}
