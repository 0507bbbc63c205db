import { writeFileSync } from "node:fs";
import { join } from "node:path";
import toml from "@iarna/toml";
import fc from "fast-check";
import { expect, it, onTestFinished, vi } from "vitest";
import { parseConfig } from "../../src/config/parse.js";
import { renderVector } from "../../src/config/vector/render.js";
import { matchesTopic } from "../../src/record/record.js";
import { tagOf } from "../../src/record/shape.js";
import { cli } from "../support/cli.js";
import { scratch } from "../support/files.js";

async function textOf(destinations, vector = {}, rest = {}) {
  const input = { shipper: { mode: "vector", data_dir: "/data", vector }, destinations, ...rest };
  const config = await parseConfig(input, { baseDir: "/base", locate: () => undefined });
  return (await renderVector(config)).toml;
}

/** A Forward server that someone else runs is sent everything, so it gets every sink. */
const EXTERNAL = { shipper: { mode: "external", address: 24224 } };

const rendered = async (...given) => toml.parse(await textOf(...given));
const entry = (kind, config, inputs = ["/a"], id = "out") => ({ id, kind, inputs, config });
const sinkOf = async (kind, config, vector?, rest?) =>
  (await rendered([entry(kind, config)], vector, rest)).sinks.out;

function snippets(...texts) {
  const dir = scratch();
  const files = texts.map((_, index) => join(dir, `${index}.toml`));
  for (const [index, file] of files.entries()) writeFileSync(file, texts[index]);
  return { snippets: files };
}

/** Evaluates the three forms of condition that routes are made of. */
function holds(source, tag) {
  return source.split(" || ").some((term) => {
    const [, exact] = /^\.tag == "([^"]*)"$/.exec(term) ?? [];
    const [, prefix] = /^starts_with\(to_string\(\.tag\) \?\? "", "([^"]*)"\)$/.exec(term) ?? [];
    if (exact ?? prefix) return exact ? tag === exact : tag.startsWith(prefix);
    const [, regex] = /^match\(to_string\(\.tag\) \?\? "", r'\(\?s\)([^']*)'\)$/.exec(term);
    return new RegExp(regex.replaceAll("\\x{", "\\u{"), "su").test(tag);
  });
}

it("has DC's components, routes, buffers and acknowledgements", async () => {
  const inputs = ["/dc/measurement/cpu", "/dc/raw/**"];
  const config = await rendered(
    [entry("file", { path: "%F.jsonl" }, inputs), entry("console", {}, ["/a"], "screen")],
    { templates: true },
  );
  expect(config).toMatchObject({
    data_dir: "/data/vector",
    acknowledgements: { enabled: true },
    sources: { dc_bridge_in: { type: "fluent", address: "127.0.0.1:24224" } },
    transforms: {
      dc_bridge_normalize: { type: "remap", inputs: ["dc_bridge_in"] },
      dc: { type: "route", inputs: ["dc_bridge_normalize"], reroute_unmatched: false },
    },
  });
  expect(config.transforms.dc.route["dc.measurement.cpu"].source).toBe(
    '.tag == "dc.measurement.cpu"',
  );
  expect(config.transforms.dc_bridge_normalize.source).toContain(".date = to_unix_timestamp!(");
  expect(config.sinks).toEqual({
    out: {
      ...{ type: "file", path: "/base/%F.jsonl", encoding: { codec: "json" } },
      inputs: ["dc.dc.measurement.cpu", "dc.dc.raw"],
      buffer: { type: "disk", max_size: 268435488 },
    },
    screen: { type: "console", inputs: ["dc.a"], target: "stdout", encoding: { codec: "json" } },
  });
});

it("a sink gets a Record once if any input takes it, whatever the topics' characters", async () => {
  const part = (pieces) => fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 2 });
  const names = (pieces) =>
    fc
      .array(part(pieces), { minLength: 1, maxLength: 3 })
      .map((parts) => `/${parts.map((one) => one.join("")).join("/")}`);
  const letters = ["a", "a", "b", "'", '"', "\\", "{{", "?", "é", "\n", "$"];
  const inputs = fc.array(names([...letters, "*", "**", "**"]), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(inputs, fc.array(names(letters)), async (given, others) => {
    const { sinks, transforms } = await rendered([entry("console", {}, given)]);
    for (const topic of [...others, ...given.map((input) => input.replaceAll("*", "a"))]) {
      const copies = sinks.out.inputs.filter((input) =>
        holds(transforms.dc.route[input.slice(3)].source, tagOf(topic)),
      );
      expect(copies).toHaveLength(Number(given.some((input) => matchesTopic(input, topic))));
    }
  });
  await fc.assert(property, { numRuns: 300 });
});

it("two formats of one time key both reach their sinks", async () => {
  const { sinks, transforms } = await rendered([
    entry("console", { time_format: "iso8601" }, ["/a"], "first"),
    entry("console", { time_format: "double" }, ["/**"], "second"),
  ]);
  const retiming = transforms[sinks.first.inputs[0]];
  expect(retiming).toMatchObject({ type: "remap", inputs: ["dc.a"] });
  expect(retiming.source).toMatch(/^\.date = format_timestamp!/);
  expect(transforms.dc_bridge_normalize.source).toMatch(/\.date = to_float\(.*\n}\n$/);
});

it("text stays text in TOML, URLs, SQL and VRL", async () => {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: Vector must not expand it
  const secret = 'p@ss/"\\\n$HOME ${X} SECRET[a.b] 100%';
  const text = await textOf(
    [
      entry("postgres", { user: "d@c", password: secret, table: "logs.my table; --" }),
      entry(
        "s3",
        { bucket: "bb", access_key_id: "k", secret_access_key: secret, time_key: "@t" },
        ["/a"],
        "s3",
      ),
    ],
    {},
    EXTERNAL,
  );
  const { sinks, transforms } = toml.parse(text);
  expect(text).not.toMatch(/\$[\w{]|SECRET\[/);
  expect(sinks.s3.auth.secret_access_key).toBe(secret);
  const { username, password, host } = new URL(sinks.out.endpoint);
  expect([username, password, host].map(decodeURIComponent)).toEqual([
    "d@c",
    secret,
    "127.0.0.1:5432",
  ]);
  expect(sinks.out.table).toBe('logs."my table; --"');
  expect(transforms.dc_bridge_normalize.source).toContain('."@t" = ');
});

it("s3, kafka, http and vector become the sinks of the same name", async () => {
  const store = { bucket: "bb", endpoint: "http://127.0.0.1:1", key_prefix: "fleet" };
  expect(await sinkOf("s3", { ...store, batch: { max_age: "90s" } })).toMatchObject({
    ...{ type: "aws_s3", key_prefix: "fleet/", force_path_style: true },
    batch: { timeout_secs: 90 },
  });
  const sasl = { mechanism: "scram-sha-256", username: "u", password: "p" };
  const cluster = { brokers: "a:1,b:2", tls: { ca_file: "ca.pem" }, sasl };
  expect(
    await sinkOf("kafka", { ...cluster, topic: "t", key: "/header/frame-id" }, {}, EXTERNAL),
  ).toMatchObject({
    ...{ bootstrap_servers: "a:1,b:2", topic: "t", key_field: '.header."frame-id"' },
    tls: { enabled: true, ca_file: "/base/ca.pem" },
    sasl: { enabled: true, mechanism: "SCRAM-SHA-256" },
  });
  const request = { url: "http://u:p%40@127.0.0.1:1/in", headers: { A: "b" }, body: "lines" };
  expect(await sinkOf("http", request)).toMatchObject({
    ...{ uri: "http://127.0.0.1:1/in", method: "post", request: { headers: { A: "b" } } },
    auth: { strategy: "basic", user: "u", password: "p@" },
    framing: { method: "newline_delimited" },
  });
  expect(await sinkOf("vector", { address: "edge:6000" })).toMatchObject({
    type: "vector",
    address: "edge:6000",
  });
  expect((await sinkOf("file", { path: "/%Y.log" }, { templates: true })).path).toBe("/%Y.log");
});

it.each([
  [entry("sqlite", {}), /destinations\[0\]\.kind: Vector has no sink for "sqlite"/],
  [entry("questdb", {}), /kind: Vector has no sink/],
  [entry("console", { max_rate: "1KiB" }), /config\.max_rate: Vector has nothing like it/],
  [entry("file", { path: "a", rotation: { max_size: 9 } }), /config\.rotation: Vector has nothing/],
  [entry("file", { path: "100%.log" }), /config\.path: Vector would read %/],
  [
    entry("http", { url: "http://a/", headers: { A: "{{ b }}" } }),
    /config\.headers\.A: Vector would/,
  ],
  [entry("console", { format: "record" }), /config\.format: Vector writes only the flat/],
  [entry("console", { time_key: 'a" = 1' }), /config\.time_key: Vector cannot/],
  [entry("console", { time_key: "tag" }), /config\.time_key: Vector cannot/],
  [entry("postgres", { user: "u" }), /config\.table: Vector creates no tables/],
  [entry("postgres", { user: "u", table: "t", host: "/run/pg" }), /config\.host: Vector needs/],
  [entry("kafka", { brokers: "a:1" }), /config\.topic: Vector needs/],
  [entry("console", {}, ["/a"], "dc"), /id: "dc" is the id of a generated/],
  [entry("console", {}, ["/a"], "a.b"), /id: Vector allows no "."/],
])("refuses what Vector cannot do: %j", async (destination, message) => {
  await expect(textOf([destination], {}, EXTERNAL)).rejects.toThrow(message);
});

it("merges snippets, with their types and settings, and routes for topics under a glob", async () => {
  const one =
    '\ufefftimezone = "UTC"\r\n[sinks.es]\r\ntype = "elasticsearch"\r\ninputs = ["dc.dc.cpu"]\r\nrate = 1.0\r\nport = 1\r\n';
  const two =
    '[api]\nenabled = true\n[transforms.__proto__]\ntype = "remap"\ninputs = ["dc.*"]\nsource = "SECRET[a.b]"';
  const text = await textOf([entry("console", {}, ["/**"])], snippets(one, two));
  expect(text).toContain("rate = 1.0\nport = 1\n");
  expect(text).toContain('[transforms.__proto__]\ntype = "remap"');
  const config = toml.parse(text.replace("__proto__", "odd"));
  expect(config).toMatchObject({ timezone: "UTC", api: { enabled: true } });
  expect(Object.keys(config.sinks)).toEqual(["out", "es"]);
  expect(config.transforms.dc.route["dc.cpu"].source).toBe('.tag == "dc.cpu"');
  expect(text).toContain("SECRET[a.b]");
});

it("a refused login or a missing bucket is retried, and a bucket has a region", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  const retrying = { retry_strategy: { type: "all" }, buffer: { type: "disk" } };
  expect(await sinkOf("http", { url: "http://127.0.0.1:1/" })).toMatchObject(retrying);
  vi.stubEnv("AWS_REGION", "");
  expect(await sinkOf("s3", { bucket: "bb" })).toMatchObject({ ...retrying, region: "us-east-1" });
  vi.stubEnv("AWS_REGION", "eu-west-1");
  expect((await sinkOf("s3", { bucket: "bb" })).region).toBe("eu-west-1");
});

it.each([
  ["postgres", { user: "u", table: "t" }],
  ["kafka", { brokers: "a:1", topic: "t" }],
  ["file", { path: "out.jsonl" }],
  ["sqlite", {}],
])(
  "Vector gets no sink for %s, the file says so, and snippets keep the route",
  async (kind, config) => {
    const alone = await textOf([entry(kind, config)]);
    expect(alone).toContain(`# dc-engine itself delivers to out (${kind})`);
    expect(Object.values(toml.parse(alone).sinks)).toMatchObject([{ type: "blackhole" }]);
    const { sinks, transforms } = await rendered(
      [entry(kind, config)],
      snippets(`${SINK}inputs = ["dc.a"]`),
    );
    expect(Object.keys(sinks)).toEqual(["x"]);
    expect(transforms.dc.route.a.source).toBe('.tag == "a"');
  },
);

it("a snippet's sink of Records has a disk buffer, and retries where it can", async () => {
  const text = `
    [sinks]
    late = { type = "aws_s3", inputs = ["second.errors"] }
    memory = { type = "loki", inputs = ["dc.a"], buffer = { max_events = 9 } }
    chosen = { type = "http", inputs = ["dc.*"], retry_strategy = { type = "none" }, buffer = { type = "disk", max_size = 300000000 } }
    metrics = { type = "prometheus_exporter", inputs = ["own"] }
    [transforms]
    second = { type = "route", inputs = ["first"] }
    first = { type = "remap", inputs = ["dc.a"] }
    [sources.own]
    type = "internal_metrics"`;
  const { sinks } = await rendered([entry("sqlite", {})], snippets(text));
  const disk = { type: "disk", max_size: 268435488 };
  expect(
    Object.values(sinks).map(({ buffer, retry_strategy }) => [buffer, retry_strategy?.type]),
  ).toEqual([
    [disk, "all"],
    [disk, undefined],
    [{ ...disk, max_size: 300000000 }, "none"],
    [undefined, undefined],
  ]);
});

it("a snippet's variables are filled in, and their values stay text", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  const secret = 'a"\nb $HOME';
  vi.stubEnv("DC_TEST_KEY", secret);
  const given = `${SINK}key = "\${DC_TEST_KEY}"\nlist = ["\${DC_TEST_UNSET:-b}", "$\${c} $1"]`;
  const text = await textOf([entry("console", {})], snippets(given));
  expect(toml.parse(text).sinks.x).toMatchObject({ key: secret, list: ["b", `\${c} $1`] });
  expect(text).not.toMatch(/\$[\w{]/);
});

const SINK = '[sinks.x]\ntype = "blackhole"\n';

it.each([
  [[`${SINK}password = hunter2`], /snippets\[0\]: \S+0\.toml:3:12: Invalid TOML(?!.*hunter2)/s],
  [[`${SINK}key = "\${DC_TEST_UNSET}"`], /0\.toml:3: .* DC_TEST_UNSET is not set/],
  [["# nothing"], /0\.toml:1: it has none of these: sources/],
  [['\n[sinks.out]\ntype = "a"'], /0\.toml:2: the id "out" is taken by a Destination/],
  [['[transforms.dc]\ntype = "a"'], /the id "dc" is taken by a generated component/],
  [
    [SINK, `\n${SINK}`],
    /snippets\[1\]: \S+1\.toml:2: the id "x" is taken by a component of \S+0\.toml/,
  ],
  [[`${SINK}inputs = ["dc.b"]`], /0\.toml:3: no Destination has .*"dc\.b".*did you mean "dc\.a"/],
  [[`data_dir = "/x"\n${SINK}`], /0\.toml:1: remove data_dir/],
  [["[sinks.x]\ninputs = []"], /sinks\.x needs a type/],
  [[`a = ${"[".repeat(100_000)}`], /0\.toml:1:\d+: .*nested/],
])("refuses a bad snippet with its file, line and cause: %#", async (texts, message) => {
  await expect(textOf([entry("console", {})], snippets(...texts))).rejects.toThrow(message);
});

it("render prints the file, and validate locates a fault without needing the binary", async () => {
  const file = join(scratch(), "robot.yaml");
  const head = "shipper: { mode: vector, vector: { binary: ./absent } }\ndestinations:\n";
  writeFileSync(file, `${head}  - { id: out, kind: console, inputs: ["/**"] }`);
  expect((await cli(["validate", file])).code).toBe(0);
  expect(toml.parse((await cli(["render", "vector", file])).stdout).sinks.out.type).toBe("console");
  writeFileSync(
    file,
    `${head}  - { id: out, kind: console, inputs: ["/**"], config: { format: record } }`,
  );
  const { code, stderr } = await cli(["validate", file]);
  expect([code, stderr]).toEqual([
    2,
    expect.stringContaining("robot.yaml:3:58: destinations[0].config.format"),
  ]);
});
