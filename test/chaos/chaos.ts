/** The steps of a chaos run. test/README.md has the method. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { audit } from "./audit.js";
import { diceOf } from "./dice.js";
import { faultsOf } from "./faults.js";
import { startTraffic } from "./traffic.js";
import { startWatch } from "./watch.js";
import { buildWorld } from "./world.js";

/** Resolves once everything flows, with the robot's clock in 1970. */
export async function startChaos({ seed, ...options }) {
  const world = await buildWorld(options);
  world.robot.clock.set(60_000);
  world.robot.start();
  const traffic = await startTraffic(world, diceOf(seed, "traffic"));
  const watch = startWatch(world, traffic);
  const faults = faultsOf({ world, traffic, watch });
  const byName = Object.assign({}, ...Object.values(faults));
  const dealt = {};
  await watch.recovered();
  const yearOf = ({ line }) => new Date(Number(/"time":(\d+)/.exec(line)?.[1])).getUTCFullYear();
  expect(world.logged.map(yearOf), "libfaketime must be installed").toContain(1970);
  for (const part of world.parts) part.start?.({ world, dice: diceOf(seed, "parts") });

  async function inflict(name, { afterMs = 0, forMs }) {
    await sleep(afterMs);
    world.note(`FAULT ${name}, ${forMs} ms`);
    dealt[name] = (dealt[name] ?? 0) + 1;
    await byName[name](forMs);
    world.note(`OVER ${name}`);
  }
  return { world, traffic, watch, faults, dealt, inflict };
}

/** Lets all that is owed arrive, stops the engine, and counts. */
export async function finishChaos({ world, traffic, watch }) {
  await watch.recovered();
  for (const part of world.parts) await part.quiet?.({ watch });
  await traffic.stop();
  // A gap shows only when a later message arrives.
  await Promise.all(world.publishers.map(({ send }) => send()));
  await watch.eventually("the last of the traffic is in", () => {
    const stored = readFileSync(join(world.disk.outside, "records.jsonl"), "utf8");
    const isIn = ({ topic, published }) =>
      new RegExp(`"${topic}".*{"data":"${published}"}`).test(stored);
    expect(traffic.isAnswered() && world.publishers.every(isIn)).toBe(true);
  });
  const isSettled = ({ destinations, files }) =>
    files.queued === 0 &&
    readdirSync(join(world.dir, "dropped")).length === 0 &&
    Object.values(destinations).every(({ pending }) => pending === 0);
  await watch.ledgerShows("all is delivered", isSettled);
  expect(await world.robot.stop("SIGTERM")).toBe(0);
  const status = JSON.parse(await world.robot.command("status"));
  const ledger = { looks: watch.looks, unbalanced: watch.unbalanced.length };
  return { ...(await audit(world, traffic, status)), ledger };
}

export function expectNothingLost({ stores, live, files, ledger }) {
  for (const [id, counts] of Object.entries(stores)) {
    // Kafka promises each Record at least once.
    const twice = id === "kafka" ? counts.twice : 0;
    // SQLite's retention removes rows from a full disk, and must count each one.
    const expired = id === "sqlite" ? counts.expired : 0;
    const { ledger: delivered } = stores.file;
    const stored = delivered - expired;
    expect.soft(counts, id).toMatchObject({ ledger: delivered, stored, changed: 0, twice });
    expect.soft(counts.lost, `lost from ${id}`).toBeLessThanOrEqual(expired);
  }
  for (const [topic, counts] of Object.entries(live)) {
    expect.soft(counts, topic).toMatchObject({ unaccounted: 0 });
    expect.soft(counts.stored, topic).toBeGreaterThan(0);
  }
  expect.soft(files).toMatchObject({ lost: 0, changed: [], unreported: 0, undeleted: 0 });
  expect.soft(ledger).toMatchObject({ unbalanced: 0 });
  expect(Math.min(stores.file.acknowledged, files.owed)).toBeGreaterThan(0);
}
