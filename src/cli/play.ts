import { setTimeout as delay } from "node:timers/promises";
import type { Command } from "commander";
import type { Recordings } from "../formats/recordings/play.js";
import type { ZenohSession } from "../protocols/zenoh/session.js";
import { systemClock } from "../support/clock.js";
import { ConfigError, messageOf } from "../support/errors.js";
import { withRecordingOptions } from "./cat.js";
import { print, reportUnreadable, warn } from "./output.js";
import { type RouterOptions, routerOf, withRouterOptions, withSession } from "./router-options.js";

/** Subscribers that follow the graph need a moment between our tokens and our first sample. */
const DISCOVERY_MS = 500;

interface PlayOptions extends RouterOptions {
  readonly topic?: string[];
  readonly msgDir?: string[];
  readonly pace: string;
  readonly loop?: boolean;
  readonly json?: boolean;
}

interface Playback {
  readonly recordings: Recordings;
  readonly topics: string[] | undefined;
  readonly domain: number;
  readonly pace: number;
  readonly loop: boolean;
}

/** Returns how many messages were published. */
async function publish(session: ZenohSession, programme: Playback): Promise<number> {
  const { playRecordings, topicFilter } = await import("../formats/recordings/play.js");
  const { RosNode } = await import("../protocols/ros/node.js");
  const { Player } = await import("../protocols/ros/player.js");
  const { recordings, topics, domain, pace, loop } = programme;
  const player = new Player(new RosNode(session, domain, "/dc_engine_play"), {
    clock: systemClock,
    blocking: pace === Number.POSITIVE_INFINITY,
    onUnplayable: reportUnreadable,
  });
  const wanted = topicFilter({ topics });
  for (const channel of recordings.files.flatMap(({ channels }) => channels)) {
    if (wanted(channel.topic)) player.publisherFor(channel);
  }
  await session.sync();
  warn(`publishing ${player.publishers} topics in domain ${domain}`);
  await delay(DISCOVERY_MS);
  const signal = session.ended;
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
        await publisher.publishCdr(payload);
        published++;
      }
      if (signal.aborted) break;
    }
    // A later round would only say the same again.
    onUnreadable = (): void => {};
  } while (loop && published > 0 && !signal.aborted);
  await session.sync();
  if (!signal.aborted) return published;
  throw new Error(`lost the router after ${published} messages: ${messageOf(signal.reason)}`);
}

async function play(paths: string[], options: PlayOptions): Promise<void> {
  const { absentTopics, openRecordings, parsePace } = await import("../formats/recordings/play.js");
  const router = await routerOf(options);
  const pace = parsePace(options.pace);
  if (!pace) throw new ConfigError("--pace: write realtime, max or a factor above 0");
  const { topic: topics, loop = false } = options;
  const recordings = await openRecordings(paths, options.msgDir);
  [...recordings.warnings, ...absentTopics(recordings.files, { topics })].forEach(warn);
  const programme = { recordings, topics, domain: router.domain, pace, loop };
  const published = await withSession(router, (session) => publish(session, programme));
  await print(
    `${options.json ? JSON.stringify({ published }) : `published ${published} messages`}\n`,
  );
}

export function register(program: Command): void {
  withRouterOptions(withRecordingOptions(program.command("play")))
    .description("publish recordings to a Zenoh router, as ROS 2 nodes would")
    .option("--pace <pace>", "realtime, max, or a factor such as 10", "realtime")
    .option("--loop", "start again at the end, until interrupted")
    .action(play);
}
