import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { range, until } from "../support/basics.js";
import { cli, jsonLines, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";

const COUNTER = `export default { role: "source", kind: "counter", create: () => ({ live: true,
  async *read(signal) {
    for (let n = 0; !signal.aborted; await new Promise((go) => setTimeout(go, 2))) {
      yield { records: [{ topic: "/live", data: { n: n++ } }] };
    }
  } }) };`;

const fileAt = (id) => ({ id, kind: "file", inputs: ["/live"], config: { path: `${id}.jsonl` } });

function setUp(shipper = {}, rest = {}) {
  const dir = scratch();
  const file = join(dir, "robot.yaml");
  writeFileSync(join(dir, "counter.mjs"), COUNTER);
  const write = (...destinations) => {
    const config = {
      shipper: { data_dir: "data", commit_interval: "10ms", ...shipper },
      ...{ plugins: ["./counter.mjs"], sources: [{ id: "live", kind: "counter" }] },
    };
    writeFileSync(file, JSON.stringify({ ...config, destinations, ...rest }, null, 1));
  };
  const numbersIn = (id) => {
    const path = join(dir, `${id}.jsonl`);
    const text = existsSync(path) ? readFileSync(path, "utf8") : "";
    return jsonLines(text.slice(0, text.lastIndexOf("\n") + 1)).map(({ data }) => data.n);
  };
  const gets = (id) => until(() => expect(numbersIn(id)).not.toEqual([]));
  return { file, write, numbersIn, gets, reload: () => cli(["reload", "--config", file]) };
}

test.each([
  ["inline", ["--respawn"]],
  ["child", []],
  ["external", []],
])("a Shipper that is %s follows SIGHUP and reload, and nothing is lost", async (mode, flags) => {
  const { file, write, numbersIn, gets, reload } = setUp({ mode });
  write(fileAt("a"));
  const shipper = mode === "external" ? startCli(["shipper", file]) : undefined;
  const engine = startCli(["run", file, ...flags]);
  await gets("a");
  write({ ...fileAt("b"), imputs: [] });
  engine.child.kill("SIGHUP");
  await until(() => expect(engine.output.stderr).toMatch(/old configuration goes on.*yaml:\d+/));
  write(fileAt("b"));
  (shipper ?? engine).child.kill("SIGHUP");
  await gets("b");
  write(fileAt("c"));
  expect(await reload()).toMatchObject({
    code: 0,
    stdout: "destination b: stopped\ndestination c: started\n",
  });
  await gets("c");
  engine.child.kill("SIGTERM");
  expect((await engine.ended).code).toBe(0);
  const numbers = ["a", "b", "c"].flatMap(numbersIn);
  expect(numbers).toEqual(range(numbers.length));
});

test("a Shipper without a Bridge, and an Uploader of its own, follow too", async () => {
  const { file, write, reload } = setUp(
    { mode: "external" },
    { uploader: { run_uploader: false } },
  );
  const store = (bucket) => {
    const keys = { access_key_id: "test", secret_access_key: "test" };
    const config = { bucket, endpoint: "http://127.0.0.1:1", ...keys };
    return { id: "store", kind: "s3", receives: "files", inputs: ["/live"], config };
  };
  write(fileAt("a"), store("one"));
  expect((await reload()).stderr).toContain("no engine answers");
  const processes = ["shipper", "uploader"].map((command) => startCli([command, file]));
  for (const { output } of processes) await until(() => expect(output.stderr).toContain("ready"));
  write(fileAt("a"), fileAt("b"), store("two"));
  expect((await reload()).stdout).toBe("destination b: started\nuploader: restarted\n");
  write({ id: "a" });
  expect(await reload()).toMatchObject({ code: 2, stderr: expect.stringContaining("kind") });
  write(fileAt("a"), store("three"));
  const [, uploader] = processes;
  uploader.child.kill("SIGHUP");
  await until(() => expect(uploader.output.stderr).toContain("uploader: restarted"));
  for (const { child, ended } of processes) {
    child.kill("SIGTERM");
    expect((await ended).code).toBe(0);
  }
});
