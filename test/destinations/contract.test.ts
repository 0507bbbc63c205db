import { mkdirSync, readdirSync, readFileSync, renameSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { isInteger, isSafeNumber, parse } from "lossless-json";
import { onTestFinished, vi } from "vitest";
import { destinationContract } from "./contract.js";

const parseExactly = (text) =>
  parse(text, null, (digits) =>
    isInteger(digits) && !isSafeNumber(digits) ? BigInt(digits) : Number(digits),
  );

function readLines(text, wanted) {
  return text
    .split("\n")
    .slice(0, -1)
    .map(parseExactly)
    .filter(({ dataset }) => dataset === wanted)
    .map((record) => ({ ...record, time: BigInt(record.time) }));
}

destinationContract({
  kind: "sqlite",
  exactlyOnce: true,
  refusedText: "\ud800",
  setUp(dir) {
    const path = join(dir, "store.db");
    const open = () => {
      const database = new Database(path);
      onTestFinished(() => database.close());
      return database;
    };
    const stored = ({ id, origin, topic, time, attrs, data, ...fields }) => ({
      id,
      origin,
      topic,
      time,
      attrs: attrs ? JSON.parse(attrs) : undefined,
      data: data ? parseExactly(data) : fields,
    });
    return {
      config: { path },
      read: (table = "records") =>
        open()
          .prepare(
            `SELECT * FROM ${table === "records" ? "(SELECT id, origin, topic, time, attrs, data FROM _dc_ordered ORDER BY rowid)" : `${table} ORDER BY rowid`}`,
          )
          .safeIntegers()
          .all()
          .map(stored),
      outage() {
        const holder = open().exec("BEGIN IMMEDIATE");
        return () => holder.exec("ROLLBACK");
      },
    };
  },
});

destinationContract({
  kind: "file",
  exactlyOnce: true,
  setUp(dir) {
    const [folder, path, away] = ["out", "out/z.txt", "away"].map((name) => join(dir, name));
    const text = () =>
      readdirSync(folder)
        .sort()
        .map((name) => readFileSync(join(folder, name), "utf8"));
    return {
      // Small enough for most batches to span several files, whose names sort before the live one's.
      config: { path, rotation: { max_size: "4KiB" } },
      read: (dataset) => readLines(text().join(""), dataset),
      outage() {
        renameSync(path, away);
        mkdirSync(path);
        return () => {
          rmdirSync(path);
          renameSync(away, path);
        };
      },
    };
  },
});

destinationContract({
  kind: "console",
  exactlyOnce: false,
  setUp() {
    let output = "";
    let failure;
    const printed = (text) => {
      output += text;
    };
    const write = vi.spyOn(process.stdout, "write").mockImplementation((text, done) => {
      if (!failure) printed(text);
      if (done) process.nextTick(done, failure);
      return true;
    });
    onTestFinished(() => write.mockRestore());
    return {
      printed,
      read: (dataset) => readLines(output, dataset),
      outage() {
        failure = new Error("ENOSPC: no space left on device, write");
        return () => {
          failure = undefined;
        };
      },
    };
  },
});
