/** How long a Destination's oldest pending Record has waited, as the log on disk tells. */

import { countOf, type Status } from "../../record/ledger.js";
import { DataFolder, type Platform } from "../data-folder.js";
import type { Lane } from "../log/lane.js";
import { scanSegment } from "../log/scan.js";
import type { DestinationState } from "./destination-state.js";

/** The folder's age when the lane's oldest pending Record was committed. */
async function oldestPending(
  folder: DataFolder,
  state: DestinationState,
  lane: Lane,
): Promise<number> {
  const { consumed, offset } = state.cursor(lane.id);
  const segment = lane.segments.find((_, index) => lane.holds(index, state.key, consumed));
  for await (const { header } of segment
    ? scanSegment(folder.platform.disk, segment, offset)
    : []) {
    if (countOf(header.after, state.key) > consumed) return header.commit.ageMs;
  }
  return Number.POSITIVE_INFINITY;
}

/** How long the Destination's oldest pending Record has waited. 0 where it has none. */
export async function oldestWaitMs(folder: DataFolder, state: DestinationState): Promise<number> {
  const lanes = folder.ledger.lanes.filter((lane) => state.pendingIn(lane) > 0);
  const ages = await Promise.all(lanes.map((lane) => oldestPending(folder, state, lane)));
  return Math.max(0, folder.moment().ageMs - Math.min(...ages));
}

/** By Destination: since when, on the monotonic clock, its oldest Record has waited. */
export async function readWaits(dir: string, machine: Platform): Promise<Map<string, number>> {
  const folder = await DataFolder.read(dir, machine);
  const { ageMs, monotonicMs } = folder.moment();
  const waits = new Map<string, number>();
  for (const state of folder.ledger.destinations) {
    const ages = folder.ledger.lanes.map((lane) => oldestPending(folder, state, lane));
    const oldest = Math.min(...(await Promise.all(ages)));
    if (Number.isFinite(oldest)) waits.set(state.id, monotonicMs - (ageMs - oldest));
  }
  return waits;
}

/** Adds `oldest_age_s` to each Destination that has a backlog. */
export async function withBacklogAges(
  status: Status,
  dir: string,
  machine: Platform,
): Promise<Status> {
  const entries = Object.entries(status.destinations);
  if (entries.every(([, { pending }]) => pending === 0)) return status;
  // The engine may free a segment under the reader, and the counts matter more than the age.
  const waits = await readWaits(dir, machine).catch(() => undefined);
  const nowMs = machine.clock.monotonicMs();
  const aged = entries.map(([id, counts]) => {
    const sinceMs = counts.pending > 0 ? waits?.get(id) : undefined;
    if (sinceMs === undefined) return [id, counts];
    return [id, { ...counts, oldest_age_s: Math.max(0, Math.round((nowMs - sinceMs) / 1000)) }];
  });
  return { ...status, destinations: Object.fromEntries(aged) };
}
