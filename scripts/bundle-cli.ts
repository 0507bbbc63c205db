/**
 * Builds the CLI into one file, in place of the several hundred that `tsc` and these packages have:
 * loading those costs more time and memory than most commands do. A module in it still runs only
 * when it is first imported. The library is not bundled.
 */
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { builtinModules } from "node:module";
import { join } from "node:path";
import { type BuildOptions, build, type Plugin } from "esbuild";
import { cacheBytecode } from "./cache-bytecode.js";
import { licenceOf } from "./licences.js";

const BUNDLED: readonly string[] = [
  ...["commander", "hyparquet-writer", "lossless-json", "rxjs", "xstate", "yaml", "zod"],
  // These can only be imported, and what is not bundled is required.
  ...["http-proxy-agent", "https-proxy-agent"],
];

/** What those bring with them. */
const INDIRECT: readonly string[] = [
  "agent-base",
  "debug",
  "hyparquet",
  "ms",
  "proxy-agent-negotiate",
  "tslib",
];

const REQUIRE =
  'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);';

const outdir: string = process.argv[2] ?? "dist/cli";
const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));

const external: string[] = Object.keys(dependencies).filter((name) => !BUNDLED.includes(name));

/** An `import` of what is not bundled would move to the top of the file, and load at every start. */
const requireWhenNeeded: Plugin = {
  name: "require-when-needed",
  setup({ onResolve, onLoad }): void {
    const filter = new RegExp(`^(node:|(${[...external, ...builtinModules].join("|")})(/|$))`);
    onResolve({ filter }, ({ path, kind }) =>
      kind === "import-statement" ? { path, namespace: "required" } : { path, external: true },
    );
    onLoad({ filter: /./, namespace: "required" }, ({ path }) => ({
      contents: `module.exports = require(${JSON.stringify(path)});`,
    }));
  },
};

/** Through `{ z }` esbuild keeps all of zod, with its sixty languages. */
const trimZod: Plugin = {
  name: "trim-zod",
  setup({ onLoad }): void {
    onLoad({ filter: /\.ts$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replace(
        'import { z } from "zod"',
        'import * as z from "zod"',
      ),
      loader: "ts",
    }));
  },
};

const options: BuildOptions = {
  outdir,
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20",
  // Their `node` condition hides their ES builds. A CommonJS package cannot be trimmed to what is
  // used, and `import()` of a bundled one gives none of its named exports.
  alias: {
    rxjs: "./node_modules/rxjs/dist/esm/index.js",
    yaml: "./node_modules/yaml/browser/index.js",
  },
  plugins: [requireWhenNeeded, trimZod],
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  logLevel: "warning",
};

/** Node 20 caches no module's bytecode, so this is a script: a function that the launcher calls. */
async function bundleProgram(): Promise<string> {
  const { outputFiles } = await build({
    ...options,
    entryPoints: ["src/cli/main.ts"],
    define: { "import.meta": "__meta" },
    write: false,
  });
  const body = outputFiles[0].text.replaceAll(/\bawait import\(/g, "await __import(");
  const other = /.*\bimport\(.*/.exec(body);
  if (other) throw new Error(`the CLI can only have an import() that is awaited: ${other[0]}`);
  return `(async function (require, __meta, __import) {"use strict";\n${body}})`;
}

rmSync(outdir, { recursive: true, force: true });
await build({
  ...options,
  entryPoints: {
    "sqlite-thread": "src/plugins/destinations/sqlite/thread-program.ts",
    "console-thread": "src/console/data/stores/thread-program.ts",
    "rtps-thread": "src/protocols/rtps/thread-program.ts",
  },
  banner: { js: REQUIRE },
});
await build({ entryPoints: { main: "src/cli/launcher.ts" }, outdir, logLevel: "warning" });
writeFileSync(join(outdir, "program.js"), await bundleProgram());
await cacheBytecode(join(outdir, "main.js"));
writeFileSync(join(outdir, "LICENSES.txt"), [...BUNDLED, ...INDIRECT].map(licenceOf).join("\n\n"));
