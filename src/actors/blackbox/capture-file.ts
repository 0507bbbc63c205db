import type { CaptureEntry } from "../../config/captures.js";
import type { Truncation } from "../../record/capture.js";
import type { RoutedChannel } from "../../record/routed.js";
import { Extract, type Extraction, type McapFile, writeMcap } from "./extract.js";
import type { Trigger, Written } from "./journal.js";
import type { Progress, Span } from "./progress.js";
import type { Shelf } from "./shelf.js";
import type { Site } from "./site.js";

/** What a window needs of its capture. */
export interface Capturing {
  readonly entry: CaptureEntry;
  readonly site: Site;
  readonly progress: Progress;
  readonly shelf: Shelf;
  keeps(topic: string): boolean;
  isLatched(topic: string): boolean;
}

export function spanOf({ origin, start, end }: Trigger): Span {
  return { origin, start: BigInt(start), end: BigInt(end) };
}

/** Whether the hold is known to reach back to the span's start. If not, all the log is read. */
function isHeld({ entry, progress }: Capturing, { origin, start }: Span): boolean {
  if (entry.keep === "memory") return true;
  const streams = progress.streamsOf(origin);
  return (
    streams.some(({ first }) => first <= start) &&
    streams.every(({ released }) => released === undefined || released < start)
  );
}

async function extractionOf(capturing: Capturing, span: Span): Promise<Extraction> {
  const { keeper, latched } = capturing.site;
  const isOwn = ({ origin }: RoutedChannel): boolean => origin === (span.origin ?? origin);
  return {
    ...span,
    part: { from: isHeld(capturing, span) ? keeper.from : {}, to: await keeper.ends() },
    isWanted: (channel) => isOwn(channel) && capturing.keeps(channel.topic),
    latched: latched
      .between(span.start, span.end)
      .filter(({ channel }) => isOwn(channel) && capturing.isLatched(channel.topic)),
  };
}

function targetOf({ entry, site, shelf, isLatched }: Capturing, trigger: Trigger): McapFile {
  const { id, time, start, end, cause } = trigger;
  const { min_free } = site.config.shipper;
  const said = Object.entries({ id, capture: entry.id, ...cause, time, start, end });
  return {
    path: shelf.partOf(id),
    metadata: Object.fromEntries(
      said.flatMap(([key, value]) => (value === undefined ? [] : [[key, String(value)]])),
    ),
    isLatched,
    willWrite(bytes): void {
      if (site.files.disk.freeBytes(shelf.dir) - bytes >= min_free) return;
      throw new Error(`the disk is down to min_free (${min_free} bytes)`);
    },
  };
}

function lossesOf({ progress }: Capturing, { lanes }: Extract): Truncation[] {
  return lanes
    .filter(({ lane, hasWanted }) => hasWanted || progress.lanes.has(lane))
    .flatMap(({ gaps }) => gaps.map(({ file }) => (file === undefined ? "evicted" : "damaged")));
}

/** Writes a window that is all in the log to its `.part` file, durably. */
export async function writeWindow(
  capturing: Capturing,
  trigger: Trigger,
  signal: AbortSignal,
): Promise<Written> {
  const { entry, site, shelf } = capturing;
  const { SizeCap } = await import("./size-cap.js");
  const extraction = await extractionOf(capturing, spanOf(trigger));
  const extract = new Extract(site.files, { ...extraction, signal });
  const target = targetOf(capturing, trigger);
  const cap = new SizeCap(Math.min(entry.max_size, entry.folder_size), BigInt(trigger.time));
  let contents = await writeMcap(site.files, target, cap.weighing(extract.messages()));
  if (cap.leftOut > 0) {
    contents = await writeMcap(site.files, target, cap.nearest(extract.messages()));
  }
  await site.files.disk.syncDir(shelf.dir);
  const { first_time, last_time, ...counts } = contents;
  const truncated = new Set([...(trigger.truncated ?? []), ...lossesOf(capturing, extract)]);
  if (cap.leftOut > 0) truncated.add("max_size");
  return {
    ...counts,
    times: first_time === undefined ? undefined : [String(first_time), String(last_time)],
    truncated: [...truncated].sort(),
    left_out: cap.leftOut,
    displaced: await shelf.excess(entry.folder_size - contents.bytes),
  };
}
