import { hostname } from "node:os";
import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { presentable } from "../../src/actors/inspector/presentable.js";
import { listenSettings } from "../../src/cli/listen.js";
import { PipelineView } from "../../src/console/pipeline/view.js";
import { BadRecordError, createEngine } from "../../src/index.js";
import { systemDisk } from "../../src/storage/disk.js";
import { systemClock } from "../../src/support/clock.js";
import { maskOf } from "../../src/support/redact.js";
import { until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { configFor, memoryStore, started } from "../support/rig.js";
import { ask, SQLITE, withConsole } from "./support.js";

const TOKEN = "open-sesame-7";
const bearer = (token) => ({ authorization: `Bearer ${token}` });

describe("who may ask", () => {
  test("a foreign Host is refused on reads too, and /health takes any", async () => {
    const { ask } = await withConsole({ destinations: [SQLITE] });
    const statusWith = async (host, path = "/api/about") =>
      (await ask(path, { headers: { host } })).status;
    for (const host of ["localhost:1", "LOCALHOST", "127.0.0.1:9", "[::1]:8420"]) {
      expect(await statusWith(host), host).toBe(200);
    }
    for (const host of ["a.example", "127.0.0.1.a.example", "localhost.a.example", "a@localhost"]) {
      for (const path of ["/", "/api/about", "/api/events", "/metrics"]) {
        expect(await statusWith(host, path), host + path).toBe(403);
      }
      expect(await statusWith(host, "/health")).toBe(200);
      expect(await statusWith(host, "/ready")).toBe(200);
    }
  });

  test("a change is a POST from the console's own page, or from no page", async () => {
    const { ask, url } = await withConsole({ destinations: [SQLITE] });
    const retry = async (headers, method = "POST") =>
      (await ask("/api/dead-letters/retry", { method, headers, body: "{}" })).status;
    expect(await retry({})).toBe(200);
    expect(await retry({ origin: new URL(url).origin })).toBe(200);
    for (const origin of ["http://a.example", "null", "http://127.0.0.1:1", ""]) {
      expect(await retry({ origin }), origin).toBe(403);
    }
    expect(await retry({ "sec-fetch-site": "cross-site" })).toBe(403);
    expect((await ask("/api/dead-letters/retry")).status).toBe(405);
    expect((await ask("/api/alerts/1/ack")).status).toBe(405);
    expect(await retry({}, "PUT")).toBe(405);
  });

  test("each change of the fleet needs the token, the console's own page and a POST", async () => {
    const { ask } = await withConsole({ console: { listen: 0, token: TOKEN }, fleet: {} });
    const foreign = { ...bearer(TOKEN), origin: "http://a.example" };
    for (const route of [
      "alerts/1/ack",
      "alerts/1/resolve",
      "silences",
      "silences/1/end",
      "fetches",
      "fetches/1/cancel",
      "exports",
      "exports/1/cancel",
    ]) {
      const status = async (headers, method = "POST") =>
        (await ask(`/api/${route}`, { method, headers })).status;
      const statuses = [
        await status({}),
        await status(foreign),
        await status(bearer(TOKEN), "PUT"),
      ];
      expect(statuses, route).toEqual([401, 403, 405]);
    }
  });

  test("a token guards the API and /metrics, and not /health or /ready", async () => {
    const { ask } = await withConsole({
      console: { listen: 0, token: TOKEN },
      destinations: [SQLITE],
    });
    for (const path of ["/api/about", "/api/trace", "/metrics"]) {
      expect((await ask(path)).status).toBe(401);
      expect((await ask(path, { headers: bearer("wrong") })).status).toBe(401);
      expect((await ask(path, { headers: bearer(TOKEN) })).status).toBe(200);
    }
    expect((await ask("/api/events")).status).toBe(401);
    expect((await ask("/ready")).status).toBe(200);
    const named = async (host) =>
      (await ask("/api/about", { headers: { ...bearer(TOKEN), host } })).status;
    expect([await named(`${hostname()}:1`), await named("192.0.2.7:8420")]).toEqual([200, 200]);
    expect(await named("a.example")).toBe(403);
  });

  test("off loopback and without a token, only /health and /ready are served", async () => {
    const store = memoryStore();
    const engine = await started(
      configFor(scratch(), [store], { console: { listen: "0.0.0.0:0" } }),
    );
    const url = engine.consoleUrl.replace("0.0.0.0", "127.0.0.1");
    expect((await ask(url, "/health")).json).toEqual({ healthy: true });
    expect((await ask(url, "/ready")).json).toEqual({ ready: true });
    for (const path of ["/", "/api/about", "/api/events", "/metrics"]) {
      expect((await ask(url, path)).status).toBe(404);
    }
    expect(engine.logged).toContainEqual(expect.stringMatching(/only \/health and \/ready/));
  });

  test("--listen refuses another address without a token, and what is no address", async () => {
    await expect(listenSettings("0.0.0.0:8420")).rejects.toThrow(/needs a token: set DC_CONSOLE/);
    await expect(listenSettings("a b")).rejects.toThrow(/--listen: not an address/);
    expect(await listenSettings("0.0.0.0:8420", TOKEN)).toMatchObject({ token: TOKEN });
  });

  test("replies forbid anything from outside, and no path leaves the page's folder", async () => {
    const { ask } = await withConsole({ destinations: [SQLITE] });
    const { headers } = await ask("/api/about");
    expect(headers["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';/);
    expect(headers["content-security-policy"]).not.toMatch(/unsafe|\*|https?:/);
    expect(headers["access-control-allow-origin"]).toBeUndefined();
    for (const path of ["/../../cli/main.js", "/..%2f..%2findex.js", "//x.js", "/constructor"]) {
      expect((await ask(path)).status, path).toBe(404);
    }
  });

  test("bad requests are refused with their cause", async () => {
    const { ask } = await withConsole({ destinations: [SQLITE] });
    const refusal = async (path, body) => {
      const { status, json } = await ask(path, {
        method: body === undefined ? "GET" : "POST",
        body,
      });
      return `${status} ${json.error}`;
    };
    expect(await refusal("/api/series?topic=/a")).toMatch(/^400 field/);
    expect(await refusal("/api/series?topic=/a&field=n&points=1e9")).toMatch(/^400 points/);
    expect(await refusal("/api/series?topic=/a&field=n&to_ms=soon")).toMatch(/^400 to_ms/);
    expect(await refusal("/api/events?streams=tail")).toMatch(/^400 topic/);
    expect(await refusal("/api/events?streams=flet")).toMatch(/^400 streams/);
    expect(await refusal("/api/alerts/x")).toMatch(/^404/);
    const retry = "/api/dead-letters/retry";
    expect(await refusal(retry, "{")).toBe("400 the body is not JSON");
    expect(await refusal(retry, '{"id":"a"}')).toMatch(/^400 .*"id"/);
    expect(await refusal(retry, '{"ids":[]}')).toMatch(/^400 ids/);
    expect(await refusal(retry, " ".repeat(300_000))).toMatch(/^413/);
  });
});

describe("secrets", () => {
  test("none is in a reply, a trace or what an observer sees, even when errors quote them", async () => {
    const at = `127.0.0.1:${await freePort()}`;
    const inputs = ["/**"];
    const keys = {
      access_key_id: "SECRET-id",
      secret_access_key: "SECRET-s3",
      region: "us-east-1",
    };
    const sasl = { mechanism: "plain", username: "u", password: "SECRET-kafka" };
    const destinations = [
      { id: "pg", kind: "postgres", inputs, config: { url: `postgres://u:SECRET%2Fpg@${at}/d` } },
      { id: "qdb", kind: "questdb", inputs, config: { url: `http://${at}`, token: "SECRET-qdb" } },
      {
        id: "s3",
        kind: "s3",
        inputs,
        config: { bucket: "one", endpoint: `http://${at}`, ...keys },
      },
      { id: "kafka", kind: "kafka", inputs, config: { brokers: [at], topic: "t", sasl } },
      { id: "up", kind: "forward", inputs, config: { address: at, shared_key: "SECRET-up" } },
      {
        ...{ id: "hook", kind: "http", inputs },
        config: { url: `http://${at}/SECRET-in-a-long-path`, headers: { "X-Key": "SECRET-http" } },
      },
    ];
    const quotes = "SECRET/pg SECRET-qdb SECRET-s3 SECRET-kafka SECRET-up SECRET-http SECRET-fleet";
    const failing = (kind, Failure) =>
      memoryStore(kind, { write: () => Promise.reject(new Failure(`no: ${quotes} SECRET-token`)) });
    const leaky = [failing("leaky", Error), failing("picky", BadRecordError)];
    const base = configFor(scratch(), leaky, { shutdown_timeout: "100ms" });
    const fleet = {
      store: { kind: "postgres", config: { url: `postgres://u:SECRET-fleet@${at}/d` } },
    };
    const engine = await started({
      ...{ ...base, fleet, destinations: [...base.destinations, ...destinations] },
      console: { listen: 0, token: "SECRET-token" },
    });
    const read = async (path) =>
      (await ask(engine.consoleUrl, path, { headers: bearer("SECRET-token") })).text;
    await read("/api/about");
    await engine.emit("/a", { n: 1 });
    await until(async () => {
      expect(await read("/api/pipeline")).toContain("no: *** ***");
      expect(await read("/api/dead-letters")).toContain("no: *** ***");
      expect(await read("/api/trace")).toContain("no: *** ***");
      expect(await read("/api/alerts")).toContain("ECONNREFUSED");
    });
    const routes = ["about", "fleet", "alerts", "alerts/1", "pipeline", "dead-letters", "trace"];
    for (const path of [...routes.map((route) => `/api/${route}`), "/metrics"]) {
      expect(await read(path), path).not.toContain("SECRET");
    }

    const seen = [];
    const observed = await createEngine(
      { shipper: { data_dir: scratch() }, shutdown_timeout: "100ms", destinations },
      {
        inspect: ({ snapshot, event }) =>
          seen.push(inspect([snapshot?.context, event], { depth: 9 })),
        logger: {
          ...console,
          debug() {},
          info() {},
          warn() {},
          error() {},
          child() {
            return this;
          },
        },
      },
    );
    await observed.start();
    await observed.emit("/a", { n: 1 });
    await until(() => expect(seen.join()).toContain("ECONNREFUSED")).finally(() => observed.stop());
    expect(seen.join()).not.toContain("SECRET");
  });

  test("a secret is hidden in each of its spellings, and a short one only as a word", () => {
    const mask = maskOf({
      url: "http://me:p%40ss+word@host/",
      a: { password: "dc" },
      token: 123456,
    });
    const basic = Buffer.from("me:p@ss+word").toString("base64");
    expect(mask(`p@ss+word p%40ss+word Basic ${basic} 123456`)).toBe("*** *** Basic *** ***");
    expect(mask('the user "dc" broadcasts')).toBe('the user "***" broadcasts');
    const plugins = [{ config: z.object({ password: z.string() }) }];
    expect(maskOf({ plugins })("not a string")).toBe("not a string");
    expect(maskOf({})("at redis://u:other@h")).toBe("at redis://u:***@h");
  });

  test("a context is shown without functions, instances or secret keys, and is bounded", () => {
    const loop = { name: "loop" };
    loop.self = loop;
    const context = {
      run() {},
      big: 1n,
      socket: new URL("http://a/"),
      api_key: "k",
      error: new Error("no"),
    };
    expect(presentable(context, maskOf({}))).toEqual({
      big: "1",
      socket: "[URL]",
      api_key: "***",
      error: "no",
    });
    const large = { loop, text: "x".repeat(1e6), list: Array(1e5).fill(0) };
    expect(JSON.stringify(presentable(large, maskOf({}))).length).toBeLessThan(1500);
  });
});

test("a secret in an error is hidden whatever its Source is called", async () => {
  const source = { received: 0, accepted: 0, origins: {}, last_error: "refused hunter22" };
  const status = async () => ({
    sources: { origins: source },
    destinations: {},
    lanes: {},
    dead_letters: { kept: 0 },
  });
  const [mask, runtime] = [
    maskOf({ password: "hunter22" }),
    { clock: systemClock, disk: systemDisk },
  ];
  const { ledger } = await new PipelineView({ status, mask, runtime, dataDir: scratch() }).read();
  expect(ledger.sources.origins.last_error).toBe("refused ***");
});
