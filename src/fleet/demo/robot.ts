/** One of the demo's robots, on its pattern. It publishes real ROS 2 messages, in CDR. */
import { randomUUID } from "node:crypto";
import { encoderFor } from "../../formats/cdr/encoder.js";
import { openDefinitions } from "../../formats/msg/definitions.js";
import { defineSource, type SourceBatch, type SourceDefinition } from "../../plugins/api/source.js";
import { QOS_ATTRIBUTE } from "../../record/qos.js";
import type { Channel, RawRecord } from "../../record/record.js";
import { sleep } from "../../support/clock.js";
import { type DrivenRobot, type Pose, poseAfter, rosTimeOf } from "../mock/motion.js";
import { ODOMETRY_TYPE } from "../sources/names.js";
import { pictureFrom, roomGrid, scanFrom } from "./room.js";

const PERIOD_MS = 50;
const MISSION_MS = 8000;

interface Publisher {
  /** Below the robot's namespace. */
  readonly name: string;
  readonly type: string;
  /** Infinity for a latched topic, which is published once. */
  readonly everyMs: number;
  message(pose: Pose, header: (frame: string) => object): object;
}

function publishersOf({ id, drive }: DrivenRobot): Publisher[] {
  const twist = { linear: { x: drive?.linear ?? 0 }, angular: { z: drive?.angular ?? 0 } };
  const odometry: Publisher["message"] = ({ x, y, yaw }, header) => ({
    header: header(`${id}/odom`),
    child_frame_id: `${id}/base_footprint`,
    pose: {
      pose: { position: { x, y }, orientation: { z: Math.sin(yaw / 2), w: Math.cos(yaw / 2) } },
    },
    twist: { twist },
  });
  // Simulated odometry does not drift, so its frame stays on the map's.
  const localised = { child_frame_id: `${id}/odom`, transform: { rotation: { w: 1 } } };
  return [
    { name: "odom", type: ODOMETRY_TYPE, everyMs: PERIOD_MS, message: odometry },
    {
      name: "map",
      type: "nav_msgs/msg/OccupancyGrid",
      everyMs: Number.POSITIVE_INFINITY,
      message: (_, header) => ({ header: header("map"), ...roomGrid() }),
    },
    {
      name: "tf",
      type: "tf2_msgs/msg/TFMessage",
      everyMs: 1000,
      message: (_, header) => ({ transforms: [{ header: header("map"), ...localised }] }),
    },
    {
      name: "scan",
      type: "sensor_msgs/msg/LaserScan",
      everyMs: 200,
      message: (pose, header) => ({ header: header(`${id}/base_scan`), ...scanFrom(pose) }),
    },
    {
      name: "camera/compressed",
      type: "sensor_msgs/msg/CompressedImage",
      everyMs: 1000,
      message: (pose, header) => ({ header: header(`${id}/camera`), ...pictureFrom(pose) }),
    },
  ];
}

/** What falls due now and then. */
interface Feed {
  readonly everyMs: number;
  dueMs: number;
  records(pose: Pose, time: bigint): RawRecord[];
}

async function topicFeeds(robot: DrivenRobot): Promise<Feed[]> {
  const definitions = await openDefinitions([]);
  const feedOf = async ({ name, type, everyMs, message }: Publisher): Promise<Feed> => {
    const schema = await definitions.schemaFor(type);
    const encode = encoderFor(schema);
    const latched = { attrs: { [QOS_ATTRIBUTE]: "transient_local depth=1" } };
    const channel: Channel = {
      ...{ topic: `/${robot.id}/${name}`, encoding: "cdr", schema },
      ...(!Number.isFinite(everyMs) && latched),
    };
    const records: Feed["records"] = (pose, time) => {
      const header = (frame_id: string): object => ({ stamp: rosTimeOf(time), frame_id });
      return [{ channel, time, payload: encode(message(pose, header)) }];
    };
    return { everyMs, dueMs: 0, records };
  };
  return Promise.all(publishersOf(robot).map(feedOf));
}

/** The Records of the `mission_nav2` Measurement. A robot that never moves reaches no goal. */
function missionFeed({ drive }: DrivenRobot): Feed {
  const channel: Channel = { topic: "/dc/measurement/mission", encoding: "json" };
  const result = drive
    ? { outcome: "succeeded" }
    : { outcome: "aborted", reason: "the robot makes no progress" };
  const end = { ...result, duration_sec: MISSION_MS / 1000 };
  let [mission_id, sequence] = ["", 0];
  const eventOf = (event: string, rest?: object): object => {
    return { event, mission_id, mission_type: "navigate_to_pose", sequence: ++sequence, ...rest };
  };
  const records: Feed["records"] = (_, time) => {
    const ended = mission_id === "" ? [] : [eventOf("mission_end", end)];
    mission_id = randomUUID();
    return [...ended, eventOf("mission_start")].map((event) => {
      return { channel, time, payload: Buffer.from(JSON.stringify(event)) };
    });
  };
  return { everyMs: MISSION_MS, dueMs: 0, records };
}

export function simulatedRobot(robot: DrivenRobot): SourceDefinition<"simulated_robot"> {
  return defineSource({
    kind: "simulated_robot",
    async create(_config, { clock }) {
      const feeds = [...(await topicFeeds(robot)), missionFeed(robot)];
      let beganMs: number | undefined;
      return {
        live: true,
        async *read(signal: AbortSignal): AsyncGenerator<SourceBatch> {
          beganMs ??= clock.monotonicMs();
          while (!signal.aborted) {
            const [time, elapsedMs] = [clock.wallNs(), clock.monotonicMs() - beganMs];
            const pose = poseAfter(robot, elapsedMs / 1000);
            const due = feeds.filter(({ dueMs }) => dueMs <= elapsedMs);
            for (const feed of due) {
              feed.dueMs = (Math.floor(elapsedMs / feed.everyMs) + 1) * feed.everyMs;
            }
            yield { records: due.flatMap((feed) => feed.records(pose, time)) };
            await sleep(clock, PERIOD_MS - ((clock.monotonicMs() - beganMs) % PERIOD_MS), signal);
          }
        },
      };
    },
  });
}
