import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import Ajv from "ajv";
import { expect, test, vi } from "vitest";
import { parse } from "yaml";
import { loadConfigFile } from "../../src/load-config.js";
import { until } from "../support/basics.js";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";

const folder = fileURLToPath(new URL("../../config", import.meta.url));
const examples = readdirSync(folder).filter((name) => name.endsWith(".yaml"));
const read = (name) => readFileSync(join(folder, name), "utf8");

test.each(examples)("%s validates", async (name) => {
  expect(await cli(["validate", join(folder, name)], { cwd: scratch() })).toMatchObject({
    code: 0,
    stderr: "",
  });
});

test("the schema for editors takes the examples, and refuses a plugin's unknown key", () => {
  const accepts = new Ajv({ strict: false, validateFormats: false, unicodeRegExp: true }).compile(
    JSON.parse(read("schema.json")),
  );
  for (const name of ["computer.yaml", "robot.yaml", "server.yaml"]) {
    expect([name, accepts(parse(read(name))), accepts.errors]).toEqual([name, true, null]);
  }
  expect(accepts({ sources: [{ id: "a", kind: "mcap", config: { paths: ["x"], pase: 2 } }] })).toBe(
    false,
  );
});

test("computer.yaml prints merged Records", async () => {
  const { output } = startCli(["run", join(folder, "computer.yaml")], { cwd: scratch() });
  await until(() =>
    expect(Object.keys(jsonLines(output.stdout)[0].data)).toEqual(["memory", "uptime", "disk"]),
  );
});

test("what the starter offers in comments is valid too", async () => {
  const file = join(scratch(), "all.yaml");
  const offered = /^( *)# (?=- \{|\w+: )/gm;
  expect(read("starter.yaml").match(offered).length).toBeGreaterThan(5);
  writeFileSync(file, read("starter.yaml").replace(offered, "$1"));
  vi.stubEnv("DATABASE_URL", "postgres://127.0.0.1/dc");
  const { destinations } = await loadConfigFile(file).finally(() => vi.unstubAllEnvs());
  expect(destinations.map(({ id }) => id)).toEqual(["local", "out", "cloud"]);
});
