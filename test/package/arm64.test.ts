/** The arm64 .deb under qemu, with Debian's arm64 C library. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "better-sqlite3";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { commandOf } from "../../scripts/package/tools.js";
import { NODE } from "../../scripts/package/tree.js";
import { readMcap } from "../blackbox/support.js";
import { topicsIn } from "../history/support.js";
import { cliIn, newHost, startIn, startNode } from "../servers/dds-rig.js";
import { range } from "../support/basics.js";
import { hasRecordings, scratch } from "../support/files.js";
import { contentsOf, DRIVE_MCAP, recordingPath } from "../support/sample-recordings.js";
import { unpackDeb } from "./packages.js";

const SLOWLY = { timeout: 120_000, interval: 1000 };

const unpacked = mkdtempSync(join(tmpdir(), "dc-arm64-"));
let home;

beforeAll(async () => {
  home = await unpackDeb("arm64", unpacked);
});
afterAll(() => rmSync(unpacked, { recursive: true }));

/** The folder that `nsenter` gives lies outside the host's mounts, so under qemu it has no path. */
function startEmulated(host, args, cwd) {
  const node = commandOf("arm64", join(home, NODE));
  return startIn(host, "env", ["--chdir", cwd, ...node, join(home, "dist/cli/main.js"), ...args]);
}

function rowsIn(dir) {
  const database = new Database(join(dir, "dc-data/dc.sqlite"), { readonly: true });
  try {
    return database
      .prepare("SELECT topic, time, data FROM records ORDER BY 1, 2, 3")
      .safeIntegers()
      .all();
  } finally {
    database.close();
  }
}

test("it replays a recording into the same rows as this computer does", async () => {
  const [host, emulated, native] = [await newHost(), scratch(), scratch()];
  const file = await recordingPath(hasRecordings ? "husky-parking-lot.mcap" : DRIVE_MCAP);
  const records = hasRecordings ? 16_806 : contentsOf(DRIVE_MCAP).message_count;
  const results = await Promise.all([
    startEmulated(host, ["replay", file], emulated).ended,
    cliIn(host, ["replay", file], { cwd: native }),
  ]);
  for (const { code, stderr } of results) expect(code, stderr).toBe(0);
  const [rows, expected] = [rowsIn(emulated), rowsIn(native)];
  expect(rows).toHaveLength(records);
  expect(rows).toEqual(expected);
});

test("it records a ROS 2 node, and recovers its log after a kill", async () => {
  const [host, dir] = [await newHost(), scratch()];
  const node = startNode(host);
  // The topic is latched, so the node has its messages until the slow reader has asked for them.
  await node("advertise", { topic: "/chatter", latched: true, depth: 100 });
  const recordUntil = async (records, signal) => {
    const recorder = startEmulated(host, ["record", "--topic", "/chatter"], dir);
    await node("count", { topics: ["/chatter"], times: 20, hz: 100 });
    const stored = async () => (await topicsIn(join(dir, "dc-data")))["/chatter"].records;
    await vi.waitFor(
      async () => expect(await stored(), recorder.output.stderr).toBe(records),
      SLOWLY,
    );
    recorder.child.kill(signal);
    return recorder.ended;
  };
  await recordUntil(20, "SIGKILL");
  expect(await recordUntil(40, "SIGINT")).toMatchObject({ code: 0 });

  await cliIn(host, ["export", "all.mcap"], { cwd: dir });
  const messages = await readMcap(join(dir, "all.mcap"));
  expect(messages.map(({ payload }) => Number.parseInt(payload.toString("utf8", 8), 10))).toEqual(
    range(40, 1),
  );
});
