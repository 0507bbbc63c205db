import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../support/files.js";

/** Runs the checker on a project that has these files in `src/`. */
function check(files) {
  const root = scratch();
  writeFileSync(join(root, "package.json"), '{ "dependencies": { "zod": "*" } }');
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, "src", name)), { recursive: true });
    writeFileSync(join(root, "src", name), text);
  }
  const args = ["--import", "tsx", "scripts/check-imports.ts", root];
  const { status, stdout } = spawnSync(process.execPath, args, { encoding: "utf8" });
  return { status, lines: stdout.trim().split("\n") };
}

test("two ways to one file are no circle", () => {
  const files = {
    "config/a.ts": 'import "./b.js";\nimport "./c.js";\nexport class A {}',
    "config/b.ts": 'import "../support/d.js";\nexport class B {}',
    "config/c.ts": 'import "../support/d.js";',
    "support/d.ts": 'import { z } from "zod";',
  };
  expect(check(files)).toEqual({ status: 0, lines: ["The imports of 4 files point one way."] });
});

test("names a circle, through imports of every form", () => {
  const files = {
    "config/a.ts": 'import "./b.js";',
    "config/b.ts": 'import type {\n  C,\n} from "./c.js";',
    "config/c.ts": 'const load = () => import(\n  "./d.js"\n);',
    "config/d.ts": 'export * from "./b.js";',
    "console/page/e.tsx": 'import { f } from "./f.js";',
    "console/page/f.ts": 'import { e } from "./e.js";',
  };
  expect(check(files)).toEqual({
    status: 1,
    lines: [
      "a circle of imports: src/config/b.ts -> src/config/c.ts -> src/config/d.ts -> src/config/b.ts",
      "a circle of imports: src/console/page/e.tsx -> src/console/page/f.ts -> src/console/page/e.tsx",
    ],
  });
});

test("names an import from above, an unlisted package and a repeated class name", () => {
  const files = {
    "config/a.ts": 'import "vitest";\nexport class Queue {}',
    "support/b.ts": 'import "../config/a.js";\nabstract class Queue<Item> {}',
  };
  expect(check(files)).toEqual({
    status: 1,
    lines: [
      'src/config/a.ts: "vitest": vitest is not among the dependencies',
      'src/support/b.ts: "../config/a.js": support may not import config',
      "two classes are named Queue: src/config/a.ts and src/support/b.ts",
    ],
  });
});
