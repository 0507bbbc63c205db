/** Real ROS 2 nodes and the CLI, inside test hosts. Whatever a test starts ends with it. */
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import Database from "better-sqlite3";
import { expect, onTestFinished } from "vitest";
import { until } from "../support/basics.js";
import { cliPath } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { Host, rosPython } from "../support/host.js";

export const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

const pythons = {
  jazzy: rosPython("jazzy"),
  kilted: rosPython("kilted"),
  cyclone: rosPython("cyclone"),
};

export async function newHost(beside?) {
  const host = await Host.create(beside);
  onTestFinished(() => host.close());
  return host;
}

/** Two hosts on one cable, at 10.77.0.1 and 10.77.0.2. */
export async function twoHosts() {
  const first = await newHost();
  const second = await newHost(first);
  first.link(second);
  return [first, second];
}

export function startIn(host, program, args, options = {}) {
  const child = host.spawn(program, args, options);
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  return { child, output, ended: once(child, "close").then(([code]) => ({ code, ...output })) };
}

export function startCliIn(host, args, options = {}) {
  const started = startIn(host, process.execPath, [cliPath, ...args], options);
  const exited = once(started.child, "exit");
  // The host may close only after the folder that this writes to has been removed.
  onTestFinished(async () => {
    started.child.kill("SIGKILL");
    await exited;
  });
  return started;
}

export const cliIn = (host, args, options = {}) => startCliIn(host, args, options).ended;

/** Returns `call(method, arguments)`, for the methods of ros-node.py, or of cyclone-node.py. */
export function startNode(host, kind = "jazzy", { name = "talker", env = {} } = {}) {
  const script = pathOf(kind === "cyclone" ? "cyclone-node.py" : "ros-node.py");
  const { child, output } = startIn(host, pythons[kind], [script, name], { env });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const call = async (method, parameters = {}) => {
    child.stdin.write(`${JSON.stringify([method, parameters])}\n`);
    for (;;) {
      const { value, done } = await lines.next();
      if (done) throw new Error(`the node has ended: ${output.stderr}`);
      // Fast DDS prints its own warnings here too.
      if (!value.startsWith('{"result"')) continue;
      return JSON.parse(value).result;
    }
  };
  return Object.assign(call, { child, output });
}

/** `dc-engine run` with one live Source, `robot`, into SQLite. `dir` goes on with an earlier run's folder. */
export async function startEngine(host, source = {}, { env = {}, dir = scratch(), ...more } = {}) {
  const config = {
    shipper: { data_dir: "data" },
    sources: [{ id: "robot", kind: "ros2_live", config: { topics: [{ name: "/**" }], ...source } }],
    destinations: [{ id: "local", kind: "sqlite", inputs: ["/**"] }],
    ...more,
  };
  writeFileSync(join(dir, "config.yaml"), JSON.stringify(config));
  const run = startCliIn(host, ["run", "config.yaml"], { cwd: dir, env });
  await until(() => expect(run.output.stderr).toContain("subscribed"));
  return { ...run, dir, ...readersOf(host, join(dir, "data")) };
}

export function readersOf(host, dataDir) {
  const rows = (topic) => {
    const database = new Database(join(dataDir, "dc.sqlite"), { readonly: true });
    try {
      const found = database
        .prepare("SELECT attrs, data FROM _dc_ordered WHERE topic = ? ORDER BY rowid")
        .all(topic);
      return found.map(({ attrs, data }) => ({ attrs: JSON.parse(attrs), data: JSON.parse(data) }));
    } finally {
      database.close();
    }
  };
  const status = async () =>
    JSON.parse((await cliIn(host, ["status", "--json", "--data-dir", dataDir])).stdout);
  return { dataDir, rows, status };
}
