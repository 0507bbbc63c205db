/** What "flat" means. The first quarter of the run is the warm-up, and the last is compared with the second. */
import { median } from "../chaos/growth.js";
import { range } from "../support/basics.js";

/** The most that the last quarter's median may be, given the second's. */
const LIMITS = {
  mebibytes: (second) => second * 1.05,
  handles: (second) => second + 2,
  threads: (second) => second,
  diskKiB: (second) => second * 1.05 + 512,
  files: (second) => second * 1.1 + 5,
};

export function flatnessOf(samples, engine) {
  const size = samples.length / 4;
  const quarters = range(4).map((index) =>
    samples.slice(index * size, (index + 1) * size).map((sample) => sample[engine]),
  );
  return Object.entries(LIMITS).map(([measure, limitOf]) => {
    const medians = quarters.map((quarter) => median(quarter.map((usage) => usage[measure])));
    return { measure: `${engine} ${measure}`, medians, limit: Math.floor(limitOf(medians[1])) };
  });
}
