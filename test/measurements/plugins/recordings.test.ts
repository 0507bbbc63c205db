import { describe, expect, test } from "vitest";
import { available, DRIVE_MCAP } from "../../support/sample-recordings.js";
import { condition, measurement, ns, recorded } from "./support.js";

/** Ticks in the recording's time, and once at its end. Each sample has the odometry of then. */
async function play(name, kind, keys, intervalSeconds) {
  const opened = await measurement(kind, keys);
  const topics = opened.inputs.map(({ topic }) => topic);
  const records = await recorded(name, [...topics, "/odom"]);
  const [samples, odometry] = [[], []];
  const tick = async () => {
    const sample = await opened.sample();
    if (sample) samples.push({ sample, odom: odometry.at(-1) });
  };
  let due = records.find(({ topic }) => topic === "/odom").time + ns(intervalSeconds);
  for (const record of records) {
    for (; record.time > due; due += ns(intervalSeconds)) await tick();
    if (record.topic === "/odom") odometry.push(record.data);
    if (topics.includes(record.topic)) opened.receive(record);
  }
  await tick();
  return { samples, odometry };
}

const apart = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

describe.each(available([DRIVE_MCAP, "turtlebot3-walker-sim.mcap"]))("over %s", (name) => {
  test("speed is the odometry's", async () => {
    const { samples } = await play(name, "speed", {}, 0.5);
    expect(samples.length).toBeGreaterThan(50);
    for (const { sample, odom } of samples) {
      const { twist } = odom.twist;
      expect(sample).toEqual({ ...twist, computed: apart(twist.linear, { x: 0, y: 0 }) });
    }
    expect(Math.max(...samples.map(({ sample }) => sample.computed))).toBeGreaterThan(0.05);
  });

  test("the position from /tf and /tf_static is the odometry's", async () => {
    const { samples } = await play(name, "position", { global_frame: "odom" }, 0.5);
    expect(samples.length).toBeGreaterThan(50);
    for (const { sample, odom } of samples) {
      const { position, orientation } = odom.pose.pose;
      expect(apart(sample, position)).toBeLessThan(0.01);
      const heading = 2 * Math.atan2(orientation.z, orientation.w);
      expect(Math.cos(sample.yaw - heading)).toBeGreaterThan(Math.cos(0.02));
    }
  });

  test("the distances add up to the length of the odometry's path", async () => {
    const { samples, odometry } = await play(
      name,
      "distance_traveled",
      { global_frame: "odom" },
      0.5,
    );
    const path = odometry.map(({ pose }) => pose.pose.position);
    const length = path.slice(1).reduce((sum, point, index) => sum + apart(point, path[index]), 0);
    const total = samples.reduce((sum, { sample }) => sum + sample.distance_traveled, 0);
    expect(length).toBeGreaterThan(1);
    expect(total / length).toBeCloseTo(1, 2);
  });

  test("asking for the map frame, which it lacks, lists those that it has", async () => {
    await expect(play(name, "position", {}, 1)).rejects.toThrow(
      /the frames are .*"base_scan".*"odom"/,
    );
  });
});

describe("over other recordings", () => {
  test.each(available([DRIVE_MCAP, "amr-battery-sim.mcap"]))(
    "battery and cmd_vel read the BatteryState and TwistStamped of %s",
    async (name) => {
      const records = await recorded(name, ["/battery", "/velocity"]);
      const battery = await measurement("battery", { topic: "/battery", percentage_scale: 1 });
      const velocity = await measurement("cmd_vel", { topic: "/velocity" });
      for (const record of records)
        (record.topic === "/battery" ? battery : velocity).receive(record);
      const last = (topic) => records.findLast((record) => record.topic === topic).data;
      expect((await battery.sample()).percentage).toBeCloseTo(last("/battery").percentage, 4);
      expect(await velocity.sample()).toMatchObject(last("/velocity").twist);
    },
  );

  test.each(
    available([
      [DRIVE_MCAP, "/odom", [10, 18, 25, 30]],
      ["husky-parking-lot.mcap", "/husky_velocity_controller/odom", [230, 240, 245, 252]],
    ]),
  )("moving sees the robot of %s stand still and drive on", async (name, odom_topic, seconds) => {
    const records = await recorded(name, [odom_topic]);
    const moving = await condition("moving", { odom_topic });
    const bySecond = [];
    for (const record of records) {
      moving.receive(record);
      bySecond[Math.floor(Number(record.time - records[0].time) / 1e9)] = moving.holds({});
    }
    expect(seconds.map((second) => bySecond[second])).toEqual([true, false, false, true]);
  });
});
