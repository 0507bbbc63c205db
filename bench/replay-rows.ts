import { createHash } from "node:crypto";
import Database from "better-sqlite3";

export function withStore<Result>(
  path: string,
  read: (store: Database.Database) => Result,
): Result {
  const store = new Database(path, { readonly: true });
  try {
    // A peer's store, or an earlier release's, has a plain table.
    if (!store.prepare("SELECT 1 FROM sqlite_schema WHERE name = '_dc_ordered'").get()) {
      store.exec("CREATE TEMP VIEW _dc_ordered AS SELECT rowid AS rowid, * FROM records");
    }
    return read(store);
  } finally {
    store.close();
  }
}

/** Python writes `1.0` and `1e-05` where JavaScript writes `1` and `0.00001`. */
export function plainJson(json: string): string {
  return JSON.stringify(JSON.parse(json));
}

/** Equal for two stores whose rows are. The query's last column is the payload. */
export function digestOf(path: string, query: string): string {
  const hash = createHash("sha256");
  return withStore(path, (store) => {
    let count = 0;
    for (const row of store.prepare<[], unknown[]>(query).raw().safeIntegers().iterate()) {
      const data = plainJson(row.pop() as string);
      hash.update(`${row.join("\t")}\t${data}\n`);
      count++;
    }
    return `${count} rows, ${hash.digest("hex").slice(0, 16)}`;
  });
}
