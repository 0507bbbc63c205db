/** Every HTTP client of ours behind tinyproxy, which alone can reach the hosts under `.test`. */
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { createServer as createTlsServer } from "node:tls";
import { expect, onTestFinished, test, vi } from "vitest";
import { filesRig } from "../files/support.js";
import { makeCertificates } from "../forward/support.js";
import { until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { engineProcess, pipeline, serve, watch } from "./delivery-rig.js";
import { digest, filesBucket } from "./files-rig.js";
import { endpoint, newBucket } from "./s3-rig.js";

const PASSWORD = "proxy-pass";

/** Resolves to a proxy that wants a login, and takes every host to `port` on loopback. */
async function tinyproxy(port) {
  const upstream = createServer((incoming, outgoing) => {
    const { method, headers } = incoming;
    const path = incoming.url.replace(/^http:\/\/[^/]*/, "");
    const onward = request({ host: "127.0.0.1", port, path, method, headers }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward.on("error", () => outgoing.destroy()));
  }).on("connect", (_, socket) => {
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(connect(port, "127.0.0.1").on("error", () => socket.destroy())).pipe(socket);
  });
  const [own, file] = [await freePort(), join(scratch(), "tinyproxy.conf")];
  const { address } = await serve(upstream);
  const lines = [
    `Port ${own}`,
    "Listen 127.0.0.1",
    `BasicAuth robot ${PASSWORD}`,
    `Upstream http ${address}`,
  ];
  writeFileSync(file, `${lines.join("\n")}\n`);
  const child = spawn("tinyproxy", ["-d", "-c", file], { stdio: "ignore" });
  await once(child, "spawn");
  onTestFinished(() => void child.kill("SIGKILL"));
  await until(async () => {
    const socket = connect(own, "127.0.0.1");
    await once(socket, "connect");
    socket.destroy();
  });
  return (password = PASSWORD) => `http://robot:${password}@127.0.0.1:${own}`;
}

function setVariable(name, value) {
  vi.stubEnv(name, value);
  onTestFinished(() => void vi.stubEnv(name, undefined));
}

const minioPort = Number(new URL(endpoint).port);

test("Files go through http_proxy, whole and in parts, and a taken key is noticed", async () => {
  setVariable("http_proxy", (await tinyproxy(minioPort))());
  const bucket = await filesBucket();
  const store = { ...bucket.keys, endpoint: "http://store.test" };
  const rig = await filesRig({ store }, { uploader: { multipart_threshold: "5MiB" } }).start();
  const contents = [10, 2e6, 6e6].map((size) => randomBytes(size));
  await Promise.all(contents.map((bytes, n) => rig.send(rig.write(`f${n}`, bytes), "k")));
  await rig.drained();
  expect(Object.values(await bucket.contents()).sort()).toEqual(contents.map(digest).sort());
  expect(rig.logged).toEqual([]);
});

test("Records go to S3 through a tunnel of HTTPS_PROXY, with the server's certificate checked", async () => {
  const { ca_file, server } = makeCertificates();
  const tls = { cert: readFileSync(server.cert_file), key: readFileSync(server.key_file) };
  const front = createTlsServer(tls, (socket) => {
    socket.on("error", () => {});
    socket.pipe(connect(minioPort, "127.0.0.1").on("error", () => socket.destroy())).pipe(socket);
  });
  const proxy = await tinyproxy((await serve(front)).port);
  const bucket = await newBucket();
  const config = () => pipeline("s3", { ...bucket.config, endpoint: "https://ingest.test" });
  const script = `await engine.emit("/n", { n: 1 });
    while ((await engine.status()).destinations.out.delivered === 0) await new Promise((go) => setTimeout(go, 20));
    await engine.stop();`;
  const env = { HTTPS_PROXY: proxy(), NODE_EXTRA_CA_CERTS: ca_file };
  expect(await engineProcess(config(), script, env).ended).toMatchObject({ code: 0, stderr: "" });
  expect(await bucket.sorted()).toEqual([1]);
  setVariable("HTTPS_PROXY", proxy());
  await (await watch(config())).outage(/certificate/);
});

test("the http Destination goes through HTTP_PROXY, which keeps its login to itself", async () => {
  const seen = [];
  const server = createServer((incoming, outgoing) => {
    seen.push([incoming.url, incoming.headers["proxy-authorization"]]);
    incoming.resume().on("end", () => outgoing.end());
  });
  setVariable("HTTP_PROXY", (await tinyproxy((await serve(server)).port))());
  const { emit } = await watch(pipeline("http", { url: "http://store.test/in?a=1" }));
  await emit([1]);
  await until(() => expect(seen).toEqual([["/in?a=1", undefined]]));
});

test.each([
  ["http", { url: "https://store.test/" }],
  ["http", { url: "http://store.test/" }],
  ["questdb", { url: "http://store.test:9000" }],
  [
    "s3",
    {
      bucket: "bags",
      endpoint: "https://store.test",
      access_key_id: "id-1",
      secret_access_key: "secret-1",
    },
  ],
])(
  "a refused login is an outage of %s %o that names the proxy, and no password",
  async (kind, config) => {
    const proxy = await tinyproxy(await freePort());
    for (const name of ["HTTP_PROXY", "HTTPS_PROXY"]) setVariable(name, proxy("wrong-pass"));
    const { emit, outage, told } = await watch(pipeline(kind, config));
    await emit([1]);
    expect(await outage(/the proxy http:\/\/127\.0\.0\.1:\d+ answered.* 40[17]/)).toMatchObject({
      dead: 0,
      delivered: 0,
    });
    expect(await told()).not.toMatch(new RegExp(`wrong-pass|${btoa("robot:wrong-pass")}`));
  },
);
