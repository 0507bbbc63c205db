import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { openSession } from "../../src/protocols/zenoh/open-session.js";
import { intersects } from "../../src/protocols/zenoh/tcp-session.js";
import { systemClock } from "../../src/support/clock.js";
import { until } from "../support/basics.js";
import { freePort } from "../support/network.js";
import { newDomain, ownNetwork, sessionAt, shared, startPeer } from "./zenoh-rig.js";

const hex = (bytes) => bytes && Buffer.from(bytes).toString("hex");
const text = (value) => Buffer.from(value);

function collector() {
  const samples = [];
  const keep = ({ key, payload, size, attachment }) =>
    samples.push({ key, size, payload: hex(payload), attachment: hex(attachment) });
  return { samples, keep };
}

describe.each(["tcp", "ws"])("a Zenoh session over %s", (transport) => {
  const endpoint = shared[transport];

  it("gives each subscriber the samples that match it, until it is undeclared", async () => {
    const [session, peer, root] = [await sessionAt(endpoint), startPeer(), newDomain()];
    const [narrow, wide] = [collector(), collector()];
    const undeclare = session.subscribe(`${root}/a/*`, narrow.keep);
    session.subscribe(`${root}/**`, wide.keep);
    await session.sync();
    await peer("put", { key: `${root}/a/é`, payload: "01", attachment: "0203", encoding: "a;b" });
    await peer("delete", { key: `${root}/a/é` });
    await peer("put", { key: `${root}/a/b/c`, payload: "", priority: "REAL_TIME" });
    await until(() => expect(wide.samples).toHaveLength(2));
    undeclare();
    await session.sync();
    await peer("put", { key: `${root}/a/b`, payload: "04" });
    await until(() => expect(wide.samples).toHaveLength(3));
    expect(narrow.samples).toEqual([
      { key: `${root}/a/é`, size: 1, payload: "01", attachment: "0203" },
    ]);
  });

  it("receives a message of many fragments, and only the envelope of one above the cap", async () => {
    const session = await sessionAt(endpoint, { messageBytesMax: 1_000_000, burstMs: 20 });
    const [peer, key, { samples, keep }] = [startPeer(), `${newDomain()}/big`, collector()];
    session.subscribe(key, keep);
    for (const repeat of [200_000, 600_000, 200_001, 1]) {
      await peer("put", { key, payload: "0102030405", repeat, attachment: "aa" });
    }
    await until(() => expect(samples).toHaveLength(4));
    expect(
      samples.map(({ size, payload, attachment }) => [size, payload.length / 2, attachment]),
    ).toEqual([
      [1_000_000, 1_000_000, "aa"],
      [3_000_000, 0, "aa"],
      [1_000_005, 0, "aa"],
      [5, 5, "aa"],
    ]);
    expect(samples[0].payload === "0102030405".repeat(200_000)).toBe(true);
  });

  it("publishes messages of any size in order, and does not receive its own", async () => {
    const [session, peer, key] = [await sessionAt(endpoint), startPeer(), `${newDomain()}/out`];
    const own = collector();
    session.subscribe(key, own.keep);
    await peer("subscribe", { key });
    await until(async () => {
      await session.publish({ key, payload: text("") });
      expect(await peer("received")).not.toEqual([]);
    });
    // Around the size at which a message stops fitting one batch on loopback.
    const sizes = [1, ...Array.from({ length: 12 }, (_, at) => 49_090 + 5 * at), 300_000];
    const sent = sizes.map((size) => ({
      key,
      payload: Buffer.alloc(size, String(size)),
      attachment: text("x"),
    }));
    for (const message of sent) await session.publish(message, true);
    const expected = sent.map(({ payload }) => ({ key, payload: hex(payload), attachment: "78" }));
    await until(async () => expect((await peer("received")).slice(-sent.length)).toEqual(expected));
    expect(own.samples).toEqual([]);
  });

  it("queries with a body, an attachment and parameters, and reports errors and timeouts", async () => {
    const [session, peer, root] = [await sessionAt(endpoint), startPeer(), newDomain()];
    for (const mode of ["never", "error", "echo"])
      await peer("serve", { key: `${root}/${mode}`, mode });
    const query = {
      key: `${root}/echo`,
      parameters: "a=1;b",
      payload: text("in"),
      attachment: text("x"),
    };
    await until(async () => {
      const { samples, keep } = collector();
      expect(await session.query(query, 5000, keep)).toEqual([]);
      expect(samples).toMatchObject([
        { payload: hex("in"), attachment: "78" },
        { payload: hex("a=1;b") },
      ]);
    });
    const { samples, keep } = collector();
    expect(await session.query({ key: `${root}/error` }, 5000, keep)).toEqual(["no good"]);
    expect(await session.query({ key: `${root}/never` }, 100, keep)).toContain("Timeout");
    expect(await session.query({ key: `${root}/nobody` }, 5000, keep)).toEqual([]);
    expect(samples).toEqual([]);
  });

  it("answers queries, also with an error, until it is undeclared", async () => {
    const [session, peer, key] = [await sessionAt(endpoint), startPeer(), `${newDomain()}/echo`];
    const undeclare = session.serve(key, async ({ parameters, payload, attachment }) => {
      if (parameters === "fail") throw new Error("as asked");
      return [
        { key, payload, attachment },
        { key, payload: text(parameters) },
      ];
    });
    const query = { selector: `${key}?a=1`, payload: "0102", attachment: "03" };
    await until(async () =>
      expect(await peer("query", query)).toEqual([
        { key, payload: "0102", attachment: "03" },
        { key, payload: hex("a=1"), attachment: null },
      ]),
    );
    expect(await peer("query", { selector: `${key}?fail` })).toEqual(["as asked"]);
    undeclare();
    await until(async () => expect(await peer("query", query)).toEqual([]));
  });

  it("reports the tokens that exist, then each change once, to every watcher", async () => {
    const [session, peer, root] = [await sessionAt(endpoint), startPeer(), `@test/${newDomain()}`];
    const first = [];
    await session.watchTokens(`${root}/**`, (key, alive) => first.push([key, alive]));
    await peer("token", { key: `${root}/a` });
    await until(() => expect(first).toHaveLength(1));
    const [second, elsewhere] = [[], []];
    await session.watchTokens(`${root}/*`, (key, alive) => second.push([key, alive]));
    await (await sessionAt(endpoint)).watchTokens(`${root}/*`, (key) => elsewhere.push(key));
    expect(second).toEqual([[`${root}/a`, true]]);
    expect(elsewhere).toEqual([`${root}/a`]);
    await peer("token", { key: `${root}/b` });
    await peer("token", { key: `${root}/a`, alive: false });
    const changes = [
      [`${root}/a`, true],
      [`${root}/b`, true],
      [`${root}/a`, false],
    ];
    await until(() => expect([first, second]).toEqual([changes, changes]));
  });

  it("holds a token until it is undeclared or the session closes", async () => {
    const [session, peer, root] = [await sessionAt(endpoint), startPeer(), `@test/${newDomain()}`];
    const shows = (keys) =>
      until(async () => expect(await peer("tokens", { key: `${root}/*` })).toEqual(keys));
    const undeclare = session.declareToken(`${root}/a`);
    session.declareToken(`${root}/b`);
    await shows([`${root}/a`, `${root}/b`]);
    undeclare();
    await shows([`${root}/b`]);
    await session.close();
    await shows([]);
  });

  it("can be used without an error after its end", async () => {
    const session = await sessionAt(endpoint);
    await session.close();
    session.subscribe("a", () => {})();
    await session.publish({ key: "a", payload: text("") });
    expect(await session.query({ key: "a" }, 5000, () => {})).toEqual(["the session was closed"]);
  });

  it("names the endpoint when nothing listens there", async () => {
    const nowhere = `${transport}/127.0.0.1:${await freePort()}`;
    await expect(openSession(nowhere)).rejects.toThrow(
      `no Zenoh router at ${nowhere}: connect ECONNREFUSED`,
    );
  });

  it("fails on the port of the other transport", async () => {
    const address = shared[transport === "ws" ? "tcp" : "ws"].split("/")[1];
    await expect(openSession(`${transport}/${address}`, { silenceMs: 1000 })).rejects.toThrow(
      "no Zenoh router",
    );
  });

  it("notices a killed router", async () => {
    const network = await ownNetwork(transport);
    const session = await sessionAt(network.endpoint);
    await network.router.kill();
    await until(() =>
      expect(session.ended.reason?.message).toMatch(/closed|ECONNRESET|not connected/),
    );
  });

  it("stays with a quiet router, and notices a frozen one", async () => {
    const network = await ownNetwork(transport);
    let ticks = 0;
    const clock = {
      ...systemClock,
      setTimeout: (callback, delayMs) =>
        setTimeout(() => {
          ticks++;
          callback();
        }, delayMs),
    };
    const session = await sessionAt(network.endpoint, { silenceMs: 2000, clock });
    await until(() => expect(ticks).toBeGreaterThan(10));
    expect(session.ended.aborted).toBe(false);
    network.router.signal("SIGSTOP");
    await until(() =>
      expect(session.ended.reason?.message).toBe("the router has not answered for 2 s"),
    );
  });

  it("stops opening when its signal aborts", async () => {
    const network = await ownNetwork(transport);
    network.entry.signal("SIGSTOP");
    const opening = openSession(network.endpoint, { signal: AbortSignal.timeout(100) });
    await expect(opening).rejects.toThrow("aborted");
  });
});

it("notices a killed bridge", async () => {
  const network = await ownNetwork("ws");
  const session = await sessionAt(network.endpoint);
  await network.entry.kill();
  await until(() => expect(session.ended.aborted).toBe(true));
});

it("matches key expressions as Zenoh does", async () => {
  const keyOf = (...chunks) =>
    fc
      .array(fc.constantFrom("a", "b", "aba", "@v", "*", "**", ...chunks), {
        minLength: 1,
        maxLength: 5,
      })
      .map((parts) => parts.join("/"));
  const pairs = fc.sample(fc.tuple(keyOf("a$*", "$*b$*", "a$*a"), keyOf()), 3000);
  const expected = await startPeer()("intersects", { pairs });
  expect(pairs.filter(([left, right], at) => intersects(left, right) !== expected[at])).toEqual([]);
});
