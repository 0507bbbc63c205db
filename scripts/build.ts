/**
 * Compiles the library, and bundles the CLI and the console's page. `npm start` and every test script
 * build first, so a build whose inputs and outputs are unchanged is not repeated.
 */
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const STAMP = ".build-stamp";

const pathsIn = (dir: string): string[] =>
  existsSync(dir)
    ? readdirSync(dir, { recursive: true, encoding: "utf8" }).map((path) => join(dir, path))
    : [];

/** A write changes a file's ctime, and no program can set it back. A file that is absent has none. */
function stampOf(paths: readonly string[]): string {
  const hash = createHash("sha256").update(`${process.version} ${process.arch}`);
  for (const path of paths.toSorted()) {
    const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
    hash.update(`\n${path} ${stats?.size} ${stats?.ctimeNs}`);
  }
  return hash.digest("hex");
}

// Taken before the build, so that an edit during the build causes another.
const inputs: string = stampOf([
  ...["src", "scripts"].flatMap(pathsIn),
  ...["package.json", "package-lock.json", "tsconfig.json", "node_modules/.package-lock.json"],
  // Without SQLite, the bytecode cache lacks some commands.
  "node_modules/better-sqlite3/build/Release/better_sqlite3.node",
]);
const stamp = (): string => `${inputs} ${stampOf(pathsIn("dist"))}\n`;

if (!existsSync(STAMP) || readFileSync(STAMP, "utf8") !== stamp()) {
  rmSync(STAMP, { force: true });
  const { status } = spawnSync("tsc", { stdio: "inherit", shell: true });
  if (status !== 0) process.exit(status ?? 1);
  await import("./bundle-cli.js");
  await import("./bundle-page.js");
  writeFileSync(STAMP, stamp());
}
