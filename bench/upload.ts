/** The Uploader against the AWS SDK's own `Upload`, and with a long queue. It needs MinIO. */
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { createHash, randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, linkSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { S3 } from "@aws-sdk/client-s3";
import { createEngine, type Engine, type EngineConfig } from "../src/index.js";
import { type Intent, nameOf } from "../src/storage/intents/intent.js";
import { interleave, report, side } from "./measure.js";
import { CLI, cpuSecondsOf, freePort, inScratch, mebibytesOf, pathOf } from "./processes.js";

const MIB: number = 2 ** 20;
const LARGE_MIB = 1024;
const ROUNDS = 2;
const LONG_QUEUE = 100_000;
const TIMED_UPLOADS = 400;
const IDLE_S = 6;

/** It says when it is loaded, as the Uploader does, and sends the File at a line of input. */
const PEER = `
  import { once } from "node:events";
  import { createReadStream } from "node:fs";
  import { S3Client } from "@aws-sdk/client-s3";
  import { Upload } from "@aws-sdk/lib-storage";
  const { client, Bucket, Key, path } = JSON.parse(process.env.JOB);
  console.error("ready");
  await once(process.stdin, "data");
  const params = { Bucket, Key, Body: createReadStream(path) };
  await new Upload({ client: new S3Client(client), params }).done();
  console.error("done");
  await once(process.stdin, "end");`;

interface Server {
  readonly endpoint: string;
  readonly credentials: { readonly accessKeyId: string; readonly secretAccessKey: string };
  readonly region: string;
  readonly forcePathStyle: boolean;
}

interface Site {
  readonly server: Server;
  readonly s3: S3;
  readonly Bucket: string;
  readonly dir: string;
}

interface Result {
  readonly seconds: number;
  readonly peakMebibytes: number;
}

function startServer(): Server {
  const script = '"$0" start s3 && eval "$("$0" env)" && printenv "$@"';
  const names = ["ENDPOINT", "ACCESS_KEY", "SECRET_KEY"].map((name) => `DC_TEST_S3_${name}`);
  const output = execFileSync("bash", ["-c", script, pathOf("../scripts/services"), ...names]);
  const [endpoint = "", accessKeyId = "", secretAccessKey = ""] = output.toString().split("\n");
  const credentials = { accessKeyId, secretAccessKey };
  return { endpoint, credentials, region: "us-east-1", forcePathStyle: true };
}

function said(child: ChildProcess, word: string): Promise<void> {
  return new Promise((resolve, reject) => {
    child.stderr?.on("data", (text) => String(text).includes(word) && resolve());
    child.on("exit", (code) => reject(new Error(`a process ended with ${code} before "${word}"`)));
  });
}

async function until(condition: () => boolean): Promise<void> {
  while (!condition()) await setTimeout(10);
}

interface Running {
  readonly engine: Engine;
  readonly uploader: ChildProcess;
  /** When each File was reported as uploaded. */
  readonly uploadedMs: readonly number[];
}

/** Runs an engine here, and an Uploader as a process, on the data folder of that name. */
async function withUploader<Value>(
  { server, Bucket, dir }: Site,
  name: string,
  work: (running: Running) => Promise<Value>,
): Promise<Value> {
  const data_dir = join(dir, name);
  const { accessKeyId: access_key_id, secretAccessKey: secret_access_key } = server.credentials;
  const keys = { bucket: Bucket, endpoint: server.endpoint, access_key_id, secret_access_key };
  const store = { ...keys, roots: [join(dir, "files")], delete_when_sent: true };
  const config = {
    shipper: { data_dir },
    uploader: { run_uploader: false, quiet_period: 0 },
    destinations: [{ id: "store", kind: "s3", receives: "files", inputs: ["/f"], config: store }],
  } satisfies EngineConfig;
  writeFileSync(`${data_dir}.yaml`, JSON.stringify(config));
  const engine = await createEngine(config);
  const uploadedMs: number[] = [];
  engine.records("/dc/files").subscribe(({ data }) => {
    if ((data as { outcome?: string }).outcome === "uploaded") uploadedMs.push(performance.now());
  });
  await engine.start();
  const uploader = spawn(process.execPath, [CLI, "uploader", `${data_dir}.yaml`]);
  try {
    await said(uploader, "ready");
    return await work({ engine, uploader, uploadedMs });
  } finally {
    if (uploader.kill("SIGKILL")) await once(uploader, "exit");
    await engine.stop();
  }
}

function sendWithOurs(site: Site, path: string): Promise<Result> {
  const named = join(site.dir, "files", "large");
  linkSync(path, named);
  const work = async ({ engine, uploader, uploadedMs }: Running): Promise<Result> => {
    const beganMs = performance.now();
    await engine.emit("/f", { local_paths: { f: named }, remote_paths: { store: { f: "large" } } });
    await until(() => readdirSync(join(site.dir, "files")).length === 0);
    const seconds = ((uploadedMs[0] ?? Number.NaN) - beganMs) / 1000;
    return { seconds, peakMebibytes: mebibytesOf(uploader, "VmHWM") };
  };
  return withUploader(site, randomUUID(), work);
}

async function sendWithPeer({ server, Bucket }: Site, path: string): Promise<Result> {
  const JOB = JSON.stringify({ client: server, Bucket, Key: "large", path });
  const options = { cwd: pathOf(".."), env: { JOB } };
  const peer = spawn(process.execPath, ["--input-type=module", "-e", PEER], options);
  await said(peer, "ready");
  const beganMs = performance.now();
  peer.stdin.write("\n");
  await said(peer, "done");
  const seconds = (performance.now() - beganMs) / 1000;
  const peakMebibytes = mebibytesOf(peer, "VmHWM");
  if (peer.kill("SIGKILL")) await once(peer, "exit");
  return { seconds, peakMebibytes };
}

async function largeFile(site: Site): Promise<void> {
  const { s3, Bucket, dir } = site;
  const path = join(dir, "large");
  const hash = createHash("sha1");
  for (let written = 0; written < LARGE_MIB; written++) {
    const block = randomBytes(MIB);
    hash.update(block);
    appendFileSync(path, block);
  }
  const digest = hash.digest("hex");
  const checked = (send: typeof sendWithOurs) => async (): Promise<Result> => {
    const result = await send(site, path);
    const stored = createHash("sha1");
    const { Body } = await s3.getObject({ Bucket, Key: "large" });
    for await (const piece of Body as Readable) stored.update(piece);
    if (stored.digest("hex") !== digest) throw new Error(`${send.name} has stored other bytes`);
    await s3.deleteObject({ Bucket, Key: "large" });
    return result;
  };
  const results = await interleave([checked(sendWithOurs), checked(sendWithPeer)], ROUNDS);
  const [ours = [], peer = []] = results.map((all) => all.map((one) => LARGE_MIB / one.seconds));
  const [ourPeak, peerPeak] = results.map((all) =>
    Math.max(...all.map((one) => one.peakMebibytes)),
  );
  report({
    job: `A File of ${LARGE_MIB} MiB, verification included`,
    unit: "MiB/s",
    ours: side("the Uploader", ours),
    peer: side("the AWS SDK's Upload", peer),
    ratio: "ours/peer",
    target: { atLeast: 0.8 },
    note: `${ourPeak} and ${peerPeak} MiB`,
  });
}

/** Syncs once, which is quicker than a Bridge. Only the intents that are reached have a File. */
function fillQueue(dir: string, name: string, count: number): void {
  const queueDir = join(dir, name, "uploads", "queue");
  mkdirSync(queueDir, { recursive: true });
  const queued = { boot: "", monotonic_ms: 0, wall_ms: Date.now() };
  for (let n = 0; n < count; n++) {
    const path = join(dir, "files", `small-${n}`);
    if (n < 2 * TIMED_UPLOADS) writeFileSync(path, Buffer.alloc(4096, n));
    const targets = [{ destination: "store", key: `small-${n}` }];
    const intent: Intent = {
      version: 1,
      record: { id: `bench-${n}`, topic: "/f", origin: "r" },
      queued,
      about: [],
      files: [{ label: "f", path, place: path, targets }],
    };
    writeFileSync(join(queueDir, nameOf({ intent, bytes: 4096 }, n + 1)), JSON.stringify(intent));
  }
  execFileSync("sync", ["--file-system", queueDir]);
}

/** Milliseconds for each upload from the first on: by the clock, and of the Uploader's CPU. */
function paceWith(site: Site, name: string): Promise<{ ms: number; cpuMs: number }> {
  return withUploader(site, name, async ({ uploader, uploadedMs }) => {
    await until(() => uploadedMs.length > 0);
    const before = cpuSecondsOf(uploader);
    await until(() => uploadedMs.length > TIMED_UPLOADS);
    const cpuMs = ((cpuSecondsOf(uploader) - before) * 1000) / TIMED_UPLOADS;
    const { Body } = await site.s3.getObject({ Bucket: site.Bucket, Key: "small-7" });
    const stored = Buffer.from((await Body?.transformToByteArray()) ?? []);
    if (!stored.equals(Buffer.alloc(4096, 7))) throw new Error("a small File has other bytes");
    await site.s3.deleteObject({ Bucket: site.Bucket, Key: "small-7" });
    return { cpuMs, ms: ((uploadedMs[TIMED_UPLOADS] ?? 0) - (uploadedMs[0] ?? 0)) / TIMED_UPLOADS };
  });
}

async function longQueue(site: Site): Promise<void> {
  fillQueue(site.dir, "short", 2 * TIMED_UPLOADS);
  const short = await paceWith(site, "short");
  fillQueue(site.dir, "long", LONG_QUEUE);
  const server = { ...site.server, endpoint: `http://127.0.0.1:${await freePort()}` };
  await withUploader({ ...site, server }, "long", async ({ uploader }) => {
    await setTimeout(IDLE_S * 1000);
    const before = cpuSecondsOf(uploader);
    await setTimeout(IDLE_S * 1000);
    const share = (100 * (cpuSecondsOf(uploader) - before)) / IDLE_S;
    const memory = mebibytesOf(uploader, "VmRSS");
    report({
      job: `${LONG_QUEUE} intents with the store away`,
      unit: "%",
      ours: side("the Uploader", [share]),
      peer: side("one core", [100]),
      ratio: "ours/peer",
      note: `${memory} MiB`,
    });
    // A kill would leave claims, for the next Uploader to wait on.
    if (uploader.kill("SIGTERM")) await once(uploader, "exit");
  });
  const long = await paceWith(site, "long");
  report({
    job: "Small Files from a long queue",
    unit: "ms a File",
    ours: side(`a queue of ${LONG_QUEUE}`, [long.ms]),
    peer: side(`a queue of ${2 * TIMED_UPLOADS}`, [short.ms]),
    ratio: "peer/ours",
    note: `${long.cpuMs.toFixed(1)} and ${short.cpuMs.toFixed(1)} ms of CPU`,
  });
}

export async function run(): Promise<void> {
  const server = startServer();
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const s3 = new S3(server);
  const Bucket = `bench-${randomUUID()}`;
  await s3.createBucket({ Bucket });
  try {
    await inScratch(async (dir) => {
      mkdirSync(join(dir, "files"));
      await largeFile({ server, s3, Bucket, dir });
      await longQueue({ server, s3, Bucket, dir });
    });
  } finally {
    const keys = async (): Promise<string[]> =>
      ((await s3.listObjectsV2({ Bucket, MaxKeys: 50 })).Contents ?? []).map(({ Key = "" }) => Key);
    for (let left = await keys(); left.length > 0; left = await keys()) {
      await Promise.all(left.map((Key) => s3.deleteObject({ Bucket, Key })));
    }
    await s3.deleteBucket({ Bucket });
    s3.destroy();
  }
}
