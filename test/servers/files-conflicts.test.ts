/** Files that want one key, or one local name. */
import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, renameSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { filesRig, QUICK } from "../files/support.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { digest, filesBucket, s3Relay } from "./files-rig.js";

const MIB = 2 ** 20;
const SIZES = [1000, 5 * MIB + 1];
const uploader = { ...QUICK, multipart_threshold: "5MiB", part_size: "5MiB" };

const isCommit = ({ method, key, uploadId }) =>
  !key.endsWith("write-check") && method === (uploadId ? "POST" : "PUT");
const ownKey = (bytes) => `m/a.${digest(bytes).slice(0, 16)}.bin`;

/** MinIO, made to treat the condition and the key as other stores and policies do. */
async function store({ condition = "honours", access = "read" } = {}, keys = {}) {
  const [bucket, relay] = await Promise.all([filesBucket(), s3Relay()]);
  const hooks = { before() {}, after() {} };
  relay.before = async (seen, headers) => {
    if (access === "write" && ["HEAD", "GET"].includes(seen.method)) return 403;
    if (condition === "refuses" && headers["if-none-match"]) return 501;
    if (condition === "ignores" || (condition === "ignores for parts" && seen.uploadId)) {
      delete headers["if-none-match"];
    }
    return hooks.before(seen);
  };
  relay.after = (seen, headers, outgoing) => {
    // AWS does not say which object has failed the condition.
    if (outgoing.req.headers["if-none-match"] && headers["content-length"] !== "0") {
      delete headers.etag;
    }
    return hooks.after(seen, headers, outgoing);
  };
  const config = { ...bucket.keys, endpoint: relay.endpoint, delete_when_sent: true, ...keys };
  const robot = (rest = {}) => filesRig({ store: config }, { uploader, ...rest });
  const objects = async () => {
    const { ".dc-engine-write-check": _, ...files } = await bucket.contents();
    return files;
  };
  return { bucket, relay, hooks, robot, objects };
}

const reportedKeys = (rig) =>
  rig
    .statuses()
    .filter(({ outcome }) => outcome === "uploaded")
    .map(({ remote_path }) => remote_path.split("/").slice(3).join("/"));

async function sendInTurn(rig, contents) {
  for (const bytes of contents) {
    await rig.send(rig.write("a", bytes), "m/a.bin");
    await rig.drained();
  }
}

describe.each(SIZES)("Files of %i bytes", (size) => {
  test.each([
    ["honours", "read", true],
    ["honours", "write", true],
    ["ignores", "read", true],
    ["ignores", "write", false],
    ["ignores for parts", "write", size < MIB],
    ["refuses", "read", true],
    ["refuses", "write", false],
  ])(
    "all stay, where the store %s the condition and the key may %s",
    async (condition, access, getsKey) => {
      const { robot, objects } = await store({ condition, access });
      const rig = await robot().start();
      const [a, b] = range(2).map(() => randomBytes(size));
      await sendInTurn(rig, [a, b, b]);
      const first = getsKey ? "m/a.bin" : ownKey(a);
      expect(reportedKeys(rig)).toEqual([first, ownKey(b), ownKey(b)]);
      expect(await objects()).toEqual({ [first]: digest(a), [ownKey(b)]: digest(b) });
      expect((await rig.files()).deleted).toBe(3);
    },
  );

  test.each(["read", "write"])(
    "of two robots at once both stay, with a key that may %s",
    async (access) => {
      const { hooks, robot, objects } = await store({ access });
      const waiting = [];
      hooks.before = (seen) => {
        if (!isCommit(seen) || waiting.length === 2) return;
        return new Promise((go) => {
          if (waiting.push(go) === 2) for (const each of waiting) each();
        });
      };
      const rigs = await Promise.all(range(2).map(() => robot().start()));
      const contents = rigs.map(() => randomBytes(size));
      await Promise.all(rigs.map((rig, n) => sendInTurn(rig, [contents[n]])));
      const [first, second] = rigs.flatMap(reportedKeys);
      expect([first, second]).toContain("m/a.bin");
      expect(await objects()).toEqual({
        [first]: digest(contents[0]),
        [second]: digest(contents[1]),
      });
    },
  );

  test.each([
    ["read", 1],
    ["write", 2],
  ])(
    "whose answers are lost, with a key that may %s, make at most %i objects",
    async (access, most) => {
      const { hooks, robot, objects } = await store({ access });
      const cut = new Set();
      hooks.after = (seen) =>
        isCommit(seen) && !cut.has(seen.key) && cut.add(seen.key) ? "cut" : undefined;
      const rig = await robot().start();
      const bytes = randomBytes(size);
      await sendInTurn(rig, [bytes]);
      const found = await objects();
      expect(rig.outcomes()).toEqual(["uploaded", "group_complete", "deleted"]);
      expect(found[reportedKeys(rig)[0]]).toBe(digest(bytes));
      expect(Object.keys(found).length).toBeLessThanOrEqual(most);
    },
  );

  test("replace each other with overwrite", async () => {
    const { robot, objects } = await store({}, { overwrite: true });
    const [a, b] = range(2).map(() => randomBytes(size));
    await sendInTurn(await robot().start(), [a, b]);
    expect(await objects()).toEqual({ "m/a.bin": digest(b) });
  });

  test.each([
    { "x-amz-server-side-encryption": "aws:kms" },
    { "x-amz-server-side-encryption": "aws:kms:dsse" },
    { "x-amz-server-side-encryption-customer-algorithm": "AES256" },
  ])("go once with a key that may only write, under %o", async (encryption) => {
    const { relay, hooks, robot } = await store({ access: "write" });
    hooks.after = async (seen, headers, outgoing) => {
      if (seen.part) Object.assign(headers, encryption);
      if (!isCommit(seen)) return;
      const etag = `"${"0".repeat(32)}${seen.uploadId ? "-2" : ""}"`;
      if (!seen.uploadId) return void Object.assign(headers, encryption, { etag });
      const result = "CompleteMultipartUploadResult";
      outgoing.writeHead(200, encryption).end(`<${result}><ETag>${etag}</ETag></${result}>`);
    };
    const rig = await robot().start();
    await sendInTurn(rig, [randomBytes(size)]);
    expect([reportedKeys(rig), relay.passed.filter(isCommit).length]).toEqual([["m/a.bin"], 1]);
  });
});

test("white space during CompleteMultipartUpload is progress", async () => {
  const { relay, hooks, robot } = await store({ access: "write" }, { timeout: "2s" });
  hooks.after = async (seen, _, outgoing) => {
    if (!isCommit(seen)) return;
    const result = "CompleteMultipartUploadResult";
    outgoing.writeHead(200, { "x-amz-server-side-encryption": "AES256" });
    outgoing.write('<?xml version="1.0" encoding="UTF-8"?>');
    for (const _ of range(25)) await delay(200, outgoing.write(" "));
    outgoing.end(`<${result}><ETag>"e-2"</ETag></${result}>`);
  };
  const rig = await robot().start();
  await sendInTurn(rig, [randomBytes(SIZES[1])]);
  expect([reportedKeys(rig), relay.passed.filter(isCommit).length]).toEqual([["m/a.bin"], 1]);
});

test("straight to MinIO, a taken key is no outage", async () => {
  const bucket = await filesBucket();
  const rigs = await Promise.all(range(4).map(() => filesRig({ store: bucket.keys }).start()));
  const contents = rigs.map(() => randomBytes(2 * MIB));
  await Promise.all(rigs.map((rig, n) => sendInTurn(rig, [contents[n]])));
  const found = await bucket.contents();
  expect(rigs.flatMap(reportedKeys).map((key) => found[key])).toEqual(contents.map(digest));
  expect(rigs.flatMap(({ logged }) => logged)).toEqual([]);
});

test("a File that is overwritten before its upload is reported as lost, and not as sent", async () => {
  const { robot, objects } = await store();
  const rig = robot();
  await rig.startEngine();
  await rig.send(rig.write("latest", "one"), "1");
  await rig.send(rig.write("latest", "second"), "2");
  await rig.startUploader();
  expect((await rig.drained())[0]).toMatchObject({
    outcome: "failed",
    cause: "overwritten",
    uploaded: false,
  });
  expect(await objects()).toEqual({ 2: digest("second") });
  expect(await rig.files()).toMatchObject({ uploaded: 1, causes: { failed: { overwritten: 1 } } });
});

test.each(["before", "during"])(
  "a directory's File that is replaced %s its upload does not take the unfinished new one with it",
  async (when) => {
    const dir = scratch();
    const { hooks, robot, objects } = await store({}, { roots: [dir] });
    const config = { path: dir, topic: "/maps", quiet_time: "50ms", polling_interval: "20ms" };
    const rig = robot({ sources: [{ id: "bags", kind: "directory", config }] });
    const path = `${dir}/a.mcap`;
    const place = (bytes) => renameSync(rig.write("new", bytes), path);
    const magic = Buffer.from("\x89MCAP0\r\n", "latin1");
    const recording = Buffer.concat([magic, Buffer.alloc(100)]);
    const finished = Buffer.concat([magic, Buffer.from([2, 20]), Buffer.alloc(27), magic]);
    place(finished);
    await rig.startEngine();
    await until(() => expect(rig.namesIn("queue")).toHaveLength(1));
    if (when === "before") place(recording);
    else hooks.before = (seen) => void (isCommit(seen) && place(recording));
    await rig.startUploader();
    await rig.drained();
    expect(existsSync(path) && readFileSync(path)).toEqual(recording);
    expect([rig.outcomes(), await objects()]).toEqual(
      when === "before"
        ? [["failed"], {}]
        : [["uploaded", "group_complete"], { "r17/a.mcap": digest(finished) }],
    );
  },
);
