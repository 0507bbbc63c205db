/** The fields that are added to a plot. In a link they are `topic2`, `field2`, `origin2` and so on. */
import type { PlotLine } from "../../api.js";
import type { Params } from "../route.js";

const NUMBERS: readonly number[] = [2, 3, 4, 5, 6];

export const ADDED_MAX: number = NUMBERS.length;

export function addedIn(params: Params): PlotLine[] {
  return NUMBERS.flatMap((number) => {
    const [topic, field] = [params[`topic${number}`] || params.topic, params[`field${number}`]];
    return topic && field ? [{ topic, field, origin: params[`origin${number}`] || undefined }] : [];
  });
}

export function paramsOfAdded(lines: readonly PlotLine[]): Params {
  const names = ["topic", "field", "origin"] as const;
  return Object.fromEntries(
    NUMBERS.flatMap((number, at) => names.map((name) => [`${name}${number}`, lines[at]?.[name]])),
  );
}

/** Added fields stay beside another topic's, and so does the range in which they are compared. */
export function keptAcrossTopics(params: Params): Params {
  const [added, { from, to, span }] = [addedIn(params), params];
  return added.length > 0 ? { ...paramsOfAdded(added), from, to, span } : {};
}
