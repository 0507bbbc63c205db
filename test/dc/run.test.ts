import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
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
import { node, params, saved } from "./support.js";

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

const shared = fileURLToPath(new URL("../../../shared/dc-params", import.meta.url));
const real = (name) => join(shared, `${name}.yaml`);

describe.skipIf(!existsSync(shared))("DC's own files", () => {
  it("group_memory_uptime_stdout prints merged Records", async () => {
    expect((await firstRecord(real("group_memory_uptime_stdout"))).record).toMatchObject({
      ...{ memory: { used: expect.any(Number) }, uptime: { time: expect.any(Number) } },
      ...{ name: "memory_uptime", tag: "dc.group.memory_uptime", date: expect.any(Number) },
    });
  });

  it.each(["e2e_incident", "e2e_retention", "smoke", "robot", "dc_raw"])(
    "%s_params validates, and writes nothing",
    async (name) => {
      const HOME = scratch();
      expect((await cli(["validate", real(`${name}_params`)], { env: { HOME } })).code).toBe(0);
      expect(readdirSync(HOME)).toEqual([]);
    },
  );

  it("each 2.0 file converts to a file with the same configuration", async () => {
    const names = readdirSync(shared).filter((name) => /^(?!legacy).*\.yaml$/.test(name));
    expect(names).toHaveLength(8);
    for (const file of names.map((name) => join(shared, name))) {
      const own = await loadConfigFile(saved(stringify(await convertFile(file, {}))));
      expect(own.raw.input).toEqual((await loadConfigFile(file)).raw.input);
    }
  });

  it("a 1.x file is refused", async () => {
    const { code, stderr } = await cli(["validate", real("legacy_uptime_stdout")]);
    expect([code, stderr]).toEqual([2, expect.stringMatching(/destination_server.*dc_bridge/)]);
  });

  it("robot_params and dc_raw_params render as DC renders them", async () => {
    const render = async (name) => toml.parse((await cli(["render", "vector", real(name)])).stdout);
    expect(await render("robot_params")).toMatchObject({
      data_dir: "/var/lib/vector",
      sources: { dc_bridge_in: { address: "0.0.0.0:24224" } },
      sinks: {
        edge_vector: {
          type: "vector",
          address: "edge.site.example:24224",
          inputs: ["dc.dc.measurement.uptime"],
        },
      },
    });
    expect((await render("dc_raw_params")).sinks.raw_console.inputs).toEqual(["dc.dc.raw"]);
  });
});
