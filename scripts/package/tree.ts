/** Lays out the files that the tarball and the .deb share. */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cacheBytecode } from "../cache-bytecode.js";
import { licenceIn } from "../licences.js";
import { copyDependency, runtimeDependencies } from "./dependencies.js";
import { NODE_VERSION } from "./runtime.js";
import { ADDON, compileSqlite } from "./sqlite.js";
import { type Architecture, commandOf, filesIn, install, run } from "./tools.js";

export const NODE = "runtime/node";
const LAUNCHER = "bin/dc-engine";

/** The newest symbol versions that Ubuntu 22.04 has. Debian 12 has them all. */
const SYMBOL_VERSIONS_MAX: Readonly<Record<string, string>> = {
  GLIBC: "2.35",
  GLIBCXX: "3.4.30",
  CXXABI: "1.3.13",
};

/** A compiler of a newer distribution makes an addon that the robot cannot load. */
async function checkSymbolVersions(path: string): Promise<void> {
  const needs = await run("readelf", ["--version-info", "--wide", path]);
  for (const [, library = "", version = ""] of needs.matchAll(/Name: (\w+)_([\d.]+) +Flags/g)) {
    const newest = SYMBOL_VERSIONS_MAX[library];
    if (newest === undefined || version.localeCompare(newest, "en", { numeric: true }) <= 0)
      continue;
    const remedy = "build on Debian 12 or Ubuntu 22.04";
    throw new Error(`${path} needs ${library} ${version}, which Ubuntu 22.04 lacks; ${remedy}`);
  }
}

function pathsIn(dir: string): string[] {
  return filesIn(dir).map((path) => join(dir, path));
}

/** `tsc` leaves behind the output of a source that has gone. The bundles are made anew each time. */
function isCurrent(built: string): boolean {
  if (/^dist\/(cli|console\/page)\//.test(built)) return !built.endsWith(".cache");
  return built.endsWith(".js") && existsSync(built.replace(/^dist(.*)js$/, "src$1ts"));
}

/** The program: the CLI, the library for plugins, their packages, SQLite and Node. */
export async function writeProgram(
  home: string,
  architecture: Architecture,
  runtime: string,
): Promise<void> {
  const [node, addon] = [join(runtime, "bin/node"), await compileSqlite(architecture, runtime)];
  await Promise.all([node, addon].map(checkSymbolVersions));
  const own = [...pathsIn("dist").filter(isCurrent), ...pathsIn("config"), "package.json"];
  for (const path of own) install(path, join(home, path));
  for (const dir of runtimeDependencies()) copyDependency(dir, home);
  install(addon, join(home, ADDON));
  install(node, join(home, NODE), 0o755);
  install("scripts/package/launcher", join(home, LAUNCHER), 0o755);
  // The build of the checkout has cached the bytecode for another Node.
  const command = commandOf(architecture, join(home, NODE));
  await run(command[0], [...command.slice(1), "--version"]);
  await cacheBytecode(join(home, "dist/cli/main.js"), command);
}

/** The manual, and the licences of all that is not ours. */
export function writeDocs(dir: string, runtime: string): void {
  for (const path of ["README.md", "CHANGELOG.md", ...pathsIn("docs")])
    install(path, join(dir, path));
  const notices = [
    `# Node.js ${NODE_VERSION}\n\n${readFileSync(join(runtime, "LICENSE"), "utf8")}`,
    "# SQLite\n\nSQLite is in the public domain.\n",
    ...runtimeDependencies().map(licenceIn),
    readFileSync("dist/console/page/LICENSES.txt", "utf8"),
  ];
  writeFileSync(join(dir, "LICENSES.txt"), notices.join("\n\n"));
}
