import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { readHeadIfAny } from "../../../src/plugins/measurements/computer/kernel-files.js";
import { running } from "../../collection/support.js";
import { scratch } from "../../support/files.js";
import { measurement, refusal } from "./support.js";

afterEach(() => vi.unstubAllEnvs());

/** An orphan stays a zombie where the first process reaps nothing. */
const isRunning = (pid) => /\) [^Z]/.test(readHeadIfAny(`/proc/${pid}/stat`) ?? "");

describe("network", () => {
  async function loopback(keys = {}) {
    const network = await measurement("network", { ping_address: "127.0.0.1", ...keys });
    onTestFinished(() => network.plugin.close());
    return network;
  }

  /** Loopback always answers, so the failures come from a script in the place of `ping`. */
  function replacePing(script?) {
    const folder = scratch();
    if (script) writeFileSync(join(folder, "ping"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    vi.stubEnv("PATH", folder);
    return folder;
  }

  test("passes the timeout in seconds, and the address after the options have ended", async () => {
    const folder = replacePing('echo "ping $*" > "$0.args"; echo "64 bytes: seq=0 time=12.6 ms"');
    expect(await (await loopback()).sample()).toMatchObject({ ping: 13, online: true });
    expect(readFileSync(join(folder, "ping.args"), "utf8")).toBe(
      "ping -n -c 1 -W 0.200 -- 127.0.0.1\n",
    );
  });

  test.each([
    'echo "1 packets transmitted, 0 received, 100% packet loss, time 0ms"; exit 1',
    'echo "ping: connect: Network is unreachable" >&2; exit 2',
    'echo "ping: base: Temporary failure in name resolution" >&2; exit 2',
  ])("is offline after: %s", async (script) => {
    replacePing(script);
    expect(await (await loopback()).sample()).toMatchObject({ ping: -1, online: false });
  });

  test("a ping that is missing or not allowed is an error, not an outage", async () => {
    replacePing();
    await expect((await loopback()).sample()).rejects.toThrow("install iputils-ping");
    replacePing('echo "ping: socket: Operation not permitted" >&2; exit 2');
    await expect((await loopback()).sample()).rejects.toThrow("Operation not permitted");
  });

  test("ends ping when the sample is given up", async () => {
    const folder = replacePing('echo $$ > "$0.pid"; exec /bin/sleep 50');
    const stop = new AbortController();
    const sample = (await loopback({ ping_timeout: 50_000 })).sample(0, stop.signal);
    const pid = await vi.waitFor(
      () => JSON.parse(readFileSync(join(folder, "ping.pid"), "utf8")),
      20_000,
    );
    stop.abort(new Error("too long"));
    await expect(sample).rejects.toThrow("too long");
    await vi.waitFor(() => expect(isRunning(pid)).toBe(false), 20_000);
  });

  test("one shell serves every sample, is replaced if it dies, and ends on close", async () => {
    replacePing('echo "time=$PPID ms"');
    const network = await loopback();
    const shell = async () => (await network.sample()).ping;
    const first = await shell();
    expect(await shell()).toBe(first);
    process.kill(first, "SIGKILL");
    const second = await vi.waitFor(shell, 20_000);
    expect(isRunning(second)).toBe(true);
    network.plugin.close();
    await vi.waitFor(() => expect(isRunning(second)).toBe(false), 20_000);
  });

  test.each(["-f", "--help", "", "a b", "127.0.0.1:80", "http://localhost", "localhost\n"])(
    "refuses the address %j",
    async (ping_address) => {
      expect(await refusal("network", { ping_address })).toContain("an IP address or a host name");
    },
  );
});

/** Of a server whose backlog is full. */
async function frozenPort() {
  const frozen = new Worker(
    `const server = require("node:net").createServer();
     server.listen({ port: 0, host: "127.0.0.1", backlog: 1 }, () => {
       require("node:worker_threads").parentPort.postMessage(server.address().port);
       Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
     });`,
    { eval: true },
  );
  const [port] = await once(frozen, "message");
  const backlog = [connect(port, "127.0.0.1"), connect(port, "127.0.0.1")];
  onTestFinished(async () => {
    for (const socket of backlog) socket.destroy();
    await frozen.terminate();
  });
  await Promise.all(backlog.map((socket) => once(socket, "connect")));
  return port;
}

describe("tcp_health", () => {
  test("follows a server, and leaves no connection open", async () => {
    let closed = 0;
    const server = createServer((socket) => socket.on("close", () => closed++).resume());
    await once(server.listen(0, "127.0.0.1"), "listening");
    const { port } = server.address();
    const health = await measurement("tcp_health", { name: "Store", port, timeout: "20s" });
    const expected = { server_name: "Store", host: "127.0.0.1", port };
    expect(await health.sample()).toEqual({ ...expected, active: true });
    await vi.waitFor(() => expect(closed).toBe(1));
    await once(server.close(), "close");
    expect(await health.sample()).toEqual({ ...expected, active: false });
  });

  test("a server that accepts nothing more is inactive, unless the sample is given up", async () => {
    const port = await frozenPort();
    const hasty = await measurement("tcp_health", { name: "x", port, timeout: "50ms" });
    expect((await hasty.sample()).active).toBe(false);
    const patient = await measurement("tcp_health", { name: "x", port, timeout: "50s" });
    await expect(patient.sample(0, AbortSignal.timeout(20))).rejects.toThrow("timeout");
  });

  test("a silent server is inactive, though its `timeout` is also the engine's", async () => {
    const own = { name: "x", host: "localhost", port: await frozenPort(), timeout: "50ms" };
    const config = { ...own, polling_interval: "1h" };
    const engine = await running({ measurements: [{ id: "m", kind: "tcp_health", config }] });
    await vi.waitFor(() => expect(engine.dataOf("m")).toMatchObject([{ active: false }]), 10_000);
  });
});
