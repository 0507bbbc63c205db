import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { SharedDatabase } from "../../src/storage/shared-database.js";
import { range } from "../support/basics.js";
import { scratch } from "../support/files.js";

test("the write-ahead log of a small database stays small", async () => {
  const dir = scratch();
  const path = join(dir, "small.sqlite");
  const database = new SharedDatabase(
    dir,
    path,
    "CREATE TABLE IF NOT EXISTS t (id PRIMARY KEY, v)",
  );
  onTestFinished(() => database.close());
  await database.create();
  for (const _ of range(50)) database.rows("REPLACE INTO t VALUES (1, randomblob(40000))");
  expect(statSync(`${path}-wal`).size).toBeLessThan(512 * 1024);
});
