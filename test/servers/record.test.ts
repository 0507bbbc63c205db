/** `record` beside real ROS 2 nodes, through kills and the turnover of its quota. */
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { parseJson } from "../../src/formats/json/json.js";
import { readMcap } from "../blackbox/support.js";
import { topicsIn } from "../history/support.js";
import { scratch } from "../support/files.js";
import { cliIn, newHost, startCliIn, startNode } from "./dds-rig.js";

const QUOTA_BYTES = 6 * 2 ** 20;
const IMAGE_BYTES = 100_000;
const SLOWLY = { timeout: 60_000, interval: 200 };

test("a window of what `record` has left is exactly what it received, with its latched topics", async () => {
  const [host, dir] = [await newHost(), scratch()];
  const node = startNode(host);
  const run = async (...args) => {
    const { code, stdout } = await cliIn(host, [...args, "--data-dir", dir, "--json"]);
    return { code, ...parseJson(stdout) };
  };
  await node("advertise", { topic: "/description", latched: true, depth: 1 });
  await node("publish", { topic: "/description", values: { data: "a robot" } });
  const streams = { "/camera": "sensor_msgs/msg/Image", "/ticks": "std_msgs/msg/String" };
  for (const [topic, type] of Object.entries(streams)) {
    await node("advertise", { topic, type, depth: 200 });
    await node("subscribe", { topic, type });
  }
  await node("stream", { topic: "/camera", hz: 30, size: IMAGE_BYTES });
  await node("stream", { topic: "/ticks", hz: 100 });

  const ticks = async () => (await topicsIn(dir).catch(() => ({})))["/ticks"]?.records ?? 0;
  const record = async (more) => {
    const before = await ticks();
    const recorder = startCliIn(host, [
      "record",
      "--data-dir",
      dir,
      "--max-size",
      `${QUOTA_BYTES}`,
    ]);
    await vi.waitFor(async () => expect(await ticks()).toBeGreaterThan(before + more), SLOWLY);
    return recorder;
  };
  for (const more of [300, 250, 250, 150]) {
    const { child, ended } = await record(more);
    child.kill("SIGKILL");
    await ended;
  }
  const last = await record(30);
  last.child.kill("SIGINT");
  expect(await last.ended).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/\/camera .* \d+ /),
  });

  const [{ sources }, history] = await Promise.all([run("status"), run("history")]);
  expect(history.removed.max_size * IMAGE_BYTES).toBeGreaterThan(3 * QUOTA_BYTES);
  expect(history.bytes).toBeLessThanOrEqual(QUOTA_BYTES);
  expect(history.records + history.removed.max_size).toBe(sources.record.accepted);
  expect(sources.record.overflow).toBe(0);

  const [part, whole] = [join(scratch(), "part.mcap"), join(scratch(), "whole.mcap")];
  await run("export", whole);
  const all = await readMcap(whole);
  // The middle half of what is left of the camera, which may lie around the last kill.
  const images = all.filter(({ topic }) => topic === "/camera");
  const [start, end] = [0.25, 0.75].map((share) => images[Math.floor(share * images.length)].time);
  const report = await run("export", part, "--start", `${start}`, "--end", `${end}`);
  expect(report.truncated).toEqual(report.pauses.length > 0 ? ["not_running"] : []);
  const window = await readMcap(part);
  expect(all).toHaveLength(history.records);
  expect(`${window.find(({ topic }) => topic === "/description").payload}`).toContain("a robot");
  for (const topic of Object.keys(streams)) {
    const own = (messages) => messages.filter((message) => message.topic === topic);
    const published = await node("received", { topic });
    const places = (messages) =>
      own(messages).map(({ payload }) => published.indexOf(payload.toString("base64")));
    const received = all.filter(({ time }) => time >= start && time <= end);
    expect(own(window).length).toBeGreaterThan(10);
    expect(places(window)).toEqual(places(received));
    // Each is one that was published, in order, and only a kill leaves some out.
    const steps = places(all).map((place, index, list) => place - (list[index - 1] ?? place - 1));
    expect(Math.min(...places(all), ...steps.map((step) => step - 1))).toBeGreaterThanOrEqual(0);
    expect(steps.filter((step) => step > 1).length).toBeLessThanOrEqual(4);
  }
}, 240_000);
