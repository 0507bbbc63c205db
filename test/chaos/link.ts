/** A server's engine, behind a link that is always slow and often reset. It fetches from the robot's history. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import { readMcap } from "../blackbox/support.js";
import { run, storedRecord } from "../servers/delivery-rig.js";
import { tcpRelay } from "../servers/tcp-relay.js";
import { cliPath, jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { losePackets } from "./dds.js";
import { numbersIn, repeatsIn, storedOn } from "./history.js";
import { accepts, ownServer } from "./servers.js";
import { STORED_TOPICS } from "./world.js";

const BYTES_PER_MS = 64;
const FETCH_EVERY_MS = 30_000;

async function throttled(socket) {
  return socket.on("data", ({ length }) => {
    socket.pause();
    setTimeout(() => socket.resume(), length / BYTES_PER_MS);
  });
}

async function startServer(note) {
  const [dir, port] = [scratch(), await freePort()];
  const file = join(dir, "server.yaml");
  const config = {
    shipper: { data_dir: join(dir, "data") },
    sources: [{ id: "in", kind: "forward", config: { listen: `127.0.0.1:${port}`, tokens: true } }],
    destinations: [{ id: "local", kind: "sqlite", inputs: STORED_TOPICS }],
  };
  writeFileSync(file, JSON.stringify(config));
  async function command(...args) {
    const all = [cliPath, ...args, "--json", "--config", file];
    return (await run(process.execPath, all, { maxBuffer: 2 ** 29 })).stdout;
  }
  const { token } = JSON.parse(await command("enroll", "r17"));
  const server = await ownServer({
    ...{ port, command: [process.execPath, cliPath, "run", file], probe: () => accepts(port) },
    onLine: (line) => note(`SERVER ${line}`),
  });
  return Object.assign(server, { dir, token, command });
}

/** Asks for ten seconds by the robot's clock, and notes what had been published around then. */
function fetcherOf(server, { robot, publishers, note }) {
  const requests = new Map();
  let before = publishers.map(() => 0);
  async function request() {
    const nowMs = robot.clock.now().getTime();
    const [start, end] = [12_000, 2000].map((agoMs) => BigInt(nowMs - agoMs) * 1_000_000n);
    const [from, to] = [before, publishers.map(({ published }) => published)];
    before = to;
    const path = join(server.dir, `${requests.size}.mcap`);
    const topics = publishers.flatMap(({ topic }) => ["--topic", topic]);
    const window = ["--start", String(start), "--end", String(end), ...topics];
    const answer = await server.command("fetch", "r17", path, ...window, "--no-wait");
    note(`FETCH ${answer.trim()}`);
    requests.set(JSON.parse(answer).id, { path, start, end, from, to });
  }
  return { requests, request };
}

/** A file has only what was stored. One that reports nothing missing has all of its window. */
async function auditFetch({ path, start, end, from, to }, { contents }, { world, records }) {
  const messages = await readMcap(path);
  const counts = { messages: messages.length, lacking: 0, foreign: 0, twice: repeatsIn(messages) };
  world.publishers.forEach(({ topic }, index) => {
    const [fetched, stored] = [new Set(numbersIn(messages, topic)), storedOn(records, topic)];
    const known = new Set(stored.map(({ number }) => number));
    counts.foreign += [...fetched].filter((number) => !known.has(number)).length;
    if (contents.missing.length > 0) return;
    // The clock passes through 1970 many times, and the numbers tell which time is meant.
    const isOwed = ({ time, number }) =>
      time >= start && time <= end && number > from[index] && number <= to[index];
    counts.lacking += stored.filter((one) => isOwed(one) && !fetched.has(one.number)).length;
  });
  return counts;
}

export async function linkPart({ config, servers, links, note }) {
  const server = await startServer(note);
  servers.uplink = server;
  links.uplink = await tcpRelay(server.port, throttled);
  const { address, port } = links.uplink;
  config.destinations.push({
    ...{ id: "uplink", kind: "forward", inputs: STORED_TOPICS },
    config: { address, token: server.token, allow_fetch: ["/**"], timeout: "8s" },
  });
  const fetches = async () => jsonLines(await server.command("fetches"));
  const ending = new AbortController();
  onTestFinished(() => ending.abort());
  let fetcher;
  let loops;

  async function repeat(step, pauseMs) {
    const pause = () => sleep(pauseMs(), true, { signal: ending.signal }).catch(() => false);
    while (await pause()) await step();
  }
  function start({ world, dice }) {
    fetcher = fetcherOf(server, world);
    loops = Promise.all([
      repeat(fetcher.request, () => FETCH_EVERY_MS),
      repeat(links.uplink.cut, () => dice.int(3000, 20_000)),
    ]);
  }
  async function quiet({ watch }) {
    ending.abort();
    await loops;
    await watch.eventually("every fetch has ended", async () =>
      expect((await fetches()).filter(({ finished_at }) => !finished_at)).toEqual([]),
    );
  }
  async function readStore() {
    const isDrained = async () =>
      JSON.parse(await server.command("status")).destinations.local.pending === 0;
    await expect.poll(isDrained, { timeout: 60_000, interval: 500 }).toBe(true);
    const rows = await server.command("query", "SELECT id, topic, time, data FROM records");
    return { uplink: rows.split("\n").slice(0, -1).map(storedRecord) };
  }
  async function audit(outcome) {
    const totals = { asked: fetcher.requests.size, done: 0, whole: 0, missing: {} };
    for (const fetch of await fetches()) {
      expect.soft(fetch, `fetch ${fetch.id}`).toMatchObject({ state: "done", error: null });
      if (fetch.state !== "done") continue;
      const counts = await auditFetch(fetcher.requests.get(fetch.id), fetch, outcome);
      expect.soft(counts, `fetch ${fetch.id}`).toMatchObject({ lacking: 0, foreign: 0, twice: 0 });
      for (const [key, count] of Object.entries(counts)) totals[key] = (totals[key] ?? 0) + count;
      for (const { cause } of fetch.contents.missing)
        totals.missing[cause] = (totals.missing[cause] ?? 0) + 1;
      totals.done++;
      if (fetch.contents.missing.length === 0) totals.whole++;
    }
    expect.soft(totals.done, "fetches").toBe(totals.asked);
    expect.soft(totals.whole, "whole fetches").toBeGreaterThan(0);
    return { fetches: totals };
  }
  const faults = {
    "lose packets of uplink": (ms) => losePackets("uplink", `tcp dport ${port}`, ms),
  };
  return { faults, start, quiet, readStore, audit };
}
