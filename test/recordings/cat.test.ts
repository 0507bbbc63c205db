import { once } from "node:events";
import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { db3Bytes, mcapBytes, textMessage, textMessages } from "../support/recordings.js";
import { layouts, mcapChunks, scratchFiles } from "./support.js";

test("prints several recordings in order of time, with every digit, and writes no file", async () => {
  const { dir, write } = scratchFiles();
  write("a.mcap", await mcapBytes([textMessage("/a", 1700000000123456789n, "späť")]));
  write("b.db3", db3Bytes([textMessage("b", 5, "first")]));
  const result = await cli(["cat", "a.mcap", "b.db3", "--json", "--data-dir", "data"], {
    cwd: dir,
  });
  expect(result).toMatchObject({ code: 0, stderr: "" });
  expect(result.stdout).toBe(
    '{"topic":"/b","time":5,"data":{"data":"first"}}\n' +
      '{"topic":"/a","time":1700000000123456789,"data":{"data":"späť"}}\n',
  );
  expect(readdirSync(dir)).toEqual(["a.mcap", "b.db3"]);
});

test("selects by topic and time, and warns of a topic that is not there", async () => {
  const messages = textMessages(12, { topics: ["/a", "/b", "/odom"] });
  const path = scratchFiles().write("run.mcap", await mcapBytes(messages));
  const topics = ["/a", "b", "/odon"].flatMap((topic) => ["--topic", topic]);
  const range = ["--start", "1010", "--end", "1970-01-01T00:00:00.00000104Z"];
  const { code, stdout, stderr } = await cli(["cat", path, ...topics, ...range]);
  expect([code, jsonLines(stdout).map(({ time }) => time)]).toEqual([0, [1010, 1030, 1040]]);
  expect(stderr).toContain('/odon; did you mean "/odom"?');
});

test("sums up undecodable messages by topic and exits 3, until --msg-dir has the type", async () => {
  const { dir, write } = scratchFiles();
  const custom = textMessages(3, { topics: ["/own"] }).map((m) => ({ ...m, type: "acme/msg/Own" }));
  const path = write("run.db3", db3Bytes([...custom, ...textMessages(2)]));
  const without = await cli(["cat", path]);
  expect([without.code, jsonLines(without.stdout).length]).toEqual([3, 2]);
  expect(without.stderr).toMatch(
    /^dc-engine: \/own: 3 messages could not be decoded.*--msg-dir\n.*definitions of acme are missing.*\n$/,
  );
  mkdirSync(join(dir, "acme/msg"), { recursive: true });
  write("acme/msg/Own.msg", "string text");
  const { code, stdout } = await cli(["cat", path, "--msg-dir", dir]);
  expect([code, jsonLines(stdout)[0].data]).toEqual([0, { text: "message 0" }]);
});

test("a damaged chunk is named on standard error only, and exits 3", async () => {
  const bytes = await layouts.lz4(textMessages(50));
  const { offset } = mcapChunks(bytes)[1];
  bytes[offset + 52] ^= 1;
  const path = scratchFiles().write("run.mcap", bytes);
  const { code, stdout, stderr } = await cli(["cat", path]);
  expect([code, jsonLines(stdout).at(-1).data.data]).toEqual([3, "message 49"]);
  expect(stderr).toBe(
    `dc-engine: ${path}: the chunk at offset ${offset} cannot be read: its lz4 data does not decompress\n`,
  );
});

test("a bag of a format before 2.0 or a bad time exits 2", async () => {
  const path = scratchFiles().write("old.bag", "#ROSBAG V1.2\n");
  expect(await cli(["cat", path])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("ROS 1 bag"),
  });
  expect(await cli(["cat", path, "--start", "noon"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--start: "noon" is not a time'),
  });
});

test("is quiet when the pipe closes", async () => {
  const path = scratchFiles().write("run.mcap", await mcapBytes(textMessages(30_000)));
  const { child, ended } = startCli(["cat", path]);
  await once(child.stdout, "data");
  child.stdout.destroy();
  expect(await ended).toMatchObject({ code: 0, stderr: "" });
});
