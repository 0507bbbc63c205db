import { execFileSync } from "node:child_process";
import {
  appendFileSync,
  closeSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { directoryConfig } from "../../src/plugins/sources/directory/config.js";
import { selectionOf } from "../../src/plugins/sources/directory/selection.js";
import { directorySource } from "../../src/plugins/sources/directory/source.js";
import { Tree } from "../../src/plugins/sources/directory/tree.js";
import { collecting, manualClock, running } from "../collection/support.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { mcapBytes, textMessages } from "../support/recordings.js";
import { ledger } from "../support/rig.js";

const WHOLE = await mcapBytes(textMessages(5));
const CUT = WHOLE.subarray(0, -50);

function put(dir, path, content = "x") {
  mkdirSync(dirname(join(dir, path)), { recursive: true });
  writeFileSync(join(dir, path), content);
}

/** `after(ms)` lets that time pass and the Source look once, and gives what it shipped. */
function watching(dir, keys = {}, positions = {}) {
  const [clock, stop, warnings] = [manualClock(), new AbortController(), []];
  const log = { warn: (_, message) => warnings.push(message) };
  const context = { clock, log, resolvePath: (path) => path, positions: () => ({ ...positions }) };
  const source = directorySource.create(directoryConfig.parse({ path: dir, ...keys }), context);
  const shipped = [];
  const read = async () => {
    for await (const batch of source.read(stop.signal)) {
      shipped.push(...batch.records.map(({ data }) => `${data.path} ${data.finished}`));
      for (const [key, value] of Object.entries(batch.positions ?? {})) {
        if (value === null) delete positions[key];
        else positions[key] = value;
      }
    }
  };
  let reading;
  onTestFinished(() => {
    stop.abort();
    return reading;
  });
  const after = async (ms) => {
    clock.advance(ms);
    reading ??= read();
    await until(() => expect(clock.timers.size).toBe(1));
    return shipped.splice(0);
  };
  return { after, clock, positions, warnings };
}

it("ships an MCAP file as soon as it has its footer, the last split included", async () => {
  const dir = scratch();
  for (const n of [9, 10]) put(dir, `bag/bag_${n}.mcap`, WHOLE);
  put(dir, "bag/bag_11.mcap", CUT);
  const { after } = watching(dir);
  expect(await after(0)).toEqual(["bag/bag_9.mcap footer", "bag/bag_10.mcap footer"]);
  expect(await after(60_000)).toEqual([]);
  appendFileSync(join(dir, "bag/bag_11.mcap"), WHOLE.subarray(-50));
  expect(await after(1000)).toEqual(["bag/bag_11.mcap footer"]);
});

it("reports no fault for a file that is removed while it is looked at", async () => {
  // The Source reads its clock between its steps, so the file goes at each reading in turn.
  for (let readings of range(8)) {
    const dir = scratch();
    put(dir, "a.bin");
    const { after, clock, warnings } = watching(dir, { quiet_time: "1s" });
    await after(0);
    const { monotonicMs } = clock;
    clock.monotonicMs = () => {
      if (readings-- === 0) rmSync(join(dir, "a.bin"));
      return monotonicMs.call(clock);
    };
    await after(60_000);
    expect(warnings).toEqual([]);
  }
});

it("takes a later split, and then metadata.yaml, to close a recording", async () => {
  const dir = scratch();
  for (const n of [0, 1]) put(dir, `b_${n}.db3`);
  const { after } = watching(dir);
  expect([await after(0), await after(5000)]).toEqual([[], ["b_0.db3 quiet"]]);
  put(dir, "metadata.yaml");
  expect([await after(1000), await after(5000)]).toEqual([
    ["b_1.db3 quiet"],
    ["metadata.yaml quiet"],
  ]);
});

it("waits abandoned_after for a recording whose recorder it never saw", async () => {
  const dir = scratch();
  put(dir, "b_0.mcap", CUT);
  const { after } = watching(dir);
  expect([await after(0), await after(599_000)]).toEqual([[], []]);
  expect(await after(1000)).toEqual(["b_0.mcap abandoned"]);
});

it("never ships what is open for writing, and ships it once its writer is gone", async () => {
  const dir = scratch();
  for (const name of ["b_0.mcap", "notes", "read"]) put(dir, name, CUT);
  const writers = ["b_0.mcap", "notes"].map((name) => openSync(join(dir, name), "a"));
  const reader = openSync(join(dir, "read"), "r");
  onTestFinished(() => closeSync(reader));
  const { after } = watching(dir, { abandoned_after: "1d" });
  expect([await after(0), await after(5000), await after(3_600_000)]).toEqual([
    [],
    ["read quiet"],
    [],
  ]);
  for (const writer of writers) closeSync(writer);
  expect(await after(1000)).toEqual(["b_0.mcap abandoned", "notes quiet"]);
});

it("waits while a file grows", async () => {
  const dir = scratch();
  put(dir, "log");
  const { after } = watching(dir);
  await after(0);
  for (const _ of range(3)) {
    appendFileSync(join(dir, "log"), "more");
    expect(await after(4000)).toEqual([]);
  }
  expect(await after(5000)).toEqual(["log quiet"]);
});

it("leaves out temporary files, links, pipes, and what the globs say", async () => {
  const dir = scratch();
  const names = [".a.jpg", ".git/a.jpg", "a.jpg.part", "a.jpg~", "a.txt", "old/a.jpg", "x/no.jpg"];
  for (const name of [...names, "x/é 1.JPG", "logs/deep/a.txt", "logs/a.tmp"]) put(dir, name, "");
  symlinkSync(join(dir, "a.txt"), join(dir, "link.jpg"));
  symlinkSync(dir, join(dir, "loop"));
  execFileSync("mkfifo", [join(dir, "pipe.jpg")]);
  const keys = { quiet_time: 0, include: ["*.jpg*", "logs/**"], exclude: ["old/", "no.*"] };
  expect(await watching(dir, keys).after(0)).toEqual(["logs/deep/a.txt quiet", "x/é 1.JPG quiet"]);
});

it("ships a file again when it is replaced or rewritten, and forgets it when it is gone", async () => {
  const dir = scratch();
  put(dir, "a", "1");
  const { after, positions } = watching(dir, { quiet_time: 0 });
  expect([await after(0), await after(5000)]).toEqual([["a quiet"], []]);
  put(dir, "a.tmp", "2");
  renameSync(join(dir, "a.tmp"), join(dir, "a"));
  expect([await after(1000), await after(5000)]).toEqual([["a quiet"], []]);
  put(dir, "a", "33");
  expect([await after(1000), Object.keys(positions).length]).toEqual([["a quiet"], 1]);
  rmSync(join(dir, "a"));
  expect([await after(1000), positions]).toEqual([[], {}]);
});

it("says once that the folder is away, and ships nothing twice when it is back", async () => {
  const [dir, away] = [join(scratch(), "disk"), join(scratch(), "away")];
  put(dir, "a");
  const { after, warnings } = watching(dir, { quiet_time: 0 });
  await after(0);
  renameSync(dir, away);
  expect([await after(1000), await after(1000)]).toEqual([[], []]);
  put(away, "b");
  renameSync(away, dir);
  expect([await after(1000), warnings]).toEqual([["b quiet"], [expect.stringContaining("ENOENT")]]);
});

it("does not list a folder again while it is unchanged", async () => {
  const [dir, clock, { signal }] = [scratch(), manualClock(), new AbortController()];
  put(dir, "a/b");
  const tree = new Tree(dir, selectionOf(directoryConfig.parse({ path: dir })), clock);
  const scan = () => {
    clock.advance(3000);
    return tree.scan(false, signal);
  };
  expect([await scan(), await scan(), await scan()]).toEqual([true, true, false]);
  put(dir, "a/c");
  expect([await scan(), tree.folders.get("a").files.size]).toEqual([true, 2]);
});

it("goes on after a restart, and does not ship its own data folder", async () => {
  const dir = scratch();
  const config = { path: dir, quiet_time: 0, polling_interval: "5ms" };
  for (const name of ["a", "b"]) {
    put(dir, name);
    const engine = await running(
      { sources: [{ id: "d", kind: "directory", config }] },
      join(dir, "data"),
    );
    await until(() => expect(engine.on("/dc/directory")).not.toEqual([]));
    await engine.stop();
    expect(engine.on("/dc/directory").map(({ data }) => data)).toEqual([
      { path: name, size: 1, finished: "quiet", local_paths: { file: join(dir, name) } },
    ]);
    expect((await ledger(engine)).d.accepted).toBe(name === "a" ? 1 : 2);
  }
});

it("refuses a path that is a file", async () => {
  const config = { path: import.meta.filename };
  const engine = await collecting({ sources: [{ id: "d", kind: "directory", config }] });
  await expect(engine.start()).rejects.toThrow(/path: .* is not a folder/);
});
