import { test } from "vitest";
import { expectNothingLost, finishChaos, startChaos } from "../chaos/chaos.js";

const ROUNDS = [
  ["kill shipper", "kill postgres", "cut s3", "clock to now"],
  ["kill uploader", "kill router", "freeze bridge", "lose the answers of postgres"],
  ["full disk, kill bridge"],
  ["kill supervisor", "kill s3", "clock back an hour"],
];

test("a short chaos run, with a fault of each kind, loses nothing", async () => {
  const run = await startChaos({ seed: 1, logFile: process.env.DC_TEST_CHAOS_LOG });
  for (const names of ROUNDS) {
    await Promise.all(names.map((name) => run.inflict(name, { forMs: 1000 })));
    await run.watch.acknowledgement();
  }
  expectNothingLost(await finishChaos(run));
}, 400_000);
