import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));
let python;

/** Each request is `{ sql }` for DuckDB or `{ arrow: path }` for pyarrow, and gives `{ types, rows }`. */
export function ask(...requests) {
  python ??= execFileSync(pathOf("../../scripts/tables/python")).toString().trim();
  const options = { input: JSON.stringify(requests), maxBuffer: 2 ** 28 };
  return JSON.parse(execFileSync(python, [pathOf("read.py")], options).toString());
}

/** Parquet files, of which DuckDB and pyarrow must read the same rows. */
export function readParquet(...paths) {
  const answers = ask(...paths.flatMap((path) => [{ arrow: path }, { sql: `FROM '${path}'` }]));
  return paths.map((_, at) => {
    expect(answers[2 * at + 1].rows).toEqual(answers[2 * at].rows);
    return answers[2 * at];
  });
}
