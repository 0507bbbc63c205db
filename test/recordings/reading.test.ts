import { copyFileSync, mkdirSync, readdirSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { codecFor } from "../../src/formats/payload.js";
import { InputFile } from "../../src/formats/recordings/input-file.js";
import { mergeRecordings } from "../../src/formats/recordings/merge.js";
import { openRecordings, playRecordings } from "../../src/formats/recordings/play.js";
import { mcapConfig } from "../../src/plugins/sources/mcap/source.js";
import { attributesOf } from "../../src/record/record.js";
import { schemaId } from "../../src/record/schema-id.js";
import {
  mcapBytes,
  recordDb3,
  textMessage,
  textMessages,
  writeDb3,
  writeMcap,
} from "../support/recordings.js";
import {
  byTime,
  gist,
  idOf,
  layouts,
  openSource,
  replay,
  scratchFiles,
  shuffledMessages,
} from "./support.js";

describe("formats", () => {
  test.each(Object.keys(layouts))(
    "%s: messages come in order of time, ties as written",
    async (name) => {
      const { write } = scratchFiles();
      await fc.assert(
        fc.asyncProperty(shuffledMessages, async (messages) => {
          const { records, unreadable } = await replay(write("run", await layouts[name](messages)));
          expect(records.map(gist)).toEqual(byTime(messages).map(gist));
          expect(unreadable).toEqual([]);
        }),
        { numRuns: 15 },
      );
    },
  );

  test("a db3 message that runs over many pages is whole, at every page size", async () => {
    const { dir } = scratchFiles();
    for (const pageSize of [512, 4096, 65536]) {
      const sizes = Array.from({ length: 40 }, (_, index) => pageSize - 70 + index);
      const messages = [...sizes, 2 * pageSize - 60, 300_000].map((size, index) =>
        textMessage("/a", index, "abcdefg".repeat(size).slice(0, size)),
      );
      const path = writeDb3(join(dir, `${pageSize}.db3`), messages, { pageSize });
      expect((await replay(path)).records.map(gist)).toEqual(messages.map(gist));
    }
  });

  test("a bag in WAL mode is read with its committed journal, and nothing is left beside it", async () => {
    const [live, copy] = [scratchFiles().dir, scratchFiles().dir];
    const messages = textMessages(900);
    const { database, add } = recordDb3(join(live, "run.db3"), { wal: true });
    add(messages.slice(0, 300));
    database.pragma("wal_checkpoint(RESTART)");
    add(messages.slice(300, 600));
    add(messages.slice(600));
    for (const name of ["run.db3", "run.db3-wal"]) copyFileSync(join(live, name), join(copy, name));
    const walBytes = 32 + (24 + 4096) * database.pragma("wal_checkpoint(PASSIVE)")[0].log;
    database.close();

    const killed = await replay(copy);
    expect(killed.records.map(gist)).toEqual(messages.map(gist));
    expect(readdirSync(copy)).toEqual(["run.db3", "run.db3-wal"]);
    truncateSync(join(copy, "run.db3-wal"), walBytes - 100);
    const torn = await replay(copy);
    expect(torn.records.map(gist)).toEqual(messages.slice(0, 600).map(gist));
    expect(idOf(torn.records[0])).not.toBe(idOf(killed.records[0]));
    expect((await replay(live)).records).toHaveLength(900);
    expect(readdirSync(live)).toEqual(["run.db3"]);
  });
});

describe("merging", () => {
  test("files merge by time, and ties keep the order of the paths, however little memory there is", async () => {
    const { write } = scratchFiles();
    const file = fc.tuple(fc.constantFrom(...Object.keys(layouts)), shuffledMessages);
    await fc.assert(
      fc.asyncProperty(
        fc.array(file, { maxLength: 4 }),
        fc.nat(8000),
        async (files, heldBytesMax) => {
          const lists = files.map(([, messages], index) => [
            ...messages,
            textMessage("/own", 7, `${index}`),
          ]);
          const paths = [];
          for (const [index, [layout]] of files.entries()) {
            paths.push(write(`${index}`, await layouts[layout](lists[index])));
          }
          const merged = [];
          const onFault = (_, fault) => expect.fail(fault);
          const steps = mergeRecordings((await openRecordings(paths)).files, {
            heldBytesMax,
            onFault,
          });
          for await (const { messages } of steps) merged.push(...messages.map(gist));
          expect(merged).toEqual(byTime(lists.flat()).map(gist));
        },
      ),
      { numRuns: 30 },
    );
  });

  test("the files of a split recording are open one at a time, and share their schema", async () => {
    const { dir } = scratchFiles();
    for (let index = 0; index < 30; index++) {
      await writeMcap(
        join(dir, `run_${index}.mcap`),
        textMessages(5, { start: BigInt(index * 100) }),
      );
    }
    const open = new Set();
    let openMax = 0;
    const { read, close } = InputFile.prototype;
    vi.spyOn(InputFile.prototype, "read").mockImplementation(function (...range) {
      openMax = Math.max(openMax, open.add(this).size);
      return read.apply(this, range);
    });
    vi.spyOn(InputFile.prototype, "close").mockImplementation(function () {
      open.delete(this);
      return close.call(this);
    });
    const { records, announced, shares } = await replay(dir).finally(() => vi.restoreAllMocks());
    expect([records.length, announced.length, openMax, open.size]).toEqual([150, 1, 1, 0]);
    expect(new Set(records.map(({ channel }) => channel.schema)).size).toBe(1);
    expect(shares).toEqual(shares.toSorted((left, right) => left - right));
    expect([shares[0] < 0.1, shares.at(-1)]).toEqual([true, 1]);
  });

  test("a rare topic's Records do not keep their chunks in memory", async () => {
    const messages = [textMessage("/big", 1, "x".repeat(200_000)), textMessage("/rare", 2, "y")];
    const path = scratchFiles().write("run.mcap", await mcapBytes(messages));
    const { records } = await replay({ paths: [path], topics: ["/rare"] });
    expect(records.map(({ payload }) => payload.buffer.byteLength)).toEqual([10]);
  });

  test("nor do the early messages of chunks that all overlap", async () => {
    const messages = Array.from({ length: 50 }, (_, index) => [
      textMessage("/latched", 0, "y"),
      textMessage("/big", 10 + index, "x".repeat(100_000)),
    ]).flat();
    const path = scratchFiles().write("run.mcap", await mcapBytes(messages, { chunkSize: 1000 }));
    const { records } = await replay(path);
    const buffers = new Set(records.slice(0, 49).map(({ payload }) => payload.buffer));
    expect([...buffers].reduce((sum, { byteLength }) => sum + byteLength, 0)).toBeLessThan(1e6);
  });

  test("a batch stays under the byte budget and at 2000 Records", async () => {
    const path = scratchFiles().write("run.mcap", await mcapBytes(textMessages(4500)));
    expect((await replay(path)).batches.map(({ records }) => records.length)).toEqual([
      2000, 2000, 500,
    ]);
    const { batches, records } = await replay(path, { batchBytes: 1000 });
    const sizes = batches.map((batch) => Buffer.concat(batch.records.map((r) => r.payload)).length);
    expect([Math.max(...sizes) <= 1000, records.length]).toEqual([true, 4500]);
  });
});

describe("selection", () => {
  const topics = ["/imu", "/imu/raw", "/imu/a/b", "/imu2", "scan"];

  test.each([
    [["/imu"], ["/imu"]],
    [["/imu/"], ["/imu/raw", "/imu/a/b"]],
    [
      ["/imu*", "/imu"],
      ["/imu", "/imu2"],
    ],
    [["/scan"], ["/scan"]],
    [
      ["imu2", "scan"],
      ["/imu2", "/scan"],
    ],
  ])("topics %j select %j", async (selected, expected) => {
    const path = scratchFiles().write("run.mcap", await mcapBytes(textMessages(5, { topics })));
    const { records, announced, warnings } = await replay({ paths: [path], topics: selected });
    expect(records.map(({ channel }) => channel.topic)).toEqual(expected);
    expect(announced.map(({ topic }) => topic)).toEqual(expected);
    expect(warnings).toEqual([]);
  });

  test("a topic that no recording has is warned about, with the nearest", async () => {
    const path = scratchFiles().write("run.mcap", await mcapBytes(textMessages(5, { topics })));
    const { warnings } = await replay({ paths: [path], topics: ["/imu", "/scna"] });
    expect(warnings).toEqual(['no recording has the topic /scna; did you mean "/scan"?']);
  });

  test.each(Object.keys(layouts))(
    "%s: both ends are inclusive, and ids do not depend on them",
    async (name) => {
      const messages = textMessages(200, { topics: ["/a", "/b"] });
      const path = scratchFiles().write("run", await layouts[name](messages));
      const all = await replay(path);
      const some = await replay({ paths: [path], topics: ["/a"], start: 2000, end: "2500" });
      const wanted = all.records.filter(
        ({ channel, time }) => channel.topic === "/a" && time >= 2000n && time <= 2500n,
      );
      expect(some.records).toHaveLength(26);
      expect(some.records.map(idOf)).toEqual(wanted.map(idOf));
    },
  );

  test.each([
    ["2023-11-14T22:13:20.123456789Z", 1700000000123456789n],
    ["2023-11-14 23:13:20.5+01:00", 1700000000500000000n],
    ["2023-11-14t22:13:20z", 1700000000000000000n],
    ["1700000000123456789", 1700000000123456789n],
    [1700000000123456789n, 1700000000123456789n],
    [47, 47n],
  ])("the time %s is exact", (start, expected) => {
    expect(mcapConfig.parse({ paths: ["a"], start }).start).toBe(expected);
  });

  test.each([
    [{ start: "2023-11-14T22:13:20" }, "with its zone"],
    [{ start: "2023-02-30T00:00:00Z" }, "is not a time"],
    [{ start: "2023-13-01T00:00:00Z" }, "is not a time"],
    [{ start: 1700000000.5 }, "whole nanoseconds"],
    [{ start: 1.7e18 }, "lost its last digits"],
    [{ end: "9223372036854775808" }, "past the year 2262"],
    [{ start: 2, end: 1 }, "end is before start"],
    [{ pace: 0 }, "is not a pace"],
    [{ pace: "fast" }, "is not a pace"],
    [{ topics: [] }, "at least one topic"],
  ])("%o is refused", (config, cause) => {
    expect(mcapConfig.safeParse({ paths: ["a"], ...config }).error.issues[0].message).toContain(
      cause,
    );
  });
});

describe("Records", () => {
  test("carry the recording's attributes", async () => {
    const message = { ...textMessage("chatter", 20, "hi"), sequence: 7, publishTime: 15n };
    const path = scratchFiles().write(
      "run.mcap",
      await mcapBytes([message], { startChannelId: 3 }),
    );
    const [record] = (await replay({ paths: [path], decode: "ros2" })).records;
    expect(attributesOf(record)).toEqual({
      topic: "/chatter",
      "mcap.topic": "chatter",
      "mcap.channel_id": "3",
      "mcap.message_encoding": "cdr",
      "mcap.schema_name": "std_msgs/msg/String",
      "mcap.schema_encoding": "ros2msg",
      "mcap.schema_hash": schemaId(record.channel.schema),
      "mcap.sequence": "7",
      "mcap.log_time": "20",
      "mcap.publish_time": "15",
    });
  });

  test.each(["mcap", "db3"])(
    "%s: a definition is the file's, else from msg_dirs, else bundled",
    async (format) => {
      const { dir } = scratchFiles();
      for (const type of ["acme/msg/Own", "acme/msg/Local", "std_msgs/msg/Int8"]) {
        mkdirSync(join(dir, type, ".."), { recursive: true });
        writeFileSync(join(dir, `${type}.msg`), "uint8 from_dir");
      }
      const payload = Buffer.from([0, 1, 0, 0, 5]);
      const messages = [
        { type: "acme/msg/Own", definition: "uint8 from_bag" },
        { type: "acme/msg/Local" },
        { type: "std_msgs/msg/Int8" },
        { type: "std_msgs/msg/UInt8" },
        { type: "acme/msg/Unknown" },
      ].map((kind, index) => ({ ...kind, topic: `/t${index}`, time: BigInt(index), payload }));
      const path = join(dir, `run.${format}`);
      await (format === "db3"
        ? writeDb3(path, messages, { definitions: true })
        : writeMcap(path, messages));
      const { records, warnings } = await replay({ paths: [path], msg_dirs: [dir] });
      expect(records.slice(0, 4).map(({ channel }) => codecFor(channel).decode(payload))).toEqual([
        { from_bag: 5 },
        { from_dir: 5 },
        { from_dir: 5 },
        { data: 5 },
      ]);
      expect(records[4].channel.schema).toMatchObject({ name: "acme/msg/Unknown", text: null });
      expect(warnings).toEqual([
        expect.stringMatching(/^\/t4 cannot be decoded: .*msg_dirs/),
        expect.stringContaining("the definitions of acme are missing"),
      ]);
    },
  );
});

describe("pace", () => {
  const messages = [0, 0, 1, 3].map((seconds) => textMessage("/a", seconds * 1e9, "x"));

  /** Time passes only in waits. */
  function virtualClock() {
    let nowMs = 500;
    return {
      monotonicMs: () => nowMs,
      setTimeout: (wake, delayMs) =>
        setImmediate(() => {
          nowMs += delayMs;
          wake();
        }),
      clearTimeout: clearImmediate,
    };
  }

  test.each([
    ["realtime", [500, 500, 1500, 3500]],
    [2, [500, 500, 1000, 2000]],
    ["max", [500, 500, 500, 500]],
  ])("at %s no Record waits in a batch", async (pace, expected) => {
    const clock = virtualClock();
    const path = scratchFiles().write("run.mcap", await mcapBytes(messages, { chunkSize: 100 }));
    const arrivals = [];
    for await (const { records } of openSource({ paths: [path], pace }, { clock }).source.read(
      new AbortController().signal,
    )) {
      arrivals.push(...records.map(() => clock.monotonicMs()));
    }
    expect(arrivals).toEqual(expected);
  });

  test("stopping ends a wait, and the next run starts with the message waited for", async () => {
    const path = scratchFiles().write("run.mcap", await mcapBytes(messages));
    const stop = new AbortController();
    const clock = { ...virtualClock(), setTimeout: () => setImmediate(() => stop.abort()) };
    const { source, positions } = openSource({ paths: [path], pace: 1 }, { clock });
    for await (const batch of source.read(stop.signal)) Object.assign(positions, batch.positions);
    expect((await replay(path, { positions })).records.map(gist)).toEqual(
      messages.slice(2).map(gist),
    );
  });

  test("playRecordings keeps the timing without an engine, and can play again", async () => {
    const clock = virtualClock();
    const recordings = await openRecordings([
      scratchFiles().write("run.mcap", await mcapBytes(messages)),
    ]);
    const arrivals = [];
    for (const pace of [1, 2]) {
      for await (const due of playRecordings(recordings, {
        pace,
        clock,
        onUnreadable: expect.fail,
      })) {
        arrivals.push(`${due.length} at ${clock.monotonicMs()}`);
      }
    }
    expect(arrivals).toEqual([
      "2 at 500",
      "1 at 1500",
      "1 at 3500",
      "2 at 3500",
      "1 at 4000",
      "1 at 5000",
    ]);
  });
});
