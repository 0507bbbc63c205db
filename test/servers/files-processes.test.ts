import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { params, saved, UPTIME } from "../dc/support.js";
import { QUICK } from "../files/support.js";
import { linesOf, pack } from "../forward/support.js";
import { range, until } from "../support/basics.js";
import { cli, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { services } from "./delivery-rig.js";
import { digest, filesBucket, s3Relay } from "./files-rig.js";

const MIB = 2 ** 20;

/** A configuration file whose Forward Source takes Records that name the Files in `files/`. */
async function pipeline(keys, { uploader, shipper, ...rest } = {}) {
  const [dir, port] = [scratch(), await freePort()];
  const file = join(dir, "robot.yaml");
  const store = { ...keys, roots: ["files"], delete_when_sent: true };
  const config = {
    shipper: { data_dir: "data", ...shipper },
    uploader: { ...QUICK, multipart_threshold: "5MiB", part_size: "5MiB", ...uploader },
    sources: [{ id: "in", kind: "forward", config: { listen: `127.0.0.1:${port}` } }],
    destinations: [
      { id: "out", kind: "file", inputs: ["/dc/files", "/n"], config: { path: "out.jsonl" } },
      { id: "store", kind: "s3", receives: "files", inputs: ["/maps"], config: store },
    ],
    ...rest,
  };
  mkdirSync(join(dir, "files"));
  writeFileSync(file, JSON.stringify(config));
  const expected = {};
  return {
    ...{ dir, file, expected },
    make(name, size) {
      const bytes = randomBytes(size);
      writeFileSync(join(dir, "files", name), bytes);
      expected[name] = digest(bytes);
      return { local_paths: { f: `files/${name}` }, remote_paths: { store: { f: name } } };
    },
    /** Resolves when a Bridge has acknowledged them all, and repeats them until one does. */
    send: (tag, values) =>
      until(
        () =>
          new Promise((resolve, reject) => {
            const socket = connect(port, "127.0.0.1").on("error", reject).on("close", reject);
            socket.on("data", () => resolve(socket.destroy()));
            socket.write(pack([tag, values.map((value) => [1, value]), { chunk: "c" }]));
          }),
      ),
    left: () => [
      ...readdirSync(join(dir, "files")),
      ...readdirSync(join(dir, "data/uploads/queue")),
    ],
    lines: (topic) => linesOf(join(dir, "out.jsonl")).filter((line) => line.topic === topic),
  };
}

/** The Uploader that this engine of ours has started. */
function uploaderOf({ child: { pid } }) {
  return until(() => {
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").trim().split(" ");
    const isUploader = (id) => readFileSync(`/proc/${id}/cmdline`, "utf8").includes("\0uploader\0");
    return Number(children.find(isUploader) ?? expect.fail("there is no Uploader"));
  });
}

test.each(["inline", "child", "external"])(
  "with the Shipper %s, a finite run ends once its Files are sent or have failed",
  async (mode) => {
    const bucket = await filesBucket();
    const sources = [{ id: "once", kind: "once" }];
    const rig = await pipeline(bucket.keys, {
      shipper: { mode },
      sources,
      plugins: ["./once.mjs"],
    });
    const values = [
      rig.make("a", 10),
      rig.make("b", 6 * MIB),
      { local_paths: { f: "robot.yaml" } },
    ];
    const records = JSON.stringify(values.map((data) => ({ topic: "/maps", data })));
    const source = `create: () => ({ async *read() { yield { records: ${records} }; } })`;
    writeFileSync(
      join(rig.dir, "once.mjs"),
      `export default { role: "source", kind: "once", ${source} };`,
    );
    if (mode === "external") startCli(["shipper", rig.file]);
    expect(await cli(["run", rig.file])).toMatchObject({ code: 0 });
    expect([await bucket.contents(), rig.left()]).toEqual([rig.expected, []]);
    expect(rig.lines("/dc/files")).toHaveLength(7);
    const { files } = JSON.parse((await cli(["status", "--json", "-c", rig.file])).stdout);
    expect(files).toMatchObject({ queued: 0, uploaded: 2, deleted: 2, refused: 1 });
  },
);

test("a DC params file uploads what a DC Bridge has left, and reports to its metadata Destination", async () => {
  const [bucket, HOME] = [await filesBucket(), scratch()];
  const [queue, out] = [join(HOME, ".dc/buffer/queue/upload"), join(HOME, "out.jsonl")];
  const path = join(HOME, "data/2026/map.pgm");
  for (const dir of [queue, join(HOME, "data/2026")]) mkdirSync(dir, { recursive: true });
  writeFileSync(path, "P5");
  const payload = {
    name: "map",
    "/local_paths/pgm": path,
    "/remote_paths/rustfs/pgm": "r/map.pgm",
  };
  const intent = {
    version: 1,
    tag: "dc.measurement.map",
    timestamp: "2026-01-01T00:00:00.000000Z",
    payload,
  };
  writeFileSync(join(queue, "01767225600000000000-000000.json"), JSON.stringify(intent));
  const bridge = {
    destinations: ["out", "rustfs"],
    rustfs: { type: "s3", receives: "files", inputs: [UPTIME], ...bucket.keys },
    files: { delete_when_sent: true, metadata_destination: "out" },
  };
  const server = { save_local_base_path: "$HOME/data/%Y" };
  startCli(["run", saved(params({ out: { type: "file", path: out }, server, bridge }))], {
    env: { HOME },
  });
  const statuses = () => linesOf(out).filter(({ tag }) => tag === "dc.files");
  await until(() => expect(statuses()).toHaveLength(3));
  expect(statuses()).toMatchObject([
    { kind: "file_status", group_name: "map", storage_type: "rustfs", uploaded: true },
    { kind: "group_complete", files: [{ key: "pgm", local_path: path }] },
    { kind: "file_status", deleted: true },
  ]);
  expect([await bucket.contents(), readdirSync(queue)]).toEqual([
    { "r/map.pgm": digest("P5") },
    [],
  ]);
});

test("without run_uploader, two Uploaders of their own share the queue", async () => {
  const [bucket, relay] = await Promise.all([filesBucket(), s3Relay()]);
  const uploader = { run_uploader: false, concurrency: 2 };
  const rig = await pipeline({ ...bucket.keys, endpoint: relay.endpoint }, { uploader });
  const engine = startCli(["run", rig.file]);
  await rig.send(
    "maps",
    range(30).map((n) => rig.make(`f${n}`, 1000)),
  );
  const { pid } = engine.child;
  expect(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8")).toBe("");
  // Each has two slots, so four requests at once take both.
  const held = [];
  relay.before = () => new Promise((resolve) => held.push(resolve));
  const uploaders = range(2).map(() => startCli(["uploader", rig.file]));
  await until(() => expect(held).toHaveLength(4));
  relay.before = () => {};
  for (const release of held) release();
  await until(() => expect(rig.left()).toEqual([]));
  expect([await bucket.contents(), relay.puts().length]).toEqual([rig.expected, 30]);
  for (const { child } of uploaders) child.kill("SIGTERM");
  for (const { ended } of uploaders) expect(await ended).toMatchObject({ code: 0 });
});

test("a killed Uploader is started again, resumes its parts, and Records flow meanwhile", async () => {
  const [bucket, relay] = await Promise.all([filesBucket(), s3Relay()]);
  const rig = await pipeline({ ...bucket.keys, endpoint: relay.endpoint });
  const engine = startCli(["run", rig.file]);
  relay.before = ({ part }) => part === 3 && new Promise(() => {});
  await rig.send("maps", [rig.make("a", 11 * MIB)]);
  await until(() => expect(relay.puts()).toHaveLength(2));
  process.kill(await uploaderOf(engine), "SIGKILL");
  relay.before = () => {};
  await rig.send("n", [{ n: 1 }]);
  await until(() => expect([rig.lines("/n").length, rig.left()]).toEqual([1, []]));
  expect([await bucket.contents(), relay.puts().length]).toEqual([rig.expected, 3]);
  engine.child.kill("SIGTERM");
  const { code, stderr } = await engine.ended;
  expect([code, stderr]).toEqual([0, expect.stringContaining("the Uploader has ended (SIGKILL)")]);
  expect(stderr).not.toContain(bucket.keys.secret_access_key);
});

test("200 Files arrive byte for byte while the Uploader, the Bridge and MinIO are killed", async () => {
  const bucket = await filesBucket();
  onTestFinished(() => services("start", "s3"));
  const rig = await pipeline(bucket.keys);
  const [victims] = fc.sample(
    fc.shuffledSubarray(
      range(9).map((n) => ["uploader", "bridge", "s3"][n % 3]),
      { minLength: 9 },
    ),
    1,
  );
  const sizes = fc.sample(fc.integer({ min: 1, max: 400_000 }), 200);
  const thresholds = fc.sample(fc.integer({ min: 0, max: 10 }), 9);
  const sizeOf = (n) => (n % 20 === 2 ? 5 * MIB + 20 * sizes[n] : n % 25 === 0 ? 0 : sizes[n]);
  const sendRound = (round) =>
    rig.send(
      "maps",
      range(20, 20 * round).map((n) => rig.make(`é ${n}.bin`, sizeOf(n))),
    );
  const gone = () => Object.keys(rig.expected).length - readdirSync(join(rig.dir, "files")).length;
  let engine = startCli(["run", rig.file]);
  for (const [round, victim] of victims.entries()) {
    const before = gone();
    const sending = sendRound(round);
    // Each kill comes in the middle of the work, at a point that the seed picks.
    const isMidway = () => expect(gone()).toBeGreaterThanOrEqual(before + thresholds[round]);
    await until(isMidway);
    if (victim === "uploader") process.kill(await uploaderOf(engine), "SIGKILL");
    else if (victim === "s3") await services("kill", "s3").then(() => services("start", "s3"));
    else {
      engine.child.kill("SIGKILL");
      await engine.ended;
      engine = startCli(["run", rig.file]);
    }
    await sending;
  }
  await sendRound(9);
  await until(() => expect(rig.left()).toEqual([]));
  engine.child.kill("SIGTERM");
  await engine.ended;
  expect(Object.keys(rig.expected)).toHaveLength(200);
  expect(await bucket.contents()).toEqual(rig.expected);
  const lines = rig.lines("/dc/files");
  const pathsWith = (outcome) =>
    new Set(
      lines.filter(({ data }) => data.outcome === outcome).map(({ data }) => data.local_path),
    );
  expect(["uploaded", "deleted", "failed"].map((outcome) => pathsWith(outcome).size)).toEqual([
    200, 200, 0,
  ]);
  expect(new Set(lines.map(({ id }) => id)).size).toBe(lines.length);
}, 180_000);
