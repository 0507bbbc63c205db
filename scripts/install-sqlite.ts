/**
 * Gives better-sqlite3 its binary in a clone, in place of that package's install script, which
 * compiles on one core, for two minutes, and again after each `npm ci`.
 */
import { spawnSync } from "node:child_process";
import { dirname, resolve } from "node:path";
import { messageOf } from "../src/support/errors.js";
import { ADDON, compileSqlite, SOURCE } from "./package/sqlite.js";
import { hostArchitecture, install } from "./package/tools.js";

const succeeds = (args: readonly string[]): boolean =>
  spawnSync(process.execPath, args, { cwd: SOURCE, timeout: 120_000 }).status === 0;

/** A binary for another version of Node does not load. */
const loads = (): boolean => succeeds(["--eval", 'new (require("./"))(":memory:")']);

const downloads = (): boolean => succeeds([resolve("node_modules/prebuild-install/bin.js")]);

async function compiles(): Promise<boolean> {
  const architecture = hostArchitecture();
  if (!architecture) return false;
  console.error("There is no prebuilt SQLite. Compiling it can take a minute, the first time.");
  try {
    install(await compileSqlite(architecture, dirname(dirname(process.execPath))), ADDON);
    return true;
  } catch (error) {
    console.error(`Leaving SQLite to node-gyp: ${messageOf(error).split("\n")[0]}`);
    return false;
  }
}

if (!(loads() || (downloads() && loads()) || ((await compiles()) && loads()))) {
  const { status } = spawnSync("npm", ["rebuild", "better-sqlite3"], { stdio: "inherit" });
  process.exitCode = status ?? 1;
}
