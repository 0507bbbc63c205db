/** Each fault lasts for about `ms`, and then takes itself back. Nothing here helps the engine. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { signal } from "./processes.js";
import { ROLES } from "./robot.js";

const HOUR_MS = 3_600_000;

const remoteStoresOf = (links) => Object.keys(links).filter((name) => name !== "router");

/** What is swallowed leaves a hole in the stream, so mending a link ends its connections. */
function silence(link, { requestsPass }) {
  Object.assign(link, { onRequest: () => requestsPass, onAnswer: () => false });
  return () => {
    link.cut();
    Object.assign(link, { onRequest: () => true, onAnswer: () => true });
  };
}

export async function freeze(pidsNow, ms) {
  signal(pidsNow(), "SIGSTOP");
  await sleep(ms);
  signal(pidsNow(), "SIGCONT");
}

function engineFaults({ world: { robot }, watch }) {
  const running = (role) =>
    watch.eventually(`the ${role} runs`, () => expect(robot.pidsOf(role)).not.toEqual([]));
  async function kill(role) {
    await running(role);
    if (role !== "supervisor") return signal(robot.pidsOf(role), "SIGKILL");
    // The one thing that the init system has to do.
    await robot.stop("SIGKILL");
    robot.start();
  }
  return ROLES.flatMap((role) => [
    [`kill ${role}`, () => kill(role)],
    [`freeze ${role}`, (ms) => running(role).then(() => freeze(() => robot.pidsOf(role), ms))],
  ]);
}

function outsideFaults({ world: { servers, links, robot, parts } }) {
  async function kill(server, ms) {
    await server.kill();
    await sleep(ms / 2);
    await server.start();
  }
  const cut = (link, requestsPass) => (ms) => sleep(ms).then(silence(link, { requestsPass }));
  return [
    ...Object.keys(servers).flatMap((name) => [
      [`kill ${name}`, (ms) => kill(servers[name], ms)],
      [`freeze ${name}`, (ms) => freeze(servers[name].pids, ms)],
    ]),
    ...Object.entries(links).map(([name, link]) => [`cut ${name}`, cut(link, false)]),
    ...remoteStoresOf(links).map((name) => [`lose the answers of ${name}`, cut(links[name], true)]),
    ...parts.flatMap(({ faults = {} }) => Object.entries(faults)),
    ["clock to 1970", () => robot.clock.set(60_000)],
    ["clock to now", () => robot.clock.set(Date.now())],
    ["clock back an hour", () => robot.clock.set(Date.now() - HOUR_MS)],
  ];
}

/** The disk fills while the remote stores have a backlog, which must then reach them. */
async function fullDisk({ world, traffic, watch }, ms, meanwhile = undefined) {
  const { disk, links, robot } = world;
  await watch.recovered();
  const stores = remoteStoresOf(links);
  const mends = stores.map((name) => silence(links[name], { requestsPass: false }));
  await watch.acknowledgement();
  disk.fill();
  const toppingUp = setInterval(disk.fill, 20);
  try {
    await watch.ledgerShows(
      "the Ledger tells of the full disk",
      ({ lanes }) => lanes.default.blocked,
    );
    const before = traffic.frames.length;
    await meanwhile?.();
    for (const repair of mends) repair();
    await Promise.all([sleep(ms), watch.drained(stores, "a full disk drains")]);
    await robot.command("query", "SELECT count(*) FROM records");
    const frames = traffic.frames.slice(before);
    const acknowledged = frames.filter((frame) => frame.acknowledged);
    expect(acknowledged, "acknowledged on a full disk").toEqual([]);
    watch.withheld += frames.length;
  } finally {
    clearInterval(toppingUp);
    disk.free();
    for (const publisher of world.publishers) publisher.publishedAtFullDisk = publisher.published;
  }
}

/** By name. Those of `engine` end or stop its processes, and those of `disk` come alone. */
export function faultsOf(run) {
  const engine = Object.fromEntries(engineFaults(run));
  const disk = { "full disk": (ms) => fullDisk(run, ms) };
  for (const role of ROLES.slice(1)) {
    disk[`full disk, kill ${role}`] = (ms) => fullDisk(run, ms, engine[`kill ${role}`]);
  }
  return { engine, outside: Object.fromEntries(outsideFaults(run)), disk };
}
