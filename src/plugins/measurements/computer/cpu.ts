import { z } from "zod";
import { sleep } from "../../../support/clock.js";
import { defineMeasurement } from "../../api/measurement.js";
import { COUNT, listOf, objectOf, PERCENT, TEXT } from "../sample-schema.js";
import { percentOf, readHead } from "./kernel-files.js";
import { ProcessWatch } from "./process-watch.js";
import { listPids, ProcessDescriber } from "./processes.js";

/** Load is a difference between two readings, so the first sample takes two this far apart. */
const FIRST_WINDOW_MS = 100;

const config = z.strictObject({
  max_processes: z
    .int()
    .min(-1)
    .default(5)
    .describe("How many of the busiest processes to list. With -1, `sorted` is left out."),
  cpu_min: z
    .number()
    .min(-1)
    .max(100)
    .default(5)
    .describe("List only processes that use this percentage of all processors. -1 is no minimum."),
  include_arguments: z
    .boolean()
    .default(false)
    .describe("Whether `cmd` is the whole command line, with any secrets in its arguments."),
});

/** Ticks since boot, of all processors together. */
interface Ticks {
  readonly total: number;
  readonly idle: number;
  readonly inProcesses: number;
}

function readTicks(): Ticks {
  // The two columns that follow count guests, who are already within `user` and `nice`.
  const columns = readHead("/proc/stat").split(/\s+/, 9).slice(1).map(Number);
  const [user = 0, nice = 0, system = 0, idle = 0, iowait = 0, , softirq = 0] = columns;
  const total = columns.reduce((sum, column) => sum + column, 0);
  return { total, idle: idle + iowait, inProcesses: user + nice + system + softirq };
}

const PROCESS = objectOf({
  pid: COUNT,
  user: TEXT,
  cmd: TEXT,
  cpu: PERCENT,
  ram: COUNT,
  uptime: COUNT,
});

export const cpu = defineMeasurement({
  kind: "cpu",
  description: "The load of the processors, and the processes that cause most of it.",
  config,
  sampleSchema: objectOf({ average: PERCENT, processes: COUNT }, { sorted: listOf(PROCESS) }),
  create({ cpu_min, max_processes, include_arguments }, { clock }) {
    const describer = new ProcessDescriber(include_arguments);
    let watch: ProcessWatch | undefined;
    let last: Ticks | undefined;
    return {
      async sample(signal) {
        if (!last) {
          last = readTicks();
          if (max_processes > 0) watch = new ProcessWatch(listPids());
          await sleep(clock, FIRST_WINDOW_MS, signal);
        }
        const [before, after] = [last, readTicks()];
        const elapsed = after.total - before.total;
        if (elapsed === 0) return undefined;
        last = after;
        const [pids, busy] = [listPids(), after.inProcesses - before.inProcesses];
        const usage = watch?.round(pids, busy, (elapsed * cpu_min) / 100) ?? [];
        // The total can fall when a processor is switched off.
        if (elapsed < 0) return undefined;
        const average = percentOf(elapsed - (after.idle - before.idle), elapsed);
        const load = { average, processes: pids.length };
        if (max_processes === -1) return load;
        const busiest = usage
          .map(({ times, ticks }) => ({ times, cpu: percentOf(ticks, elapsed) }))
          .filter((process) => process.cpu >= cpu_min)
          .sort((left, right) => right.cpu - left.cpu);
        return { ...load, sorted: await describer.describe(busiest.slice(0, max_processes)) };
      },
    };
  },
});
