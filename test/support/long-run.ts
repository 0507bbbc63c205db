import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { startVitest } from "vitest/node";

/**
 * Runs `file` as a test, so that it can use the rigs of test/servers/, which clean up when a test ends.
 * The test reads the command line's options with `inject("options")`.
 */
export async function startLongRun(file, { minutes, minutesMin = 1, flags = [] }) {
  const { values } = parseArgs({
    options: {
      minutes: { type: "string", default: String(minutes) },
      seed: { type: "string", default: String(randomInt(2 ** 31)) },
      log: { type: "string" },
      ...Object.fromEntries(flags.map((flag) => [flag, { type: "boolean", default: false }])),
    },
  });
  const { log: logFile, ...rest } = values;
  const options = { ...rest, logFile, minutes: Number(values.minutes) };
  if (!(options.minutes >= minutesMin)) throw new Error(`--minutes must be at least ${minutesMin}`);
  console.log(`--minutes ${options.minutes} --seed ${options.seed}`);
  await startVitest("test", [], {
    ...{ config: false, watch: false, include: [file], provide: { options } },
    ...{ testTimeout: 0, hookTimeout: 120_000 },
  });
}
