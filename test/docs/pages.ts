/**
 * README.md and docs/, taken apart. An example that does not stand alone has the word `fragment`
 * after its fence's language.
 */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));

const FENCED = /^ *```(\w*)([^\n]*)\n([\s\S]*?)^ *```$/gm;

export function pageAt(path: string) {
  const text = readFileSync(join(root, path), "utf8");
  const examples = [...text.matchAll(FENCED)].map(({ 1: language, 2: rest, 3: code, index }) => ({
    place: `${path}:${text.slice(0, index).split("\n").length}`,
    language,
    isFragment: rest.trim() === "fragment",
    code,
  }));
  return { path, examples, prose: text.replace(FENCED, "") };
}

export const pages = ["README.md"]
  .concat(readdirSync(join(root, "docs"), { recursive: true }).map((name) => `docs/${name}`))
  .filter((path) => path.endsWith(".md"))
  .map(pageAt);

export function examplesIn(...languages: string[]) {
  return pages
    .flatMap(({ examples }) => examples)
    .filter(({ language }) => languages.includes(language));
}
