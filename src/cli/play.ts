import { setTimeout as delay } from "node:timers/promises";
import type { Command } from "commander";
import type { Recordings } from "../formats/recordings/play.js";
import type { RosTransport } from "../protocols/ros/transport.js";
import { ConfigError, messageOf } from "../support/errors.js";
import { withRecordingOptions } from "./cat.js";
import { print, reportUnreadable, warn } from "./output.js";
import { type RosOptions, rosPlaceOf, withRosOptions, withTransport } from "./ros-options.js";

/** Subscribers that follow the graph need a moment between our publishers and our first sample. */
const DISCOVERY_MS = 500;

interface PlayOptions extends RosOptions {
  readonly topic?: string[];
  readonly msgDir?: string[];
  readonly pace: string;
  readonly loop?: boolean;
  readonly json?: boolean;
}

interface Playback {
  readonly recordings: Recordings;
  readonly topics: string[] | undefined;
  readonly pace: number;
  readonly loop: boolean;
}

/** Returns how many messages were published. */
async function publish(transport: RosTransport, playback: Playback): Promise<number> {
  const { playRecordings, topicFilter } = await import("../formats/recordings/play.js");
  const { Player } = await import("../protocols/ros/player.js");
  const { recordings, topics, pace, loop } = playback;
  const player = new Player(transport, {
    blocking: pace === Number.POSITIVE_INFINITY,
    onUnplayable: reportUnreadable,
  });
  const wanted = topicFilter({ topics });
  for (const channel of recordings.files.flatMap(({ channels }) => channels)) {
    if (wanted(channel.topic)) player.publisherFor(channel);
  }
  await transport.discover();
  await transport.flush();
  warn(`publishing ${player.publishers} topics ${transport.place}`);
  await delay(DISCOVERY_MS);
  const signal = transport.ended;
  let published = 0;
  let onUnreadable = reportUnreadable;
  do {
    for await (const messages of playRecordings(recordings, {
      topics,
      pace,
      signal,
      onUnreadable,
    })) {
      for (const { channel, payload } of messages) {
        const publisher = player.publisherFor(channel);
        if (!publisher) continue;
        await publisher.publish(payload);
        published++;
      }
      if (signal.aborted) break;
    }
    // A later round would only say the same again.
    onUnreadable = (): void => {};
  } while (loop && published > 0 && !signal.aborted);
  await transport.flush();
  if (!signal.aborted) return published;
  throw new Error(
    `lost the connection ${transport.place} after ${published} messages: ${messageOf(signal.reason)}`,
  );
}

async function play(paths: string[], options: PlayOptions): Promise<void> {
  const { absentTopics, openRecordings, parsePace } = await import("../formats/recordings/play.js");
  const place = await rosPlaceOf(options);
  const pace = parsePace(options.pace);
  if (!pace) throw new ConfigError("--pace: write realtime, max or a factor above 0");
  const { topic: topics, loop = false } = options;
  const recordings = await openRecordings(paths, options.msgDir);
  [...recordings.warnings, ...absentTopics(recordings.files, { topics })].forEach(warn);
  const playback = { recordings, topics, pace, loop };
  const published = await withTransport(place, "/dc_engine_play", (transport) =>
    publish(transport, playback),
  );
  await print(
    `${options.json ? JSON.stringify({ published }) : `published ${published} messages`}\n`,
  );
}

export function register(program: Command): void {
  withRosOptions(withRecordingOptions(program.command("play")))
    .description("publish recordings, as ROS 2 nodes would")
    .option("--pace <pace>", "realtime, max, or a factor such as 10", "realtime")
    .option("--loop", "start again at the end, until interrupted")
    .action(play);
}
