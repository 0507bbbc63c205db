import { closeSync, openSync, truncateSync, writeSync } from "node:fs";
import Database from "better-sqlite3";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { fingerprintOf, InputFile } from "../../src/formats/recordings/input-file.js";
import { mcapBytes, textMessage, textMessages } from "../support/recordings.js";
import {
  gist,
  idOf,
  layouts,
  mcapChunks,
  replay,
  scratchFiles,
  shuffledMessages,
} from "./support.js";

const identified = (records) => records.map((record) => `${idOf(record)} ${gist(record)}`);
const mcapLayouts = Object.keys(layouts).filter((name) => name !== "db3");

/** Reads each copy in a run of its own, killed after `batchesMax`. The last copy is the whole file. */
async function expectEachOnce(write, copies, messages) {
  const [positions, records] = [{}, []];
  for (const [bytes, batchesMax] of copies) {
    const run = await replay(write("copy", bytes), { positions, batchesMax, batchBytes: 300 });
    records.push(...run.records);
  }
  expect(records.map(gist).sort()).toEqual(messages.map(gist).sort());
  const again = await replay(write("copy", copies.at(-1)[0]), { positions, again: true });
  expect(identified(again.records).sort()).toEqual(identified(records).sort());
}

describe("ids", () => {
  test("follow the content, not the path, and a copy is read once", async () => {
    const { write } = scratchFiles();
    const bytes = await mcapBytes(textMessages(20));
    const [one, copy] = [write("one.mcap", bytes), write("copy.mcap", bytes)];
    const both = await replay({ paths: [one, copy, one] });
    expect(identified(both.records)).toEqual(identified((await replay(copy)).records));
    expect(both.warnings).toEqual([`${copy} is left out: all of it is in ${one}`]);
    expect((await replay(copy, { positions: both.positions })).records).toEqual([]);
  });

  test("differ between recordings that differ in one byte", async () => {
    const { write } = scratchFiles();
    const paths = [];
    for (const text of ["x", "y"])
      paths.push(write(text, await mcapBytes([textMessage("/a", 1, text)])));
    expect(new Set((await replay({ paths })).records.map(idOf)).size).toBe(2);
  });

  test("hold a fingerprint that never changes", async () => {
    // printf '3\nabc' | sha256sum
    const file = new InputFile(scratchFiles().write("small", "abc"), 3);
    onTestFinished(() => file.close());
    expect(await fingerprintOf(file, 3)).toBe("b00c078ef5509980");
  });

  test("of a large file depend on its size, its start and its end", async () => {
    const size = 65 * 1024 * 1024;
    const path = scratchFiles().write("large", "");
    truncateSync(path, size + 1);
    const prints = new Set();
    const descriptor = openSync(path, "r+");
    for (const [offset, length] of [
      [size, size],
      [size, size + 1],
      [0, size],
      [size - 1, size],
    ]) {
      writeSync(descriptor, "x", offset);
      const file = new InputFile(path, length);
      prints.add(await fingerprintOf(file, length).finally(() => file.close()));
    }
    closeSync(descriptor);
    expect(prints.size).toBe(4);
  });
});

describe("resuming", () => {
  test("runs that are killed after any batch add up to one whole run", async () => {
    const { write } = scratchFiles();
    const file = fc.tuple(
      fc.constantFrom(...Object.keys(layouts)),
      shuffledMessages,
      fc.option(fc.nat(), { freq: 2 }),
    );
    const kills = fc.array(fc.nat(6), { maxLength: 5 });
    await fc.assert(
      fc.asyncProperty(
        fc.array(file, { minLength: 1, maxLength: 3 }),
        kills,
        async (files, kills) => {
          const paths = [];
          for (const [index, [layout, messages, flip]] of files.entries()) {
            const bytes = await layouts[layout](messages);
            if (flip !== null && layout !== "db3") bytes[8 + (flip % (bytes.length - 8))] ^= 0x10;
            paths.push(write(`${index}`, bytes));
          }
          const whole = await replay({ paths });
          const [positions, records] = [{}, []];
          for (const batchesMax of kills) {
            records.push(
              ...(await replay({ paths }, { positions, batchesMax, batchBytes: 300 })).records,
            );
          }
          const last = await replay({ paths }, { positions });
          expect(identified([...records, ...last.records])).toEqual(identified(whole.records));
          expect(last.unreadable.toSorted()).toEqual(whole.unreadable.toSorted());
          expect(last.counts.map(({ count }) => count)).toEqual(
            whole.counts.map(({ count }) => count),
          );
          expect(last.counts.reduce((sum, { earlier }) => sum + earlier, 0)).toBe(records.length);
        },
      ),
      { numRuns: 60 },
    );
  });

  test("a second run yields nothing, and still tells the counts and the damage", async () => {
    const bytes = await layouts.plain(textMessages(40, { topics: ["/a", "/b"] }));
    bytes[mcapChunks(bytes)[2].end - 1] ^= 1;
    const path = scratchFiles().write("run.mcap", bytes);
    const first = await replay(path);
    const second = await replay(path, { positions: first.positions });
    expect(second.batches).toEqual([]);
    expect(second.unreadable).toEqual([expect.stringContaining("checksum is wrong")]);
    expect(second.counts).toEqual(first.counts.map((row) => ({ ...row, earlier: row.count })));
    const again = await replay(path, { positions: first.positions, again: true });
    expect(identified(again.records)).toEqual(identified(first.records));
    expect(again.counts).toEqual(first.counts);
  });

  test("another selection has a position of its own, whatever the order of its topics", async () => {
    const path = scratchFiles().write(
      "run.mcap",
      await mcapBytes(textMessages(9, { topics: ["/a", "/b", "/c"] })),
    );
    const positions = {};
    const count = async (config) =>
      (await replay({ paths: [path], ...config }, { positions })).records.length;
    expect(await count({ topics: ["/a", "/b"] })).toBe(6);
    expect(await count({ topics: ["/b", "a"] })).toBe(0);
    expect(await count({ topics: ["/c"] })).toBe(3);
    expect(await count({ topics: ["/c"], end: 1050 })).toBe(2);
  });

  test("chunks before the position are not read again, and a position stays small", async () => {
    const bytes = await layouts.zstd(textMessages(400));
    const path = scratchFiles().write("run.mcap", bytes);
    const { positions, batches } = await replay(path, { batchBytes: 2000, batchesMax: 3 });
    expect(JSON.stringify(batches[0].positions).length).toBeLessThan(500);
    expect(JSON.stringify(batches[1].positions).length).toBeLessThan(100);
    const read = vi.spyOn(InputFile.prototype, "read");
    onTestFinished(() => read.mockRestore());
    await replay(path, { positions });
    const offsets = new Set(read.mock.calls.map(([offset]) => offset));
    const wasRead = mcapChunks(bytes).map(({ offset }) => offsets.has(offset));
    expect([wasRead.indexOf(true) > wasRead.length / 2, wasRead.at(-1)]).toEqual([true, true]);
  });
});

describe("a cut-short copy", () => {
  test("and longer ones after it give each message once, under one id", async () => {
    const { write } = scratchFiles();
    const cut = fc.tuple(
      fc.double({ min: 0.02, max: 0.99, noNaN: true }),
      fc.option(fc.nat(3), { nil: undefined }),
    );
    await fc.assert(
      fc.asyncProperty(
        fc.constantFrom(...mcapLayouts),
        shuffledMessages,
        fc.array(cut, { minLength: 1, maxLength: 3 }),
        async (layout, messages, cuts) => {
          const bytes = await layouts[layout](messages);
          const [positions, records] = [{}, []];
          for (const [share, batchesMax] of cuts.toSorted(([left], [right]) => left - right)) {
            const path = write("cut", bytes.subarray(0, Math.ceil(bytes.length * share)));
            records.push(
              ...(await replay(path, { positions, batchesMax, batchBytes: 300 })).records,
            );
          }
          const whole = await replay(write("whole", bytes), { positions });
          expect([...records, ...whole.records].map(gist).sort()).toEqual(
            messages.map(gist).sort(),
          );
          expect(whole.counts.reduce((sum, { earlier }) => sum + earlier, 0)).toBe(records.length);
          const again = await replay(write("whole", bytes), { positions, again: true });
          expect(identified(again.records).sort()).toEqual(
            identified([...records, ...whole.records]).sort(),
          );
        },
      ),
      { numRuns: 80 },
    );
  });

  test("is left out when the whole file is given with it", async () => {
    const { write } = scratchFiles();
    const bytes = await layouts.zstd(textMessages(100));
    const paths = [write("cut", bytes.subarray(0, 2000)), write("whole", bytes)];
    const { records, unreadable, warnings } = await replay({ paths });
    expect([records.length, unreadable, warnings.length]).toEqual([100, [], 1]);
  });

  test("of another recording with the same start hides nothing", async () => {
    const { write } = scratchFiles();
    const messages = textMessages(400);
    const other = messages.with(3, textMessage("/a", 1030, "message X"));
    const { positions } = await replay(
      write("cut", (await layouts.plain(other)).subarray(0, 15_000)),
    );
    const whole = await replay(write("whole", await layouts.plain(messages)), { positions });
    expect(whole.records).toHaveLength(400);
  });

  test("in any order with other copies and the whole file gives each message once", async () => {
    const { write } = scratchFiles();
    const run = fc.tuple(
      fc.oneof(fc.constant(1), fc.double({ min: 0.02, max: 0.99, noNaN: true })),
      fc.option(fc.nat(3), { nil: undefined }),
    );
    await fc.assert(
      fc.asyncProperty(
        fc.constantFrom(...mcapLayouts),
        shuffledMessages,
        fc.array(run, { minLength: 2, maxLength: 4 }),
        async (layout, messages, runs) => {
          const bytes = await layouts[layout](messages);
          const copies = runs.map(([share, batchesMax]) => [
            bytes.subarray(0, Math.ceil(bytes.length * share)),
            batchesMax,
          ]);
          await expectEachOnce(write, [...copies, [bytes]], messages);
        },
      ),
      { numRuns: 80 },
    );
  });

  test("of another recording with the same start is read after the whole file", async () => {
    const { write } = scratchFiles();
    const messages = textMessages(400);
    const { positions } = await replay(write("whole", await layouts.unchunked(messages)));
    const other = await layouts.unchunked(messages.with(3, textMessage("/a", 1030, "message X")));
    const path = write("cut", other.subarray(0, 5000));
    const { records } = await replay(path, { positions });
    expect(identified(records)).toEqual(identified((await replay(path)).records));
  });

  test("gives the messages that the whole file has lost to damage", async () => {
    const { write } = scratchFiles();
    const bytes = await layouts.plain(textMessages(400));
    const damaged = Buffer.from(bytes);
    const chunks = mcapChunks(bytes);
    damaged[chunks[5].end - 1] ^= 1;
    const whole = await replay(write("whole", damaged));
    const cut = await replay(write("cut", bytes.subarray(0, chunks[9].end)), whole);
    expect(whole.records.length).toBeLessThan(400);
    expect(new Set(identified([...whole.records, ...cut.records])).size).toBe(400);
  });
});

describe("a .db3 that grows", () => {
  test("gives each message once, under one id", async () => {
    const { write } = scratchFiles();
    const run = fc.tuple(fc.nat(60), fc.option(fc.nat(3), { nil: undefined }));
    await fc.assert(
      fc.asyncProperty(
        shuffledMessages,
        fc.array(run, { maxLength: 4 }),
        async (messages, runs) => {
          const copies = [];
          for (const [count, batchesMax] of runs.toSorted(([left], [right]) => left - right)) {
            copies.push([await layouts.db3(messages.slice(0, count)), batchesMax]);
          }
          await expectEachOnce(write, [...copies, [await layouts.db3(messages)]], messages);
        },
      ),
      { numRuns: 30 },
    );
  });

  test("is followed through its write-ahead log and a checkpoint", async () => {
    const path = scratchFiles().write("run.db3", await layouts.db3(textMessages(300)));
    const { positions } = await replay(path);
    const recorder = new Database(path);
    recorder.pragma("journal_mode = WAL");
    recorder.exec(`INSERT INTO messages (topic_id, timestamp, data)
      SELECT topic_id, timestamp + 1000000, data FROM messages LIMIT 5`);
    const { records } = await replay(path, { positions });
    recorder.close();
    expect(records.map(({ serial }) => serial)).toEqual([301, 302, 303, 304, 305]);
    expect((await replay(path, { positions })).records).toEqual([]);
  });

  test.each([3, 299])("is not another recording, whose message %i differs", async (index) => {
    const { write } = scratchFiles();
    const messages = textMessages(400);
    const other = messages.slice(0, 300).with(index, textMessage("/a", 1030, "message X"));
    const { positions } = await replay(write("other", await layouts.db3(other)));
    const path = write("run", await layouts.db3(messages));
    const { records } = await replay(path, { positions });
    expect(identified(records)).toEqual(identified((await replay(path)).records));
  });

  test("keeps the ids and the position that were stored without samples", async () => {
    const { write } = scratchFiles();
    const messages = textMessages(60);
    const path = write("run", await layouts.db3(messages.slice(0, 40)));
    const first = await replay(path);
    const positions = Object.fromEntries(
      Object.entries(first.positions).filter(([key]) => !key.endsWith("/content")),
    );
    expect((await replay(path, { positions })).records).toEqual([]);
    const grown = write("run", await layouts.db3(messages));
    expect((await replay(grown, { positions })).records).toHaveLength(20);
    const again = await replay(grown, { positions, again: true });
    expect(identified(again.records).slice(0, 40)).toEqual(identified(first.records));
  });
});
