import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import toml from "@iarna/toml";
import { pino } from "pino";
import { describe, expect, it, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { createEngine } from "../../src/index.js";
import { convertFile, loadConfigFile } from "../../src/load-config.js";
import { until } from "../support/basics.js";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { node, PARAMS_FILES, params, saved, withFile } from "./support.js";

/** Runs a file until it has printed a Record, with a home and a router's port of its own. */
async function firstRecord(file, meanwhile = async (_) => undefined) {
  const options = { env: { HOME: scratch() } };
  const router = ["--ros-endpoint", `tcp/127.0.0.1:${await freePort()}`];
  const { child, output, ended } = startCli(["run", file, ...router], options);
  await until(() => expect(output.stdout).toContain("\n"));
  await meanwhile(options);
  child.kill("SIGTERM");
  const { code, stdout, stderr } = await ended;
  expect(code).toBe(0);
  return { record: jsonLines(stdout)[0], stderr };
}

it("a DC file and its conversion print the same flat Records, and answer ready and status", async () => {
  const file = saved(
    params({
      up: {
        plugin: "dc_measurements/Dummy",
        record: '{"a": 1, "tag": "mine"}',
        node_name: "n",
        include_measurement_plugin: true,
      },
      out: { time_key: "at", time_format: "iso8601" },
      server: {
        custom_key_str_list: ["r"],
        custom_keys_str: { r: { name: "robot_name", value: "C3PO" } },
      },
      bridge_ready_gate: node({ timeout_s: 30 }),
    }),
  );
  const expected = {
    ...{ a: 1, _tag: "mine", flattened: false, nested: false, run_id: "1", name: "up" },
    ...{ plugin: "dc_measurements/Dummy", robot_name: "C3PO", custom_keys: ["robot_name"] },
    ...{ tag: "dc.measurement.up", at: expect.stringMatching(/^\d{4}-.*\.\d{9}$/) },
  };
  const { record, stderr } = await firstRecord(file, async (options) => {
    expect((await cli(["ready", file], options)).stdout).toBe("ready\n");
    const { stdout } = await cli(["status", "--json", "--config", file], options);
    expect(JSON.parse(stdout).destinations.out.routed).toBeGreaterThan(0);
  });
  expect(record).toEqual(expected);
  expect(stderr).toContain("measurement_server.up.node_name: DC ignores this key");
  const own = saved((await cli(["convert", file])).stdout, "own.yaml");
  expect((await firstRecord(own)).record).toEqual(expected);
  expect(await cli(["convert", own])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("not a DC params file"),
  });
});

it("createEngine takes a DC file, and logs its warnings", async () => {
  const [dir, logged] = [scratch(), []];
  const file = saved(
    params({
      up: { node_name: "n" },
      out: { type: "file", path: join(dir, "out.jsonl") },
      server: { run_id: { counter: false, uuid: true } },
      bridge: { shipper: { data_dir: join(dir, "data") } },
    }),
  );
  const engine = await createEngine(file, {
    logger: pino({ level: "warn" }, { write: (line) => logged.push(line) }),
  });
  onTestFinished(() => engine.stop());
  await engine.start();
  await until(() => {
    const [record] = jsonLines(readFileSync(join(dir, "out.jsonl"), "utf8"));
    expect(record).toMatchObject({
      tag: "dc.measurement.up",
      run_id: expect.stringMatching(/^[\da-f-]{36}$/),
    });
  });
  expect(logged).toEqual([expect.stringContaining("node_name")]);
});

describe("a whole params file", () => {
  it.each(
    withFile([
      ["group", "host"],
      ["group_memory_uptime_stdout", "memory_uptime"],
    ]),
  )("%s prints merged Records", async (name, group) => {
    expect((await firstRecord(PARAMS_FILES.get(name))).record).toMatchObject({
      ...{ memory: { used: expect.any(Number) }, uptime: { time: expect.any(Number) } },
      ...{ name: group, tag: `dc.group.${group}`, date: expect.any(Number) },
    });
  });

  const ofDc = ["e2e_incident", "e2e_retention", "smoke", "robot", "dc_raw"].map(
    (name) => `${name}_params`,
  );
  it.each(withFile(["tugger", "relay", "raw", ...ofDc]))(
    "%s validates, and writes nothing",
    async (name) => {
      const HOME = scratch();
      expect((await cli(["validate", PARAMS_FILES.get(name)], { env: { HOME } })).code).toBe(0);
      expect(readdirSync(HOME)).toEqual([]);
    },
  );

  it("of 2.0 converts to a file with the same configuration", async () => {
    const files = [...PARAMS_FILES].filter(([name]) => !name.startsWith("legacy"));
    expect(files).toHaveLength(PARAMS_FILES.has("robot_params") ? 12 : 4);
    for (const [, file] of files) {
      const own = await loadConfigFile(saved(stringify(await convertFile(file, {}))));
      expect(own.raw.input).toEqual((await loadConfigFile(file)).raw.input);
    }
  });

  it.each(withFile(["legacy", "legacy_uptime_stdout"]))(
    "%s is refused as one of 1.x",
    async (name) => {
      const { code, stderr } = await cli(["validate", PARAMS_FILES.get(name)]);
      expect([code, stderr]).toEqual([2, expect.stringMatching(/destination_server.*dc_bridge/)]);
    },
  );

  const relayed = (data_dir, address, sinks) => ({
    data_dir,
    sources: { dc_bridge_in: { address } },
    sinks,
  });
  const vector = (address, input) => ({ type: "vector", address, inputs: [input] });
  it.each(
    withFile([
      [
        "relay",
        relayed("/srv/relay", "10.1.0.2:24300", {
          depot: vector("depot.example:6000", "dc.dc.measurement.memory"),
        }),
      ],
      ["raw", { sinks: { screen: { inputs: ["dc.base"] } } }],
      [
        "robot_params",
        relayed("/var/lib/vector", "0.0.0.0:24224", {
          edge_vector: vector("edge.site.example:24224", "dc.dc.measurement.uptime"),
        }),
      ],
      ["dc_raw_params", { sinks: { raw_console: { inputs: ["dc.dc.raw"] } } }],
    ]),
  )("%s renders as DC renders it", async (name, expected) => {
    const { stdout } = await cli(["render", "vector", PARAMS_FILES.get(name)]);
    expect(toml.parse(stdout)).toMatchObject(expected);
  });
});
