import type { Command } from "commander";
import { recordJson } from "../formats/json/record.js";
import type { RecordedMessage } from "../formats/recordings/play.js";
import type { TableMessage } from "../formats/tables/topic-tables.js";
import { BadRecordError } from "../support/errors.js";
import { withCommonOptions } from "./options.js";
import { print, reportUnreadable, warn } from "./output.js";
import {
  type OutputOptions,
  outputPathOf,
  UndecodedMessages,
  withOutputOptions,
} from "./output-file.js";
import { repeated, type SelectionOptions, selectionOf } from "./selection.js";

/** Lines are written in pieces of about this many characters. */
const WRITE_LENGTH: number = 64 * 1024;

interface CatOptions extends SelectionOptions, OutputOptions {
  readonly msgDir?: string[];
}

type OnUndecodable = (message: TableMessage, error: BadRecordError) => void;

async function printMessages(
  groups: AsyncIterable<readonly RecordedMessage[]>,
  onUndecodable: OnUndecodable,
): Promise<void> {
  const { codecFor } = await import("../formats/payload.js");
  const lineOf = (message: RecordedMessage): string => {
    const { channel, time, payload } = message;
    try {
      const dataJson = codecFor(channel).json(payload);
      return `${recordJson({ topic: channel.topic, time, attrsJson: null, dataJson })}\n`;
    } catch (error) {
      if (!(error instanceof BadRecordError)) throw error;
      onUndecodable(message, error);
      return "";
    }
  };
  let text = "";
  for await (const messages of groups) {
    for (const message of messages) {
      text += lineOf(message);
      if (text.length < WRITE_LENGTH) continue;
      await print(text);
      text = "";
    }
  }
  await print(text);
}

async function cat(paths: string[], options: CatOptions): Promise<void> {
  const selection = selectionOf(options);
  const output = outputPathOf(options);
  const { absentTopics, openRecordings, playRecordings } = await import(
    "../formats/recordings/play.js"
  );
  const recordings = await openRecordings(paths, options.msgDir);
  [...recordings.warnings, ...absentTopics(recordings.files, selection)].forEach(warn);
  const undecoded = new UndecodedMessages();
  const schemas = new Set<RecordedMessage["channel"]["schema"]>();
  const onUndecodable: OnUndecodable = (message, error) => {
    schemas.add(message.channel.schema);
    const missing = recordings.schemas.whyMissing(message.channel.schema);
    undecoded.add(message, missing?.replace("msg_dirs", "--msg-dir") ?? error.message);
  };
  const groups = playRecordings(recordings, { ...selection, onUnreadable: reportUnreadable });
  if (output === undefined) await printMessages(groups, onUndecodable);
  else
    await (await import("./cat-output.js")).writeMessages(output, groups, options, onUndecodable);
  undecoded.report();
  const advice = recordings.schemas.howToSupply(schemas, "--msg-dir");
  if (advice) warn(advice);
}

/** For a command that reads recordings. */
export function withRecordingOptions(command: Command): Command {
  return command
    .argument(
      "<file...>",
      "MCAP files, .db3 files, rosbag2 folders, ROS 1 bags, or folders of these",
    )
    .option("--topic <topic>", "a topic, a prefix that ends in /, or a glob (repeatable)", repeated)
    .option(
      "--msg-dir <dir>",
      "a checkout, workspace or share folder with .msg files (repeatable)",
      repeated,
    );
}

export function register(program: Command): void {
  withCommonOptions(withOutputOptions(withRecordingOptions(program.command("cat"))))
    .description("print the messages of recordings as JSON lines in order of time, or write tables")
    .option("--start <time>", "the first log time: RFC 3339, or nanoseconds")
    .option("--end <time>", "the last log time: RFC 3339, or nanoseconds")
    .action(cat);
}
