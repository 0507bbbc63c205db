/** The npm packages that dc-engine needs when it runs. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { install } from "./tools.js";

interface Locked {
  readonly version: string;
  readonly dependencies?: Readonly<Record<string, string>>;
}

/** Declared as dependencies, and never loaded: an installer, the linter of zenoh-ts, and types. */
const UNUSED = /^(prebuild-install|eslint|@types\/.*)$/;

/** Code, data and message definitions. The licences are gathered in one file. */
const USED_FILE = /^[^.].*\.([cm]?js|json|wasm|msg|srv|action)$/;

/** Tests, builds for bundlers, and what compiles the addon. */
const UNUSED_FOLDER =
  /\/(tests?|benchmarks?|examples?|docs|dist-types|dist-es|rxjs\/dist\/(?!cjs)\w+|better-sqlite3\/(build|deps))$/;

/** The folder of each, as Node would find it from its dependent, by the lock file. */
export function runtimeDependencies(): string[] {
  const locked: Record<string, Locked> = JSON.parse(
    readFileSync("package-lock.json", "utf8"),
  ).packages;
  const resolve = (from: string, name: string): string => {
    const dir = join(from, "node_modules", name);
    if (locked[dir]) return dir;
    if (from === "") throw new Error(`package-lock.json lacks ${name}`);
    return resolve(from.slice(0, Math.max(0, from.lastIndexOf("/node_modules/"))), name);
  };
  const found = new Set([""]);
  for (const from of found) {
    const names = Object.keys(locked[from]?.dependencies ?? {});
    for (const name of names.filter((one) => !UNUSED.test(one))) found.add(resolve(from, name));
  }
  found.delete("");
  for (const dir of found) {
    const { version } = JSON.parse(readFileSync(join(dir, "package.json"), "utf8"));
    if (version !== locked[dir]?.version) throw new Error(`${dir} is out of date; run npm ci`);
  }
  return [...found].sort();
}

/** A package within it is a dependency of its own. */
export function copyDependency(dir: string, home: string): void {
  for (const entry of readdirSync(dir, { withFileTypes: true })) {
    const path = join(dir, entry.name);
    if (entry.isDirectory()) {
      if (entry.name !== "node_modules" && !UNUSED_FOLDER.test(path)) copyDependency(path, home);
    } else if (USED_FILE.test(entry.name)) install(path, join(home, path));
  }
}
