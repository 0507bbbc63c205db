import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../support/files.js";

/** A copy of the built CLI, whose files a test may change. */
function installed() {
  const root = scratch();
  const folder = join(root, "dist/cli");
  cpSync("dist/cli", folder, { recursive: true });
  cpSync("package.json", join(root, "package.json"));
  symlinkSync(resolve("node_modules"), join(root, "node_modules"));
  const cache = readdirSync(folder).find((name) => name.endsWith(".cache"));
  const node = (...args) => execFileSync(process.execPath, args, { cwd: folder, encoding: "utf8" });
  return { node, program: join(folder, "program.js"), cache: join(folder, cache) };
}

test("V8 accepts the bytecode that the build has cached", () => {
  const check = `process.argv = [process.execPath, "main.js", "--version"];
    import("./main.js").then(({ script }) => console.log("rejected:", script.cachedDataRejected));`;
  expect(installed().node("--eval", check)).toContain("rejected: false");
});

test("an edit that keeps the bundle's length is run, and not the cached code", () => {
  const { node, program } = installed();
  const edited = readFileSync(program, "utf8").replaceAll('"dc-engine"', '"DC-ENGINE"');
  writeFileSync(program, edited);
  expect(node("main.js", "--help")).toContain("Usage: DC-ENGINE");
});

test.each([
  ["damaged", (path) => writeFileSync(path, readFileSync(path).fill(0xff, 1000))],
  ["empty", (path) => writeFileSync(path, "")],
  ["missing", rmSync],
])("the CLI runs with a cache that is %s", (_, spoil) => {
  const { node, cache } = installed();
  spoil(cache);
  expect(node("main.js", "--help")).toContain("Usage: dc-engine");
});
