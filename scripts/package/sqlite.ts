/** Compiles better-sqlite3 from the source in its npm package, for a runtime of either architecture. */
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { type Architecture, cached, run, TARGETS } from "./tools.js";

export const SOURCE = "node_modules/better-sqlite3";
export const ADDON = `${SOURCE}/build/Release/better_sqlite3.node`;

/** With the hardening of Debian's own packages. */
const FLAGS: readonly string[] = [
  ...["-O2", "-fPIC", "-pthread", "-w", "-DNDEBUG", "-D_FILE_OFFSET_BITS=64"],
  ...["-fstack-protector-strong", "-D_FORTIFY_SOURCE=2"],
];

/** SQLite is one file. Link-time optimisation divides it among the processor's cores. */
const SQLITE_FLAGS: readonly string[] = [
  ...["-std=c99", "-fvisibility=hidden"],
  ...["-flto=auto", "-r", "-flinker-output=nolto-rel"],
];

const ADDON_FLAGS: readonly string[] = [
  ...["-std=c++20", "-fno-rtti", "-fno-exceptions", "-fno-strict-aliasing", "-c"],
  ...["-DBUILDING_NODE_EXTENSION", "-DNODE_GYP_MODULE_NAME=better_sqlite3"],
];

const LINK_FLAGS: readonly string[] = [
  "-shared",
  "-s",
  "-pthread",
  "-Wl,-Bsymbolic,-z,relro,-z,now",
];

/** The options that better-sqlite3's own build gives SQLite. */
function sqliteOptions(): string[] {
  const listed = readFileSync(join(SOURCE, "deps/defines.gypi"), "utf8");
  return Array.from(listed.matchAll(/'([A-Z][\w=-]+)'/g), ([, option]) => `-D${option}`);
}

/** Returns the path of the addon. `runtime` has Node's headers in `include`. */
export async function compileSqlite(architecture: Architecture, runtime: string): Promise<string> {
  const { triplet } = TARGETS[architecture];
  const { version } = JSON.parse(readFileSync(join(SOURCE, "package.json"), "utf8"));
  const [headers, sqlite] = [join(runtime, "include/node"), join(SOURCE, "deps/sqlite3")];
  const nodeVersion = readFileSync(join(headers, "node_version.h"), "utf8");
  const compiler = await run(`${triplet}-g++`, ["--version"]);
  /** Runs the compiler once for these inputs, and returns the path of its output. */
  const make = async (name: string, tool: string, args: string[], node = ""): Promise<string> => {
    const hash = createHash("sha256").update(JSON.stringify([compiler, args, node]));
    const key = `${name}-${version}-${architecture}-${hash.digest("hex").slice(0, 8)}`;
    const dir = await cached(key, (to) =>
      run(`${triplet}-${tool}`, [...args, "-o", join(to, name)]),
    );
    return join(dir, name);
  };
  const library = [...FLAGS, ...SQLITE_FLAGS, ...sqliteOptions(), join(sqlite, "sqlite3.c")];
  const binding = [...FLAGS, ...ADDON_FLAGS, "-I", headers, "-I", sqlite];
  // SQLite takes most of the time, and is the same for every Node.
  const objects = await Promise.all([
    make("sqlite3.o", "gcc", library),
    make("binding.o", "g++", [...binding, join(SOURCE, "src/better_sqlite3.cpp")], nodeVersion),
  ]);
  return make(basename(ADDON), "g++", [...LINK_FLAGS, ...objects]);
}
