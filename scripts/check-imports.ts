/** Fails when a module imports from a layer above its own, or a package that users do not get. */
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";

/** From the top. A layer may import from its own folder and from those below. */
const LAYERS: readonly (readonly string[])[] = [
  ["cli", "index.ts"],
  ["engine.ts"],
  ["console"],
  ["load-config.ts"],
  ["fleet"],
  ["actors"],
  ["config"],
  ["plugins"],
  ["machines", "streams"],
  ["storage"],
  ["protocols"],
  ["formats"],
  ["record"],
  ["support"],
];

/** They do no I/O, so they may not reach the layers that do. */
const PURE: readonly string[] = ["machines", "streams"];

const root: string = fileURLToPath(new URL("..", import.meta.url));
const src: string = join(root, "src");
const { dependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));

function partOf(path: string): string {
  return relative(src, path).split(sep)[0]?.replace(/\.js$/, ".ts") ?? "";
}

function faultOf(file: string, specifier: string): string | undefined {
  const from = partOf(file);
  if (specifier.startsWith("node:")) {
    return PURE.includes(from) ? `${from} does no I/O` : undefined;
  }
  if (!specifier.startsWith(".")) {
    const name = /^(@[^/]+\/)?[^/]+/.exec(specifier)?.[0] ?? specifier;
    return name in dependencies ? undefined : `${name} is not among the dependencies`;
  }
  const to = partOf(join(dirname(file), specifier));
  const [upper = -1, lower = -1] = [from, to].map((part) =>
    LAYERS.findIndex((layer) => layer.includes(part)),
  );
  if (upper < 0 || lower < 0) return `${upper < 0 ? from : to} is in no layer`;
  if (from === to || (lower > upper && ["record", "support"].includes(to))) return undefined;
  return lower > upper && !PURE.includes(from) ? undefined : `${from} may not import ${to}`;
}

const files: string[] = readdirSync(src, { recursive: true, encoding: "utf8" })
  // The page runs in a browser, and its packages are bundled into it.
  .filter((name) => name.endsWith(".ts") && !name.startsWith(join("console", "page")))
  .map((name) => join(src, name));

const IMPORT = /(?:^(?:import|export|\}).* from |^import |\bimport\(\s*)"([^"]+)"/gm;

const faults: string[] = files.flatMap((file) =>
  [...readFileSync(file, "utf8").matchAll(IMPORT)].flatMap(([, specifier = ""]) => {
    const fault = faultOf(file, specifier);
    return fault ? [`${relative(root, file)}: "${specifier}": ${fault}`] : [];
  }),
);

console.log(faults.join("\n") || `The imports of ${files.length} files point one way.`);
process.exitCode = faults.length > 0 ? 1 : 0;
