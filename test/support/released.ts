/** Version 0.1.0, built from this repository's history and kept under `~/.cache`. */
import { execFileSync } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  renameSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const COMMIT = "ae2a643";
const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const CACHE = join(homedir(), ".cache", "dc-engine-releases", COMMIT);

function build(): void {
  mkdirSync(dirname(CACHE), { recursive: true });
  const dir = mkdtempSync(`${CACHE}-`);
  try {
    const files = ["src", "scripts", "package.json", "tsconfig.json"];
    execFileSync("git", ["archive", "--output", join(dir, "tree.tar"), COMMIT, ...files], {
      cwd: ROOT,
    });
    execFileSync("tar", ["xf", "tree.tar"], { cwd: dir });
    symlinkSync(join(ROOT, "node_modules"), join(dir, "node_modules"));
    execFileSync("npm", ["run", "--silent", "build"], { cwd: dir });
    if (!existsSync(CACHE)) renameSync(dir, CACHE);
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

/** Puts it in the folder, with this checkout's packages, and returns the path of its CLI. */
export function installReleased(dir: string): string {
  if (!existsSync(CACHE)) build();
  for (const name of ["dist", "package.json"]) {
    cpSync(join(CACHE, name), join(dir, name), { recursive: true });
  }
  symlinkSync(join(ROOT, "node_modules"), join(dir, "node_modules"));
  return join(dir, "dist/cli/main.js");
}
