import { quoted } from "../../formats/payload-value.js";
import { ROBOT_ID_LENGTH_MAX } from "../../record/reading.js";
import type { Faults } from "./faults.js";

/** Ids are the senders' to choose, and each costs some kilobytes. */
export const ROBOTS_MAX = 20_000;

/** Whether a robot can be kept track of beside so many others. One that cannot is counted. */
export function admits(id: string, others: number, faults: Faults | undefined): boolean {
  const isId =
    id.length > 0 && id.length <= ROBOT_ID_LENGTH_MAX && !id.includes("\0") && id.isWellFormed();
  if (isId && others < ROBOTS_MAX) return true;
  const reason = isId
    ? `an engine watches at most ${ROBOTS_MAX} robots`
    : `an id has 1 to ${ROBOT_ID_LENGTH_MAX} characters, and no NUL`;
  faults?.fault("robot", `cannot watch ${quoted(id)}: ${reason}`);
  return false;
}
