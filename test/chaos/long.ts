/** The long run, which main.ts starts. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject, test } from "vitest";
import { expectNothingLost, finishChaos, startChaos } from "./chaos.js";
import { ddsPart } from "./dds.js";
import { deadDestinationPart } from "./dead-destination.js";
import { diceOf } from "./dice.js";
import { growthOf, restartsOf } from "./growth.js";
import { historyPart } from "./history.js";
import { linkPart } from "./link.js";

const { minutes, seed, logFile, light } = inject("options");

/** The share of the run in which the engine's processes are killed. In the rest they grow old. */
const KILLING = 0.6;
const CLOCK = ["clock to now", "clock back an hour", "clock to 1970"];
const partMakers = [ddsPart, historyPart, linkPart, deadDestinationPart];
let jumps = 0;

/** Deals rounds of faults that overlap. After every third, the engine has to recover. */
async function rounds({ world, watch, faults, inflict }, untilS, { engine, disk }) {
  const dice = diceOf(seed, `faults ${engine.length}`);
  const outside = Object.keys(faults.outside).filter((name) => !CLOCK.includes(name));
  const [nextEngine, nextOutside, nextDisk] = [engine, outside, disk].map(dice.deck);
  // One in four outlasts the timeouts and the heartbeat.
  const forMs = () => (dice.int(0, 3) === 0 ? dice.int(9000, 20_000) : dice.int(200, 4000));
  for (let round = 1; world.seconds() < untilS; round++) {
    const names = new Map(
      [nextOutside(), nextOutside()].map((name) => [name.split(" ").pop(), name]),
    );
    if (engine.length > 0) names.set("engine", nextEngine());
    if (round % 3 === 2) names.set("clock", CLOCK[jumps++ % CLOCK.length]);
    const timing = () => ({ afterMs: dice.int(0, 2000), forMs: forMs() });
    await Promise.all([...names.values()].map((name) => inflict(name, timing())));
    await (round % 3 === 0 ? watch.recovered() : sleep(dice.int(0, 2000)));
    if (round % 6 === 3) await inflict(nextDisk(), { forMs: forMs() });
  }
}

test(`${minutes} minutes of chaos from the seed ${seed} lose nothing`, async () => {
  const run = await startChaos({ seed, logFile, sharedStores: !light, partMakers });
  const { world, watch, faults } = run;
  const [startS, lengthS] = [world.seconds(), minutes * 60];
  const [engine, disk] = [faults.engine, faults.disk].map(Object.keys);
  await rounds(run, startS + KILLING * lengthS, { engine, disk });
  await watch.recovered();
  const calmS = world.seconds();
  await rounds(run, startS + lengthS, { engine: [], disk: ["full disk"] });
  const endS = world.seconds();
  const [growth, restarts] = [growthOf(watch, world, calmS, endS), restartsOf(watch, calmS)];
  console.table(run.dealt);
  console.table(
    Object.entries(growth).map(([measure, { quarters, limit }]) => {
      return { measure, quarters: quarters.join(" "), limit };
    }),
  );
  const counts = await finishChaos(run);
  const { stores, live, ...rest } = counts;
  const recoveries = {
    count: watch.recoveriesS.length,
    longest_s: Math.round(Math.max(...watch.recoveriesS)),
  };
  console.table(stores);
  console.table(live);
  console.log({
    seconds: Math.round(endS - startS),
    ...rest,
    recoveries,
    restarts,
    withheld_frames: watch.withheld,
  });
  for (const [measure, { quarters, limit }] of Object.entries(growth)) {
    expect.soft(quarters.at(-1), measure).toBeLessThanOrEqual(limit);
  }
  expect.soft(restarts, "restarts while nothing was killed").toBe(0);
  expectNothingLost(counts);
});
