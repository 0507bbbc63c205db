/**
 * Writes test/fixtures/NAME with the engine of a built checkout, by default this one:
 *
 *   tsx test/compatibility/write-fixture.ts NAME [CHECKOUT] [--log-only]
 *
 * `--log-only` is for a version from before Files, captures and Rules.
 */
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { homedir, hostname, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { gzipSync } from "node:zlib";
import Database from "better-sqlite3";
import { stringify } from "yaml";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { RULE } from "../formats/cdr-support.js";
import { writeMcap } from "../support/recordings.js";
import { filesOf, fixtureServer, rowsOf, SECOND, START } from "./contents.js";

const SERVER = ["$", "{SERVER}"].join("");

const LOG = {
  origin: "r1",
  shutdown_timeout: "2s",
  shipper: { data_dir: "data", lanes: [{ id: "motion", topics: ["/pose"] }] },
  sources: [{ id: "bag", kind: "mcap", config: { paths: ["run.mcap"] } }],
  datasets: [
    {
      id: "charge",
      match: { topic: "/battery" },
      fields: [{ id: 1000, name: "level", type: "f64", required: true }],
    },
  ],
  destinations: [
    { id: "local", kind: "sqlite", inputs: ["/pose", "/battery", "charge"] },
    { id: "remote", kind: "http", inputs: ["/pose", "/battery"], config: { url: `${SERVER}/in` } },
  ],
};

const ALL = {
  ...LOG,
  rules: [
    { id: "low", kind: "threshold", config: { topic: "/battery", field: "level", below: 0.3 } },
  ],
  fleet: { robots: [{ id: "r1" }, { id: "r2" }] },
  captures: [{ id: "incident", config: { topics: ["/bumper"], before: "1m", after: "1h" } }],
  destinations: [
    ...LOG.destinations,
    {
      ...{ id: "store", kind: "s3", receives: "files", inputs: ["/maps"] },
      config: {
        ...{ bucket: "maps", endpoint: SERVER, region: "us-east-1", roots: ["maps"] },
        ...{ access_key_id: "fixture", secret_access_key: "fixture" },
      },
    },
  ],
};

function writeRecording(path: string) {
  const type = "robot/msg/Pose";
  const definition = `string frame\nPoint at\nint64[] ticks\n${RULE}\nMSG: robot/Point\nfloat64 x`;
  const encode = encoderFor({ name: type, encoding: "ros2msg", text: definition });
  const messages = [0, 1, 2, 3, 4, 5].map((n) => ({
    ...{ topic: "/pose", time: START + BigInt(n) * SECOND, type, definition },
    payload: encode({ frame: "map", at: { x: n / 2 }, ticks: [n] }),
  }));
  return writeMcap(path, messages);
}

async function until(holds: () => Promise<boolean>) {
  for (let waits = 0; !(await holds()); waits++) {
    if (waits === 1200) throw new Error("the engine did not get there in a minute");
    await setTimeout(50);
  }
}

async function fill(engine, dir: string, isLogOnly: boolean) {
  const at = (seconds: number) => START + BigInt(seconds) * SECOND;
  await until(async () => (await engine.status()).sources.bag.accepted === 6);
  // The third has no level, and becomes a dead letter of the Dataset.
  for (const [n, level] of [0.9, 0.2, undefined, 0.8, 0.1].entries()) {
    await engine.emit("/battery", { n, level }, { time: at(10 + n), attrs: { cell: "é" } });
  }
  await until(async () => (await engine.status()).destinations.local.pending === 0);
  if (isLogOnly) return;
  await until(async () => rowsOf(join(dir, "data/dc.sqlite"), ["alerts"]).alerts.length === 2);
  for (const n of [0, 1, 2]) await engine.emit("/bumper", { n }, { time: at(20 + n) });
  await engine.capture("incident", { time: at(22), reason: "a bump" });
  for (const name of ["hall", "yard"]) {
    writeFileSync(join(dir, `maps/${name}.pgm`), `the ${name}`);
    await engine.emit("/maps", { local_paths: { image: `maps/${name}.pgm` } }, { time: at(30) });
  }
}

/** The store's clocks and the intents note where the folder is. It becomes `/robot`. */
function removeTraces(dir: string, checkout: string) {
  rmSync(join(dir, "data/lock.pid"), { force: true });
  const store = new Database(join(dir, "data/dc.sqlite"));
  store.pragma("secure_delete = ON");
  store.exec("UPDATE _dc_clocks SET data_dir = '/robot/data'").close();
  for (const [name, given] of filesOf(dir)) {
    const isIntent = name.startsWith("data/uploads/");
    const bytes = isIntent ? Buffer.from(`${given}`.replaceAll(dir, "/robot")) : given;
    writeFileSync(join(dir, name), bytes);
    const trace = [`${tmpdir()}/`, `${homedir()}/`, checkout, hostname()].find((text) =>
      bytes.includes(text),
    );
    if (trace) throw new Error(`${join(dir, name)} holds ${trace}`);
  }
}

const options = { "log-only": { type: "boolean", default: false } } as const;
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const root = fileURLToPath(new URL("../..", import.meta.url));
const [name = "", checkout = root] = positionals;
const target = join(root, "test/fixtures", name);
if (name === "" || existsSync(target)) throw new Error("give a new name: a fixture never changes");

const dir = realpathSync(mkdtempSync(join(tmpdir(), "dc-fixture-")));
const isLogOnly = values["log-only"];
mkdirSync(join(dir, "maps"));
writeFileSync(join(dir, "config.yaml"), stringify(isLogOnly ? LOG : ALL));
await writeRecording(join(dir, "run.mcap"));
const server = await fixtureServer();
process.env.SERVER = server.url;
const { createEngine } = await import(resolve(checkout, "dist/index.js"));
const engine = await createEngine(join(dir, "config.yaml"));
await engine.start();
await fill(engine, dir, isLogOnly);
await engine.stop();
server.close();

const { sources, destinations } = await engine.status();
const tables = ["records", "charge", ...(isLogOnly ? [] : ["robots", "alerts"])];
const rows = rowsOf(join(dir, "data/dc.sqlite"), tables);
const expected = JSON.stringify({ ledger: { sources, destinations }, rows }, null, 2);
writeFileSync(join(dir, "expected.json"), `${expected}\n`);
removeTraces(dir, resolve(checkout));
for (const [path, bytes] of filesOf(dir)) {
  mkdirSync(dirname(join(target, path)), { recursive: true });
  // SQLite's pages are nearly empty.
  if (path.endsWith(".sqlite")) writeFileSync(join(target, `${path}.gz`), gzipSync(bytes));
  else writeFileSync(join(target, path), bytes);
}
rmSync(dir, { recursive: true });
