import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import Database from "better-sqlite3";
import { codeOf, messageOf } from "../support/errors.js";
import { inheritMode } from "./disk.js";

/**
 * Makes this the folder's one writer, and returns the way to let go. It is SQLite's lock on an
 * empty file: the kernel releases that when the process dies, and no clock jump can steal it.
 */
export async function lockFolder(dir: string): Promise<() => void> {
  const holderPath = join(dir, "lock.pid");
  const path = join(dir, "lock");
  let lock: Database.Database | undefined;
  try {
    lock = new Database(path, { timeout: 0 });
    lock.pragma("journal_mode = MEMORY");
    lock.exec("BEGIN EXCLUSIVE");
  } catch (error) {
    lock?.close();
    if (codeOf(error) !== "SQLITE_BUSY") {
      throw new Error(`cannot lock ${path}: ${messageOf(error)}`, { cause: error });
    }
    const pid = (await readFile(holderPath, "utf8").catch(() => "")).trim() || "unknown";
    const remedy = "stop it, or choose another data folder";
    throw new Error(
      `the data folder ${dir} is in use by another dc-engine (pid ${pid}); ${remedy}`,
    );
  }
  // Only the message above needs it, and a full disk must not keep the backlog from draining.
  await writeFile(holderPath, `${process.pid}\n`).catch(() => undefined);
  [path, holderPath].forEach(inheritMode);
  return () => lock.close();
}
