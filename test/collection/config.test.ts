import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { systemRuntime } from "../../src/actors/runtime.js";
import { validate } from "../../src/actors/validation.js";
import { refuse } from "../../src/config/faults.js";
import { parseConfigObject } from "../../src/config/parse.js";
import { unsuppliedTopics } from "../../src/config/references.js";
import { z } from "../../src/index.js";
import { loadConfigFile } from "../../src/load-config.js";
import { scratch } from "../support/files.js";
import { mcapBytes, textMessages } from "../support/recordings.js";
import { measurement } from "./support.js";

async function checked(lines, files = {}) {
  const dir = scratch();
  for (const [name, text] of Object.entries({ ...files, "c.yaml": lines.join("\n") })) {
    writeFileSync(join(dir, name), text);
  }
  const config = await loadConfigFile(join(dir, "c.yaml"));
  refuse(config, unsuppliedTopics(config));
  await validate(config, await systemRuntime({ warn() {} }));
  return config;
}

const memory = (config) => [
  "measurements:",
  "  - id: m",
  "    kind: memory",
  `    config: ${config}`,
];

describe("validate names the line of", () => {
  it.each([
    [
      "a DC plugin that we lack",
      ["measurements:", "- {id: m, kind: dc_measurements/IpCamera}"],
      /:2:.*"dc_measurements\/IpCamera".*"topic".*defineMeasurement/,
    ],
    [
      "an unknown kind of Condition",
      ["conditions:", "- {id: c, kind: movin}"],
      /:2:.*did you mean "moving"/,
    ],
    [
      "an unknown Condition",
      [...memory("{if_any: [fats]}"), "conditions: [{id: fast, kind: moving}]"],
      /:4:.*no Condition "fats"; did you mean "fast"/,
    ],
    ["an unknown gate", memory("{gate_condition: up}"), /:4:.*no Condition "up"/],
    [
      "a misspelt shared key",
      memory("{poling_interval: 1}"),
      /:4:.*did you mean "polling_interval"/,
    ],
    [
      "a Destination's misspelt shared key",
      ["destinations:", "- {id: d, kind: file, inputs: [/**], config: {path: a, max_rat: 1}}"],
      /:2:.*did you mean "max_rate"/,
    ],
    ["an interval of 0", memory("{polling_interval: 0}"), /:4:.*at least 1ms/],
    [
      "a Group that feeds itself",
      ["groups:", "- {id: g, config: {inputs: [/dc/group/g]}}"],
      /:2:.*"g" feeds itself/,
    ],
    [
      "a loop through others",
      [
        "measurements:",
        "- {id: m, kind: string_stamped, config: {topic: /dc/group/g}}",
        "groups:",
        "- {id: g, config: {inputs: [/dc/measurement/m]}}",
      ],
      /:4:.*"g" feeds itself, through "m"/,
    ],
    [
      "a Group's input that nothing supplies",
      [...memory("{}"), "groups:", "- {id: g, config: {inputs: [/dc/measurement/n]}}"],
      /:6:.*did you mean "\/dc\/measurement\/m"/,
    ],
    [
      "a Condition's input that nothing supplies",
      [...memory("{if_all: [c]}"), "conditions:", "- {id: c, kind: moving}"],
      /:6:.*"\/odom"/,
    ],
    [
      "ids that clash in the Ledger",
      [...memory("{}"), "groups:", "- {id: M, config: {inputs: [/dc/measurement/m]}}"],
      /:6:.*duplicate id "M": measurements has it/,
    ],
    ["a reserved id", ["measurements:", "- {id: emit, kind: memory}"], /:2:.*engine.emit/],
    [
      "a topic that ROS cannot have",
      memory('{publish_on_graph: true, topic_output: "/a b"}'),
      /:4:.*publish_on_graph/,
    ],
    [
      "a schema that is missing",
      memory("{json_schema_path: none.json}"),
      /:4:.*cannot use .*none.json/,
    ],
    ["a schema that is wrong", memory("{json_schema_path: bad.json}"), /:4:.*schema is invalid/],
  ])("%s", async (_, lines, message) => {
    await expect(checked(lines, { "bad.json": '\uFEFF{"type": "numbre"}' })).rejects.toThrow(
      message,
    );
  });
});

it.each(["[]", '"object"', "5", "null"])("refuses %s as a schema", async (text) => {
  await expect(checked(memory("{json_schema_path: s.json}"), { "s.json": text })).rejects.toThrow(
    /:4:.*a JSON Schema reads like/,
  );
});

it("refuses an input that the recording lacks", async () => {
  const files = { "a.mcap": await mcapBytes(textMessages(1, { topics: ["/odometry"] })) };
  const lines = (config) => [
    "sources: [{id: bag, kind: mcap, config: {paths: [a.mcap]}}]",
    `measurements: [{id: m, kind: speed, config: ${config}}]`,
  ];
  await checked(lines("{odom_topic: /odometry}"), files);
  await expect(checked(lines("{}"), files)).rejects.toThrow(/:2:.*did you mean "\/odometry"/);
});

it("subscribes on the graph to the inputs that nothing here produces", async () => {
  const config = await checked([
    "ros: {endpoint: tcp/127.0.0.1:1}",
    "measurements: [{id: p, kind: dc_measurements/Position}]",
    "groups: [{id: g, config: {inputs: [/dc/measurement/p, /dc/measurement/cpp]}}]",
    "destinations: [{id: d, kind: console, inputs: [/dc/group/g, /other, /all/**]}]",
  ]);
  expect(config.sources.map(({ id }) => id)).toEqual(["ros_graph"]);
  expect(config.sources[0].config.topics.map(({ name, type }) => [name, type])).toEqual([
    ["/tf", "tf2_msgs/msg/TFMessage"],
    ["/tf_static", "tf2_msgs/msg/TFMessage"],
    ["/dc/measurement/cpp", undefined],
    ["/other", undefined],
  ]);
});

it("gives a plugin a shared key that its own schema names", async () => {
  const own = measurement("own", {}, { config: z.strictObject({ timeout: z.number() }) });
  const measurements = [{ id: "m", kind: "own", config: { timeout: 3, nested: true } }];
  const [entry] = (await parseConfigObject({ plugins: [own], measurements })).measurements;
  expect([entry.config, entry.settings.timeout]).toEqual([{ timeout: 3 }, 3000]);
});
