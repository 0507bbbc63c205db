/** Holds belong to a Source, which has one in each lane. They are named `<Source>/<lane>`. */

import type { ByName } from "../log/block.js";
import type { LedgerState } from "./ledger-state.js";

/** A place in the log: an offset in each lane. */
export type LogMark = ByName<number>;

export interface HoldState {
  /** Where the holds are. One that has yielded is past where it was asked to be. */
  readonly held: LogMark;
  /** Whatever is appended from now on lies past this. */
  readonly ends: LogMark;
}

/** Moves the holds up to the mark, and never back. A new one begins at its lane's end. */
export function moveHolds(
  ledger: LedgerState,
  source: string,
  lanes: readonly string[],
  mark: LogMark,
): HoldState {
  const asked = new Map(Object.entries(mark));
  const held = new Map<string, number>();
  const ends = new Map<string, number>();
  for (const lane of new Set([...lanes, ...ledger.lanes.map(({ id }) => id)])) {
    const name = `${source}/${lane}`;
    const { end } = ledger.lane(lane);
    const offset = Math.max(ledger.holds.get(name)?.offset ?? end, asked.get(lane) ?? 0);
    ledger.holds.set(name, { lane, offset });
    held.set(lane, offset);
    ends.set(lane, end);
  }
  return { held: Object.fromEntries(held), ends: Object.fromEntries(ends) };
}

/** Lets go of the holds of every other Source. */
export function keepHoldsOf(ledger: LedgerState, sources: readonly string[]): void {
  for (const name of ledger.holds.keys()) {
    if (!sources.some((source) => name.startsWith(`${source}/`))) ledger.holds.delete(name);
  }
}
