import { z } from "zod";
import { defineCondition } from "../api/condition.js";
import { seconds, topicName } from "../measurements/options.js";
import { requiredTwistOf } from "../measurements/robot/twist.js";

const config = z
  .strictObject({
    odom_topic: topicName
      .default("/odom")
      .describe("A topic of Odometry, or of any kind of Twist."),
    speed_threshold: z
      .number()
      .min(0)
      .default(0.2)
      .describe("A message above this speed, in m/s, adds 1 to a count; any other takes 1 away."),
    count_limit: z.int().min(1).default(8).describe("The count stays within plus and minus this."),
    count_hysteresis: z
      .int()
      .min(0)
      .default(5)
      .describe("The robot is moving once the count reaches this, and stopped at minus this."),
    turn_threshold: z
      .number()
      .min(0)
      .default(0.05)
      .describe("A command to turn faster than this, in rad/s, is one to move."),
    stale_after: seconds
      .optional()
      .describe(
        "It is false this long after the last message. By default 2 s for commands, and 10 s for odometry.",
      ),
  })
  .refine((keys) => keys.count_hysteresis <= keys.count_limit, {
    path: ["count_hysteresis"],
    error: "count_hysteresis is above count_limit, so the count would never reach it",
  });

/** Odometry can be thinned, and a base stops by itself soon after its last command. */
const STALE_S = { command: 2, odometry: 10 };

/** A Twist on such a topic says what the robot should do. On another, it may be a measured speed. */
const COMMAND_TOPIC = /cmd|command/i;

export const moving = defineCondition({
  kind: "moving",
  description: "Holds while odometry says that the robot drives, or a command tells it to.",
  config,
  inputs: ({ odom_topic }) => [{ topic: odom_topic }],
  create({ speed_threshold, turn_threshold, count_limit, count_hysteresis, stale_after }, context) {
    let count = 0;
    let isMoving = false;
    let last: { time: bigint; limitS: number } | undefined;
    const forgetIfStale = (): void => {
      if (!last || Math.abs(Number(context.now() - last.time)) <= last.limitS * 1e9) return;
      [count, isMoving, last] = [0, false, undefined];
    };
    return {
      receive(record) {
        const { linear, angular, isOdometry } = requiredTwistOf(record);
        const isCommand = !isOdometry && COMMAND_TOPIC.test(record.topic);
        const isFast = Math.hypot(linear.x, linear.y) > speed_threshold;
        forgetIfStale();
        last = {
          time: context.now(),
          limitS: stale_after ?? STALE_S[isCommand ? "command" : "odometry"],
        };
        // A command has no noise to smooth, and a stop is often sent only once.
        if (isCommand) {
          isMoving = isFast || Math.abs(angular.z) > turn_threshold;
          return;
        }
        const step = isFast ? 1 : -1;
        count = Math.max(-count_limit, Math.min(count_limit, count + step));
        if (count * step >= count_hysteresis) isMoving = isFast;
      },
      holds() {
        forgetIfStale();
        return isMoving;
      },
    };
  },
});
