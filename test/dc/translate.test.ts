// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are variables of a configuration
import fc from "fast-check";
import { afterEach, expect, it, vi } from "vitest";
import { stringify } from "yaml";
import { engineLocationOfFile } from "../../src/load-config.js";
import { ConfigError } from "../../src/support/errors.js";
import { converted, loaded, node, params, saved, UPTIME } from "./support.js";

afterEach(() => vi.unstubAllEnvs());

const POSTGRES = { type: "postgres", user: "dc", password: "p", database: "dc", table: "t" };
const STORE = { type: "s3", receives: "files", inputs: [UPTIME], bucket: "files" };
const HIGH = { plugin: "dc_conditions/Compare", key: "time", comparison: "gt", value: 5 };
const withCondition = (up) => params({ up, server: { condition_plugins: ["high"], high: HIGH } });
const withFiles = (files, store = {}) =>
  params({ bridge: { destinations: ["out", "store"], store: { ...STORE, ...store }, files } });

it("has DC's defaults and units", async () => {
  const group = node({ groups: ["g"], g: { inputs: [UPTIME.slice(1)], sync_delay: 0.25 } });
  expect(await converted(params({ up: { polling_interval: 1500 }, group_server: group }))).toEqual({
    shipper: { data_dir: "${HOME}/.dc/buffer" },
    measurements: [
      {
        id: "up",
        kind: "uptime",
        config: { polling_interval: "1500ms", include_measurement_name: true, include_shape: true },
      },
    ],
    enrich: { run_id: "counter", run_id_path: "${HOME}/run_id" },
    lifecycle: { bond_timeout: "10s" },
    groups: [
      {
        id: "g",
        config: { inputs: [UPTIME], sync_delay: "250ms", include_group_name: true, tags: [""] },
      },
    ],
    destinations: [{ id: "out", kind: "console", inputs: [UPTIME], config: { format: "flat" } }],
  });
});

it("reads dotted keys, namespaces and wildcards as ROS does", async () => {
  const text = `
/**:
  ros__parameters: { use_sim_time: false, run_id.enabled: false, up.polling_interval: 9 }
/r17:
  measurement_server:
    ros__parameters:
      measurement_plugins: [up]
      up.plugin: dc_measurements::Uptime
      up: { polling_interval: "250", nested: True }
/**/dc_bridge:
  ros__parameters: { destinations: out, out.type: Console, out.inputs: [${UPTIME}] }`;
  const { measurements, enrich, warnings } = await loaded(text);
  expect(measurements[0].settings).toMatchObject({ polling_interval: 250, nested: true });
  expect([enrich.run_id, warnings]).toEqual(["none", []]);
});

it("a Measurement and a Group may share a name", async () => {
  const group_server = node({ groups: ["up"], up: { inputs: [UPTIME] } });
  const [group] = (await loaded(params({ group_server }))).groups;
  expect(group).toMatchObject({
    id: "up_group",
    output: "/dc/group/up",
    settings: { group_name: "up", group_key: "up" },
  });
});

it("warns of Conditions that DC's default makes ineffective, and keeps that default", async () => {
  const idle = await loaded(withCondition({ if_all_conditions: ["high"] }));
  expect(idle.measurements[0].settings.init_max_measurements).toBe(0);
  expect(idle.warnings).toEqual([
    expect.stringMatching(
      /^params\.yaml:7:7: measurement_server\.up\.if_all_conditions: .*no effect.*-1/,
    ),
  ]);
  const active = await loaded(
    withCondition({ if_all_conditions: ["high"], init_max_measurements: -1 }),
  );
  expect(active.warnings).toEqual([]);
});

it.each([
  [
    { up: { poling_interval: 5 } },
    /up\.poling_interval: DC ignores this key.*did you mean "polling_interval"/,
  ],
  [
    { server: { old: { plugin: "dc_measurements/Stops" } } },
    /measurement_server\.old: no list names/,
  ],
  [{ server: { custom_str_params_list: ["a"] } }, /1\.x key, and reads custom_key_str_list/],
  [
    { lifecycle_manager_dc: node({ autostart: false }) },
    /lifecycle_manager_dc: DC's launch file ignores/,
  ],
  [
    { up: { node_name: "dc_measurement_up" } },
    /up\.node_name: DC ignores this key, as dc-engine does$/,
  ],
  [{ group_servr: node({}) }, /no such node.*did you mean "group_server"/],
  [
    { out: { inputs: [`${UPTIME}p`] } },
    /inputs\[0\]: nothing in this file publishes.*did you mean/,
  ],
  [
    {
      up: {
        ...{ plugin: "dc_measurements/Camera", cam_name: "c", cam_topic: "/c" },
        detection_modules: ["barcode"],
      },
    },
    /up\.detection_modules: barcode detection is not built/,
  ],
  [{ bridge: { vector_forward_port: 5 } }, /vector_forward_port: it has no effect/],
])("warns of %j", async (keys, message) => {
  expect((await loaded(params(keys))).warnings).toEqual([expect.stringMatching(message)]);
});

it.each([
  [
    params({ up: { plugin: "dc_measurements/Wind" } }),
    /:6:7: measurement_server\.up\.plugin: DC's plugin "dc_measurements\/Wind".*"topic".*defineMeasurement/,
  ],
  [
    params({ up: { polling_interval: 0 } }),
    /:7:7: measurement_server\.up\.polling_interval: it must be at least/,
  ],
  [params({ up: { nested: 3 } }), /:7:7: measurement_server\.up\.nested: expected true or false/],
  [
    params({ up: { plugin: "dc_measurements/Storage" } }),
    /:5:5: measurement_server\.up\.path: this key is required/,
  ],
  [
    withCondition({ if_any_conditions: ["high", "low"] }),
    /:9:11: .*if_any_conditions\[1\]: there is no Condition "low"/,
  ],
  [params({ server: { measurement_plugins: ["up", "down"] } }), /:5:9: .*"down" has no block/],
  [params({ server: { run_id: { uuid: true } } }), /run_id\.uuid: a run id is a counter or a UUID/],
  [params({ server: { run_id: 5 } }), /run_id: expected keys and values/],
  [
    params({ group_server: node({ groups: ["g"], g: { inputs: ["/dc/group/g"] } }) }),
    /:21:11: group_server\.g\.inputs\[0\]: "g" feeds itself/,
  ],
  [params({ out: { type: "influx" } }), /dc_bridge\.out\.type: expected one of: console/],
  [params({ out: { ...POSTGRES, port: 70_000 } }), /:\d+:7: dc_bridge\.out\.port: /],
  [params({ out: { ...POSTGRES, table: "" } }), /out\.table: this key is required/],
  [
    params({ out: { ...POSTGRES, password: "$NOT_SET" } }),
    /out\.password: the environment variable NOT_SET is not set/,
  ],
  [
    params({ out: { ...POSTGRES, password: "a$hunter2" } }),
    /^(?!.*hunter2).*out\.password: as in DC, \$ starts/s,
  ],
  [params({ out: { time_format: "unix" } }), /out\.time_format: expected one of/],
  [
    params({ bridge: { raw: { enabled: true, destination: "ot" } } }),
    /raw\.destination: .*did you mean "out"/,
  ],
  [
    params({ bridge: { raw: { enabled: true, destination: "out", exclude: ["a", "("] } } }),
    /:\d+:11: dc_bridge\.raw\.exclude\[1\]: Invalid regular/,
  ],
  [params({ bridge_ready_gate: node({ timeout_s: -1 }) }), /bridge_ready_gate\.timeout_s: /],
  [params({ up: { cooldown_sec: "soon" } }), /up\.cooldown_sec: expected a number/],
  [
    params({ up: { plugin: "dc_measurements/Camera", cam_name: "c" } }),
    /up\.cam_topic: this key is required/,
  ],
  [withFiles({}), /files\.metadata_destination: this key is required/],
  [withFiles({ metadata_destination: "store" }), /no Destination of Records is named "store"/],
  [
    withFiles({ metadata_destination: "out", retention: { max_bytes: -1 } }),
    /retention\.max_bytes: it cannot be negative/,
  ],
  [withFiles({ metadata_destination: "out" }, { type: "file" }), /store\.type: only the type s3/],
  [{ dc_bridge: { ros_parameters: {} } }, /:1:1: dc_bridge: .*two underscores/],
  [{ measurement_server: node({}) }, /dc_bridge\.destinations: this key is required/],
  [{ destination_server: node({}) }, /:1:1: destination_server: .*1\.x.*dc_bridge/],
])("names the DC file's own line and key: %#", async (content, message) => {
  await expect(loaded(content)).rejects.toThrow(message);
});

it("any value in any place is accepted or refused as a configuration's fault", async () => {
  const full = params({
    ...{ out: POSTGRES, up: { if_all_conditions: ["high"], tags: ["a"], remote_keys: ["a"] } },
    server: {
      condition_plugins: ["high"],
      high: HIGH,
      custom_key_str_list: ["k"],
      custom_keys_str: { k: { value: "v" } },
    },
    bridge: { raw: { enabled: true, destination: "out" }, shipper: { managed: false } },
    group_server: node({ groups: ["g"], g: { inputs: [UPTIME], sync_delay: 1 } }),
  });
  const pathsIn = (value, path) =>
    typeof value === "object"
      ? Object.keys(value).flatMap((key) => [
          [...path, key],
          ...pathsIn(value[key], [...path, key]),
        ])
      : [];
  const odd = fc.oneof(
    fc.jsonValue({ maxDepth: 1 }),
    fc.constantFrom("__proto__", "", [""], "a.b"),
  );
  const property = fc.asyncProperty(
    fc.constantFrom(...pathsIn(full, [])),
    odd,
    async (path, value) => {
      const content = structuredClone(full);
      path.slice(0, -1).reduce((parent, key) => parent[key], content)[path.at(-1)] = value;
      const error = await loaded(content).then(
        () => new ConfigError("params.yaml:1:"),
        (thrown) => thrown,
      );
      expect(error).toBeInstanceOf(ConfigError);
      expect(error.message).toMatch(/params\.yaml:\d+:/);
    },
  );
  await fc.assert(property, { numRuns: 300 });
});

it("expands variables only where DC does, and convert keeps them as references", async () => {
  vi.stubEnv("PG_PASSWORD", "hunter2${HOME}");
  const content = stringify(
    params({ out: { ...POSTGRES, password: "$PG_PASSWORD", user: "${me}$too", database: 7 } }),
  ).replace("database: 7", "database: 007");
  const text = stringify(await converted(content));
  expect(text).toContain("password: ${PG_PASSWORD}");
  const [direct, again] = [await loaded(content), await loaded(text)];
  expect(direct.destinations[0].config).toMatchObject({
    password: "hunter2${HOME}",
    user: "${me}$too",
    database: "007",
  });
  expect(again.raw.input).toEqual(direct.raw.input);
});

it.each([
  [{}, false],
  [{ server: { condition_plugins: ["m"], m: { plugin: "dc_conditions/Moving" } } }, false],
  [{ up: { plugin: "dc_measurements/Speed" } }, true],
  [{ out: { inputs: ["/elsewhere"] } }, true],
  [{ bridge: { raw: { enabled: true, destination: "out" } } }, true],
])("joins the graph only when it needs one: %j", async (keys, joins) => {
  vi.stubEnv("ROS_DOMAIN_ID", "7");
  const { joinsRos, ros } = await loaded(params(keys));
  expect([joinsRos, ros.domain]).toEqual([joins, joins ? 7 : undefined]);
});

it("the metadata Destination takes the status of Files, without a router", async () => {
  const { destinations, joinsRos, warnings } = await loaded(
    withFiles({ metadata_destination: "out" }),
  );
  expect([destinations.map(({ inputs }) => inputs), joinsRos]).toEqual([
    [[UPTIME, "/dc/files"]],
    false,
  ]);
  expect(warnings).toEqual([]);
});

it.each([
  [{ bridge: { custom_config_files: ["$HOME/a.toml"] } }, { snippets: ["${HOME}/a.toml"] }],
  [{ bridge: { shipper: { managed: false, data_dir: "/v" } } }, { managed: false, data_dir: "/v" }],
  [{ out: { type: "vector", host: "edge", port: 6000 } }, {}],
  [{ out: { type: "file", path: "/log/%F.log" } }, { templates: true }],
])("selects Vector for %j", async (keys, vector) => {
  const { shipper } = await converted(params(keys));
  expect(shipper).toMatchObject({ mode: "vector", data_dir: "${HOME}/.dc/buffer", vector });
});

it("the data folder and the gate are found without the secrets", async () => {
  const keys = {
    out: { ...POSTGRES, password: "$NOT_SET" },
    bridge: { shipper: { data_dir: "/data" } },
    bridge_ready_gate: node({ timeout_s: 2.5, poll_interval_s: 0.1, service: "/r17/ready" }),
  };
  expect(await engineLocationOfFile(saved(params(keys)))).toMatchObject({
    dataDir: "/data",
    ready: { timeout_s: 2.5, poll_interval_s: 0.1, service: "/r17/ready" },
  });
});

it("a file gives the same result, or names the cause, however it was saved", async () => {
  const text = stringify(params());
  for (const variant of [
    `\ufeff${text}`,
    text.replaceAll("\n", "\r\n"),
    text.replaceAll("\n", "\r"),
  ]) {
    expect(await converted(variant)).toEqual(await converted(text));
  }
  await expect(loaded(`\`\`\`yaml\n${text}\`\`\``)).rejects.toThrow(/:1:1: .*Markdown fence/);
  await expect(loaded(text.replace("type: ", "type:\u00a0"))).rejects.toThrow(/no-break space/);
  await expect(loaded(text.replace("plugin: ", "plugin:\u00a0"))).rejects.toThrow(
    /:6:7: .*no-break space/,
  );
  await expect(loaded("dc_bridge: &a\n  ros__parameters: *a")).rejects.toThrow(/contains itself/);
});
