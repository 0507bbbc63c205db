import {
  appendFileSync,
  copyFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fileDestination } from "../../src/plugins/destinations/file/destination.js";
import { scratch } from "../support/files.js";
import { Harness, records } from "./support.js";

const textOf = (batch) => batch.map((record) => `${record.json()}\n`).join("");
const lines = (from, to) => textOf(records(from, to));
const LINE_BYTES = lines(0, 1).length;

async function file(rotation = undefined) {
  const harness = new Harness(fileDestination, scratch());
  const out = Object.assign(harness, {
    path: join(harness.dir, "out.jsonl"),
    restart: () => harness.open({ path: "out.jsonl", rotation }),
    read: (name = "out.jsonl") => readFileSync(join(harness.dir, name), "utf8"),
    parts: () =>
      readdirSync(harness.dir)
        .filter((name) => name.startsWith("out.part-"))
        .sort(),
    readAll: () => [...out.parts(), "out.jsonl"].map((name) => out.read(name)).join(""),
  });
  await out.restart();
  return out;
}

/** Writes 0 and 1, then crashes after appending 2 to 4. */
async function crashed(damage) {
  const out = await file();
  await out.write(records(0, 2));
  await out.attempt(records(2, 5));
  damage(out);
  await out.restart();
  return out;
}

test("makes missing folders, also when they are removed while it runs", async () => {
  const out = await new Harness(fileDestination, scratch()).open({ path: "a/b/out.jsonl" });
  rmSync(join(out.dir, "a"), { recursive: true });
  await out.write(records(0, 2));
  expect(readFileSync(join(out.dir, "a/b/out.jsonl"), "utf8")).toBe(lines(0, 2));
});

test("keeps what the file had, and starts on a line of its own", async () => {
  const out = await file();
  writeFileSync(out.path, "notes\nunfinished");
  await out.write(records(0, 1));
  expect(out.read()).toBe(`notes\nunfinished\n${lines(0, 1)}`);
});

test("says so when the path is not a regular file", async () => {
  const out = new Harness(fileDestination, scratch());
  mkdirSync(join(out.dir, "out"));
  await expect(out.open({ path: "out" })).rejects.toThrow(/out is not a regular file/);
});

test("follows the path when logrotate moves or empties the file", async () => {
  const out = await file();
  await out.write(records(0, 2));
  renameSync(out.path, `${out.path}.1`);
  await out.write(records(2, 4));
  expect([out.read("out.jsonl.1"), out.read()]).toEqual([lines(0, 2), lines(2, 4)]);
  truncateSync(out.path);
  await out.write(records(4, 5));
  expect(out.read()).toBe(lines(4, 5));
});

describe("after a crash", () => {
  const TORN = 3.5 * LINE_BYTES;
  const tear = ({ path }) => truncateSync(path, Math.floor(TORN));

  test("an append cut at any byte is completed", async () => {
    const out = await file();
    await out.write(records(0, 1));
    await out.attempt(records(1, 3));
    for (let size = LINE_BYTES; size <= 3 * LINE_BYTES; size++) {
      truncateSync(out.path, size);
      await out.restart();
      const note = out.note;
      await out.attempt(records(1, 3));
      out.note = note;
      expect(out.read()).toBe(lines(0, 3));
    }
  });

  test("zeros that a power cut left are replaced", async () => {
    const out = await crashed(({ path }) =>
      writeFileSync(path, readFileSync(path).fill(0, 2 * LINE_BYTES + 9, Math.floor(TORN))),
    );
    await out.write(records(2, 5));
    expect(out.read()).toBe(lines(0, 5));
  });

  test.each([
    [5, "mine\n", `${lines(0, 5)}mine\n`],
    [3, "mine\n", `${lines(0, 3)}mine\n${lines(3, 5)}`],
    [2, "mine", `${lines(0, 2)}mine\n${lines(2, 5)}`],
    [2, `mine\n${lines(2, 4).slice(0, -9)}`, `${lines(0, 2)}mine\n${lines(2, 5)}`],
    [
      3,
      `${lines(3, 4).slice(0, 40)}mine\n`,
      `${lines(0, 4).slice(0, 40 - LINE_BYTES)}mine\n${lines(3, 5)}`,
    ],
  ])("another writer's text is never cut (%#)", async (whole, appended, expected) => {
    const out = await crashed(({ path }) => {
      truncateSync(path, whole * LINE_BYTES);
      appendFileSync(path, appended);
    });
    await out.write(records(2, 5));
    expect(out.read()).toBe(expected);
  });

  test("a file that logrotate moved meanwhile is repaired where it is", async () => {
    const out = await crashed((out) => {
      tear(out);
      renameSync(out.path, `${out.path}.1`);
    });
    await out.write(records(2, 5));
    expect([out.read("out.jsonl.1"), out.read()]).toEqual([lines(0, 3), lines(3, 5)]);
  });

  test("lines that logrotate copied away meanwhile are not repeated", async () => {
    const out = await crashed((out) => {
      tear(out);
      copyFileSync(out.path, `${out.path}.1`);
      truncateSync(out.path);
    });
    await out.write(records(2, 5));
    expect([out.read("out.jsonl.1"), out.read()]).toEqual([lines(0, 3), lines(3, 5)]);
  });

  test("a restored copy of the file is repaired too", async () => {
    const out = await crashed((out) => {
      tear(out);
      copyFileSync(out.path, join(out.dir, "copy"));
      renameSync(join(out.dir, "copy"), out.path);
    });
    await out.write(records(2, 5));
    expect(out.read()).toBe(lines(0, 5));
  });

  test("rows are not repeated because their Dataset has changed", async () => {
    const out = await crashed(() => {});
    await out.write(records(2, 5, (renamed) => ({ renamed })));
    expect(out.read()).toBe(lines(0, 5));
  });

  test("every line is there once, wherever the crashes fall among the rotations", async () => {
    const crash = fc.record({ atNote: fc.nat(3), keptBytes: fc.nat(4 * LINE_BYTES) });
    const property = fc.asyncProperty(fc.array(crash, { maxLength: 4 }), async (crashes) => {
      const out = await file({ max_size: 3 * LINE_BYTES });
      await out.write(records(0, 1));
      for (const { atNote, keptBytes } of crashes) {
        // The note before the fatal one stays, as if the crash came while this one was written.
        let [notes, last] = [0, out.note];
        const die = () => {
          if (notes++ === atNote) throw new Error("crash");
          last = out.note;
        };
        const finished = await out.attempt(records(1, 10), die).then(
          () => true,
          () => false,
        );
        if (keptBytes % 2 === 0) out.note = last;
        if (finished && notes > 0) {
          truncateSync(out.path, Math.min(out.note.offset + keptBytes, statSync(out.path).size));
        }
        await out.restart();
      }
      await out.write(records(1, 10));
      expect(out.readAll()).toBe(lines(0, 10));
      await out.close();
    });
    await fc.assert(property, { numRuns: 40 });
  });
});

describe("rotation", () => {
  test("keeps each file within its size, but for a line that is larger alone", async () => {
    const out = await file({ max_size: 2 * LINE_BYTES });
    const large = records(5, 6, () => "x".repeat(500));
    await out.write([...records(0, 5), ...large, ...records(6, 7)]);
    expect(out.parts().map((name) => out.read(name))).toEqual([
      lines(0, 2),
      lines(2, 4),
      lines(4, 5),
      textOf(large),
    ]);
    expect(out.read()).toBe(lines(6, 7));
  });

  test("goes by the age of the first line, whatever the wall clock does", async () => {
    const out = await file({ max_age: "1h" });
    for (const [n, minutes] of [100, 159, 160].entries()) {
      out.ageMs = minutes * 60_000;
      out.wallNs *= 2n;
      await out.write(records(n, n + 1));
    }
    expect([out.read("out.part-000001.jsonl"), out.read()]).toEqual([lines(0, 2), lines(2, 3)]);
  });

  test("removes only its own oldest files, and counts their Records", async () => {
    const out = await file({ max_size: 2 * LINE_BYTES, keep: 2 });
    const others = [
      "out.jsonl.1",
      "out.20261225.jsonl",
      "out.part-000001.jsonl.gz",
      "put.part-000001.jsonl",
    ];
    for (const name of others) writeFileSync(join(out.dir, name), "mine\n");
    await out.write(records(0, 9));
    expect(readdirSync(out.dir).sort()).toEqual(
      [...others, "out.jsonl", "out.part-000003.jsonl", "out.part-000004.jsonl"].sort(),
    );
    expect(out.expired).toBe(4);
  });

  test("needs a size or an age", () => {
    const { error } = fileDestination.config.safeParse({ path: "x", rotation: { keep: 3 } });
    expect(error.message).toContain("needs max_size, max_age or both");
  });
});
