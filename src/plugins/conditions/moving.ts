import { z } from "zod";
import { defineCondition } from "../api/condition.js";
import { topicName } from "../measurements/options.js";
import { velocityOf } from "../measurements/robot/twist.js";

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
  })
  .refine((keys) => keys.count_hysteresis <= keys.count_limit, {
    path: ["count_hysteresis"],
    error: "count_hysteresis is above count_limit, so the count would never reach it",
  });

export const moving = defineCondition({
  kind: "moving",
  description: "Holds while the robot's odometry says that it is driving.",
  config,
  inputs: ({ odom_topic }) => [{ topic: odom_topic }],
  create({ speed_threshold, count_limit, count_hysteresis }) {
    let count = 0;
    let isMoving = false;
    return {
      receive(record) {
        const step = velocityOf(record).computed > speed_threshold ? 1 : -1;
        count = Math.max(-count_limit, Math.min(count_limit, count + step));
        if (count * step >= count_hysteresis) isMoving = step > 0;
      },
      holds: () => isMoving,
    };
  },
});
