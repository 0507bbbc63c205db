import type { Command } from "commander";
import { recordJson } from "../formats/json/record.js";
import type { RecordedMessage } from "../formats/recordings/play.js";
import { BadRecordError } from "../support/errors.js";
import { withCommonOptions } from "./options.js";
import { print, reportUnreadable, warn } from "./output.js";
import { repeated, type SelectionOptions, selectionOf } from "./selection.js";

/** Lines are written in pieces of about this many characters. */
const WRITE_LENGTH: number = 64 * 1024;

interface CatOptions extends SelectionOptions {
  readonly msgDir?: string[];
}

/** The messages of one topic that could not be decoded. */
interface Undecoded {
  count: number;
  readonly firstTime: bigint;
  readonly reason: string;
}

async function cat(paths: string[], options: CatOptions): Promise<void> {
  const selection = selectionOf(options);
  const { absentTopics, openRecordings, playRecordings } = await import(
    "../formats/recordings/play.js"
  );
  const { codecFor } = await import("../formats/payload.js");
  const recordings = await openRecordings(paths, options.msgDir);
  [...recordings.warnings, ...absentTopics(recordings.files, selection)].forEach(warn);
  const undecoded = new Map<string, Undecoded>();
  const lineOf = ({ channel, time, payload }: RecordedMessage): string => {
    const { topic, schema } = channel;
    try {
      const dataJson = codecFor(channel).json(payload);
      return `${recordJson({ topic, time, attrsJson: null, dataJson })}\n`;
    } catch (error) {
      if (!(error instanceof BadRecordError)) throw error;
      const reason = recordings.schemas.whyMissing(schema)?.replace("msg_dirs", "--msg-dir");
      const entry = undecoded.get(topic) ?? {
        count: 0,
        firstTime: time,
        reason: reason ?? error.message,
      };
      entry.count++;
      undecoded.set(topic, entry);
      return "";
    }
  };
  let text = "";
  const groups = playRecordings(recordings, { ...selection, onUnreadable: reportUnreadable });
  for await (const messages of groups) {
    for (const message of messages) {
      text += lineOf(message);
      if (text.length < WRITE_LENGTH) continue;
      await print(text);
      text = "";
    }
  }
  await print(text);
  for (const [topic, { count, firstTime, reason }] of undecoded) {
    const counted = count === 1 ? "1 message" : `${count} messages`;
    reportUnreadable(
      `${topic}: ${counted} could not be decoded, the first at ${firstTime}: ${reason}`,
    );
  }
}

/** For a command that reads recordings. */
export function withRecordingOptions(command: Command): Command {
  return command
    .argument("<file...>", "MCAP files, .db3 files, rosbag2 folders, or folders of these")
    .option("--topic <topic>", "a topic, a prefix that ends in /, or a glob (repeatable)", repeated)
    .option("--msg-dir <dir>", "a folder with <pkg>/msg/<Type>.msg files (repeatable)", repeated);
}

export function register(program: Command): void {
  withCommonOptions(withRecordingOptions(program.command("cat")))
    .description("print the messages of recordings as JSON lines, in order of time")
    .option("--start <time>", "the first log time: RFC 3339, or nanoseconds")
    .option("--end <time>", "the last log time: RFC 3339, or nanoseconds")
    .action(cat);
}
