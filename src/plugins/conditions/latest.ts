import { z } from "zod";
import type { DcRecord } from "../../record/record.js";
import { defineCondition } from "../api/condition.js";
import { duration } from "../api/options.js";
import { topicName } from "../measurements/options.js";
import { checkPath } from "../measurements/robot/topic.js";
import { comparisonKeys } from "./compare.js";
import { createComparison } from "./comparison.js";
import { stepsOfKey } from "./key.js";

const config = comparisonKeys.safeExtend({
  topic: topicName.describe("The topic whose latest message is compared, or a glob."),
  type: z.string().min(1).optional().describe("Its message type. By default, the publisher's."),
  stale_after: duration
    .optional()
    .describe("A message counts for this long. By default for ever, as a latched topic needs."),
  when_stale: z.boolean().default(false).describe("The answer without a message that counts."),
});

export const latest = defineCondition({
  kind: "latest",
  description: "Holds when a field of a topic's latest message compares as asked with a value.",
  config,
  inputs: ({ topic, type, key }) => [{ topic, type, field: { path: stepsOfKey(key), key: "key" } }],
  create(keys, context) {
    const { stale_after = Number.POSITIVE_INFINITY, when_stale } = keys;
    const comparison = createComparison(keys, context);
    let last: { record: DcRecord; time: bigint } | undefined;
    return {
      receive(record) {
        last = { record, time: context.now() };
      },
      holds() {
        if (!last || Math.abs(Number(context.now() - last.time)) > stale_after * 1e6)
          return when_stale;
        checkPath(last.record, stepsOfKey(keys.key));
        return comparison.holds(last.record.data);
      },
    };
  },
});
