import { randomBytes } from "node:crypto";
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { filesRig } from "../files/support.js";
import { range, until } from "../support/basics.js";
import { digest, filesBucket, s3Relay } from "./files-rig.js";

const MIB = 2 ** 20;
const IN_PARTS = { uploader: { multipart_threshold: "5MiB", part_size: "5MiB" } };

async function relayed(keys = {}, rest = {}) {
  const [bucket, relay] = await Promise.all([filesBucket(), s3Relay()]);
  const store = { ...bucket.keys, endpoint: relay.endpoint, delete_when_sent: true, ...keys };
  return { bucket, relay, rig: await filesRig({ store }, rest).start() };
}

test("Files of any name and size arrive, are reported, and only then deleted", async () => {
  const { bucket, rig } = await relayed({ key_prefix: "fleet" }, IN_PARTS);
  const files = {
    "carte d'été #1 + 50%?.png": randomBytes(700_001),
    empty: Buffer.alloc(0),
    "exact.bin": randomBytes(10 * MIB),
  };
  const names = Object.keys(files);
  const paths = names.map((name) => rig.write(name, files[name]));
  await rig.engine.emit("/maps", {
    map: { local_paths: paths, remote_paths: { store: names.map((name) => `m/${name}`) } },
  });
  const statuses = await rig.drained();
  expect(await bucket.contents()).toEqual(
    Object.fromEntries(names.map((name) => [`fleet/m/${name}`, digest(files[name])])),
  );
  const thrice = (outcome) => range(3).map(() => outcome);
  expect(rig.outcomes()).toEqual([...thrice("uploaded"), "group_complete", ...thrice("deleted")]);
  const remote_path = `s3://${bucket.keys.bucket}/fleet/m/${names[0]}`;
  const first = { local_path: paths[0], remote_path, storage_type: "store", uploaded: true };
  expect([statuses[0], statuses[3], statuses[4]]).toMatchObject([
    { ...first, on_filesystem: true, deleted: false, content_type: "image/png", size: 700_001 },
    {
      complete: true,
      file_count: 3,
      files: paths.map((local_path, n) => ({ key: `${n}`, local_path })),
    },
    { ...first, on_filesystem: false, deleted: true },
  ]);
  expect((await bucket.call("headObject", { Key: `fleet/m/${names[0]}` })).ContentType).toBe(
    "image/png",
  );
  expect([paths.filter(existsSync), rig.namesIn("progress")]).toEqual([[], []]);
  expect(await rig.files()).toMatchObject({
    uploaded: 3,
    deleted: 3,
    uploaded_bytes: 700_001 + 10 * MIB,
  });
});

test("without keys a File goes under its origin and its path, and a capture needs no root", async () => {
  const { bucket, rig } = await relayed({
    inputs: ["/maps", "/dc/captures"],
    delete_when_sent: false,
  });
  const capture = join(rig.data, "captures/c.mcap");
  mkdirSync(join(rig.data, "captures"));
  writeFileSync(capture, "c");
  const path = rig.write("day 1/a.pgm", "a");
  await rig.engine.emit("/maps", { local_paths: { path, capture } }, { origin: "r9" });
  await rig.engine.emit("/dc/captures", { local_paths: { capture } });
  await rig.drained();
  expect(await bucket.contents()).toEqual({
    "r9/day 1/a.pgm": digest("a"),
    "r17/c.mcap": digest("c"),
  });
  expect([path, capture].map(existsSync)).toEqual([true, true]);
  const refusal = rig.sink.records.find(({ data }) => data.outcome === "refused");
  expect([refusal.origin, refusal.data.local_path]).toEqual(["r9", capture]);
});

test("a File is kept until every Destination has it, and none gets it twice", async () => {
  const [near, far, relay] = await Promise.all([
    filesBucket(),
    filesBucket({ exists: false }),
    s3Relay(),
  ]);
  const stores = {
    far: far.keys,
    near: { ...near.keys, endpoint: relay.endpoint, delete_when_sent: true },
  };
  const rig = await filesRig(stores).start();
  const paths = range(20).map((n) => rig.write(`f${n}`));
  await Promise.all(paths.map((path, n) => rig.send(path, `k${n}`)));
  await until(async () => {
    const errors = { far: expect.stringContaining("the bucket does not exist") };
    expect(await rig.files()).toMatchObject({ uploaded: 20, queued: 20, errors });
  });
  await rig.uploader.stop();
  expect(paths.every(existsSync)).toBe(true);
  await rig.startUploader();
  await far.create();
  await rig.drained();
  expect([relay.puts().length, paths.some(existsSync)]).toEqual([20, false]);
  expect(await far.contents()).toEqual(await near.contents());
  expect(await rig.files()).toMatchObject({ uploaded: 40, deleted: 40 });
});

test("a File that two Records name is deleted only when both are sent", async () => {
  const { bucket, relay, rig } = await relayed();
  const path = rig.write("a");
  for (const stuck of ["first", "second"]) {
    relay.before = ({ key }) => (key === `${stuck}/${stuck}` ? 500 : undefined);
    rig.write("a");
    const before = (await rig.files()).uploaded;
    await Promise.all(["first", "second"].map((key) => rig.send(path, `${stuck}/${key}`)));
    await until(async () => expect((await rig.files()).uploaded).toBe(before + 1));
    relay.before = () => {};
    await rig.drained();
    expect(existsSync(path)).toBe(false);
  }
  expect(Object.keys(await bucket.contents())).toHaveLength(4);
  expect(await rig.files()).toMatchObject({ missing: 0, deleted: 2 });
});

test("nothing is deleted while the engine cannot acknowledge", async () => {
  const { bucket, rig } = await relayed();
  await rig.uploader.stop();
  const paths = range(10).map((n) => rig.write(`f${n}`));
  await Promise.all(paths.map((path, n) => rig.send(path, `k${n}`)));
  await rig.engine.stop();
  await rig.startUploader();
  await until(async () => expect(Object.keys(await bucket.contents())).toHaveLength(10));
  expect([paths.every(existsSync), rig.namesIn("queue").length]).toEqual([true, 10]);
  // It changes after it was verified, and before it could be deleted.
  writeFileSync(paths[0], "later");
  await rig.startEngine();
  await rig.drained();
  expect(paths.some(existsSync)).toBe(false);
  const later = digest("later");
  expect(await bucket.contents()).toMatchObject({
    k0: digest("f0"),
    [`k0.${later.slice(0, 16)}`]: later,
  });
  expect(rig.statuses().at(-1)).toMatchObject({ outcome: "deleted", changed: true });
});

test.each([100, 6 * MIB])(
  "another object of the same %i bytes never passes for the File",
  async (size) => {
    const { bucket, relay, rig } = await relayed({ overwrite: true }, IN_PARTS);
    const bytes = randomBytes(size);
    const overwrite = () => bucket.call("putObject", { Key: "k", Body: Buffer.alloc(size) });
    await overwrite();
    let overwrites = 0;
    relay.after = async ({ method, part, uploadId }) => {
      const isLast = uploadId ? method === "POST" : method === "PUT" && !part;
      if (isLast && overwrites++ === 0) await overwrite();
    };
    await rig.send(rig.write("a", bytes), "k");
    await rig.drained();
    expect([overwrites, await bucket.contents()]).toEqual([2, { k: digest(bytes) }]);
    expect(rig.outcomes()).toEqual(["uploaded", "group_complete", "deleted"]);
  },
);

test("a key that never holds the File fails for good, and the File stays", async () => {
  const { bucket, relay, rig } = await relayed();
  relay.after = ({ method, key }) =>
    method === "PUT" && bucket.call("putObject", { Key: key, Body: "b" });
  const path = rig.write("a");
  await rig.send(path, "k");
  const failure = { outcome: "failed", cause: "mismatch", uploaded: false, on_filesystem: true };
  expect([await rig.drained(), existsSync(path)]).toMatchObject([[failure], true]);
});

test.each([100, 10 * MIB, 11 * MIB])(
  "where an ETag is no MD5, %i bytes are read back",
  async (size) => {
    const { relay, rig } = await relayed({}, IN_PARTS);
    relay.after = ({ method }, headers) =>
      method === "HEAD" && Object.assign(headers, { etag: '"x"' });
    await rig.send(rig.write("a", randomBytes(size)), "k");
    await rig.drained();
    expect([rig.outcomes()[0], relay.passed.at(-1).method]).toEqual(["uploaded", "GET"]);
  },
);

test("a key that may only write is verified by the server's hash of what it received", async () => {
  const { bucket, relay, rig } = await relayed({}, IN_PARTS);
  relay.before = ({ method }) => (method === "HEAD" || method === "GET" ? 403 : undefined);
  for (const size of [10, 6 * MIB])
    await rig.send(rig.write(`f${size}`, randomBytes(size)), `k${size}`);
  await rig.drained();
  expect(Object.keys(await bucket.contents())).toEqual([
    ".dc-engine-write-check",
    "k10",
    `k${6 * MIB}`,
  ]);
  expect((await rig.files()).deleted).toBe(2);
});

/** A File of four parts whose last is kept from the server, and then the Uploader stopped. */
async function interrupted() {
  const setup = await relayed({}, IN_PARTS);
  const { relay, rig } = setup;
  const bytes = randomBytes(16 * MIB);
  relay.before = ({ part }) => (part === 4 ? "cut" : undefined);
  const path = rig.write("a", bytes);
  await rig.send(path, "k");
  const listings = () => relay.passed.filter(({ method }) => method === "GET");
  await until(() => expect(listings().length).toBeGreaterThan(0));
  await rig.uploader.stop();
  relay.before = () => {};
  const parts = () =>
    relay
      .puts()
      .map(({ part }) => part)
      .sort();
  return { ...setup, bytes, path, parts, UploadId: relay.puts()[0].uploadId };
}

test("after a lost link and a restart, no finished part is sent again", async () => {
  const { bucket, rig, bytes, parts } = await interrupted();
  await rig.startUploader();
  await rig.drained();
  expect([parts(), await bucket.contents()]).toEqual([[1, 2, 3, 4], { k: digest(bytes) }]);
});

test("an upload id that has expired starts afresh", async () => {
  const { bucket, rig, bytes, parts, UploadId } = await interrupted();
  await bucket.call("abortMultipartUpload", { Key: "k", UploadId });
  await rig.startUploader();
  await rig.drained();
  expect([parts(), await bucket.contents()]).toEqual([[1, 1, 2, 2, 3, 3, 4], { k: digest(bytes) }]);
});

test.each(["rewritten", "removed"])(
  "the parts of a File that was %s meanwhile are freed",
  async (fate) => {
    const { bucket, rig, path } = await interrupted();
    const bytes = randomBytes(16 * MIB);
    if (fate === "removed") rmSync(path);
    else writeFileSync(path, bytes);
    await rig.startUploader();
    await rig.drained();
    expect(await bucket.contents()).toEqual(fate === "removed" ? {} : { k: digest(bytes) });
    expect((await bucket.call("listMultipartUploads", { Prefix: "k" })).Uploads ?? []).toEqual([]);
  },
);

test.each([
  ["grows", (path) => appendFileSync(path, "more")],
  ["shrinks", (path) => writeFileSync(path, "less")],
])("a File that %s while it is read is sent again", async (_, change) => {
  const { bucket, relay, rig } = await relayed({ delete_when_sent: false });
  const path = rig.write("a", randomBytes(12 * MIB));
  relay.before = () => {
    relay.before = () => {};
    change(path);
  };
  await rig.send(path, "k");
  await rig.drained();
  expect(await bucket.contents()).toEqual({ k: digest(readFileSync(path)) });
  expect(rig.outcomes()).toEqual(["uploaded", "group_complete"]);
});

test("Files that the server keeps refusing block no other", async () => {
  const retry = { min_backoff: "1s", max_backoff: "1s" };
  const { bucket, relay, rig } = await relayed({}, { uploader: { retry } });
  relay.before = ({ key }) => ({ denied: 403, broken: 500 })[key.split("/")[0]];
  const keys = [...range(80).map((n) => `denied/${n}`), "broken/1", `${"n".repeat(300)}/1`, "good"];
  await Promise.all(keys.map((key, n) => rig.send(rig.write(`f${n}`), key)));
  await rig.drained(81);
  expect(Object.keys(await bucket.contents())).toEqual([".dc-engine-write-check", "good"]);
  expect((await rig.files()).causes.refused).toEqual({ invalid_key: 1 });
  relay.before = () => {};
  await rig.drained();
  expect((await rig.files()).uploaded).toBe(82);
});

test("a few Files go at once, together under max_rate, and status shows their progress", async () => {
  const { rig } = await relayed({ max_rate: "400KB/s" }, { uploader: { concurrency: 2 } });
  const beganMs = performance.now();
  await Promise.all(
    range(3).map((n) => rig.send(rig.write(`f${n}`, randomBytes(300_000)), `k${n}`)),
  );
  const { active } = await until(async () => {
    const files = await rig.files();
    expect(files.active.some(({ sent, size }) => sent > 0 && sent < size)).toBe(true);
    return files;
  });
  expect(active.length).toBeLessThanOrEqual(2);
  expect(active[0]).toMatchObject({ destination: "store", size: 300_000 });
  await rig.drained();
  expect(performance.now() - beganMs).toBeGreaterThan(2000);
});

test("a claim that is taken away costs at most a repeated upload", async () => {
  const { bucket, relay, rig } = await relayed();
  let release;
  relay.before = () => {
    relay.before = () => {};
    return new Promise((resolve) => (release = resolve));
  };
  await rig.send(rig.write("a"), "k");
  await until(() => expect(release).toBeDefined());
  rmSync(join(rig.data, "uploads/claims", rig.namesIn("queue")[0]), { recursive: true });
  await rig.startUploader();
  await rig.drained();
  release();
  await rig.send(rig.write("b"), "l");
  await rig.drained();
  expect(await bucket.contents()).toEqual({ k: digest("a"), l: digest("b") });
  expect(await rig.files()).toMatchObject({ uploaded: 2, deleted: 2, missing: 0 });
});

test("a Destination's new name takes over its intents, and those of a removed one are set aside", async () => {
  const bucket = await filesBucket();
  const rig = filesRig({ old: bucket.keys, dropped: bucket.keys });
  await rig.startEngine();
  await rig.send(rig.write("a"), "k");
  Object.assign(rig.config.destinations[1], { id: "new", renamed_from: "old" });
  rig.config.destinations.pop();
  await rig.startUploader();
  expect(await rig.drained()).toMatchObject([
    { storage_type: "new", outcome: "uploaded" },
    { storage_type: "dropped", outcome: "failed", cause: "unknown_destination" },
  ]);
  expect(rig.namesIn("failed")).toHaveLength(1);
});
