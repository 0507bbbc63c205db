import { encoderFor } from "../../formats/cdr/encoder.js";
import { openDefinitions } from "../../formats/msg/definitions.js";
import { defineSource, type SourceBatch, type SourceDefinition } from "../../plugins/api/source.js";
import type { Channel, RawRecord } from "../../record/record.js";
import { sleep } from "../../support/clock.js";
import { ODOMETRY_TYPE } from "../sources/names.js";
import { type DrivenRobot, poseAfter, rosTimeOf } from "./motion.js";

const PERIOD_MS = 50;

function odometryOf(robot: DrivenRobot, seconds: number, time: bigint): object {
  const { id, drive } = robot;
  const { x, y, yaw } = poseAfter(robot, seconds);
  const orientation = { z: Math.sin(yaw / 2), w: Math.cos(yaw / 2) };
  return {
    header: { stamp: rosTimeOf(time), frame_id: `${id}/odom` },
    child_frame_id: `${id}/base_footprint`,
    pose: { pose: { position: { x, y }, orientation } },
    twist: { twist: { linear: { x: drive?.linear ?? 0 }, angular: { z: drive?.angular ?? 0 } } },
  };
}

/** The demo's robots, each on its pattern. They publish real `nav_msgs/msg/Odometry`, in CDR. */
export function simulatedOdometry(
  robots: readonly DrivenRobot[],
): SourceDefinition<"simulated_odometry"> {
  return defineSource({
    kind: "simulated_odometry",
    async create(_config, { clock }) {
      const schema = await (await openDefinitions([])).schemaFor(ODOMETRY_TYPE);
      const encode = encoderFor(schema);
      const fleet = robots.map((robot) => {
        const { id: origin } = robot;
        const channel: Channel = { topic: `/${origin}/odom`, encoding: "cdr", schema, origin };
        return { robot, channel };
      });
      return {
        live: true,
        async *read(signal: AbortSignal): AsyncGenerator<SourceBatch> {
          const beganMs = clock.monotonicMs();
          while (!signal.aborted) {
            const [time, elapsedMs] = [clock.wallNs(), clock.monotonicMs() - beganMs];
            const records = fleet.map(({ robot, channel }): RawRecord => {
              return { channel, time, payload: encode(odometryOf(robot, elapsedMs / 1000, time)) };
            });
            yield { records };
            await sleep(clock, PERIOD_MS - ((clock.monotonicMs() - beganMs) % PERIOD_MS), signal);
          }
        },
      };
    },
  });
}
