/** Real routers, bridges and peers for the tests. Whatever a test starts ends with it. */

import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { openSession } from "../../src/protocols/zenoh/open-session.js";
import { until } from "../support/basics.js";
import { freePort } from "../support/network.js";

function fromServices(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: run these tests with "npm run test:servers"`);
  return value;
}

export const shared = {
  tcp: fromServices("DC_TEST_ZENOH_ENDPOINT"),
  ws: fromServices("DC_TEST_ZENOH_WS_ENDPOINT"),
};

const portOf = (endpoint) => endpoint.split(":")[1];
const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** Keeps tests that share a router apart. */
export const newDomain = () => randomInt(1, 2 ** 31);

function start(program, args, stdio) {
  const child = spawn(program, args, { stdio });
  const closed = once(child, "close");
  const kill = async () => {
    child.kill("SIGKILL");
    await closed;
  };
  onTestFinished(kill);
  return { child, kill };
}

async function startServer(endpoint, program, args) {
  const { child, kill } = start(program, args, "ignore");
  await until(async () => {
    const socket = connect(Number(portOf(endpoint)), "127.0.0.1");
    await once(socket, "connect");
    socket.destroy();
  });
  return { endpoint, kill, signal: (name) => child.kill(name) };
}

/** A router of the test's own, to kill or freeze. */
export async function startRouter(endpoint?, ...loginFile) {
  endpoint ??= `tcp/127.0.0.1:${await freePort()}`;
  const args = [pathOf("../../scripts/zenoh-router.py"), portOf(endpoint), ...loginFile];
  return startServer(endpoint, fromServices("DC_TEST_PYTHON"), args);
}

export async function startBridge(router) {
  const address = `127.0.0.1:${await freePort()}`;
  const args = ["--mode", "client", "--no-multicast-scouting", "-e", router, "--ws-port", address];
  const bridge = await startServer(`ws/${address}`, fromServices("DC_TEST_ZENOH_BRIDGE"), args);
  // The bridge listens before it has reached its router.
  await until(async () => (await openSession(bridge.endpoint)).close());
  return bridge;
}

/** The test's own router, and the endpoint that reaches it over the transport. */
export async function ownNetwork(transport) {
  const router = await startRouter();
  const entry = transport === "ws" ? await startBridge(router.endpoint) : router;
  return { router, entry, endpoint: entry.endpoint };
}

/** Returns `call(method, arguments)`, for the methods of peer.py. */
export function startPeer(router = shared.tcp) {
  const args = [pathOf("peer.py"), portOf(router)];
  const { child } = start(fromServices("DC_TEST_PYTHON"), args, ["pipe", "pipe", "inherit"]);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return async (method, parameters = {}) => {
    child.stdin.write(`${JSON.stringify([method, parameters])}\n`);
    const { value = '{"error": "it has ended"}' } = await lines.next();
    const { result, error } = JSON.parse(value);
    if (error) throw new Error(`the peer's ${method}: ${error}`);
    return result;
  };
}

export async function sessionAt(endpoint, options = {}) {
  const session = await openSession(endpoint, options);
  onTestFinished(() => session.close());
  return session;
}
