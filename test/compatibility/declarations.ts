/** Follows names through the `.d.ts` files of a build, in which each statement starts a line. */
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

const DECLARATION =
  /^(?:export )?(?:declare )?(?:abstract )?(?:interface|type|class|function|const|enum) (\w+)/;
const LINK = /^(import|export) (?:type )?\{(.*)\} from "(.*)";$/;
const INLINE_IMPORT = /import\("(\.[^"]*)"\)\.(\w+)/g;

const fileOf = (from: string, path: string) => join(dirname(from), path.replace(/\.js$/, ".d.ts"));

function parse(file: string) {
  const text = readFileSync(file, "utf8").replace(/^ *\/\*\*[\s\S]*?\*\/\n|^ *#private;\n/gm, "");
  const declared = new Map<string, string>();
  const linked = new Map<string, { name: string; path: string; isExported: boolean }>();
  for (const statement of text.trim().split(/\n(?=[a-z])/)) {
    const [, name] = DECLARATION.exec(statement) ?? [];
    const own = statement.replace(/^(export )?(declare )?/, "");
    if (name) declared.set(name, declared.has(name) ? `${declared.get(name)}\n${own}` : own);
    const [, verb, list = "", path] = LINK.exec(statement) ?? [];
    for (const [, original, alias] of list.matchAll(/(?:type )?(\w+)(?: as (\w+))?/g)) {
      linked.set(alias ?? original, { name: original, path, isExported: verb === "export" });
    }
  }
  return { declared, linked };
}

export function exportsOf(file: string) {
  return [...parse(file).linked].flatMap(([name, { isExported }]) => (isExported ? [name] : []));
}

/** The declarations of the names and of all that they use. Where they live is left out. */
export function declarationsOf(entry: string, names: readonly string[]) {
  const modules = new Map<string, ReturnType<typeof parse>>();
  const seen = new Set<string>();
  const texts = new Map<string, string>();
  const follow = (file: string, name: string) => {
    if (seen.size === seen.add(`${file} ${name}`).size) return;
    if (!modules.has(file)) modules.set(file, parse(file));
    const { declared, linked } = modules.get(file);
    const [link, text] = [linked.get(name), declared.get(name)];
    if (link?.path.startsWith(".")) follow(fileOf(file, link.path), link.name);
    if (text === undefined) return;
    for (const [, path, used] of text.matchAll(INLINE_IMPORT)) follow(fileOf(file, path), used);
    const plain = text.replace(INLINE_IMPORT, "$2").replaceAll("    ", "  ");
    texts.set(plain, name);
    // Keys, parameters and literals only look like names.
    const types = plain.replace(/"[^"]*"|\.\w+|\w+\??[:(]/g, "");
    for (const used of types.match(/\w+/g)) follow(file, used);
  };
  for (const name of names) follow(entry, name);
  return [...texts]
    .map(([text, name]) => `${name} ${text}`)
    .sort()
    .map((line) => line.replace(/^\w+ /, ""));
}
