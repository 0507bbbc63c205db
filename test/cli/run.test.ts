import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/basics.js";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { textMessages, writeMcap } from "../support/recordings.js";

/** A module that imports nothing, as one outside any project must. */
const TICKER = `export default { role: "source", kind: "ticker", create: () => ({
  async *read(signal) {
    yield { records: [{ topic: "/tick", data: "first" }] };
    await new Promise((resolve) => signal.aborted ? resolve() : signal.addEventListener("abort", resolve));
    yield { records: [{ topic: "/tick", data: "last" }] };
  } }) };`;

async function project(yaml) {
  const cwd = scratch();
  writeFileSync(join(cwd, "c.yaml"), yaml);
  writeFileSync(join(cwd, "ticker.mjs"), TICKER);
  await writeMcap(join(cwd, "run.mcap"), textMessages(4, { topics: ["/a", "/b"] }));
  return { cwd };
}

const BAG = "sources: [{ id: bag, kind: mcap, config: { paths: [run.mcap], topics: [/a] } }]\n";
const OUT = "destinations: [{ id: out, kind: console, inputs: [/a] }]\n";

test("run ends by itself once its Sources are delivered, with data on stdout and JSON logs on stderr", async () => {
  const where = await project(BAG + OUT);
  const { code, stdout, stderr } = await cli(["run", "c.yaml"], where);
  expect([code, jsonLines(stdout).map(({ data }) => data.data)]).toEqual([
    0,
    ["message 0", "message 2"],
  ]);
  expect(jsonLines(stderr).map(({ msg }) => msg)).toEqual(["ready", "stopped"]);
  expect(
    (await cli(["status"], where)).stdout,
  ).toBe(`source  received  accepted  filtered  overflow  dead  gaps  state
bag            2         2         0         0     0     0  stopped

destination  routed  delivered  pending  dead  evicted  state
out               2          2        0     0        0  stopped\n`);
});

test.each(["SIGINT", "SIGTERM"])(
  "commands work while it runs, and %s drains it",
  async (signal) => {
    const where = await project(`plugins: [./ticker.mjs]
shipper: { data_dir: data }
sources: [{ id: tick, kind: ticker }]
destinations: [{ id: local, kind: sqlite, inputs: [/tick] }]`);
    const { child, ended } = startCli(["run", "c.yaml"], where);
    const ask = async (...args) =>
      jsonLines((await cli([...args, "--json", "-c", "c.yaml"], where)).stdout);
    expect(await ask("ready")).toEqual([{ ready: true }]);
    await until(async () =>
      expect(await ask("status")).toMatchObject([
        { running: true, destinations: { local: { delivered: 1 } } },
      ]),
    );
    expect(await ask("buffer", "verify")).toMatchObject([{ intact: true, records: 1 }]);
    expect((await cli(["buffer", "inspect", "-c", "c.yaml"], where)).stdout).toMatch(
      /default +0+\.log +\d+ +1 +1 /,
    );
    expect(await cli(["run", "c.yaml"], where)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`pid ${child.pid}`),
    });
    child.kill(signal);
    expect((await ended).code).toBe(0);
    expect(await ask("query", "SELECT data FROM records")).toEqual([
      { data: "first" },
      { data: "last" },
    ]);
  },
);

test.each([
  [
    BAG + OUT.replace("/a", "/b"),
    'c.yaml:2:51: destinations[0].inputs[0]: no Source has the topic "/b"',
  ],
  [BAG.replace("run.mcap", "none.mcap") + OUT, "c.yaml:1:52: sources[0].config.paths[0]: "],
  [BAG, "there is nowhere for Records to go"],
  [
    `${BAG}datasets:\n- id: d\n  match: { topic: /a }\n  fields:\n  - { id: 1000, name: dta, type: str, required: true }`,
    "c.yaml:6:17: datasets[0].fields[0].name: ",
  ],
])("validate and run exit 2 with file, line and cause (%#)", async (yaml, message) => {
  const where = await project(yaml);
  for (const command of ["validate", "run"]) {
    expect(await cli([command, "c.yaml"], where)).toMatchObject({
      code: 2,
      stdout: "",
      stderr: expect.stringContaining(message),
    });
  }
});

test("init writes a file that validates, and never overwrites one", async () => {
  const where = { cwd: scratch() };
  expect((await cli(["init", "--data-dir", 'a "b'], where)).code).toBe(0);
  const written = readFileSync(join(where.cwd, "dc-engine.yaml"), "utf8");
  expect(written).toContain('data_dir: "a \\"b"');
  expect(await cli(["validate", "dc-engine.yaml"], where)).toMatchObject({ code: 0, stderr: "" });
  expect((await cli(["init"], where)).code).toBe(2);
  expect(readFileSync(join(where.cwd, "dc-engine.yaml"), "utf8")).toBe(written);
});

test("the demo stores three robots' odometry, and tb2 never moves", async () => {
  const where = { cwd: scratch() };
  const { code, stdout } = await cli(["demo", "--duration", "300ms", "--listen", "0"], where);
  const [, flags, sql] = /query (.*?) "(.*)"/.exec(stdout);
  expect(readdirSync(where.cwd)).toEqual(["dc-demo"]);
  const speeds = jsonLines(
    (await cli(["query", "--json", ...flags.split(" "), sql], where)).stdout,
  ).map(({ origin, speed }) => [origin, speed]);
  expect([code, speeds]).toEqual([
    0,
    [
      ["tb1", 0.15],
      ["tb2", 0],
      ["tb3", 0.1],
    ],
  ]);
});

test("bad usage exits 2, and a folder that holds no data exits 1 without being made", async () => {
  const where = { cwd: scratch() };
  expect((await cli(["status", "--nonesuch"], where)).code).toBe(2);
  expect(await cli(["status"], where)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is not a data folder"),
  });
});
