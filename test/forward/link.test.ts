import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { range, until } from "../support/basics.js";
import { startHub, startRobot } from "./link-rig.js";

const QUIET = { health_interval: "1h" };

const numbersOn = (hub, topic = "/n") => hub.on(topic).map(({ data }) => data.n);
const emitNoise = (robot, count, bytes) =>
  Promise.all(range(count).map((n) => robot.engine.emit("/n", { n, noise: randomBytes(bytes) })));
const drained = (robot) => until(async () => expect((await robot.counts()).pending).toBe(0));

describe("a link that is reset again and again", () => {
  test.each([
    ["a backlog", [4096], 120, 1000, false],
    ["a backlog under a token", [4096], 120, 1000, true],
    ["the same between resets that vary", [4400, 3500, 5000, 3900, 3300, 4700], 120, 1000, true],
    ["one large Record under a token", [3072], 1, 120_000, true],
  ])(
    "carries %s, and four fifths of its bytes are new",
    async (_, resets, count, bytes, tokens) => {
      const hub = await startHub({ tokens });
      const token = tokens ? await hub.enroll("r17") : undefined;
      const robot = await startRobot(hub, { ...QUIET, token }, { badness: { isDown: true } });
      const get = () => resets[robot.link.connections % resets.length];
      Object.defineProperty(robot.link, "resetAfterBytes", { get });
      await emitNoise(robot, count, bytes);
      robot.link.isDown = false;
      await drained(robot);
      await until(() => expect(numbersOn(hub)).toEqual(range(count)));
      expect(robot.link.connections).toBeGreaterThan(15);
      expect((count * bytes) / robot.link.up).toBeGreaterThan(0.8);
      expect((await hub.counts()).causes).toEqual({ filtered: {}, dead: {} });
    },
  );
});

test.each(["robot", "server"])(
  "after a restart of the %s, no stored frame is sent again",
  async (end) => {
    const hub = await startHub();
    const options = { ...QUIET, token: await hub.enroll("r17") };
    const robot = await startRobot(hub, options, { badness: { isDown: true } });
    await emitNoise(robot, 60, 1000);
    Object.assign(robot.link, { isDown: false, resetAfterBytes: 55_000 });
    robot.link.onUp = () => Object.assign(robot.link, { isDown: true });
    await until(() => expect(numbersOn(hub).length).toBeGreaterThan(40));
    expect((await robot.counts()).delivered).toBe(0);
    await (end === "robot" ? robot : hub).restart();
    Object.assign(robot.link, { isDown: false, onUp: undefined, up: 0 });
    await drained(robot);
    await until(() => expect(numbersOn(hub)).toEqual(range(60)));
    expect(robot.link.up).toBeLessThan(20_000);
    expect((await hub.counts()).filtered).toBe(0);
  },
);

test("a large backlog on a fast link arrives once and in order, through a reset", async () => {
  const hub = await startHub({});
  const robot = await startRobot(hub, QUIET, { badness: { isDown: true } });
  await emitNoise(robot, 3000, 3000);
  Object.assign(robot.link, { isDown: false, resetAfterBytes: 6_000_000 });
  await drained(robot);
  await until(() => expect(numbersOn(hub)).toEqual(range(3000)));
  expect(robot.link.connections).toBeGreaterThan(1);
  expect((await hub.counts()).causes).toEqual({ filtered: {}, dead: {} });
});

test("an Alert and health overtake a large Record, behind no more than the link carries in 2 s", async () => {
  const hub = await startHub();
  const token = await hub.enroll("r17");
  const bytesPerSecond = 40_000;
  const robot = await startRobot(hub, { token }, { badness: { bytesPerSecond } });
  await emitNoise(robot, 1, 5_000_000);
  await until(() => expect(robot.link.up).toBeGreaterThan(2 * bytesPerSecond));
  await robot.engine.emit("/dc/alerts", { n: 7 });
  // The link stops after that much, however slow the test's machine is.
  robot.link.resetAfterBytes = robot.link.up + 2 * bytesPerSecond;
  robot.link.isDown = true;
  await until(() => expect(numbersOn(hub, "/dc/alerts")).toEqual([7]));
  await until(() => expect(hub.health("r17").backlog.records).toBeGreaterThan(0));
  expect(numbersOn(hub)).toEqual([]);
  Object.assign(robot.link, {
    isDown: false,
    bytesPerSecond: undefined,
    resetAfterBytes: undefined,
  });
  await until(() => expect(numbersOn(hub)).toEqual([0]));
});

test.each([
  ["auto", 0, 0.1],
  ["none", 1, 2],
])(
  "with compression: %s, small batches take their share of the bytes",
  async (compression, min, max) => {
    const hub = await startHub({});
    const robot = await startRobot(hub, { ...QUIET, compression, batch_interval: "1ms" });
    const text = randomBytes(500).toString("hex");
    for (const n of range(30)) {
      await robot.engine.emit("/n", { n, text });
      await robot.engine.finished();
    }
    expect(robot.link.up / (30 * text.length)).toSatisfy((share) => share > min && share < max);
  },
);

test("batch_interval holds small batches back, and not an Alert", async () => {
  const hub = await startHub({});
  const robot = await startRobot(hub, { ...QUIET, batch_interval: "1h" });
  await robot.engine.emit("/n", { n: 0 });
  await drained(robot);
  await robot.engine.emit("/n", { n: 1 });
  await robot.engine.emit("/dc/alerts", { n: 2 });
  await until(() => expect(numbersOn(hub, "/dc/alerts")).toEqual([2]));
  expect(numbersOn(hub)).toEqual([0]);
  await robot.engine.finished();
  await until(() => expect(numbersOn(hub)).toEqual([0, 1]));
});

test("an idle link comes back by itself, and one that goes silent is given up", async () => {
  const hub = await startHub({ timeout: "300ms" });
  const robot = await startRobot(hub, { ...QUIET, timeout: "300ms" });
  await until(() => expect(robot.link.down).toBeGreaterThan(0));
  robot.link.reset();
  await until(() => expect(robot.link.connections).toBeGreaterThan(1));
  const { connections } = robot.link;
  robot.link.bytesPerSecond = 0;
  await until(() => expect(robot.link.connections).toBeGreaterThan(connections));
});
