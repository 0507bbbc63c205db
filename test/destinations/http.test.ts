import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { createServer as createTcpServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { describe, expect, test, vi } from "vitest";
import { parseJson } from "../../src/formats/json/json.js";
import { createEngine } from "../../src/index.js";
import { retryAfterMs } from "../../src/plugins/destinations/http/destination.js";
import { certificate, pipeline, serve, watch } from "../servers/delivery-rig.js";
import { range } from "../support/basics.js";
import { destinationContract } from "./contract.js";
import { deadReasons, settled } from "./engine.js";

/** Keeps what it is sent, unless `refuse` returns a status, with headers and a body if it likes. */
async function receiver(refuse = () => undefined) {
  const inbox = { requests: [], records: [], refuse };
  const served = await serve(
    createServer(async (request, response) => {
      const raw = await buffer(request);
      const { method, url, headers } = request;
      const text = String(headers["content-encoding"] === "gzip" ? gunzipSync(raw) : raw);
      const records = text.trimEnd().split("\n").flatMap(parseJson);
      inbox.requests.push({ method, url, headers, raw, text, at: performance.now() });
      const [status = 204, answerHeaders, body] = [inbox.refuse(records, request)].flat();
      if (status === 204) inbox.records.push(...records);
      response.writeHead(status, answerHeaders).end(body);
    }),
  );
  const stored = () => inbox.records.map(({ data }) => data.n);
  return Object.assign(inbox, served, { url: `http://${served.address}/in`, stored });
}

destinationContract({
  kind: "http",
  exactlyOnce: false,
  refusedText: "refused",
  async setUp() {
    const server = await receiver((all) =>
      all.some((r) => r.data.frame === "refused") ? 422 : 204,
    );
    return {
      config: { url: server.url },
      read: (wanted) =>
        server.records
          .filter(({ dataset }) => dataset === wanted)
          .map((record) => ({ ...record, time: BigInt(record.time) })),
      outage() {
        server.down();
        return server.up;
      },
    };
  },
});

async function sending(config, refuse) {
  const server = await receiver(refuse);
  const setUp = pipeline("http", { url: server.url, ...config });
  return { server, setUp, ...(await watch(setUp)) };
}

describe("requests", () => {
  test("are a POST of a JSON array by default", async () => {
    const { server, engine, emit } = await sending({});
    await emit([1, 2]);
    await settled(engine);
    const [{ method, url, headers, text }] = server.requests;
    expect([method, url, headers["content-type"]]).toEqual(["POST", "/in", "application/json"]);
    expect(JSON.parse(text)[0]).toMatchObject({ origin: "r17", topic: "/n", data: { n: 1 } });
  });

  test("follow method, headers, body, compression and format", async () => {
    const headers = { "X-Key": "abc\n", "Content-Type": "text/plain" };
    const shape = { format: "flat", time_format: "iso8601" };
    const config = { method: "put", headers, body: "lines", compression: "gzip", ...shape };
    const { server, engine } = await sending(config);
    await engine.emit("/a/b", { n: 1, tag: "mine" }, { time: 1n });
    await settled(engine);
    expect(server.requests).toMatchObject([
      {
        method: "PUT",
        headers: { "x-key": "abc", "content-type": "text/plain", "content-encoding": "gzip" },
        text: '{"n":1,"_tag":"mine","tag":"a.b","date":"1970-01-01T00:00:00.000000001"}\n',
      },
    ]);
  });

  test("hold one Record each with body: object", async () => {
    const { server, engine, emit } = await sending({ body: "object" });
    await emit(range(3));
    await settled(engine);
    expect(server.requests.map(({ text }) => JSON.parse(text).data.n)).toEqual(range(3));
  });

  test("stay within max_body, and a Record that cannot is parked unsent", async () => {
    const { server, engine, emit, setUp } = await sending({ max_body: "1KiB" });
    await Promise.all([emit(range(30)), emit(["ü".repeat(600)]), emit(range(30, 30))]);
    expect(await settled(engine)).toMatchObject({ delivered: 60, dead: 1 });
    expect(server.stored()).toEqual(range(60));
    const sizes = server.requests.map(({ raw }) => raw.length);
    expect(Math.max(...sizes)).toBeLessThanOrEqual(1024);
    expect(Math.max(...sizes)).toBeGreaterThan(850);
    expect(await deadReasons(setUp)).toContain("max_body is 1024");
  });

  test("carry a body of many slices whole", async () => {
    const { server, engine, emit } = await sending({ max_body: "8MiB" });
    const text = "🤖".repeat(1_000_000);
    await emit([text]);
    await settled(engine);
    expect(server.stored()[0] === text).toBe(true);
  });

  test("are not repeated when a later one of their batch fails", async () => {
    let count = 0;
    const { server, engine, emit } = await sending({ max_body: 400 }, () =>
      ++count % 3 ? 204 : 429,
    );
    await emit(range(30));
    await settled(engine);
    expect(server.stored()).toEqual(range(30));
  });

  test("go out again at once when the server has dropped the idle connection", async () => {
    const { server, engine, emit, warnings } = await sending({});
    await emit([0]);
    await settled(engine);
    server.refuse = (_, request) => {
      server.refuse = () => 204;
      request.socket.destroy();
      return 500;
    };
    await emit([1]);
    await settled(engine);
    expect([server.stored(), warnings()]).toEqual([[0, 1], []]);
  });
});

describe("answers", () => {
  test.each([400, 413, 422])("%i parks the Record alone, and repeats no other", async (status) => {
    const refuse = (all) => (all.some(({ data }) => data.n === 13) ? [status, {}, "unlucky"] : 204);
    const { server, engine, emit, setUp } = await sending({ max_body: 500 }, refuse);
    await emit(range(20));
    expect(await settled(engine)).toMatchObject({ delivered: 19, dead: 1 });
    expect(server.stored()).toEqual(range(20).filter((n) => n !== 13));
    expect(await deadReasons(setUp)).toMatch(new RegExp(`answered ${status} .*: unlucky`));
  });

  test.each([401, 403, 404, 405, 408, 415, 429, 500, 503])("%i is an outage", async (status) => {
    const { server, engine, emit, outage } = await sending({}, () => status);
    await emit(range(3));
    expect(await outage(`answered ${status}`)).toMatchObject({ pending: 3, dead: 0 });
    server.refuse = () => 204;
    expect(await settled(engine)).toMatchObject({ delivered: 3 });
  });

  test("400 to everything becomes an outage, and most Records are kept", async () => {
    const server = await receiver(() => 400);
    const setUp = pipeline("http", { url: server.url });
    setUp.shipper.retry = { min_backoff: "1h", max_backoff: "1h" };
    const first = await watch(setUp);
    await first.emit(range(200));
    expect(await first.outage("check the set-up")).toMatchObject({ pending: 190, dead: 10 });
    server.refuse = () => 204;
    await first.engine.stop();
    expect(server.stored()).toEqual(range(190, 10));
  });

  test("a long run of bad Records does not block those behind it", async () => {
    const refuse = (all) => (all.some(({ data }) => data.n < 15) ? 400 : 204);
    const { engine, emit } = await sending({}, refuse);
    await emit(range(20));
    expect(await settled(engine)).toMatchObject({ delivered: 5, dead: 15 });
  });

  test("a redirect is an outage, and nothing reaches the other address", async () => {
    const other = await receiver();
    const config = { headers: { Authorization: "Bearer abcdef" } };
    const { emit, outage } = await sending(config, () => [307, { location: other.url }]);
    await emit([0]);
    await outage("redirects are not followed");
    expect(other.requests).toEqual([]);
  });

  test("Retry-After is waited for", async () => {
    let count = 0;
    const { server, engine, emit } = await sending({}, () =>
      count++ ? 204 : [429, { "retry-after": "1" }],
    );
    await emit([0]);
    await settled(engine);
    expect(server.requests[1].at - server.requests[0].at).toBeGreaterThan(990);
  });

  test("Retry-After does not hold up a stop", async () => {
    const { engine, emit, outage } = await sending({}, () => [503, { "retry-after": "3000" }]);
    await emit([0]);
    await outage("503");
    await engine.stop();
    expect((await engine.status()).destinations.out).toMatchObject({ pending: 1 });
  });

  const date = "Sun, 06 Nov 1994 08:49:37 GMT";
  test.each([
    [{ "retry-after": "120" }, 120_000],
    [{ "retry-after": "Sun, 06 Nov 1994 08:50:37 GMT", date }, 60_000],
    [{ "retry-after": "Sunday, 06-Nov-94 08:50:37 GMT", date }, 60_000],
    [{ "retry-after": "Sun Nov  6 08:50:37 1994", date }, 60_000],
    [{ "retry-after": "Thu, 01 Jan 1970 00:00:07 GMT" }, 7000],
    [{ "retry-after": "Sun, 06 Nov 1994 08:00:00 GMT", date }, 0],
    [{ "retry-after": "99999999999" }, 3_600_000],
    [{ "retry-after": "soon" }, 0],
    [{ "retry-after": "-5" }, 0],
  ])("%j asks for %i ms", (headers, waitMs) => {
    expect(retryAfterMs(headers, { wallNs: () => 0n })).toBe(waitMs);
  });
});

describe("a server that", () => {
  test.each([
    ["is silent", () => {}],
    [
      "never ends its answer",
      (socket) => socket.write("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n"),
    ],
  ])("%s is an outage", async (_, greet) => {
    const { address } = await serve(createTcpServer(greet));
    const { emit, outage } = await watch(
      pipeline("http", { url: `http://${address}`, timeout: "100ms" }),
    );
    await emit([0]);
    expect(await outage("no answer within 100 ms")).toMatchObject({ pending: 1, dead: 0 });
  });

  test("is silent is left at the deadline for stopping", async () => {
    const { address, sockets } = await serve(createTcpServer((socket) => socket.resume()));
    const config = { url: `http://${address}`, timeout: "1h" };
    const { engine, emit } = await watch(pipeline("http", config, { shutdown_timeout: "200ms" }));
    await emit([0]);
    await vi.waitFor(() => expect(sockets.size).toBe(1), 30_000);
    await engine.stop();
    await vi.waitFor(() => expect(sockets.size).toBe(0), 30_000);
  });

  test("has a certificate that nobody vouches for is an outage", async () => {
    const { cert, key } = await certificate();
    const tls = { cert: readFileSync(cert), key: readFileSync(key) };
    const { address } = await serve(createHttpsServer(tls, (_, response) => response.end()));
    const { emit, outage } = await watch(pipeline("http", { url: `https://${address}` }));
    await emit([0]);
    await outage("self-signed certificate");
  });

  test.each([401, 400])("echoes the secrets in a %i gets none into the log", async (status) => {
    const echo = (_, { url, headers }) => [
      status,
      {},
      `${url} p@ss-secret ${JSON.stringify(headers)}`,
    ];
    const server = await receiver(echo);
    const url = `http://me:p%40ss-secret@${server.address}/hook/path-secret?key=query-secret`;
    const setUp = pipeline("http", { url, headers: { "X-Key": "Token header-secret" } });
    const { engine, emit, warnings, told } = await watch(setUp);
    await emit([0]);
    await vi.waitFor(() => expect(warnings().join()).toContain(`answered ${status}`), 30_000);
    const login = btoa("me:p@ss-secret");
    expect(server.requests[0].headers.authorization).toBe(`Basic ${login}`);
    const text = await told();
    await engine.stop();
    expect(text + (await deadReasons(setUp))).not.toMatch(new RegExp(`secret|${login}`));
  });
});

test.each([
  ["http", { url: "ftp://me:secret@127.0.0.1" }, "not a URL like"],
  ["http", { url: "http://me:12/secret@127.0.0.1/in" }, "%2F"],
  ["http", { url: "http://127.0.0.1", headers: { A: "secret\nB: 1" } }, "one line"],
  ["http", { url: "http://127.0.0.1", headers: { "A:Bearer secret": "" } }, "invalid name"],
  ["http", { url: "http://127.0.0.1", headers: { "Content-Length": 1 } }, "sets this header"],
  ["http", { url: "http://127.0.0.1", timeout: 0 }, "above 0"],
  ["postgres", {}, "give url"],
  ["postgres", { url: "postgres://me:se#cret@127.0.0.1/db" }, "%23"],
  ["postgres", { url: "postgres://me:12/secret@127.0.0.1/db" }, "%2F"],
  ["postgres", { url: "postgres://me:secret@127.0.0.1/db?sslmode=on" }, "sslmode is one of"],
  ["postgres", { url: "postgres://me:secret@127.0.0.1/db", port: 1 }, "not both"],
  ["postgres", { user: "me", table: "a.b.c" }, "schema.table"],
  ["postgres", { user: "me", time_key: "date" }, 'needs "table"'],
  ["questdb", { user: "me", password: "secret", token: "secret" }, "not both"],
  ["questdb", { url: "https://127.0.0.1", transport: "tcp" }, "unencrypted"],
  ["questdb", { format: "flat" }, "define a Dataset"],
  ["questdb", { time_key: "a.b" }, "does not allow"],
])("%s refuses %j, and quotes no secret", async (kind, config, cause) => {
  const start = async () => (await createEngine(pipeline(kind, config))).start();
  const error = await start().catch((thrown) => thrown);
  expect([error.name, error.message]).toEqual(["ConfigError", expect.stringContaining(cause)]);
  expect(error.message).not.toContain("cret");
});
