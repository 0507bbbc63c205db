import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { defineMeasurement, defineSource } from "../../src/index.js";
import { range } from "../support/basics.js";
import { cli, jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { textMessages, writeMcap } from "../support/recordings.js";
import { ledger } from "../support/rig.js";
import { available, DRIVE_MCAP, recordingPath } from "../support/sample-recordings.js";
import { collecting, MS, running } from "./support.js";

const START = 1_700_000_000_000n * MS;

/** Samples how many Records it has received. */
const tally = defineMeasurement({
  kind: "tally",
  inputs: () => [{ topic: "/in" }],
  create(_, { now }) {
    let n = 0;
    return {
      receive: () => void n++,
      sample: async () => ({ n, ms: Number((now() - START) / MS) }),
    };
  },
});

/** A Record every 10 ms, in batches of a given size. */
const tape = (count, size) =>
  defineSource({
    kind: "tape",
    create: (_, { announce }) => ({
      recorded: true,
      configure: () => announce({ topic: "/in", encoding: "msgpack" }),
      async *read() {
        const recordOf = (n) => ({ topic: "/in", time: START + BigInt(n) * 10n * MS, data: { n } });
        for (let n = 0; n < count; n += size)
          yield { records: range(Math.min(size, count - n), n).map(recordOf) };
      },
    }),
  });

const pipeline = {
  measurements: [
    { id: "fast", kind: "tally", config: { polling_interval: "25ms" } },
    { id: "slow", kind: "tally", config: { polling_interval: "100ms", init_collect: false } },
  ],
  groups: [
    { id: "all", config: { inputs: ["/dc/group/both", "/in"], sync_delay: "5ms" } },
    {
      id: "both",
      config: { inputs: ["/dc/measurement/fast", "/dc/measurement/slow"], sync_delay: 0 },
    },
  ],
};

const outputOf = (engine) =>
  ["/dc/measurement/fast", "/dc/group/both", "/dc/group/all"].map((topic) =>
    engine.on(topic).map(({ time, data }) => [time, data]),
  );

it("ticks and Groups go by a recording's time, however it is cut into batches", async () => {
  const outputs = [];
  for (const size of [1, 7, 1000]) {
    const sources = [{ id: "tape", kind: "tape" }];
    const engine = await running({ plugins: [tally, tape(301, size)], sources, ...pipeline });
    await engine.finished();
    expect((await ledger(engine)).both).toMatchObject({ accepted: 30, overflow: 0 });
    outputs.push(outputOf(engine));
  }
  const sample = (n) => ({ n: 10 * n + 1, ms: 100 * n });
  const merged = (n) => ({ both: { fast: sample(n), slow: sample(n) }, in: { n: 10 * n } });
  expect(outputs[0][2]).toEqual(
    range(30, 1).map((n) => [START + BigInt(n) * 100n * MS, merged(n)]),
  );
  expect(outputs).toEqual([outputs[0], outputs[0], outputs[0]]);
});

it("a recording is slowed rather than anything overflowing", async () => {
  const engine = await running({
    plugins: [tally, tape(2, 2)].concat(
      defineMeasurement({
        kind: "large",
        inputs: () => [{ topic: "/in" }],
        create: () => ({ sample: () => ({ bytes: new Uint8Array(5 * 2 ** 20) }) }),
      }),
    ),
    sources: [{ id: "tape", kind: "tape" }],
    measurements: [{ id: "m", kind: "large", config: { polling_interval: "1ms" } }],
    destinations: [],
  });
  await engine.finished();
  expect((await ledger(engine)).m).toMatchObject({ received: 11, overflow: 0 });
});

it("a paused recording goes on where it was, to the same result at any pace", async () => {
  const messages = textMessages(200, { topics: ["/in"], start: START, step: 10n * MS });
  const paths = [await writeMcap(join(scratch(), "a.mcap"), messages)];
  const at = (pace) =>
    collecting({
      plugins: [tally],
      sources: [{ id: "bag", kind: "mcap", config: { paths, pace } }],
      ...pipeline,
    });
  const [whole, paused] = [await at("max"), await at(4)];
  await whole.start();
  await whole.finished();
  const pausing = new Promise((resolve) => {
    paused
      .records("/in")
      .subscribe(({ time }) => time === START + 500n * MS && resolve(paused.lifecycle("pause")));
  });
  await paused.start();
  let isFinished = false;
  const finished = paused.finished().then(() => (isFinished = true));
  await pausing;
  const { bag } = await ledger(paused);
  expect([bag.state, bag.received < 200, isFinished]).toEqual(["inactive", true, false]);
  await paused.lifecycle("resume");
  await finished;
  expect(paused.on("/in").map(({ time }) => time)).toEqual(messages.map(({ time }) => time));
  expect(outputOf(paused)).toEqual(outputOf(whole));
});

it.each(available([DRIVE_MCAP, "turtlebot3-walker-sim.mcap"]))(
  "run of %s ends by itself, and its samples agree with the odometry",
  async (name) => {
    const path = await recordingPath(name);
    const file = join(scratch(), "c.yaml");
    const config = {
      global_frame: "odom",
      robot_base_frame: "base_footprint",
      polling_interval: "200ms",
    };
    writeFileSync(
      file,
      JSON.stringify({
        shipper: { data_dir: "data" },
        sources: [{ id: "bag", kind: "mcap", config: { paths: [path] } }],
        measurements: [
          ...["position", "distance_traveled"].map((kind) => ({ id: kind, kind, config })),
          ...["speed", "memory"].map((kind) => ({ id: kind, kind })),
        ],
        destinations: [{ id: "out", kind: "console", inputs: ["/odom", "/dc/**"] }],
      }),
    );
    const { code, stdout } = await cli(["run", file]);
    const lines = jsonLines(stdout);
    const on = (end) => lines.filter(({ topic }) => topic.endsWith(end));
    const odometry = on("/odom");
    const places = odometry.map(({ data }) => data.pose.pose.position);
    const apart = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    const length = places.reduce((sum, place, n) => sum + apart(place, places[n - 1] ?? place), 0);
    const traveled = on("distance_traveled").reduce(
      (sum, { data }) => sum + data.distance_traveled,
      0,
    );
    expect(code).toBe(0);
    expect(traveled / length).toBeCloseTo(1, 1);
    expect(apart(on("position").at(-1).data, places.at(-1))).toBeLessThan(0.02);
    expect(on("speed").length).toBeGreaterThan(10);
    for (const { time, data } of on("speed")) {
      const { twist } = odometry.findLast((message) => message.time <= time).data.twist;
      expect(data.linear).toEqual(twist.linear);
    }
  },
);
