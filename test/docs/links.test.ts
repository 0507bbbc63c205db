import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { pageAt, pages, root } from "./pages.js";

/** As GitHub makes them, where a heading that comes again gets a number. */
function anchorsOf(path: string) {
  const slugs = [...pageAt(path).prose.matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/\]\(.*?\)|[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, index) => {
    const before = slugs.slice(0, index).filter((other) => other === slug).length;
    return before === 0 ? slug : `${slug}-${before}`;
  });
}

const links = pages.flatMap(({ path, prose }) =>
  [...prose.replace(/`[^`\n]*`/g, "").matchAll(/\]\((?!\w+:)([^)#]*)#?([^)]*)\)/g)].map(
    ([, file, anchor]) => ({ from: path, to: file ? join(dirname(path), file) : path, anchor }),
  ),
);

test("every relative link leads to a file, and every anchor to a heading", () => {
  const broken = links.filter(
    ({ to, anchor }) => !existsSync(join(root, to)) || (anchor && !anchorsOf(to).includes(anchor)),
  );
  expect(broken).toEqual([]);
});

test("every page can be reached from the README", () => {
  const reached = new Set(["README.md"]);
  for (const page of reached) {
    for (const { to } of links.filter(({ from }) => from === page)) reached.add(to);
  }
  const isReached = (path: string) => reached.has(path) || reached.has(`${dirname(path)}/`);
  expect(pages.map(({ path }) => path).filter((path) => !isReached(path))).toEqual([]);
});

test("no example escapes its check by another name for its language", () => {
  const known = ["yaml", "ts", "js", "sh", "json", "sql", "toml", "mermaid", ""];
  const examples = pages.flatMap((page) => page.examples);
  expect(examples.filter(({ language }) => !known.includes(language))).toEqual([]);
});
