/**
 * Builds the CLI into a few files, in place of the several hundred that `tsc` and these packages
 * have: loading those costs more time and memory than most commands do. The library is not bundled.
 */
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { licenceOf } from "./licences.js";

const BUNDLED: readonly string[] = ["commander", "rxjs", "xstate", "yaml", "zod"];

/** The CommonJS packages among them ask for Node's own modules. */
const REQUIRE =
  'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);';

const outdir: string = process.argv[2] ?? "dist/cli";
const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));

rmSync(outdir, { recursive: true, force: true });
await build({
  entryPoints: {
    main: "src/cli/main.ts",
    "sqlite-thread": "src/plugins/destinations/sqlite/thread-program.ts",
  },
  outdir,
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  // Their `node` condition hides their ES builds. A CommonJS package cannot be trimmed to what is
  // used, and `import()` of a bundled one gives none of its named exports.
  alias: {
    rxjs: "./node_modules/rxjs/dist/esm/index.js",
    yaml: "./node_modules/yaml/browser/index.js",
  },
  external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
  banner: { js: REQUIRE },
  minifyWhitespace: true,
  lineLimit: 200,
  logLevel: "warning",
});
writeFileSync(join(outdir, "LICENSES.txt"), [...BUNDLED, "tslib"].map(licenceOf).join("\n\n"));
