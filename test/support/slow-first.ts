import { BaseSequencer } from "vitest/node";

/** Files that take long for their size. */
const SLOW = new RegExp(
  `/test/(${[
    "simulator/simulator|fleet-store/chat|fuzz/quick|cli/replay|forward/contract|docs/programs",
    "config/examples|fleet/commands|rules/server|destinations/contract",
    "servers/(dds|dds-network|chaos|record|link-fleet|guides|fleet-smoke|page-[a-z]+)",
  ].join("|")})\\.test\\.ts$`,
);

/** A clean clone has no timings, so Vitest starts the largest files first, and a slow one may end alone. */
export class SlowFirst extends BaseSequencer {
  async sort(files) {
    const groupOf = (file) => file.project.config.sequence.groupOrder;
    const isSlow = (file) => SLOW.test(file.moduleId);
    return (await super.sort(files)).sort(
      (left, right) => groupOf(left) - groupOf(right) || isSlow(right) - isSlow(left),
    );
  }
}
