/** The npm package, installed in a project outside the checkout. */
import { execFile } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { scratch } from "../support/files.js";
import { textMessages, writeMcap } from "../support/recordings.js";
import { packages, version } from "./packages.js";

const PROGRAM = `import { createEngine } from "dc-engine";
  const engine = await createEngine({ destinations: [{ id: "local", kind: "sqlite", inputs: ["/**"] }] });
  await engine.start();
  await engine.emit("/gripper", { force: 3.2 });
  await engine.stop();`;

/** The checkout's addon, as better-sqlite3's installer would download it, to spare the compiles. */
async function prebuiltSqlite() {
  const [dir, source] = [scratch(), "node_modules/better-sqlite3"];
  const { version } = JSON.parse(readFileSync(join(source, "package.json"), "utf8"));
  const file = `better-sqlite3-v${version}-node-v${process.versions.modules}-linux-${process.arch}.tar.gz`;
  await promisify(execFile)("tar", [
    "-czf",
    join(dir, file),
    "-C",
    source,
    "build/Release/better_sqlite3.node",
  ]);
  return dir;
}

async function installAndRun(spec) {
  const cwd = scratch();
  // Under `npm run`, these variables would point npm at the checkout.
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|config_local_prefix)/.test(name),
  );
  const env = {
    ...Object.fromEntries(inherited),
    npm_config_better_sqlite3_local_prebuilds: await prebuiltSqlite(),
  };
  const run = async (program, ...args) =>
    (await promisify(execFile)(program, args, { cwd, env })).stdout;
  writeFileSync(join(cwd, "package.json"), '{ "private": true, "type": "module" }');
  await run("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", spec);

  await run(process.execPath, "--input-type=module", "--eval", PROGRAM);
  await writeMcap(join(cwd, "run.mcap"), textMessages(3));
  await run("node_modules/.bin/dc-engine", "replay", "run.mcap");
  const rows = await run("node_modules/.bin/dc-engine", "query", "SELECT topic FROM records");
  expect(rows.match(/\/\w+/g).sort()).toEqual(["/a", "/a", "/a", "/gripper"]);

  const home = join(cwd, "node_modules/dc-engine");
  const links = readFileSync(join(home, "README.md"), "utf8").match(/(?<=\]\()(?!https?:)[^)#]+/g);
  expect(links.length).toBeGreaterThan(10);
  expect(links.filter((path) => !existsSync(join(home, path)))).toEqual([]);
}

test("the tarball installs and runs, and has the pages that its README links to", async () => {
  await installAndRun(join(packages, `dc-engine-${version}.tgz`));
});

test("so does the last commit, by its git URL", async () => {
  const { stdout: commit } = await promisify(execFile)("git", ["rev-parse", "HEAD"]);
  await installAndRun(`git+file://${resolve(".")}#${commit.trim()}`);
});
