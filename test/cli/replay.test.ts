import { copyFileSync, mkdirSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { until } from "../support/basics.js";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { textMessage, textMessages, writeMcap } from "../support/recordings.js";
import { expectBalanced } from "../support/rig.js";
import { contentsOf, RECORDINGS, recordingPath } from "../support/sample-recordings.js";

function rows(dir, sql) {
  const database = new Database(join(dir, "dc.sqlite"), { readonly: true });
  try {
    return database.prepare(sql).safeIntegers().all();
  } finally {
    database.close();
  }
}

const replay = (dir, ...args) => cli(["replay", ...args, "--data-dir", dir]);
const statusOf = async (dir) =>
  JSON.parse((await cli(["status", "--json", "--data-dir", dir])).stdout);

async function recording(messages, options) {
  const path = join(scratch(), "run.mcap");
  await writeMcap(path, messages, options);
  return path;
}

test("replay prints its topics and counts, and a recording replayed twice is stored once", async () => {
  const [dir, path] = [scratch(), await recording(textMessages(5, { topics: ["/a", "/b"] }))];
  expect(await replay(dir, path, "--origin", "r17")).toMatchObject({
    code: 0,
    stderr: "",
    stdout: `topic  type                 stored  parked
/a     std_msgs/msg/String       3       0
/b     std_msgs/msg/String       2       0

5 Records are in ${dir}/dc.sqlite\n`,
  });
  copyFileSync(path, `${path}.copy.mcap`);
  expect(JSON.parse((await replay(dir, `${path}.copy.mcap`, "--json")).stdout)).toMatchObject({
    stored: 5,
    earlier: 5,
  });
  await replay(dir, path, "--again");
  expect(rows(dir, "SELECT origin, count(*) AS n FROM records GROUP BY origin")).toEqual([
    { origin: "r17", n: 5n },
  ]);
  rmSync(join(dir, "dc.sqlite"));
  await replay(dir, path);
  expect(rows(dir, "SELECT id FROM records")).toHaveLength(5);
});

test("once the store is deleted, every recording is read anew, not only the next", async () => {
  const dir = scratch();
  const paths = [await recording(textMessages(2)), await recording(textMessages(3))];
  await replay(dir, ...paths);
  rmSync(join(dir, "dc.sqlite"));
  for (const path of paths) await replay(dir, path);
  expect(rows(dir, "SELECT id FROM records")).toHaveLength(5);
});

test("a replay counts what the store still has, and exits with 3 when some is gone", async () => {
  const [dir, path] = [scratch(), await recording(textMessages(5, { topics: ["/a", "/b"] }))];
  await replay(dir, path, await recording(textMessages(9, { topics: ["/a"] })));
  const database = new Database(join(dir, "dc.sqlite"));
  database.exec("DELETE FROM records WHERE topic = '/b'").close();
  expect(await replay(dir, path)).toMatchObject({
    code: 3,
    stdout: expect.stringContaining("\n3 Records are in"),
    stderr: expect.stringMatching(/no longer has 2 Records .* --again/),
  });
  const { code, stdout } = await replay(dir, path, "--again", "--json");
  expect([code, JSON.parse(stdout)]).toMatchObject([0, { stored: 5, missing: 0 }]);
  expect(rows(dir, "SELECT id FROM records")).toHaveLength(14);
});

test.each(["dc.sqlite", "lock"])("a foreign file in the place of %s is named", async (name) => {
  const dir = scratch();
  writeFileSync(join(dir, name), "no database ".repeat(100));
  const { code, stderr } = await replay(dir, await recording(textMessages(1)));
  expect(code).not.toBe(0);
  expect(stderr).toContain(join(dir, name));
  expect(stderr).not.toContain("destinations[0]");
});

test("a closed standard error changes neither the work nor the exit status", async () => {
  const [dir, path] = [scratch(), await recording(textMessages(5))];
  truncateSync(path, statSync(path).size - 4);
  const { child, ended } = startCli(["replay", path, "--data-dir", dir]);
  child.stderr.destroy();
  expect((await ended).code).toBe(3);
  expect(rows(dir, "SELECT id FROM records")).toHaveLength(5);
});

test("an empty --data-dir is bad usage", async () => {
  const { code, stderr } = await cli(["status", "--data-dir", ""]);
  expect([code, stderr]).toEqual([2, expect.stringContaining("is empty")]);
});

test("a replay that is killed again and again ends with the same rows, none twice", async () => {
  const path = await recording(textMessages(60_000, { topics: ["/a", "/b"] }));
  const [whole, killed] = [scratch(), scratch()];
  await replay(whole, path);
  const written = () => statSync(join(killed, "dc.sqlite-wal"), { throwIfNoEntry: false })?.mtimeMs;
  for (let round = 0; round < 4; round++) {
    const before = written();
    const { child, ended } = startCli(["replay", path, "--data-dir", killed]);
    await until(() => expect(child.exitCode !== null || written() !== before).toBe(true));
    child.kill("SIGKILL");
    await ended;
    expectBalanced(await statusOf(killed));
  }
  expect((await replay(killed, path)).code).toBe(0);
  const digest =
    "SELECT count(*), group_concat(id || time || data) FROM (SELECT * FROM records ORDER BY time)";
  expect(rows(killed, digest)).toEqual(rows(whole, digest));
  expect(await statusOf(killed)).toMatchObject({
    sources: { replay: { received: 60_000 } },
    destinations: { replay: { routed: 60_000, delivered: 60_000 } },
  });
});

test("a recording that is cut short yields what is intact, names the offset, and exits 3", async () => {
  const [dir, path] = [scratch(), await recording(textMessages(2000), { chunkSize: 1000 })];
  truncateSync(path, Math.floor(statSync(path).size / 2));
  const { code, stderr } = await replay(dir, path);
  expect([code, stderr]).toEqual([
    3,
    expect.stringMatching(/dc-engine: .*run\.mcap.*(offset|byte) \d+/),
  ]);
  expect(rows(dir, "SELECT id FROM records").length).toBeGreaterThan(800);
});

test("a type without a definition is parked, and stored by the replay that brings one", async () => {
  const own = { ...textMessage("/own", 5, "hello"), type: "mine/msg/Own" };
  const [dir, msgs, path] = [scratch(), scratch(), await recording([own, ...textMessages(3)])];
  expect(await replay(dir, path)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("/own: 1 parked"),
  });
  mkdirSync(join(msgs, "mine/msg"), { recursive: true });
  writeFileSync(join(msgs, "mine/msg/Own.msg"), "string word\n");
  expect((await replay(dir, path, "--msg-dir", msgs)).code).toBe(0);
  expect(rows(dir, "SELECT data FROM records WHERE topic = '/own'")).toEqual([
    { data: '{"word":"hello"}' },
  ]);
});

test("a file that is no recording is refused with what it is", async () => {
  const [dir, path] = [scratch(), join(scratch(), "old.bag")];
  writeFileSync(path, "#ROSBAG V1.2\n");
  const { code, stderr } = await replay(dir, path);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/^dc-engine: \S*old\.bag.* ROS 1 /)]);
});

describe("a robot's recordings", () => {
  test.each(RECORDINGS)(
    "stored plus parked Records of %s have its counts and times",
    async (name) => {
      const [dir, expected] = [scratch(), contentsOf(name)];
      const { code } = await replay(dir, await recordingPath(name));
      const letters = (await cli(["dead-letters", "list", "--json", "--data-dir", dir])).stdout;
      const parked = jsonLines(letters.replace(/"time":(\d+)/g, '"time":"$1"'));
      const all = [...rows(dir, "SELECT topic, time FROM records"), ...parked];
      expect(all).toHaveLength(expected.message_count);
      for (const [topic, { count, first_log_time, last_log_time }] of Object.entries(
        expected.topics,
      )) {
        const times = all.filter((row) => row.topic === topic).map(({ time }) => BigInt(time));
        times.sort((left, right) => (left < right ? -1 : 1));
        if (count > 0)
          expect([times.length, ...[times[0], times.at(-1)].map(String)]).toEqual([
            count,
            first_log_time,
            last_log_time,
          ]);
      }
      expect(code).toBe(parked.length > 0 ? 3 : 0);
    },
  );
});
