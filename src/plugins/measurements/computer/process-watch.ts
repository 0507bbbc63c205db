import { type ProcessTimes, readTimes } from "./processes.js";

/** The kernel's totals are sampled and its figures for a process are exact, so they can drift. */
const ROUNDS_PER_SCAN_MAX = 30;

interface Usage {
  readonly times: ProcessTimes;
  /** Since the round before. */
  readonly ticks: number;
}

/**
 * Finds the processes that are using the processors. Most processes sleep, and reading them all
 * costs more than every other Measurement together. So a round reads the recently active processes.
 * The others are read only once the unexplained processor time could put one of them on the list.
 */
export class ProcessWatch {
  readonly #read: (pid: string) => ProcessTimes | undefined;
  readonly #known = new Map<string, ProcessTimes>();
  #awake = new Set<string>();
  #awakeSinceScan = new Set<string>();
  #unaccountedTicks = 0;
  #roundsSinceScan = 0;

  constructor(pids: readonly string[], read: typeof readTimes = readTimes) {
    this.#read = read;
    this.#readAll(pids);
    this.#awake.clear();
    this.#awakeSinceScan.clear();
  }

  /** `busyTicks` is what all processes used. None that used `ticksMin` or more is left out. */
  round(pids: readonly string[], busyTicks: number, ticksMin: number): Usage[] {
    const sleepers = pids.filter((pid) => this.#known.has(pid) && !this.#awake.has(pid));
    const usage = this.#readAll(
      pids.filter((pid) => !this.#known.has(pid) || this.#awake.has(pid)),
    );
    const unaccounted = Math.max(0, busyTicks - usage.reduce((sum, { ticks }) => sum + ticks, 0));
    const isBaselineFresh = this.#roundsSinceScan++ === 0;
    this.#unaccountedTicks += unaccounted;
    if (this.#unaccountedTicks < ticksMin && this.#roundsSinceScan < ROUNDS_PER_SCAN_MAX) {
      return usage;
    }
    // Some of what a sleeper has used may belong to the rounds in which it was not read.
    for (const { times, ticks } of this.#readAll(sleepers)) {
      usage.push({ times, ticks: isBaselineFresh ? ticks : Math.min(ticks, unaccounted) });
    }
    const living = new Set(pids);
    for (const pid of this.#known.keys()) if (!living.has(pid)) this.#known.delete(pid);
    [this.#awake, this.#awakeSinceScan] = [this.#awakeSinceScan, new Set()];
    this.#unaccountedTicks = 0;
    this.#roundsSinceScan = 0;
    return usage;
  }

  #readAll(pids: readonly string[]): Usage[] {
    const usage: Usage[] = [];
    for (const pid of pids) {
      const [earlier, times] = [this.#known.get(pid), this.#read(pid)];
      if (!times) continue;
      const ticks = times.busyTicks - (earlier?.started === times.started ? earlier.busyTicks : 0);
      this.#known.set(pid, times);
      if (ticks > 0) {
        this.#awake.add(pid);
        this.#awakeSinceScan.add(pid);
      }
      usage.push({ times, ticks });
    }
    return usage;
  }
}
