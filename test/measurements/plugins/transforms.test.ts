import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { FRAMES_MAX } from "../../../src/plugins/measurements/transforms/tree.js";
import { jsonRecord, measurement, publisher } from "./support.js";

const [dynamic, fixed] = ["/tf", "/tf_static"].map((topic) =>
  publisher(topic, "tf2_msgs/msg/TFMessage"),
);

/** `frames` is "parent child". The rotation is by `angle` about `axis`. */
function edge(frames, seconds, { x = 0, y = 0, z = 0, angle = 0, axis = [0, 0, 1] } = {}) {
  const [frame_id, child_frame_id] = frames.split(" ");
  const stamp = { sec: Math.floor(seconds), nanosec: Math.round((seconds % 1) * 1e9) };
  const [qx, qy, qz] = axis.map((part) => (part / Math.hypot(...axis)) * Math.sin(angle / 2));
  const rotation = { x: qx, y: qy, z: qz, w: Math.cos(angle / 2) };
  const transform = { translation: { x, y, z }, rotation };
  return { header: { stamp, frame_id }, child_frame_id, transform };
}

const tf = (frames, seconds, motion?, heard = seconds) =>
  dynamic({ transforms: [edge(frames, seconds, motion)] }, heard);
const tfStatic = (frames, motion?) => fixed({ transforms: [edge(frames, 0.5, motion)] });
const near = (x, y = 0, yaw = 0) => ({
  x: expect.closeTo(x, 6),
  y: expect.closeTo(y, 6),
  yaw: expect.closeTo(yaw, 6),
});

async function position(records, keys = {}) {
  const opened = await measurement("position", { transform_timeout: 0, ...keys });
  opened.receive(...records);
  return opened;
}

const poseOf = async (records, keys?) => (await position(records, keys)).sample();

/** Rodrigues' formula on plain vectors: a check that shares nothing with the quaternions. */
function turn(v, axis, angle) {
  const k = axis.map((part) => part / Math.hypot(...axis));
  const along = k[0] * v[0] + k[1] * v[1] + k[2] * v[2];
  const across = (i) => k[(i + 1) % 3] * v[(i + 2) % 3] - k[(i + 2) % 3] * v[(i + 1) % 3];
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return v.map((part, i) => part * cos + across(i) * sin + k[i] * along * (1 - cos));
}

describe("position", () => {
  test("agrees with vector algebra between any two frames of any tree", async () => {
    const amount = fc.integer({ min: -314, max: 314 }).map((hundredths) => hundredths / 100);
    const axis = fc.tuple(amount, amount, amount).filter((parts) => parts.some(Boolean));
    const link = fc.record({ up: fc.nat(), x: amount, y: amount, z: amount, angle: amount, axis });
    const agrees = async (links, from, to) => {
      const lineage = (frame) =>
        frame === 0 ? [] : [links[frame - 1], ...lineage(links[frame - 1].up % frame)];
      const [source, target] = [from % (links.length + 1), to % (links.length + 1)];
      const rise = (point, { x, y, z, axis, angle }) =>
        turn(point, axis, angle).map((part, i) => part + [x, y, z][i]);
      const sink = (point, { x, y, z, axis, angle }) =>
        turn([point[0] - x, point[1] - y, point[2] - z], axis, -angle);
      const carry = (point) =>
        lineage(target).reduceRight(sink, lineage(source).reduce(rise, point));
      const [[x, y], nose] = [carry([0, 0, 0]), carry([1, 0, 0])];
      const records = links.map((motion, index) => {
        const frames = `f${motion.up % (index + 1)} f${index + 1}`;
        return index % 2 ? tfStatic(frames, motion) : tf(frames, 1, motion);
      });
      const pose = await poseOf(records, {
        global_frame: `f${target}`,
        robot_base_frame: `f${source}`,
      });
      expect(pose).toMatchObject({ x: expect.closeTo(x, 6), y: expect.closeTo(y, 6) });
      expect(Math.sin(pose.yaw) * Math.hypot(nose[0] - x, nose[1] - y)).toBeCloseTo(nose[1] - y, 6);
      expect(Math.cos(pose.yaw) * Math.hypot(nose[0] - x, nose[1] - y)).toBeCloseTo(nose[0] - x, 6);
    };
    const trees = fc.array(link, { minLength: 1, maxLength: 8 });
    await fc.assert(fc.asyncProperty(trees, fc.nat(), fc.nat(), agrees));
  });

  test("interpolates an edge that is stamped ahead, turning the shorter way", async () => {
    const ahead = [tf("map odom", 3, { x: 8, angle: -3 }), tf("map odom", 1, { x: 4, angle: 3 })];
    const pose = await poseOf([...ahead, tf("odom base_link", 1.5)]);
    expect(pose).toEqual(near(5, 0, 3 + (2 * Math.PI - 6) / 4));
  });

  test("takes leading slashes, other topics, a lone TransformStamped and values", async () => {
    const keys = { global_frame: "/map", tf_topic: "r1/tf", tf_static_topic: "/r1/fixed" };
    const single = publisher("/r1/tf", "geometry_msgs/msg/TransformStamped");
    const mount = jsonRecord("/r1/fixed", { transforms: [edge("odom /base_link", 900, { y: 2 })] });
    const robot = await position([mount, single(edge("/map /odom", 5, { x: 1 }))], keys);
    expect(await robot.sample()).toEqual(near(1, 2));
    expect(robot.inputs.map(({ topic }) => topic)).toEqual(["/r1/tf", "/r1/fixed"]);
  });

  test("gives no pose twice, and reports a publisher that has stopped", async () => {
    const robot = await position([tf("map odom", 1), tf("odom base_link", 1, { x: 1 })]);
    expect(await robot.sample()).toEqual(near(1));
    robot.receive(tf("odom base_link", 2, { x: 2 }));
    expect(await robot.sample()).toBeUndefined();
    robot.receive(tf("map odom", 2));
    expect(await robot.sample()).toEqual(near(2));
    robot.receive(tf("odom base_link", 13));
    await expect(robot.sample()).rejects.toThrow('"map" to "odom" is no longer published');
  });

  test("a static chain holds for ever, and an unstamped one while it is published", async () => {
    const mounted = await position([tfStatic("map base_link", { x: 1 })]);
    expect([await mounted.sample(1), await mounted.sample(999)]).toEqual([near(1), near(1)]);
    const robot = await position([tf("map base_link", 0, { x: 1 }, 50)]);
    expect([await robot.sample(), await robot.sample()]).toEqual([near(1), undefined]);
    robot.receive(tf("map base_link", 0, { x: 2 }, 51));
    expect(await robot.sample()).toEqual(near(2));
  });

  test("a missing transform is an error that names the frames, once the timeout is over", async () => {
    const robot = await position([tf("odom base_link", 7), tf("map dock", 7)], {
      transform_timeout: 0.1,
    });
    expect(await robot.sample(7.05)).toBeUndefined();
    await expect(robot.sample(7.2)).rejects.toThrow(
      'nothing gives the transform from "map" to "base_link"; the frames are "base_link", "dock", "map", "odom"',
    );
    await expect(poseOf([])).rejects.toThrow("no frame has come on /tf or /tf_static");
    await expect(poseOf([], { global_frame: "base_link" })).rejects.toThrow("nothing gives");
  });

  test("never extrapolates, and remembers ten seconds", async () => {
    const history = [1, 2, 12].map((seconds) => tf("map odom", seconds, { x: seconds }, 0));
    expect(await poseOf([...history, tf("odom base_link", 3, {}, 0)])).toEqual(near(3));
    await expect(poseOf([...history, tf("odom base_link", 1.5, {}, 0)])).rejects.toThrow(
      '"map" to "odom" is stamped too far ahead',
    );
  });

  test("follows a new parent, and ignores a late message from the old one", async () => {
    const frames = [tfStatic("map floor", { x: 10 }), tfStatic("map lift", { x: 20 })];
    const moves = [tf("floor base_link", 1), tf("lift base_link", 2), tf("floor base_link", 1.5)];
    expect(await poseOf([...frames, ...moves])).toEqual(near(20));
  });

  test("cuts a loop at its most outdated edge", async () => {
    const turned = [tf("map base_link", 1, { x: 1 }), tf("base_link map", 2, { x: -5 })];
    expect(await poseOf(turned)).toEqual(near(5));
    const ring = [tf("a b", 1), tf("b base_link", 1), tf("base_link a", 1)];
    await expect(poseOf(ring)).rejects.toThrow("nothing gives");
  });

  test("starts afresh when time starts again", async () => {
    const robot = await position([tf("map base_link", 500, { x: 1 }, 1)]);
    robot.receive(tf("map base_link", 1, { x: 2 }, 2));
    expect(await robot.sample()).toEqual(near(2));
  });

  test.each([
    [edge("map base_link", 2, { x: Number.NaN }), "is not a finite, rigid motion"],
    [{ ...edge("map base_link", 2), transform: { rotation: { w: 0 } } }, "is not a finite"],
    [edge("map map", 2), "needs two frames"],
    [edge(" base_link", 2), "needs two frames"],
  ])("a bad transform is reported and costs no other (%#)", async (bad, message) => {
    const robot = await position([]);
    const transforms = [bad, edge("map base_link", 1, { x: 1 })];
    expect(() => robot.receive(dynamic({ transforms }))).toThrow(message);
    expect(await robot.sample()).toEqual(near(1));
  });

  test("an endless supply of frames pushes out neither static nor live ones", async () => {
    const robot = await position([tfStatic("map odom", { x: 1 })]);
    for (let index = 0; index < 2 * FRAMES_MAX; index++) {
      if (index % 500 === 0) robot.receive(tf("odom base_link", 1, { x: 1 }));
      robot.receive(tf(`base_link tag${index}`, 1));
    }
    expect(await robot.sample()).toEqual(near(2));
    const first = await position([], { robot_base_frame: "tag0" });
    for (let index = 0; index <= FRAMES_MAX; index++) first.receive(tf(`map tag${index}`, 1));
    await expect(first.sample()).rejects.toThrow(`and ${FRAMES_MAX + 1 - 50} more`);
  });
});

test("distance_traveled counts from the first pose, and loses nothing to an empty tick", async () => {
  const odometer = await measurement("distance_traveled");
  const moveTo = (seconds, x, y) => odometer.receive(tf("map base_link", seconds, { x, y, z: x }));
  moveTo(1, 100, 100);
  moveTo(2, 103, 104);
  expect(await odometer.sample()).toEqual({ distance_traveled: 5 });
  expect(await odometer.sample()).toBeUndefined();
  moveTo(3, 103, 104);
  expect(await odometer.sample()).toEqual({ distance_traveled: 0 });
  moveTo(4, 101, 104);
  expect(await odometer.sample()).toEqual({ distance_traveled: 2 });
});

test.each(["odom", "tb1/odom"])("a jump of %s in the map is no distance", async (odom) => {
  const odometer = await measurement("distance_traveled");
  for (const [seconds, correction, x] of [
    [1, 0, 0],
    [2, 30, 0.5],
  ]) {
    odometer.receive(tf(`map ${odom}`, seconds, { x: correction }));
    odometer.receive(tf(`${odom} base_link`, seconds, { x }));
  }
  expect(await odometer.sample()).toEqual({ distance_traveled: 0.5 });
});
