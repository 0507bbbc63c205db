/** `npm run test:chaos -- [--minutes 20] [--seed N] [--log FILE] [--light]` */
import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { startVitest } from "vitest/node";

const { values } = parseArgs({
  options: {
    minutes: { type: "string", default: "20" },
    seed: { type: "string", default: String(randomInt(2 ** 31)) },
    log: { type: "string" },
    light: { type: "boolean", default: false },
  },
});
const chaos = {
  minutes: Number(values.minutes),
  seed: values.seed,
  logFile: values.log,
  sharedStores: !values.light,
};
if (!(chaos.minutes > 0)) throw new Error("--minutes must be a number above 0");
console.log(`--minutes ${chaos.minutes} --seed ${chaos.seed}`);

// It is a test, so that it can use the rigs of test/servers/, which clean up when a test ends.
await startVitest("test", [], {
  ...{ config: false, watch: false, include: ["test/chaos/long.ts"], provide: { chaos } },
  ...{ testTimeout: 0, hookTimeout: 120_000 },
});
