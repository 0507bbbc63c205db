import { createHash } from "node:crypto";
import zstd from "@foxglove/wasm-zstd";
import Database from "better-sqlite3";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { RECORD_BYTES_MAX } from "../../src/record/record.js";
import { range } from "../support/basics.js";
import { db3Bytes, mcapBytes, textMessage, textMessages } from "../support/recordings.js";
import { gist, idOf, layouts, mcapChunks, mcapRecords, replay, scratchFiles } from "./support.js";

const RUNS = 200;
/** One at a time, a busy machine would make each read of a file wait for its turn. */
const AT_ONCE = 32;
const messages = textMessages(60, { topics: ["/a", "/b"] });
const gists = messages.map(gist);

/** How many of the messages lie whole, and uncompressed, in the bytes. */
const intactIn = (bytes, list = messages) =>
  list.filter(({ payload }) => bytes.includes(payload)).length;

/** The messages of each chunk, which are the same under any compression. */
async function chunkContents() {
  const plain = await layouts.plain(messages);
  return mcapChunks(plain).map(({ offset, end }) =>
    messages.filter(({ payload }) => plain.subarray(offset, end).includes(payload)).map(gist),
  );
}

describe("a recording cut short", () => {
  test.each(["plain", "unchunked"])(
    "%s: at every byte, gives every intact message",
    async (layout) => {
      const { write } = scratchFiles();
      const few = messages.slice(0, 10);
      const bytes = await layouts[layout](few);
      const expectIntact = async (size) => {
        const path = write(`cut${size % AT_ONCE}`, bytes.subarray(0, size));
        const { records, unreadable } = await replay(path);
        expect(records.map(gist), `${size}`).toEqual(
          gists.slice(0, intactIn(bytes.subarray(0, size), few)),
        );
        expect(unreadable).toEqual([
          expect.stringContaining(`${path}: cut short at offset ${size}`),
        ]);
      };
      for (let from = 1; from < bytes.length; from += AT_ONCE) {
        await Promise.all(range(Math.min(AT_ONCE, bytes.length - from), from).map(expectIntact));
      }
    },
  );

  test.each(["zstd", "lz4"])("%s: anywhere, gives at least the whole chunks", async (layout) => {
    const { write } = scratchFiles();
    const [bytes, contents] = [await layouts[layout](messages), await chunkContents()];
    await fc.assert(
      fc.asyncProperty(fc.integer({ min: 1, max: bytes.length - 1 }), async (size) => {
        const { records, unreadable } = await replay(write("cut", bytes.subarray(0, size)));
        const whole = mcapChunks(bytes).filter(({ end }) => end <= size).length;
        expect(records.map(gist)).toEqual(gists.slice(0, records.length));
        expect(records.length).toBeGreaterThanOrEqual(contents.slice(0, whole).flat().length);
        expect(unreadable).toEqual([expect.stringContaining(`cut short at offset ${size}`)]);
      }),
      { numRuns: 150 },
    );
  });

  test.each(["zstd", "lz4"])(
    "%s: within its only chunk, gives the start of that chunk",
    async (compression) => {
      const noise = (index) => createHash("sha512").update(`${index}`).digest("hex");
      const many = Array.from({ length: 5000 }, (_, index) =>
        textMessage("/a", index, noise(index)),
      );
      const bytes = await mcapBytes(many, { compression, chunkSize: 1e7 });
      const cut = bytes.subarray(0, Math.floor(mcapChunks(bytes)[0].end * 0.6));
      const { records } = await replay(scratchFiles().write("cut", cut));
      expect(records.length).toBeGreaterThan(2000);
      expect(records.map(gist)).toEqual(many.slice(0, records.length).map(gist));
    },
  );

  test("in a chunk whose header was still to be filled in, gives its messages", async () => {
    const bytes = await layouts.zstd(messages);
    const { offset, end } = mcapChunks(bytes).at(-1);
    bytes.fill(0xff, offset + 1, offset + 37).fill(0xff, offset + 45, offset + 53);
    const { records } = await replay(scratchFiles().write("cut", bytes.subarray(0, end)));
    expect(records.map(gist)).toEqual(gists);
  });

  test.each(["plain", "zstd", "lz4", "unchunked"])(
    "%s: with zeros for the rest, gives no false message",
    async (layout) => {
      const { write } = scratchFiles();
      const bytes = await layouts[layout](messages);
      await fc.assert(
        fc.asyncProperty(fc.integer({ min: 8, max: bytes.length - 1 }), async (size) => {
          const cut = await replay(write("cut", bytes.subarray(0, size)));
          const filled = await replay(
            write("filled", Buffer.concat([bytes.subarray(0, size), Buffer.alloc(4096)])),
          );
          expect(filled.records.map(gist)).toEqual(gists.slice(0, filled.records.length));
          // A string's own last zero cannot be told from one that was never written.
          expect(filled.records.length).toBeGreaterThanOrEqual(cut.records.length - 1);
          expect(filled.unreadable).toEqual([
            expect.stringMatching(/cut short at offset \d+.*only zeros follow/),
          ]);
        }),
      );
    },
  );

  test.each([false, true])(
    "db3, zero-filled %s: gives the rows of every whole page",
    async (isFilled) => {
      const { write } = scratchFiles();
      const many = textMessages(3000, { topics: ["/a", "/b"] });
      const [bytes, known] = [db3Bytes(many, { pageSize: 1024 }), new Set(many.map(gist))];
      // A leaf of a table starts with 13, and states how many rows it has.
      const inWholePages = (size) => {
        let count = 0;
        for (let at = 2048; at + 1024 <= size; at += 1024)
          if (bytes[at] === 13) count += bytes.readUInt16BE(at + 3);
        return count;
      };
      await fc.assert(
        fc.asyncProperty(fc.integer({ min: 16, max: bytes.length - 30 }), async (size) => {
          const damaged = isFilled
            ? Buffer.from(bytes).fill(0, size - (size % 512) + 512 * (size < 512))
            : bytes.subarray(0, size);
          const { records, unreadable } = await replay(write("cut", damaged));
          expect(records.length).toBeGreaterThanOrEqual(inWholePages(size));
          expect(records.filter((record) => !known.has(gist(record)))).toEqual([]);
          expect(new Set(records.map(gist)).size).toBe(records.length);
          if (records.length < many.length) expect(unreadable[0]).toMatch(/at offset \d+/);
          if (!isFilled)
            expect(unreadable).toEqual([expect.stringContaining(`cut short at offset ${size}`)]);
        }),
        { numRuns: 30 },
      );
    },
  );
});

describe("a db3 bag that ends in zeros", () => {
  const long = (time, fill) => ({ topic: "/a", time, payload: Buffer.alloc(29_233, fill) });

  test("is sound when they are a message's own", async () => {
    const path = scratchFiles().write("run", db3Bytes([long(1n, 7), long(2n, 0)]));
    const { records, unreadable } = await replay(path);
    expect([records.length, unreadable]).toEqual([2, []]);
  });

  test("loses the message whose last page they replace", async () => {
    const bytes = db3Bytes([long(1n, 7), long(2n, 8), long(3n, 9)]);
    bytes.fill(0, bytes.lastIndexOf(Buffer.alloc(2000, 8)) & ~511);
    const { records, unreadable } = await replay(scratchFiles().write("run", bytes));
    expect(records.map(gist)).toEqual([long(1n, 7)].map(gist));
    expect(unreadable).toEqual([expect.stringContaining("cut short")]);
  });
});

describe("a damaged recording", () => {
  const mutation = (bytes, from) =>
    fc.tuple(fc.integer({ min: from, max: bytes.length - 1 }), fc.integer({ min: 1, max: 255 }));
  const mutated = (bytes, [at, mask]) => Buffer.from(bytes).fill(bytes[at] ^ mask, at, at + 1);

  test.each(["plain", "zstd", "lz4", "no summary", "no chunk indexes"])(
    "%s: a changed byte costs at most its chunk, and is told",
    async (layout) => {
      const { write } = scratchFiles();
      const [bytes, contents] = [await layouts[layout](messages), await chunkContents()];
      const chunks = mcapChunks(bytes);
      // Without a summary, the first chunk has the only definitions.
      const from = layout === "no summary" ? chunks[0].end : 8;
      await fc.assert(
        fc.asyncProperty(mutation(bytes, from), async (change) => {
          // A message index whose opcode turns into a message's cannot be told from a message.
          fc.pre(bytes[change[0]] !== 7 || change[1] !== 2);
          const { records, unreadable } = await replay(write("bad", mutated(bytes, change)));
          const hit = chunks.findIndex(({ offset, end }) => offset <= change[0] && change[0] < end);
          if (records.length === messages.length)
            return void expect(records.map(gist)).toEqual(gists);
          expect(records.map(gist)).toEqual(
            gists.filter((entry) => !contents[hit]?.includes(entry)),
          );
          expect(unreadable.join()).toContain(`offset ${chunks[hit].offset}`);
        }),
        { numRuns: RUNS },
      );
    },
  );

  test("unchunked: a changed byte costs at most one message, and is told", async () => {
    const { write } = scratchFiles();
    const bytes = await layouts.unchunked(messages);
    await fc.assert(
      fc.asyncProperty(mutation(bytes, 8), async (change) => {
        const { records, unreadable } = await replay(write("bad", mutated(bytes, change)));
        const found = new Set(records.map(gist));
        const lost = gists.filter((entry) => !found.has(entry));
        expect(lost.length).toBeLessThanOrEqual(Math.min(1, unreadable.length));
      }),
      { numRuns: RUNS },
    );
  });

  test("db3: a changed byte costs at most the rows of a page", async () => {
    const { write } = scratchFiles();
    const many = textMessages(300);
    const bytes = db3Bytes(many, { pageSize: 1024 });
    await fc.assert(
      fc.asyncProperty(mutation(bytes, 2048), async (change) => {
        const { records } = await replay(write("bad", mutated(bytes, change)));
        expect(records.length).toBeGreaterThan(many.length - 35);
        expect(new Set(records.map(idOf)).size).toBe(records.length);
      }),
      { numRuns: RUNS },
    );
  });

  test.each(Object.keys(layouts))(
    "%s: no garbage makes it throw, or give two Records one id",
    async (layout) => {
      const { write } = scratchFiles();
      const bytes = await layouts[layout](messages);
      const patch = fc.tuple(
        fc.integer({ min: 16, max: bytes.length - 1 }),
        fc.uint8Array({ minLength: 1, maxLength: 40 }),
      );
      await fc.assert(
        fc.asyncProperty(
          fc.array(patch, { minLength: 1, maxLength: 6 }),
          fc.nat(300),
          async (patches, cut) => {
            const bad = Buffer.from(bytes.subarray(0, bytes.length - (cut % 2) * cut));
            for (const [at, garbage] of patches)
              Buffer.from(garbage).copy(bad, Math.min(at, bad.length));
            const { records = [], message = "without the tables" } = await replay(
              write("bad", bad),
            ).catch((error) => error);
            expect(message).toContain("without the tables");
            expect(new Set(records.map(idOf)).size).toBe(records.length);
          },
        ),
        { numRuns: RUNS / 5 },
      );
    },
  );

  test("a damaged length hides neither the chunk nor the definition behind it", async () => {
    const { write } = scratchFiles();
    for (const [layout, opcode] of [
      ["no summary", 7],
      ["unchunked, no summary", 1],
    ]) {
      const bytes = await layouts[layout](messages);
      bytes[mcapRecords(bytes).find((record) => record.opcode === opcode).offset + 1] ^= 0x80;
      const { records, unreadable } = await replay(write("bad", bytes));
      expect([records.map(gist), unreadable.length]).toEqual([gists, 1]);
    }
  });

  test("db3: the rows under a damaged inner page are found without it", async () => {
    const many = textMessages(300);
    const bytes = db3Bytes(many, { pageSize: 1024 });
    // The third page is the root of `messages`; this is its count of cells.
    bytes.writeUInt16BE(1, 2048 + 3);
    const { records, unreadable } = await replay(scratchFiles().write("bad", bytes));
    expect(records.map(gist)).toEqual(many.map(gist));
    expect(unreadable).toEqual([expect.stringContaining("the page at offset 2048")]);
  });

  test("db3: deleted messages stay deleted, and are no fault", async () => {
    const database = new Database(db3Bytes(textMessages(9000), { pageSize: 512 }));
    database.exec("DELETE FROM messages WHERE id % 7 = 0 OR id BETWEEN 1000 AND 5000 OR id > 8000");
    const kept = database.prepare("SELECT id FROM messages ORDER BY id").pluck().all();
    const { records, unreadable } = await replay(scratchFiles().write("run", database.serialize()));
    database.close();
    expect([records.map(({ serial }) => serial), unreadable]).toEqual([kept, []]);
  });

  test("a damaged summary costs no message", async () => {
    const bytes = await layouts.lz4(messages);
    bytes[bytes.length - 200] ^= 1;
    const { records, unreadable } = await replay(scratchFiles().write("bad", bytes));
    expect(records.map(gist)).toEqual(gists);
    expect(unreadable).toEqual([expect.stringMatching(/the summary.*checksum is wrong/)]);
  });

  test("a hole of zeros costs the chunks that it touches", async () => {
    const [bytes, contents] = [await layouts["no summary"](messages), await chunkContents()];
    const chunks = mcapChunks(bytes);
    bytes.fill(0, chunks[2].offset - 20, chunks[3].end - 20);
    const { records, unreadable } = await replay(scratchFiles().write("bad", bytes));
    expect(records.map(gist)).toEqual(contents.toSpliced(2, 2).flat());
    expect(unreadable).toEqual([
      expect.stringContaining(`at offset ${chunks[2].offset} are damaged`),
    ]);
  });

  test("faults are listed up to a limit", async () => {
    const bytes = await mcapBytes(textMessages(150), { chunkSize: 1 });
    for (const { end } of mcapChunks(bytes)) bytes[end - 1] ^= 1;
    const { unreadable } = await replay(scratchFiles().write("bad", bytes));
    expect([unreadable.length, unreadable.at(-1)]).toEqual([
      101,
      expect.stringContaining("more than 100 parts"),
    ]);
  });
});

describe("what cannot become a Record is told, and the rest is read", () => {
  const around = (message) => [
    textMessage("/a", 1, "before"),
    message,
    textMessage("/a", 3, "after"),
  ];
  async function expectLeftOut(bytes, cause) {
    const { records, unreadable } = await replay(scratchFiles().write("run", bytes));
    expect(records.map(({ time }) => time)).toEqual([1n, 3n]);
    expect(unreadable[0]).toMatch(cause);
    expect(unreadable[0]).toMatch(/offset \d+/);
  }

  test("a message on an unknown channel", async () => {
    const bytes = await layouts.unchunked(around(textMessage("/a", 2, "x")));
    bytes.writeUInt16LE(77, mcapRecords(bytes).filter(({ opcode }) => opcode === 5)[1].offset + 9);
    bytes.writeUInt32LE(0, mcapRecords(bytes).find(({ opcode }) => opcode === 15).offset + 9);
    await expectLeftOut(
      bytes,
      /1 message is left out: on channel 77, which the file does not define/,
    );
  });

  test.each(["plain", "no summary", "unchunked"])("%s: a time past 2262", async (layout) => {
    await expectLeftOut(
      await layouts[layout](around(textMessage("/a", 2n ** 63n, "x"))),
      /past the year 2262/,
    );
  });

  test("a topic that is too long", async () => {
    await expectLeftOut(
      await layouts.plain(around(textMessage("/".repeat(2000), 2, "x"))),
      /at most 1024 characters/,
    );
  });

  test.each(["zstd", "unchunked", "db3"])("%s: a message past the size limit", async (layout) => {
    const list = around({ topic: "/a", time: 2n, payload: Buffer.alloc(RECORD_BYTES_MAX + 1) });
    await expectLeftOut(
      await (layout === "db3" ? db3Bytes : layouts[layout])(list),
      /larger than the limit of 64 MiB/,
    );
  });

  test.each([
    ["states a terabyte", 2n ** 40n, "zstd", /larger than the limit of 256 MiB/],
    ["holds more than it states", 100n, "zstd", /does not decompress/],
    ["holds less than it states", 20_000_000n, "zstd", /not the size that it states/],
    ["has an unknown compression", 100n, "bz2", /its compression, "bz2", is not zstd or lz4/],
  ])("a chunk that %s", async (_, size, compression, cause) => {
    let index = 0;
    const compressChunk = (data) =>
      index++ === 1
        ? { compression, compressedData: zstd.compress(Buffer.alloc(10_000_000)) }
        : { compression: "", compressedData: data };
    const bytes = await mcapBytes(around(textMessage("/a", 2, "x")), {
      chunkSize: 1,
      summary: false,
      compressChunk,
    });
    bytes.writeBigUInt64LE(size, mcapChunks(bytes)[1].offset + 25);
    await expectLeftOut(bytes, cause);
  });
});
