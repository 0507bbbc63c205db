import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { isInteger, isSafeNumber, parse } from "lossless-json";
import { Packr } from "msgpackr";
import { expect, onTestFinished } from "vitest";
import { startEngine } from "../destinations/engine.js";
import { until } from "../support/basics.js";
import { startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";

/** Someone else's MessagePack. */
const packr = new Packr({ useRecords: false, variableMapSize: true, int64AsType: "auto" });
export const pack = (value) => Buffer.from(packr.pack(value));
export const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");

/** An array whose items are encoded already. */
export const array = (...items) => Buffer.concat([Buffer.of(0x90 | items.length), ...items]);

export function eventTime(seconds, nanos) {
  const bytes = hex("d700 00000000 00000000");
  bytes.writeUInt32BE(seconds, 2);
  bytes.writeUInt32BE(nanos, 6);
  return bytes;
}

/** The whole lines of a file, with integers past 2^53 as bigints. */
export function linesOf(path) {
  const exact = (digits) =>
    isInteger(digits) && !isSafeNumber(digits) ? BigInt(digits) : Number(digits);
  const lines = existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : [];
  return lines.map((line) => parse(line, null, exact));
}

/** A server's configuration: Forward in, JSON lines out. */
export async function serverSetup(options = {}, rest = {}) {
  const [dir, port] = [scratch(), await freePort()];
  const [address, path] = [`127.0.0.1:${port}`, join(dir, "out.jsonl")];
  const config = {
    origin: "server",
    sources: [{ id: "in", kind: "forward", config: { listen: address, ...options } }],
    destinations: [{ id: "out", kind: "file", inputs: ["/**"], config: { path } }],
    ...rest,
    shipper: { data_dir: join(dir, "data"), commit_interval: "20ms", ...rest.shipper },
  };
  let counted = { version: "", lines: 0 };
  const lineCount = () => {
    const { size, mtimeMs } = statSync(path);
    const version = `${size} ${mtimeMs}`;
    if (version !== counted.version) {
      counted = { version, lines: readFileSync(path, "latin1").split("\n").length - 1 };
    }
    return counted.lines;
  };
  const holds = (count) => until(() => expect(lineCount()).toBeGreaterThanOrEqual(count));
  const stored = (count) => holds(count).then(() => linesOf(path));
  return { dir, port, address, path, config, holds, stored };
}

export async function startLogged(config) {
  const warnings = [];
  const engine = await startEngine(config, (_, message) => warnings.push(message));
  const warned = (text) => until(() => expect(warnings.join("\n")).toMatch(text));
  return { engine, warnings, warned };
}

export async function startServer(options = {}, rest = {}) {
  const setup = await serverSetup(options, rest);
  const running = await startLogged(setup.config);
  const counts = async () => (await running.engine.status()).sources.in;
  return { ...setup, ...running, counts };
}

export function robotConfig(options, rest = {}) {
  return {
    origin: "r17",
    shipper: {
      data_dir: join(scratch(), "data"),
      retry: { min_backoff: "20ms", max_backoff: "100ms" },
    },
    destinations: [
      {
        id: "out",
        kind: "forward",
        inputs: ["/**"],
        config: { batch_interval: "20ms", ...options },
      },
    ],
    ...rest,
  };
}

/** `dc-engine run`, as a process that can be killed. */
export function runProcess(config) {
  const path = join(scratch(), "config.yaml");
  writeFileSync(path, JSON.stringify(config));
  return startCli(["run", path]);
}

export function accepting(port) {
  return until(async () => {
    const socket = connect(port, "127.0.0.1");
    await once(socket, "connect");
    socket.destroy();
  });
}

/** A bare socket that keeps what the server sends. */
export async function dial(port) {
  const socket = connect({ port, host: "127.0.0.1", noDelay: true });
  onTestFinished(() => socket.destroy());
  const chunks = [];
  socket.on("data", (chunk) => chunks.push(chunk)).on("error", () => {});
  const closed = new Promise((resolve) => socket.once("close", resolve));
  await once(socket, "connect");
  const bytes = () => Buffer.concat(chunks);
  const answers = () => (chunks.length > 0 ? packr.unpackMultiple(bytes()) : []);
  const acks = () => answers().flatMap(({ ack }) => (ack === undefined ? [] : [ack]));
  const acked = (chunk) => until(() => expect(acks()).toContainEqual(chunk));
  const send = (...frames) => socket.write(Buffer.concat(frames));
  return { socket, closed, bytes, answers, acks, acked, send };
}

/** Passes connections on, and can keep either direction's bytes from arriving. */
export async function startProxy(targetPort) {
  const sockets = new Set();
  const proxy = { up: true, down: true, connections: 0, sent: [], answered: [] };
  const server = createServer((client) => {
    const target = connect(targetPort, "127.0.0.1");
    proxy.connections++;
    client.on("data", (chunk) => proxy.sent.push(chunk) && proxy.up && target.write(chunk));
    target.on("data", (chunk) => proxy.answered.push(chunk) && proxy.down && client.write(chunk));
    for (const [socket, other] of [
      [client, target],
      [target, client],
    ]) {
      sockets.add(socket.setNoDelay());
      socket.on("error", () => {}).on("close", () => other.end());
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    cut();
    server.close();
  });
  const { port } = server.address();
  return Object.assign(proxy, { port, address: `127.0.0.1:${port}`, cut });
}

/** An authority, and the paths of certificates for a server on 127.0.0.1 and for a client. */
export function makeCertificates() {
  const cwd = scratch();
  const make = (name, ...options) => {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"];
    const files = ["-keyout", `${name}.key`, "-out", `${name}.pem`, "-subj", `/CN=${name}`];
    execFileSync("openssl", ["req", "-x509", ...key, ...files, ...options], { cwd, stdio: "pipe" });
    return { cert_file: join(cwd, `${name}.pem`), key_file: join(cwd, `${name}.key`) };
  };
  const signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"];
  return {
    ca_file: make("ca").cert_file,
    server: make("server", ...signed, "-addext", "subjectAltName=IP:127.0.0.1,DNS:ingest.test"),
    client: make("client", ...signed),
    stranger: make("stranger"),
  };
}
