/**
 * Fails on an import from a higher layer, a package that users do not get, a circle of imports, or
 * two classes with one name. Its argument is the project to check; by default, this one.
 */
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";

/** From the top. A layer may import from its own folder and from those below. */
const LAYERS: readonly (readonly string[])[] = [
  ["cli", "index.ts"],
  ["engine.ts", "read-recording.ts"],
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

const root: string = process.argv[2] ?? fileURLToPath(new URL("..", import.meta.url));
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

/** The page runs in a browser, and its packages are bundled into it, so it is in no layer. */
function isPage(file: string): boolean {
  return file.startsWith(join(src, "console", "page"));
}

/** By file: its text. */
const sources: ReadonlyMap<string, string> = new Map(
  readdirSync(src, { recursive: true, encoding: "utf8" })
    .filter((name) => /\.tsx?$/.test(name))
    .sort()
    .map((name) => [join(src, name), readFileSync(join(src, name), "utf8")]),
);

/** Imports of types and lazy imports count too, because a reader has to follow them as well. */
const IMPORT = /(?:^(?:import|export|\}).* from |^import |\bimport\(\s*)"([^"]+)"/gm;

const CLASS = /^\s*(?:export )?(?:default )?(?:abstract )?class (\w+)/gm;

function matchesIn(file: string, pattern: RegExp): string[] {
  return [...(sources.get(file) ?? "").matchAll(pattern)].map(([, found = ""]) => found);
}

function nameOf(file: string): string {
  return relative(root, file);
}

function layerFaults(): string[] {
  return [...sources.keys()]
    .filter((file) => !isPage(file))
    .flatMap((file) =>
      matchesIn(file, IMPORT).flatMap((specifier) => {
        const fault = faultOf(file, specifier);
        return fault ? [`${nameOf(file)}: "${specifier}": ${fault}`] : [];
      }),
    );
}

function importedBy(file: string): Set<string> {
  const paths = matchesIn(file, IMPORT)
    .filter((specifier) => specifier.startsWith("."))
    .map((specifier) => join(dirname(file), specifier).replace(/\.js$/, ".ts"));
  return new Set(paths.flatMap((path) => [path, `${path}x`]).filter((path) => sources.has(path)));
}

/** A depth-first search. An import of a file that is on the current path closes a circle. */
function circleFaults(): string[] {
  const faults: string[] = [];
  const visited = new Set<string>();
  const visit = (file: string, path: readonly string[]): void => {
    if (path.includes(file)) {
      const circle = [...path.slice(path.indexOf(file)), file];
      faults.push(`a circle of imports: ${circle.map(nameOf).join(" -> ")}`);
    }
    if (visited.has(file)) return;
    visited.add(file);
    for (const next of importedBy(file)) visit(next, [...path, file]);
  };
  for (const file of sources.keys()) visit(file, []);
  return faults;
}

function classNameFaults(): string[] {
  const firstFiles = new Map<string, string>();
  return [...sources.keys()].flatMap((file) =>
    matchesIn(file, CLASS).flatMap((name) => {
      const first = firstFiles.get(name);
      if (first) return [`two classes are named ${name}: ${nameOf(first)} and ${nameOf(file)}`];
      firstFiles.set(name, file);
      return [];
    }),
  );
}

const faults: string[] = [...layerFaults(), ...circleFaults(), ...classNameFaults()];

console.log(faults.join("\n") || `The imports of ${sources.size} files point one way.`);
process.exitCode = faults.length > 0 ? 1 : 0;
