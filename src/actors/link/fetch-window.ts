/** On a robot: writes a fetch's window as MCAP, with only what may leave the robot. */
import { dirname } from "node:path";
import type { Inputs } from "../../config/model.js";
import type { McapMessage } from "../../formats/recordings/mcap/writer.js";
import { exactTimeText } from "../../formats/recordings/selection.js";
import type { UplinkSettings } from "../../plugins/api/link.js";
import type { FetchContents } from "../../record/fetch.js";
import { isGlob, matchesTopic, topicTest } from "../../record/record.js";
import type { RoutedRecord } from "../../record/routed.js";
import { sha256Of } from "../../storage/disk.js";
import { LogLimiter } from "../../support/log-limiter.js";
import type { Exported } from "../black-box/export.js";
import { Redactor } from "../shipper/deliver/redactor.js";
import { FETCH_LIST_MAX, type FetchAnswer } from "./messages.js";
import type { UplinkDeps } from "./uplink-deps.js";

export interface FetchWindow {
  readonly start: bigint;
  readonly end: bigint;
  readonly topics: readonly string[] | undefined;
}

/** The file would pass a limit, and asking again would not help. */
class TooLarge extends Error {}

const WHY_MISSING: Readonly<Record<Exclude<Exported["truncated"][number], "unmatched">, string>> = {
  no_messages: "the robot has no messages in that window",
  late_start: "the window begins before the robot's history does",
  early_end: "the window ends after the robot's history does",
  evicted: "the robot's history no longer has a part of the window",
  not_running: "the robot was not recording during a part of the window",
  damaged: "a part of the robot's history is damaged",
};

/** Changes when a file that was written earlier may have what must no longer leave the robot. */
export function policyOf({ inputOptions }: Inputs, { allow_fetch }: UplinkSettings): string {
  return JSON.stringify([allow_fetch, inputOptions.map(({ topic, drop }) => [topic, drop])]);
}

function forbiddenOf({ topics = [] }: FetchWindow, { allow_fetch }: UplinkSettings): string[] {
  const isAllowed = (topic: string): boolean => allow_fetch.some((one) => matchesTopic(one, topic));
  return topics.filter((topic) => !isGlob(topic) && !isAllowed(topic));
}

/** Undefined where some of the window may be fetched. */
export function refusalOf(window: FetchWindow, settings: UplinkSettings): string | undefined {
  if (settings.allow_fetch.length === 0) return "its uplink has no allow_fetch";
  const isAllForbidden = forbiddenOf(window, settings).length === window.topics?.length;
  return isAllForbidden ? "its allow_fetch lists none of those topics" : undefined;
}

export function contentsOf(
  exported: Exported,
  forbidden: string[] = [],
  withheld = 0,
): FetchContents {
  const { messages, first_time, last_time, truncated, unmatched, evicted, pauses } = exported;
  const textOf = (time?: bigint): string | null =>
    time === undefined ? null : exactTimeText(time);
  const each = (cause: string, texts: readonly string[]): FetchContents["missing"] =>
    texts.map((text) => ({ cause, message: text.slice(0, 1200) }));
  const missing = [
    ...truncated.flatMap((cause) =>
      cause === "unmatched" ? [] : each(cause, [WHY_MISSING[cause]]),
    ),
    ...each(
      "withheld",
      withheld > 0 ? [`${withheld} messages could not lose the fields of drop`] : [],
    ),
    ...each(
      "not_allowed",
      forbidden.map((topic) => `allow_fetch does not list ${topic}`),
    ),
    ...each(
      "unmatched",
      unmatched.flatMap((topic) =>
        forbidden.includes(topic) ? [] : `the robot offers nothing of ${topic}`,
      ),
    ),
    ...each(
      "not_running",
      pauses.map(({ start, end }) => `nothing from ${textOf(start)} to ${textOf(end)}`),
    ),
    ...each(
      "evicted",
      evicted.map((topic) => `a part of ${topic} has been removed`),
    ),
  ];
  const available = missing.length > 0 ? joined(exported.available).slice(-FETCH_LIST_MAX) : [];
  return {
    messages,
    topics: exported.topics.slice(0, FETCH_LIST_MAX),
    first_time: textOf(first_time),
    last_time: textOf(last_time),
    missing: missing.slice(0, FETCH_LIST_MAX),
    available: available.map(({ start, end }) => ({
      start: exactTimeText(start),
      end: exactTimeText(end),
    })),
  };
}

/** Rejects for a fault that may pass. */
export async function writeWindow(
  { runtime, folder, entry, shipper }: UplinkDeps,
  settings: UplinkSettings,
  window: FetchWindow & { readonly path: string; readonly signal: AbortSignal },
): Promise<FetchAnswer> {
  const { exportLog } = await import("../black-box/export.js");
  const { disk, log, clock } = runtime;
  const redactor = new Redactor(entry, new LogLimiter(log, clock));
  let withheld = 0;
  const redact = (message: McapMessage): McapMessage[] => {
    try {
      return [redactor.redact(message as RoutedRecord)];
    } catch {
      withheld++;
      return [];
    }
  };
  const willWrite = async (position: number, bytes: number): Promise<void> => {
    if (position + bytes > settings.max_fetch_size) {
      throw new TooLarge(
        `the window passes its max_fetch_size of ${settings.max_fetch_size} bytes`,
      );
    }
    const spaceBytes = disk.freeBytes(dirname(window.path)) + position - shipper.min_free;
    // No smaller window would fit either, so the fetch waits for space.
    if (spaceBytes <= 0) throw new Error("the robot's disk is down to min_free");
    if (position + bytes > spaceBytes) {
      throw new TooLarge(`its disk has space for only ${spaceBytes} bytes of the window`);
    }
  };
  const allows = topicTest(settings.allow_fetch.map((topic) => ({ topic })));
  try {
    const exported = await exportLog(runtime, folder.dir, { ...window, allows, redact, willWrite });
    const contents = contentsOf(exported, forbiddenOf(window, settings), withheld);
    return { bytes: exported.bytes, sha256: await sha256Of(disk, window.path), contents };
  } catch (error) {
    if (error instanceof TooLarge) return { refused: `${error.message}; ask for less` };
    throw error;
  }
}

/** The ranges are in order, and those of two lanes overlap. */
function joined(
  ranges: readonly { start: bigint; end: bigint }[],
): { start: bigint; end: bigint }[] {
  const spans: { start: bigint; end: bigint }[] = [];
  for (const { start, end } of ranges) {
    const last = spans.at(-1);
    if (!last || start > last.end) spans.push({ start, end });
    else if (end > last.end) last.end = end;
  }
  return spans;
}
