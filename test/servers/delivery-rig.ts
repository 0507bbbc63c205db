/** What the tests of the s3 and kafka Destinations share. */
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { createServer as createTlsServer } from "node:tls";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, vi } from "vitest";
import { parseJson } from "../../src/formats/json/json.js";
import { createEngine } from "../../src/index.js";
import { scratch } from "../support/files.js";

export const run = promisify(execFile);

export const services = (...args) =>
  run(fileURLToPath(new URL("../../scripts/services", import.meta.url)), args);

export function setting(name) {
  if (!process.env[name]) throw new Error(`${name} is not set: use npm run test:servers`);
  return process.env[name];
}

export function storedRecord(json) {
  const record = parseJson(json);
  return { ...record, time: BigInt(record.time) };
}

/** An engine's configuration with the one Destination `out`, which is retried quickly. */
export function pipeline(kind, config, rest = {}) {
  return {
    origin: "r17",
    shipper: { data_dir: scratch(), retry: { min_backoff: "20ms", max_backoff: "100ms" } },
    destinations: [{ id: "out", kind, inputs: ["/**"], config }],
    ...rest,
  };
}

/** A running engine, and all that it has logged. */
export async function watch(config) {
  const lines = [];
  const level = (name) => (fields, text) => lines.push(`${name} ${text} ${JSON.stringify(fields)}`);
  const levels = ["debug", "info", "warn", "error"].map((name) => [name, level(name)]);
  const logger = { ...Object.fromEntries(levels), child: () => logger };
  const engine = await createEngine(config, { logger });
  onTestFinished(() => engine.stop());
  await engine.start();
  return {
    engine,
    lines,
    warnings: () => lines.filter((line) => /^(warn|error)/.test(line)),
    emit: (values, topic = "/n") => Promise.all(values.map((n) => engine.emit(topic, { n }))),
    /** The Ledger, once it shows such an outage. */
    outage: (cause) =>
      vi.waitFor(async () => {
        const { out } = (await engine.status()).destinations;
        expect(out.last_error ?? "").toMatch(cause);
        return out;
      }, 30_000),
    told: async () => lines.join("\n") + JSON.stringify(await engine.status()),
  };
}

/** Runs a script in another process, where `engine` has started. It must end by itself. */
export function engineProcess(config, script, env = {}) {
  const index = new URL("../../dist/index.js", import.meta.url).href;
  const source = `
    import { createEngine } from ${JSON.stringify(index)};
    const quiet = { debug() {}, info() {}, warn() {}, error() {}, child: () => quiet };
    const engine = await createEngine(${JSON.stringify(config)}, { logger: quiet });
    await engine.start();
    ${script}`;
  // With none of our environment, which could silence a warning.
  const child = spawn(process.execPath, ["--input-type=module", "-e", source], { env });
  const output = { stdout: "", stderr: "" };
  child.stdout.on("data", (text) => (output.stdout += text));
  child.stderr.on("data", (text) => (output.stderr += text));
  const ended = once(child, "close").then(([code, signal]) => ({ code, signal, ...output }));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  return { child, output, ended };
}

/** Listens on loopback until the calling test ends. `down` refuses connections until `up`. */
export async function serve(server) {
  const sockets = new Set();
  server.on("connection", (socket) => {
    sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
  });
  const listen = (port) => once(server.listen(port, "127.0.0.1"), "listening");
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  const down = () => {
    server.close();
    cut();
  };
  await listen(0);
  onTestFinished(down);
  const { port } = server.address();
  return { port, address: `127.0.0.1:${port}`, sockets, cut, down, up: () => listen(port) };
}

/**
 * Stands before a Kafka broker, and gives its own port in the broker's metadata, so that clients
 * stay with it. `onRequest` and `onAnswer` return false to swallow the bytes, and
 * `onRequest` can `send` them later.
 */
export async function brokerRelay(broker, tls = undefined) {
  const [host, port] = broker.split(":");
  const endpoint = (number) => Buffer.from([...Buffer.from(host), 0, 0, number >> 8, number & 255]);
  const join = (client) => {
    const server = connect(Number(port), host).setNoDelay(true);
    client.on("data", (bytes) => {
      const send = () => server.write(bytes);
      if (relay.onRequest(bytes, send)) send();
    });
    server.on("data", (bytes) => {
      const at = bytes.indexOf(endpoint(Number(port)));
      if (at >= 0) endpoint(relay.port).copy(bytes, at);
      if (relay.onAnswer(bytes)) client.write(bytes);
    });
    client.on("error", () => {}).on("close", () => server.destroy());
    server.on("error", () => {}).on("close", () => client.end());
  };
  const served = await serve(tls ? createTlsServer(tls, join) : createServer(join));
  const relay = { ...served, onRequest: () => true, onAnswer: () => true };
  return relay;
}

/** The paths of a self-signed certificate for 127.0.0.1, and of its key. */
export async function certificate() {
  const dir = scratch();
  const [cert, key] = [join(dir, "cert.pem"), join(dir, "key.pem")];
  const options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test";
  const names = ["-addext", "subjectAltName=IP:127.0.0.1"];
  await run("openssl", [...options.split(" "), ...names, "-out", cert, "-keyout", key]);
  return { cert, key };
}
