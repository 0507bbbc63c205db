import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { cli, jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";

const shipped = fileURLToPath(new URL("../../config/fleet.yaml", import.meta.url));

async function generated(text, name = "fleet.yaml") {
  const cwd = scratch();
  writeFileSync(join(cwd, name), text);
  const fleet = (...args) => cli(["fleet", ...args], { cwd });
  expect(await fleet("generate", name)).toMatchObject({ code: 0, stderr: "" });
  const path = (file) => join(cwd, file);
  return { fleet, path, read: (file) => readFileSync(path(file), "utf8") };
}

test("the shipped files are what the shipped fleet gives", async () => {
  const { code, stdout } = await cli(["fleet", "check", shipped, "--json"]);
  expect(jsonLines(stdout).map(({ state }) => state)).toEqual(["current", "current", "current"]);
  expect(code).toBe(0);
});

test("a further robot is drift until it is generated, and then has frames of its own", async () => {
  const { fleet, path, read } = await generated("robots:\n  - id: tb1\n", "my fleet.yaml");
  appendFileSync(
    path("my fleet.yaml"),
    '  - { id: "on", color: "1 0 0.2", spawn: { x: 2, yaw: 1 } }\n',
  );
  const drifted = await fleet("check", "my fleet.yaml");
  expect(drifted.code).toBe(1);
  expect(drifted.stderr).toContain("npx dc-engine fleet generate 'my fleet.yaml'");
  await fleet("generate", "--config", "my fleet.yaml");
  expect((await fleet("check", "my fleet.yaml")).code).toBe(0);
  expect(read("my fleet.sdf")).toMatch(/<model name="on">\s*<pose>2 0 0 0 0 1</);
  expect(read("my fleet.sdf")).toContain("<child_frame_id>on/base_footprint<");
  const layout = parse(read("my fleet.rviz"), { version: "1.1" });
  expect(layout["Visualization Manager"].Displays.at(-1)).toMatchObject({
    Name: "on",
    Displays: [
      { "TF Prefix": "on" },
      { Topic: { Value: "/on/odom" }, Shape: { Color: "255; 0; 51" } },
    ],
  });
  for (const ending of ["sdf", "rviz", "urdfs"]) {
    expect(read(`my fleet.${ending}`).slice(0, 100)).toContain("do not edit");
  }
});

test("an edit is drift, and CRLF with a BOM is none", async () => {
  const { fleet, path, read } = await generated("robots: [{ id: a }]");
  writeFileSync(path("fleet.rviz"), `\uFEFF${read("fleet.rviz").replaceAll("\n", "\r\n")}`);
  expect((await fleet("check")).code).toBe(0);
  appendFileSync(path("fleet.sdf"), "<!-- mine -->");
  expect(await fleet("check")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/stale +fleet.sdf/),
  });
});

test("a file of the user's own is not overwritten", async () => {
  const { fleet, path, read } = await generated("robots: [{ id: a }]");
  writeFileSync(path("fleet.sdf"), "<sdf/>");
  expect(await fleet("generate")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("fleet.sdf has no"),
  });
  expect(read("fleet.sdf")).toBe("<sdf/>");
});

test("an id that is no ROS name, and a missing fleet file, are bad usage", async () => {
  const cwd = scratch();
  const absent = await cli(["fleet", "generate"], { cwd });
  expect(absent).toMatchObject({ code: 2, stderr: expect.stringContaining("name the fleet file") });
  writeFileSync(join(cwd, "fleet.yaml"), "robots:\n  - id: 'a\"><x'\n");
  const refused = await cli(["fleet", "generate"], { cwd });
  expect(refused).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/fleet.yaml:2:.*ROS name/),
  });
});
