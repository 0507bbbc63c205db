import { expect, test } from "vitest";
import { parseConfigObject } from "../../src/config/parse.js";
import { scratch } from "../support/files.js";
import { makeEngine, started } from "../support/rig.js";
import { boxed } from "./support.js";

const WINDOW = { topics: ["/a"] };

test("capture() says what is wrong with a call", async () => {
  const dir = scratch();
  const engine = await makeEngine(boxed(dir, WINDOW).config);
  await expect(engine.capture()).rejects.toThrow("has not started");
  await engine.start();
  await expect(engine.capture("bix")).rejects.toThrow(/no capture "bix".*box/);
  await expect(engine.capture("box", { time: 12 })).rejects.toThrow("time: expected nanoseconds");
  await engine.lifecycle("reset");
  await expect(engine.capture()).rejects.toThrow("not configured");
  const plain = await started({ shipper: { data_dir: scratch() } });
  await expect(plain.capture()).rejects.toThrow("the engine's configuration has none");
});

const compare = { id: "hot", kind: "compare", config: { key: "n", comparison: "exists" } };

test.each([
  [{ topics: [] }, {}, "at least one topic"],
  [{ ...WINDOW, befor: 3 }, {}, /befor.*before/],
  [
    { ...WINDOW, conditions: [{ id: "hott" }] },
    { conditions: [compare] },
    /no Condition "hott".*hot/,
  ],
  [{ ...WINDOW, conditions: [{ id: "hot" }] }, { conditions: [compare] }, "name a topic"],
  [{ ...WINDOW, max_size: 10 }, {}, "at least 16KiB"],
  [WINDOW, { captures: [{ id: "Box", config: WINDOW }] }, 'duplicate id "Box"'],
  [WINDOW, { measurements: [{ id: "captures", kind: "uptime" }] }, "the black box is counted"],
])("a configuration is refused with its cause: %#", async (capture, rest, cause) => {
  await expect(makeEngine(boxed(scratch(), capture, rest).config)).rejects.toThrow(cause);
});

test("a live topic that is configured as transient_local is latched, unless the list is given", async () => {
  const topics = [
    { name: "/map", transient_local: true },
    { name: "/odom" },
    { name: "/arm/**", transient_local: true },
  ];
  const { captures } = await parseConfigObject({
    sources: [{ id: "robot", kind: "ros2_live", config: { topics, topic_prefix: "/raw/" } }],
    captures: [
      { id: "usual", config: { topics: ["/**"] } },
      { id: "empty", config: { topics: ["/**"], latched: null } },
      { id: "chosen", config: { topics: ["/**"], latched: ["/tf_static"] } },
    ],
  });
  expect(captures.entries.map(({ latched }) => latched)).toEqual([
    ["/tf_static", "/*/tf_static", "/raw/map"],
    ["/tf_static", "/*/tf_static", "/raw/map"],
    ["/tf_static"],
  ]);
});
