import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { ros2LiveSource } from "../../src/plugins/sources/ros2-live/source.js";
import { OptionError } from "../../src/support/errors.js";
import { scratch } from "../support/files.js";
import { sourceContext, writeMsg } from "./support.js";

async function configure(config) {
  const context = sourceContext();
  await (await ros2LiveSource.create(ros2LiveSource.config.parse(config), context)).configure();
  return context;
}

describe("the configuration of ros2_live", () => {
  it.each([
    [[], "at least one topic"],
    [[{ name: "imu" }], 'must start with "/"'],
    [[{ name: "/imu/" }], "empty part"],
    [[{ name: "/imu?x" }], "no ROS name"],
    [[{ name: "/imu" }, { name: "/imu" }], "listed twice"],
    [[{ name: "/imu", exclude: ["/a"] }], "only a name with *"],
    [[{ name: "/imu", max_size: "65MiB" }], "at most 64MiB"],
    [[{ name: "/imu", max_rate_hz: 0 }], ">0"],
    [[{ name: "/imu", latched: true }], "latched"],
  ])("refuses the topics %j", (topics, cause) => {
    expect(ros2LiveSource.config.safeParse({ topics }).error.issues[0].message).toContain(cause);
  });

  it.each([
    "sensor_msgs/msg/Imu",
    "sensor_msgs/Imu",
    "sensor_msgs::msg::Imu",
    "sensor_msgs::msg::dds_::Imu_",
  ])("announces the schema of %s without a router", async (type) => {
    const { announced } = await configure({
      topics: [{ name: "/imu", type }, { name: "/a/*", type }, { name: "/b" }],
    });
    const typeHash = "RIHS01_7d9a00ff131080897a5ec7e26e315954b8eae3353c3f995c55faf71574000b5b";
    expect(announced).toMatchObject([
      { topic: "/imu", schema: { name: "sensor_msgs/msg/Imu", typeHash } },
    ]);
  });

  it("names a missing .msg file and the folders that were searched", async () => {
    const dir = scratch();
    writeMsg(dir, "acme/msg/Outer", "Inner inner");
    const topics = [{ name: "/a" }, { name: "/b", type: "acme/msg/Outer" }];
    const error = await configure({ msg_dirs: [dir], topics }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(OptionError);
    expect(error.path).toEqual(["topics", 1, "type"]);
    expect(error.message).toContain("acme/msg/Inner.msg");
    expect(error.message).toContain(dir);
  });

  it("only warns of a missing folder", async () => {
    const folder = join(scratch(), "absent");
    const { lines } = await configure({
      msg_dirs: [folder],
      topics: [{ name: "/a", type: "std_msgs/String" }],
    });
    expect(lines).toMatchObject([{ level: "warn", folder }]);
  });
});
