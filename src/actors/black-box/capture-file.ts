import type { CaptureEntry } from "../../config/captures.js";
import { TIME_MAX } from "../../formats/recordings/recording.js";
import type { Truncation } from "../../record/capture.js";
import type { RoutedChannel } from "../../record/routed.js";
import type { CaptureDirectory } from "./capture-directory.js";
import type { BlackBoxDeps } from "./deps.js";
import { Extract, type Extraction, type McapFile, writeMcap } from "./extract.js";
import { GRACE_MS, hasOrigin, type Progress, type Span } from "./progress.js";
import type { Trigger, Written } from "./trigger-store.js";

/** What a window needs of its capture. */
export interface Capturing {
  readonly entry: CaptureEntry;
  readonly deps: BlackBoxDeps;
  readonly progress: Progress;
  readonly directory: CaptureDirectory;
  keeps(topic: string): boolean;
  isLatched(topic: string): boolean;
}

export function spanOf({ origin, origins, start, end }: Trigger): Span {
  return { origin, origins: origins && new Set(origins), start: BigInt(start), end: BigInt(end) };
}

/** Whether the pin is known to reach back to the span's start. If not, the whole log is read. */
function isPinned({ entry, progress }: Capturing, span: Span): boolean {
  if (entry.keep === "memory") return true;
  const { start } = span;
  const streams = progress.streamsIn(span);
  return (
    streams.some(({ first }) => first <= start) &&
    streams.every(({ released }) => released === undefined || released < start)
  );
}

async function extractionOf(capturing: Capturing, span: Span): Promise<Extraction> {
  const { pin, latched } = capturing.deps;
  const isOwn = ({ origin }: Pick<RoutedChannel, "origin">): boolean => hasOrigin(span, origin);
  return {
    ...span,
    part: { from: isPinned(capturing, span) ? pin.from : {}, to: await pin.ends() },
    isWanted: (channel) => isOwn(channel) && capturing.keeps(channel.topic),
    latched: latched
      .between(span.start, span.end)
      .filter(({ channel }) => isOwn(channel) && capturing.isLatched(channel.topic)),
  };
}

function targetOf({ entry, directory, isLatched }: Capturing, trigger: Trigger): McapFile {
  const { id, time, start, end, cause } = trigger;
  const fields = Object.entries({ id, capture: entry.id, ...cause, time, start, end });
  return {
    path: directory.partOf(id),
    metadata: Object.fromEntries(
      fields.flatMap(([key, value]) => (value === undefined ? [] : [[key, String(value)]])),
    ),
    isLatched,
  };
}

/** Why the span may lack its beginning, where the log's first message of it is at `firstTime`. */
async function lossAtStart(
  { entry, deps, progress }: Capturing,
  span: Span,
  extraction: Extraction,
  firstTime: bigint | undefined,
): Promise<Truncation[]> {
  const streams = progress.streamsIn(span);
  if (streams.some(({ first }) => first <= span.start)) return [];
  const live = streams.filter(({ last, seenMs }) => progress.isLive(last, seenMs));
  if (progress.replays.size === 0 && (live.length > 0 || progress.isLive(span.end))) {
    const isOfEarlierRun = firstTime !== undefined && live.every(({ first }) => firstTime < first);
    return [isOfEarlierRun ? "restart" : "late_start"];
  }
  if (firstTime === span.start) return [];
  const earlier = { ...extraction, start: -TIME_MAX, end: span.start, latched: [] };
  const hasEarlier =
    entry.keep === "log" && (await new Extract(deps.files, earlier).firstTime()) !== undefined;
  return hasEarlier ? [] : ["late_start"];
}

/** `extract` must have been read, at least up to its first message. */
async function lossesOf(
  capturing: Capturing,
  trigger: Trigger,
  extract: Extract,
  firstTime: bigint | undefined,
): Promise<Truncation[]> {
  const { progress } = capturing;
  const span = spanOf(trigger);
  const inLog = extract.lanes
    .filter(({ lane, hasWanted }) => hasWanted || progress.lanes.has(lane))
    .flatMap(({ gaps }) => gaps.map(({ file }) => (file === undefined ? "evicted" : "damaged")));
  const known = [...(trigger.truncated ?? []), ...inLog, ...progress.missingIn(span)];
  if (firstTime === undefined) known.push("no_messages");
  if (known.includes("restart")) return known;
  return [...known, ...(await lossAtStart(capturing, span, extract.extraction, firstTime))];
}

function inOrder(causes: readonly Truncation[]): Truncation[] {
  return [...new Set(causes)].sort();
}

/** What a window's File is already known to lack. */
export async function lossesSoFar(capturing: Capturing, trigger: Trigger): Promise<Truncation[]> {
  const { deps, progress } = capturing;
  const span = spanOf(trigger);
  const now = progress.recordedNow(span.origin) ?? deps.runtime.clock.wallNs();
  if (!(await deps.stored(span, GRACE_MS)))
    return inOrder([...(trigger.truncated ?? []), "backpressure"]);
  if (span.start >= now) return inOrder(trigger.truncated ?? []);
  const extract = new Extract(deps.files, {
    ...(await extractionOf(capturing, span)),
    latched: [],
  });
  return inOrder(await lossesOf(capturing, trigger, extract, await extract.firstTime()));
}

/** Writes a window that is all in the log to its `.part` file, durably. */
export async function writeWindow(
  capturing: Capturing,
  trigger: Trigger,
  signal: AbortSignal,
): Promise<Written> {
  const { entry, deps, directory } = capturing;
  const { SizeCap } = await import("./size-cap.js");
  const extraction = await extractionOf(capturing, spanOf(trigger));
  const extract = new Extract(deps.files, { ...extraction, signal });
  const times = [trigger.time, ...(trigger.shared_times ?? [])].map(BigInt);
  const cap = new SizeCap(Math.min(entry.max_size, entry.folder_size), times);
  const { first_time, last_time, ...counts } = await directory.writing(
    signal,
    async (willWrite) => {
      const target = { ...targetOf(capturing, trigger), willWrite };
      const whole = await writeMcap(deps.files, target, cap.measuring(extract.messages()));
      if (cap.leftOut === 0) return whole;
      return writeMcap(deps.files, target, cap.nearest(extract.messages()));
    },
  );
  await deps.files.disk.syncDir(directory.dir);
  const truncated = await lossesOf(capturing, trigger, extract, first_time);
  if (cap.leftOut > 0) truncated.push("max_size");
  return {
    ...counts,
    times: first_time === undefined ? undefined : [String(first_time), String(last_time)],
    truncated: inOrder(truncated),
    left_out: cap.leftOut,
    displaced: directory.takeRemoved(),
  };
}
