import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import zstd from "@foxglove/wasm-zstd";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { OptionError } from "../../src/support/errors.js";
import { db3Bytes, mcapBytes, textMessage, textMessages } from "../support/recordings.js";
import { bagBytes, ros1Text } from "../support/ros1-bag.js";
import { gist, openSource, replay, scratchFiles } from "./support.js";

const metadata = (names, more = "") =>
  `\uFEFFrosbag2_bagfile_information:\r\n  version: 5\r\n  relative_file_paths: [${names}]\r\n${more}`;

async function refusal(paths) {
  const error = await replay({ paths }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(OptionError);
  expect(error.path).toEqual(["paths", paths.length - 1]);
  expect(error.message).toContain(paths.at(-1));
  return error.message;
}

describe("folders", () => {
  test("split files with equal times keep their order, listed or not", async () => {
    const { dir, write } = scratchFiles();
    const messages = Array.from({ length: 12 }, (_, index) => textMessage("/a", 5, `${index}`));
    for (const [index, message] of messages.entries())
      write(`run_${index}.db3`, db3Bytes([message]));
    write("metadata.yaml", metadata(["run/run_0.db3", "run/run_1.db3"]));
    const { records, unreadable, warnings } = await replay(dir);
    expect(records.map(gist)).toEqual(messages.map(gist));
    expect([...unreadable, ...warnings]).toEqual([]);
  });

  test("a missing or blank file of a bag is told, and the others are read", async () => {
    const { dir, write } = scratchFiles();
    write("run_0.mcap", await mcapBytes(textMessages(3)));
    write("run_2.mcap", "");
    write("run_3.mcap", Buffer.alloc(4096));
    write("metadata.yaml", metadata(["run_0.mcap", "run_1.mcap"]));
    const { records, unreadable } = await replay(dir);
    expect(records).toHaveLength(3);
    expect(unreadable).toEqual([
      expect.stringContaining("run_1.mcap: the file is missing"),
      expect.stringMatching(/run_2.mcap: .*is empty/),
      expect.stringMatching(/run_3.mcap: .*bytes 00000000/),
    ]);
  });

  test("a folder of bags is searched to any depth, past links that loop and other files", async () => {
    const { dir, write } = scratchFiles();
    mkdirSync(join(dir, "day/robot"), { recursive: true });
    symlinkSync(dir, join(dir, "day/up"));
    write("day/robot/RUN.MCAP", await mcapBytes(textMessages(3)));
    write("day/robot/._RUN.MCAP", "a resource fork");
    write("day/robot/metadata.yaml", "rosbag2_bagfile_information: [");
    write("other.db3", db3Bytes(textMessages(2)));
    write("old.bag", bagBytes([ros1Text("/a", 1, "old")]));
    write("notes.txt", "");
    const { records, unreadable, warnings } = await replay(dir);
    expect([records.length, unreadable]).toEqual([6, []]);
    expect(warnings).toEqual([expect.stringContaining("metadata.yaml is ignored")]);
  });

  test("a bag compressed by file is read once, also beside its unpacked copy", async () => {
    const { dir, write } = scratchFiles();
    const bytes = await mcapBytes(textMessages(3));
    const packed = write("run_0.mcap.zstd", zstd.compress(bytes));
    write("metadata.yaml", metadata(["run_0.mcap.zstd"], "  compression_mode: FILE"));
    expect((await replay(packed)).records).toHaveLength(3);
    write("run_0.mcap", bytes);
    const { records, unreadable } = await replay(dir);
    expect([records.length, unreadable]).toEqual([3, []]);
  });

  test("a folder without recordings is refused", async () => {
    const { dir, write } = scratchFiles();
    expect(await refusal([dir])).toContain("holds no .mcap, .db3 or .bag file");
    write("old.bag", "#ROSBAG V1.2\n");
    expect(await refusal([dir])).toContain("rosbag fix");
  });
});

describe("files", () => {
  test.each([
    ["#ROSBAG V1.2\n", /is a ROS 1 bag older than format 2.0; rewrite it with `rosbag fix`/],
    [gzipSync("x"), /is a gzip archive; unpack it/],
    ["version https://git-lfs.github.com/spec/v1\n", /git lfs pull/],
    ["rosbag2_bagfile_information:\n", /give its folder/],
    ["time,x\r\n1,2\r\n", /is a text file, not a recording; give an MCAP file/],
    [Buffer.from("89504e470d0a1a0a", "hex"), /starts with the bytes 89504e470d0a1a0a/],
    ["", /is empty/],
    [new Database().exec("CREATE TABLE t(x)").serialize(), /SQLite database without the tables/],
  ])(
    "another kind of file is refused with what it is and what to do (%#)",
    async (bytes, cause) => {
      const { write } = scratchFiles();
      const good = write("good.mcap", await mcapBytes([]));
      expect(await refusal([good, write("run.mcap", bytes)])).toMatch(cause);
    },
  );

  test("a missing file is refused with the nearest name", async () => {
    const { dir, write } = scratchFiles();
    write("run.mcap", "");
    expect(await refusal([join(dir, "rnu.mcap")])).toMatch(
      /does not exist; did you mean "run.mcap"/,
    );
  });

  test("a file that vanishes fails the read, and does not count as read", async () => {
    const path = scratchFiles().write("run.mcap", await mcapBytes(textMessages(3)));
    const { source } = openSource({ paths: [path] });
    await source.configure();
    rmSync(path);
    await expect(source.read(new AbortController().signal).next()).rejects.toThrow(path);
  });
});
