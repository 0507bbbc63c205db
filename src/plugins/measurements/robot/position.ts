import { z } from "zod";
import { defineMeasurement, type TopicInput } from "../../api/measurement.js";
import { seconds, topicName } from "../options.js";
import { AMOUNT, NUMBER, objectOf } from "../sample-schema.js";
import { frameName, PoseTracker } from "../transforms/pose-tracker.js";
import { yawOf } from "../transforms/transform.js";

const frame = z.string().transform(frameName).pipe(z.string().min(1, "expected a frame's name"));

const config = z.strictObject({
  global_frame: frame.default("map").describe("The frame that the robot moves in."),
  robot_base_frame: frame.default("base_link").describe("The robot's own frame."),
  transform_timeout: seconds
    .default(0.1)
    .describe("For this many seconds from the start, a missing transform is not yet an error."),
  tf_topic: topicName.default("/tf").describe("The topic of the transforms that change."),
  tf_static_topic: topicName.default("/tf_static").describe("The topic of those that never do."),
});

function inputs({ tf_topic, tf_static_topic }: z.output<typeof config>): TopicInput[] {
  const type = "tf2_msgs/msg/TFMessage";
  return [
    { topic: tf_topic, type },
    { topic: tf_static_topic, type, optional: true },
  ];
}

export const position = defineMeasurement({
  kind: "position",
  description: "Where the robot is, and which way it faces.",
  config,
  sampleSchema: objectOf({ x: NUMBER, y: NUMBER, yaw: NUMBER }),
  inputs,
  create(options, context) {
    const tracker = new PoseTracker(options);
    return {
      receive: (record) => tracker.receive(record),
      sample() {
        const pose = tracker.take(context.now());
        return pose && { x: pose.translation.x, y: pose.translation.y, yaw: yawOf(pose.rotation) };
      },
    };
  },
});

export const distanceTraveled = defineMeasurement({
  kind: "distance_traveled",
  description: "How far the robot is from where it was at the previous sample.",
  config,
  sampleSchema: objectOf({ distance_traveled: AMOUNT }),
  inputs,
  create(options, context) {
    const tracker = new PoseTracker({ ...options, prefersOdom: true });
    let last: { x: number; y: number } | undefined;
    return {
      receive(record) {
        tracker.receive(record);
        // The first sample counts from where the robot was first seen, not from the origin.
        last ??= tracker.peek()?.translation;
      },
      sample() {
        const here = tracker.take(context.now())?.translation;
        if (!here) return undefined;
        const from = last ?? here;
        last = here;
        return { distance_traveled: Math.hypot(here.x - from.x, here.y - from.y) };
      },
    };
  },
});
