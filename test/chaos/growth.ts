/** Memory, handles and both logs, in each quarter of the time in which no process is killed. */
import { range } from "../support/basics.js";
import { ROLES } from "./robot.js";

export function median(values) {
  const sorted = values.filter((value) => value !== undefined).sort((a, b) => a - b);
  return Math.round(sorted[sorted.length >> 1]);
}

/** By measure: its `quarters`, and the most that the last may be. The first is the warm-up. */
export function growthOf({ samples }, { logged }, fromS, toS) {
  const quarterS = (toS - fromS) / 4;
  const inQuarter = (entries, index) =>
    entries.filter(({ atS }) => Math.floor((atS - fromS) / quarterS) === index);
  function row(valueIn, factor, slack) {
    const quarters = range(4).map(valueIn);
    return { quarters, limit: Math.round(quarters[1] * factor + slack) };
  }
  const sampled = (read) => (index) => median(inQuarter(samples, index).map(read));
  const linesPerMinute = (index) => Math.round((inQuarter(logged, index).length * 60) / quarterS);
  return Object.fromEntries([
    ...ROLES.flatMap((role) => [
      [
        `${role} MiB`,
        row(
          sampled((sample) => sample[role]?.mebibytes),
          1.1,
          10,
        ),
      ],
      [
        `${role} handles`,
        row(
          sampled((sample) => sample[role]?.handles),
          1,
          8,
        ),
      ],
    ]),
    [
      "log on disk KiB",
      row(
        sampled(({ logBytes }) => logBytes && logBytes / 1024),
        1,
        4096,
      ),
    ],
    ["logged lines a minute", row(linesPerMinute, 2, 30)],
  ]);
}

/** How often a process was replaced in that time. */
export function restartsOf({ samples }, fromS) {
  const late = samples.filter(({ atS }) => atS >= fromS);
  const pids = ROLES.flatMap((role) => late.flatMap((sample) => sample[role]?.pid ?? []));
  return new Set(pids).size - ROLES.length;
}
