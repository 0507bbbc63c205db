import { z } from "zod";
import { defineMeasurement } from "../../api/measurement.js";
import { topicName } from "../options.js";
import { AMOUNT, NUMBER, objectOf } from "../sample-schema.js";
import { newestPerTick } from "./messages.js";
import { velocityOf } from "./twist.js";

const VECTOR = objectOf({ x: NUMBER, y: NUMBER, z: NUMBER });
const VELOCITY = objectOf({ linear: VECTOR, angular: VECTOR, computed: AMOUNT });

// The inputs name no type, so that whichever variant is on the graph is subscribed to.

export const cmdVel = defineMeasurement({
  kind: "cmd_vel",
  description: "The velocity that the robot was last told to drive at.",
  config: z.strictObject({
    topic: topicName.default("/cmd_vel").describe("A topic of Twist or TwistStamped."),
  }),
  sampleSchema: VELOCITY,
  inputs: ({ topic }) => [{ topic }],
  create: () => newestPerTick(velocityOf),
});

export const speed = defineMeasurement({
  kind: "speed",
  description: "The velocity that the robot's odometry reports.",
  config: z.strictObject({
    odom_topic: topicName
      .default("/odom")
      .describe("A topic of Odometry, or of any kind of Twist."),
  }),
  sampleSchema: VELOCITY,
  inputs: ({ odom_topic }) => [{ topic: odom_topic }],
  create: () => newestPerTick(velocityOf),
});
