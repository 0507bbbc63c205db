/** The examples run as in a user's project: against the built package, found by its name. */
import { execFile } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { transformSync } from "esbuild";
import { expect, test } from "vitest";
import { cli, jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { examplesIn, root } from "./pages.js";

/** What a fragment may take for granted. */
const SURROUNDINGS = `
import { defineMeasurement, type Engine } from "dc-engine";
declare const engine: Engine;
declare const device: { weigh(): Promise<number>; isConnected(): boolean };
`;

function project(files: Record<string, string>) {
  const dir = scratch();
  mkdirSync(join(dir, "node_modules"));
  symlinkSync(root, join(dir, "node_modules/dc-engine"));
  for (const scope of ["@types", "@statelyai"]) {
    symlinkSync(join(root, "node_modules", scope), join(dir, "node_modules", scope));
  }
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  return dir;
}

/** Resolves to what went wrong, or to nothing. */
function failureOf(program: string, args: string[], cwd: string) {
  return promisify(execFile)(program, args, { cwd, timeout: 50_000 }).then(
    () => "",
    ({ message, stdout }) => message + stdout,
  );
}

test("the TypeScript examples and the package's declarations pass a strict check", async () => {
  const files = examplesIn("ts").map(({ place, code, isFragment }) => [
    `${place.replace(/\W/g, "-")}.mts`,
    isFragment ? code + SURROUNDINGS : code,
  ]);
  const compilerOptions = { strict: true, module: "nodenext", noEmit: true, types: ["node"] };
  const dir = project({
    ...Object.fromEntries(files),
    "tsconfig.json": JSON.stringify({ compilerOptions }),
  });
  expect(await failureOf(join(root, "node_modules/.bin/tsc"), [], dir)).toBe("");
});

/** The guides' programs need a robot, so test/servers/guides.test.ts runs them. */
const whole = examplesIn("ts", "js").filter(
  ({ isFragment, place }) => !isFragment && !place.startsWith("docs/guides/"),
);

test.each(whole)("the program at $place runs, and ends by itself", async ({ code }) => {
  const dir = project({ "example.mjs": transformSync(code, { loader: "ts" }).code });
  expect(await failureOf(process.execPath, ["example.mjs"], dir)).toBe("");
});

test("the example Source feeds the example Destination, which parks its bad Record", async () => {
  const cwd = project({
    "plugins.mjs": whole.find(({ code }) => code.startsWith("// plugins.mjs")).code,
    "robot.yaml": `
      plugins: [./plugins.mjs]
      sources: [{ id: numbers, kind: counter }]
      destinations: [{ id: out, kind: printer, inputs: [/count] }]`,
  });
  const { stdout } = await cli(["run", "robot.yaml"], { cwd });
  expect(jsonLines(stdout).map(({ data }) => data.n)).toEqual([0, 1, 2, 3, 4, 5, 6, 8, 9]);
  expect((await cli(["dead-letters", "list"], { cwd })).stdout).toContain("no sevens");
});
