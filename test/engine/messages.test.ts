import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { BadRecordError, ConfigError, createEngine, readRecording } from "../../src/index.js";
import { cli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { textMessage, textMessages, writeMcap } from "../support/recordings.js";

const pathOf = (relative) => fileURLToPath(new URL(`../../${relative}`, import.meta.url));
const recordingOf = (messages, options) => writeMcap(join(scratch(), "a.mcap"), messages, options);

describe("types", () => {
  test("the library's types are what the command prints", async () => {
    const { stdout } = await cli(["types"]);
    await expect(stdout).toMatchFileSnapshot(pathOf("src/record/messages.ts"));
  });

  test("a folder's types compile, and a faulty one costs only itself", async () => {
    const dir = scratch();
    mkdirSync(join(dir, "new/msg"), { recursive: true });
    const own = "std_msgs/Header header\nuint64[2] ids\nuint8[] raw\nNone[] class\nint8 LIMIT=3";
    for (const [name, text] of Object.entries({ Own: own, None: "", Bad: "lost/Type x" })) {
      writeFileSync(join(dir, `new/msg/${name}.msg`), text);
    }
    const { code, stdout, stderr } = await cli(["types", "--msg-dir", dir]);
    expect([code, stderr]).toEqual([3, expect.stringContaining("new/msg/Bad is left out")]);
    const use = `const header = { stamp: { sec: 1, nanosec: 2 }, frame_id: "" };
      const own: Messages["new/msg/Own"] = { header, ids: [1n], raw: new Uint8Array(), class: [{}] };
      // @ts-expect-error
      own.ids = [1];`;
    writeFileSync(join(dir, "own.ts"), stdout + use);
    const tsc = spawnSync(pathOf("node_modules/.bin/tsc"), ["--noEmit", "--strict", "own.ts"], {
      cwd: dir,
      encoding: "utf8",
    });
    expect(tsc).toMatchObject({ stdout: "", status: 0 });
    expect(await cli(["types", "lost/msg/Type"])).toMatchObject({ code: 2, stdout: "" });
  });
});

describe("readRecording", () => {
  const drain = async (messages, into = []) => {
    for await (const message of messages) into.push({ ...message });
    return into;
  };

  test("gives the chosen messages in order, decoded", async () => {
    const path = await recordingOf(textMessages(6, { topics: ["/a", "/b"] }));
    expect(await drain(readRecording(path, { topics: ["/b"], start: 1020n }))).toMatchObject([
      { topic: "/b", time: 1030n, type: "std_msgs/msg/String", data: { data: "message 3" } },
      { time: 1050n, data: { data: "message 5" } },
    ]);
    await expect(drain(readRecording(path, { topics: ["/c"] }))).rejects.toThrow("/c");
    await expect(drain(readRecording(`${path}.none`))).rejects.toThrow(ConfigError);
    await expect(drain(readRecording(path, { signal: AbortSignal.abort() }))).rejects.toThrow(
      /abort/,
    );
  });

  test("throws a file's damage after its intact messages, or hands it over", async () => {
    const path = await recordingOf(textMessages(200), { chunkSize: 500 });
    truncateSync(path, readFileSync(path).length >> 1);
    const [read, faults] = [[], []];
    await expect(drain(readRecording(path), read)).rejects.toThrow("cut short");
    expect(read.length).toBeGreaterThan(20);
    const again = await drain(readRecording(path, { onUnreadable: (fault) => faults.push(fault) }));
    expect([again.length, faults.length]).toEqual([read.length, 1]);
  });

  test("a message that cannot be decoded throws only when its data is read", async () => {
    const path = await recordingOf([{ ...textMessage("/a", 1, "x"), type: "lost/msg/Type" }]);
    const { value } = await readRecording(path).next();
    expect(() => value.data).toThrow(BadRecordError);
    expect(() => value.dataJson()).toThrow(/lost\/msg\/Type/);
  });
});

test("records() warns of a topic that no Source has and nothing emits", async () => {
  const paths = [await recordingOf(textMessages(2, { topics: ["/odom"] }))];
  const warnings = [];
  const ignore = () => {};
  const logger = {
    debug: ignore,
    info: ignore,
    error: ignore,
    child: () => logger,
    warn: (_, text) => warnings.push(text),
  };
  const sources = [{ id: "bag", kind: "mcap", config: { paths } }];
  const engine = await createEngine({ shipper: { data_dir: scratch() }, sources }, { logger });
  for (const topic of ["/odom", "/odon", "/own", "/**", "/camera/**"])
    engine.records(topic).subscribe();
  await engine.start();
  await engine.emit("/own", 1);
  await engine.stop();
  expect(warnings.filter((text) => text.startsWith("records()"))).toEqual([
    expect.stringMatching(/no Source supplies "\/odon".*did you mean "\/odom"/),
    expect.stringContaining('"/camera/**"'),
  ]);
});
