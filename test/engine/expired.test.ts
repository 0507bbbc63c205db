import { cpSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { systemClock } from "../../src/support/clock.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { configFor, emitEach, ledger, started } from "../support/rig.js";

function copyCheckpoints(from, to) {
  for (const name of ["state.0", "state.1"]) cpSync(join(from, name), join(to, name));
}

test("SQLite's removed rows stay counted through a crash, and not for a new data folder", async () => {
  const [dir, earlier, path] = [scratch(), scratch(), join(scratch(), "dc.sqlite")];
  async function run(max_size, step) {
    const config = { path, retention: { max_size } };
    const destinations = [{ id: "local", kind: "sqlite", inputs: ["/**"], config }];
    const engine = await started(configFor(dir, [], { destinations }));
    await step(engine);
    await engine.finished();
    await engine.stop();
    return (await ledger(engine)).local.expired;
  }
  const emit = (count) => (engine) =>
    Promise.all(range(count).map((n) => emitEach(engine, [n], { pad: 10_000 })));
  expect(await run("1GiB", emit(200))).toBe(0);
  copyCheckpoints(dir, earlier);
  const expired = await run("1MiB", (engine) =>
    until(async () => expect((await ledger(engine)).local.expired).toBeGreaterThan(0)),
  );
  copyCheckpoints(earlier, dir);
  expect(await run("1GiB", emit(1))).toBe(expired);
  rmSync(dir, { recursive: true });
  expect(await run("1GiB", emit(1))).toBe(0);
});

test("a file's removed lines are saved at once, and not with the next timed checkpoint", async () => {
  const [dir, path] = [scratch(), join(scratch(), "out.jsonl")];
  const config = { path, rotation: { max_size: "1KiB", keep: 1 } };
  const destinations = [{ id: "out", kind: "file", inputs: ["/**"], config }];
  const setTimeout = (callback, ms) =>
    ms < 1000 ? systemClock.setTimeout(callback, ms) : undefined;
  const clock = { ...systemClock, setTimeout };
  const engine = await started(configFor(dir, [], { destinations }), { clock });
  for (const n of range(4)) {
    await emitEach(engine, [n], { pad: 2000 });
    await engine.finished();
  }
  await until(async () => {
    const { expired } = (await ledger(engine)).out;
    const saved = ["state.0", "state.1"].map((name) => readFileSync(join(dir, name), "latin1"));
    expect(expired).toBeGreaterThan(0);
    expect(saved.join()).toContain(`"expired":${expired}`);
  });
});
