// biome-ignore-all lint/suspicious/noTemplateCurlyInString: they are the configuration's variables
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { ConfigError } from "../../src/index.js";
import { loadConfigFile } from "../../src/load-config.js";
import { scratch } from "../support/files.js";

afterEach(() => vi.unstubAllEnvs());

function load(text, dir = scratch()) {
  writeFileSync(join(dir, "c.yaml"), text);
  return loadConfigFile(join(dir, "c.yaml"));
}

const OUT = 'destinations: [{ id: out, kind: console, inputs: ["/**"] }]\n';

test.each(
  [
    [
      "shipper:\n  max_sise: 1GiB\n",
      'c.yaml:2:3: shipper.max_sise: unknown key; did you mean "max_size"?',
    ],
    ["\nsorces: []\n", 'c.yaml:2:1: sorces: unknown key; did you mean "sources"?'],
    ["shipper: { max_size: 1 Gig }", 'c.yaml:1:12: shipper.max_size: "1 Gig" is not a size'],
    ["shipper: { commit_interval: 0.5 }", "0.5 is not a duration"],
    ["shipper: { when_full: drop }", "expected one of: block, drop_oldest"],
    ["shipper: { lanes: [{ id: ../x, topics: [/a] }] }", "lanes[0].id: an id has letters"],
    ["shipper: { lanes: [{ id: x }] }", "a lane needs topics"],
    ["sources:\n  - id: a\n    kind: mcpa\n", 'c.yaml:3:5: sources[0].kind: unknown kind "mcpa"'],
    [
      "sources:\n  - id: a\n    kind: mcap\n",
      "c.yaml:2:5: sources[0].config.paths: this key is required",
    ],
    [
      "sources:\n- {id: a, kind: mcap, config: {paths: [x],\n  pase: 2}}",
      'c.yaml:3:3: sources[0].config.pase: unknown key; did you mean "pace"?',
    ],
    ["sources: [{ id: emit, kind: mcap, config: { paths: [x] } }]", "engine.emit() is counted"],
    [
      "destinations: [{ id: a, kind: console, inputs: [odom] }]",
      'there is no Dataset "odom", and a topic starts with "/"',
    ],
    [
      "destinations:\n- {id: a, kind: console, inputs: [/a]}\n- {id: A, kind: console, inputs: [/a]}",
      'c.yaml:3:4: destinations[1].id: duplicate id "A"',
    ],
    [
      "destinations: [{ id: a, kind: console, inputs: [/a], renamed_from: a }]",
      '"a" is still in use',
    ],
    [
      "destinations: [{ id: a, kind: console, inputs: [/a], config: { time_key: id } }]",
      "that name is taken",
    ],
    ["origin: a\norigin: b\n", "c.yaml:2:1: Map keys must be unique"],
    ["shipper:\n\tdata_dir: x\n", "c.yaml:2:1: Tabs are not allowed"],
    ["origin: a\n---\norigin: b\n", "one document"],
    ["origin: *\n", "c.yaml:1:9:"],
    [
      "\norigin: ${DC_TEST_UNSET}\n",
      "c.yaml:2:9: the environment variable DC_TEST_UNSET is not set",
    ],
    ["shipper: { data_dir: ${HOME} }", "put ${…} in quotes"],
    ["plugins: [./none.mjs]", "c.yaml:1:11: plugins[0]: cannot load"],
    ["- a\n", "expected keys and values, not a list"],
    ["# nothing\n", "the configuration is empty"],
    [Buffer.from(`\uFEFF${OUT}`, "utf16le"), "not UTF-8"],
    [`origin: ${"[".repeat(20_000)}${"]".repeat(20_000)}`, "nested more than 64 deep"],
    [`# ${"x".repeat(2 ** 20)}`, "at most 1MiB"],
    [
      `a0: &a0 [x, x]\n${Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`).join("\n")}`,
      "alias count",
    ],
  ].map(([text, message]) => [message, text]),
)("a wrong file gets: %s", async (message, text) => {
  const error = await load(text).catch((error) => error);
  expect(error).toBeInstanceOf(ConfigError);
  expect(error.message).toContain(message);
});

test("a file as people save and type it gives the same configuration", async () => {
  const dir = scratch();
  const plain = ({ origin, shipper, destinations }) => ({
    origin,
    shipper,
    inputs: destinations[0].inputs,
  });
  const clean = await load(
    `origin: "007"\nshipper: { max_size: 64MiB, when_full: drop_oldest }\n${OUT}`,
    dir,
  );
  const typed =
    "origin: 007\nsources:\nshipper: { max_size: 64 mib, when_full: Drop-Oldest }\ndestinations:\n- id: out\n  kind: Console\n  config:\n  inputs: /**\n";
  expect(plain(await load(`\uFEFF---\r\n${typed.replaceAll("\n", "\r\n")}`, dir))).toEqual(
    plain(clean),
  );
});

test("variables expand once, in values, and take the type that the key needs", async () => {
  vi.stubEnv("DC_TEST_NAME", "${HOME}: [a]");
  vi.stubEnv("DC_TEST_EMPTY", "");
  const config = await load(
    'origin: ${DC_TEST_NAME} $${KEPT} $HOME\nros: { domain: "${DC_TEST_EMPTY:-7}" }',
  );
  expect([config.origin, config.ros.domain]).toEqual(["${HOME}: [a] ${KEPT} $HOME", 7]);
});

test("a key of several types also takes a variable's number, or one value for a list", async () => {
  vi.stubEnv("DC_TEST_LIMIT", "0.5");
  const { measurements, conditions } = await load(`
measurements: [{ id: m, kind: topic, config: { topic: /imu, fields: rate.z } }]
conditions:
  - { id: above, kind: compare, config: { key: a, comparison: gt, value: "\${DC_TEST_LIMIT}" } }
  - { id: named, kind: compare, config: { key: a, comparison: eq, value: "\${DC_TEST_LIMIT}" } }`);
  expect(measurements[0].config.fields).toEqual(["rate.z"]);
  expect(conditions.map(({ config }) => config.value)).toEqual([0.5, "0.5"]);
});

test("a folder that is named by a number is one that Files may be read from", async () => {
  const dir = scratch();
  const text = `
sources: [{ id: d, kind: directory, config: { path: 2024 } }]
measurements: [{ id: m, kind: map, config: { save_local_base_path: 007 } }]
destinations: [{ id: s, kind: s3, receives: files, inputs: ["/**"], config: { bucket: files } }]`;
  expect((await load(text, dir)).files.ownFolders).toEqual([join(dir, "2024"), join(dir, "007")]);
});

test("a relative path starts at the file's folder, and the default data folder at the working one", async () => {
  const dir = scratch();
  expect((await load("shipper: { data_dir: d }", dir)).shipper.data_dir).toBe(join(dir, "d"));
  expect((await load(OUT, dir)).shipper.data_dir).toBe(resolve("dc-data"));
});

test("a time in nanoseconds keeps every digit", async () => {
  const { sources } = await load(
    "sources: [{ id: a, kind: mcap, config: { paths: [x], start: 1700000000123456789 } }]",
  );
  expect(sources[0].config.start).toBe(1700000000123456789n);
});

test("Datasets without destinations go to the embedded store", async () => {
  const { destinations } = await load(
    "datasets: [{ id: d, match: { topic: /a }, fields: [{ id: 1000, name: n, type: i8 }] }]",
  );
  expect(destinations).toMatchObject([
    { id: "local", definition: { kind: "sqlite" }, inputs: ["d"] },
  ]);
});
