/** Each end against the other end of version 0.1.0, with TLS, a key and a login. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { newToken } from "../../src/protocols/forward/token.js";
import { range, until } from "../support/basics.js";
import { startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { installReleased } from "../support/released.js";
import { startHub, startRobot } from "./link-rig.js";
import { accepting, dial, makeCertificates, pack, serverSetup, startProxy } from "./support.js";

const login = { username: "ann", password: "word" };
let program;

beforeAll(() => {
  const dir = mkdtempSync(join(tmpdir(), "dc-released-"));
  program = installReleased(dir);
  return () => rmSync(dir, { recursive: true });
});

function runReleased(config) {
  const path = join(scratch(), "config.yaml");
  writeFileSync(path, JSON.stringify(config));
  return startCli(["run", path], { program });
}

test("a released robot sends each Record once to a server that also takes tokens", async () => {
  const { ca_file, server } = makeCertificates();
  const hub = await startHub({ tokens: true, shared_key: "k", users: [login], tls: server });
  const proxy = await startProxy(hub.port);
  const { config, port } = await serverSetup();
  const uplink = {
    address: proxy.address,
    shared_key: "k",
    ...login,
    tls: { ca_file },
    compression: "gzip",
  };
  const destinations = [{ id: "up", kind: "forward", inputs: ["/**"], config: uplink }];
  runReleased({ ...config, origin: "old", destinations });
  await accepting(port);
  const sender = await dial(port);
  for (const n of range(3)) {
    // The acknowledgement of the second is lost.
    proxy.down = n !== 1;
    if (n === 2) proxy.cut();
    sender.send(pack(["n", 1, { n }]));
    await until(() => expect(hub.on("/n").length).toBeGreaterThan(n));
  }
  expect(hub.on("/n").map(({ origin, data }) => [origin, data.n])).toEqual(
    range(3).map((n) => ["old", n]),
  );
  expect((await hub.counts()).causes.filtered).toEqual({ duplicate: 1 });
});

test("a new robot sends each Record once to a released server, and is told that it takes no token", async () => {
  const { ca_file, server: tls } = makeCertificates();
  const server = await serverSetup({ shared_key: "k", users: [login], tls });
  runReleased(server.config);
  const robot = await startRobot(server, { shared_key: "k", ...login, tls: { ca_file } });
  for (const n of range(6)) {
    await robot.engine.emit(n % 2 ? "/dc/alerts" : "/n", { n });
    if (n === 3) robot.link.reset();
    await server.holds(n + 1);
  }
  await robot.engine.finished();
  const lines = await server.stored(6);
  expect(lines.map(({ origin, data }) => [origin, data.n])).toEqual(
    range(6).map((n) => ["r17", n]),
  );
  const early = await startRobot(server, { token: newToken().token });
  await until(async () => expect((await early.counts()).last_error).toMatch(/tokens: true/));
});
