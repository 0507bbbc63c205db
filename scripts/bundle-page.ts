/** Builds the console's page. Everything that it loads is in the folder that this writes. */
import { copyFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { licenceOf } from "./licences.js";

const SOURCE = "src/console/page";
const BUNDLED: readonly string[] = ["preact", "uplot", "elkjs", "@fontsource-variable/inter"];
const ELK_NOTICE =
  "elk-worker.js is elkjs's lib/elk-worker.min.js, unchanged, under the Eclipse Public License 2.0.\n" +
  "Its source is at https://github.com/kieler/elkjs and https://github.com/eclipse-elk/elk.";

const outdir: string = process.argv[2] ?? "dist/console/page";

rmSync(outdir, { recursive: true, force: true });
await build({
  entryPoints: { page: join(SOURCE, "main.tsx"), style: join(SOURCE, "styles/index.css") },
  outdir,
  bundle: true,
  format: "esm",
  target: "es2022",
  loader: { ".woff2": "file" },
  assetNames: "[name]",
  minify: true,
  lineLimit: 200,
  logLevel: "warning",
});
for (const name of ["index.html", "icon.svg"]) copyFileSync(join(SOURCE, name), join(outdir, name));
copyFileSync("node_modules/elkjs/lib/elk-worker.min.js", join(outdir, "elk-worker.js"));
writeFileSync(join(outdir, "LICENSES.txt"), [ELK_NOTICE, ...BUNDLED.map(licenceOf)].join("\n\n"));
