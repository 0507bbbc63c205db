import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { connect, createServer } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { MsgpackCursor } from "../../src/formats/msgpack/index.js";
import { createEngine } from "../../src/index.js";
import { writeHello, writeResume } from "../../src/protocols/forward/extension.js";
import { newToken, parseToken, tokenClientOptions } from "../../src/protocols/forward/token.js";
import { systemClock } from "../../src/support/clock.js";
import { until } from "../support/basics.js";
import { cli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { startHub, startRobot } from "./link-rig.js";
import { makeCertificates, pack, robotConfig } from "./support.js";

const sent = (hub) => hub.on("/n").map(({ origin, data }) => [origin, data.n]);
const fails = (robot, cause) =>
  until(async () => expect((await robot.counts()).last_error).toMatch(cause));

test("a token is all that a robot needs, and it names the robot and hides its data", async () => {
  const hub = await startHub();
  const { stdout } = await cli(["enroll", "r1", "--json", "--data-dir", hub.dir]);
  const { robot: name, token } = JSON.parse(stdout);
  const runtime = { clock: { ...systemClock, wallNs: () => process.hrtime.bigint() } };
  const robot = await startRobot(
    hub,
    { token, compression: "none" },
    { origin: "ubuntu", runtime },
  );
  const wire = [];
  robot.link.onUp = (chunk) => wire.push(chunk);
  await robot.engine.emit("/n", { n: "a secret place" });
  await robot.engine.emit("/n", { n: "forged" }, { origin: "r2" });
  await until(async () => expect((await hub.counts()).causes.dead).toEqual({ foreign_origin: 1 }));
  await until(() => expect(sent(hub)).toEqual([[name, "a secret place"]]));
  expect(Object.keys((await hub.counts()).origins)).toEqual(["r1"]);
  expect(Buffer.concat(wire).includes("secret")).toBe(false);
  expect(statSync(join(hub.dir, "tokens")).mode & 0o777).toBe(0o700);
  await until(() => expect(hub.health("r1").clock_offset_s).toBeLessThan(-1e9));
});

test("a token's readings speak for its own robot, whatever they say", async () => {
  const hub = await startHub({ tokens: true }, { fleet: { robots: [{ id: "r2" }] }, rules: [] });
  const robot = await startRobot(hub, { token: await hub.enroll("r1"), health_interval: "1h" });
  await robot.engine.emit("/r2/odom", { robot_id: "r2", position: { x: 5, y: 5 } });
  await until(async () =>
    expect(await hub.fleet.robots()).toMatchObject([
      { robot_id: "r1", pos_x: 5 },
      { robot_id: "r2", last_seen: null },
    ]),
  );
});

test("revoke cuts one robot off, and a new token brings its backlog", async () => {
  const hub = await startHub();
  const tokens = [await hub.enroll("r1"), await hub.enroll("r2")];
  const [first, second] = await Promise.all(tokens.map((token) => startRobot(hub, { token })));
  await until(() => expect(hub.health("r1")).toBeDefined());
  const command = (...args) => cli([...args, "--data-dir", hub.dir]);
  expect(await command("enroll", "r1")).toMatchObject({ code: 1, stderr: /--replace/ });
  expect((await command("revoke", "r1")).code).toBe(0);
  await fails(first, /the token of r1 is revoked/);
  expect(hub.engine.logged).toContain("cut off r1, whose token has been revoked");
  await hub.enroll("r3");
  await until(async () => expect(await hub.fleet.robots()).toHaveLength(2));
  expect(await command("robots")).toMatchObject({
    stdout: expect.stringMatching(/^r1 +unknown +revoked .*\nr2 +unknown +o/m),
    stderr: expect.stringMatching(/never seen: r3\n/),
  });
  await first.engine.emit("/n", { n: 1 });
  await second.engine.emit("/n", { n: 2 });
  await until(() => expect(sent(hub)).toEqual([["r2", 2]]));
  expect((await second.counts()).last_error).toBeUndefined();
  first.config.destinations[0].config.token = (await command("enroll", "r1")).stdout;
  await first.restart();
  await until(() => expect(sent(hub).at(-1)).toEqual(["r1", 1]));
  expect([...hub.engine.logged, ...first.engine.logged].join()).not.toContain(tokens[0].slice(4));
});

test("the commands refuse a bad name and an unknown robot, and need no server", async () => {
  const command = (...args) => cli([...args, "--data-dir", dir]);
  const dir = join(scratch(), "new");
  expect((await command("enroll", "robot-17")).stdout).toMatch(/^dc1_\S{43}\n$/);
  const [badName, unknown] = await Promise.all([
    command("enroll", "../x"),
    command("revoke", "robot-71"),
  ]);
  expect([badName.code, unknown.code]).toEqual([2, 1]);
  expect(unknown.stderr).toMatch(/not enrolled.*robot-17/);
  await expect(createEngine(robotConfig({ token: "s3cret" }))).rejects.toThrow(
    /^(?!.*s3cret).*not a token/s,
  );
});

test("without a token of this server, a sender is told why it is refused", async () => {
  const hub = await startHub();
  await hub.enroll("r17");
  await fails(await startRobot(hub, { token: newToken().token }), /token was not accepted/);
  await until(() => expect(hub.engine.logged.join()).toMatch(/its token was not enrolled here/));
  await fails(await startRobot(hub), /it has no token/);
  expect((await hub.counts()).received).toBe(0);
});

test("each connection has a key of its own, and resumes only its own robot's session", async () => {
  const hub = await startHub();
  const keys = [parseToken(await hub.enroll("r1")), parseToken(await hub.enroll("r2"))];
  async function answerTo(key, bytes) {
    const socket = connect({ port: hub.port, host: "127.0.0.1", ...tokenClientOptions(key) });
    onTestFinished(() => void socket.destroy());
    socket.on("error", () => undefined).write(bytes);
    const [chunk] = await once(socket, "data");
    expect(socket.getEphemeralKeyInfo()).toMatchObject({ name: "X25519" });
    return new MsgpackCursor(chunk).value();
  }
  const { session } = await answerTo(keys[0], writeHello(60_000, { origin: "r", engine: "e" }));
  const resume = writeResume({ session, received: [] });
  expect(await answerTo(keys[1], resume)).toEqual({ dc: "forgotten" });
  expect(await answerTo(keys[0], resume)).toMatchObject({ dc: "welcome", session });
});

test("a link that is reset during the handshake is not blamed on the token", async () => {
  const hub = await startHub();
  const badness = { resetAfterBytes: 10 };
  const robot = await startRobot(hub, { token: await hub.enroll("r17") }, { badness });
  await fails(robot, /the connection ended during the handshake/);
});

test.each(["a shared key", "certificates"])("tokens share their port with %s", async (other) => {
  const { ca_file, server, client } = other === "certificates" ? makeCertificates() : {};
  const key = { shared_key: "k" };
  const hub = await startHub({ tokens: true, ...key, tls: server && { ...server, ca_file } });
  const robots = [
    await startRobot(hub, { token: await hub.enroll("r1") }),
    await startRobot(hub, { ...key, tls: client && { ca_file, ...client } }),
  ];
  for (const [n, { engine }] of robots.entries()) await engine.emit("/n", { n });
  await until(() => expect(sent(hub).sort().join(" ")).toBe("r1,0 r17,1"));
});

test("naming a token in a handshake that uses a certificate lets nobody in", async () => {
  const { ca_file, server } = makeCertificates();
  const hub = await startHub({ tokens: true, tls: server });
  const { id } = parseToken(await hub.enroll("r1"));
  // The server cannot use a key with SHA-384, so it passes the key over.
  const socket = connect({
    ...{ port: hub.port, host: "127.0.0.1", ca: readFileSync(ca_file) },
    ciphers: "TLS_AES_256_GCM_SHA384:TLS_AES_128_GCM_SHA256",
    pskCallback: () => ({ identity: id, psk: Buffer.alloc(32) }),
  });
  socket.on("error", () => undefined).resume();
  socket.write(pack(["n", 1, { n: 1 }]));
  await new Promise((resolve) => socket.once("close", resolve));
  expect(await hub.counts()).toMatchObject({ received: 0 });
  expect(hub.engine.logged.join()).toMatch(/refused/);
});

test("a robot sends nothing to a server that shows a certificate in place of the token", async () => {
  const { cert_file, key_file } = makeCertificates().server;
  const chunks = [];
  const files = { cert: readFileSync(cert_file), key: readFileSync(key_file) };
  const server = createServer(files, (socket) => socket.on("data", (chunk) => chunks.push(chunk)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  await fails(await startRobot(server.address(), { token: newToken().token }), /not accepted/);
  expect(chunks).toEqual([]);
});
