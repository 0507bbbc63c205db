import { readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { uptime } from "node:os";
import { accountName, numberAfter, readHeadIfAny } from "./kernel-files.js";

/** Linux counts processor time for programs in hundredths of a second, whatever its own tick. */
const TICKS_PER_SECOND = 100;

/** A command line can be megabytes long. */
const COMMAND_LENGTH_MAX = 4096;

export interface ProcessTimes {
  readonly pid: number;
  readonly name: string;
  /** When it started, in ticks since boot. It tells two holders of one pid apart. */
  readonly started: number;
  readonly busyTicks: number;
}

interface ProcessIdentity {
  readonly user: string;
  readonly cmd: string;
}

export function listPids(): string[] {
  return readdirSync("/proc").filter((name) => /^\d/.test(name));
}

/** Undefined once the process has gone. */
export function readTimes(pid: string): ProcessTimes | undefined {
  const line = readHeadIfAny(`/proc/${pid}/stat`);
  if (!line) return undefined;
  // The name is in brackets, and may itself hold brackets and spaces.
  const nameEnd = line.lastIndexOf(")");
  const fields = line.slice(nameEnd + 2).split(" ", 20);
  return {
    pid: Number(pid),
    name: line.slice(line.indexOf("(") + 1, nameEnd),
    started: Number(fields[19]),
    busyTicks: Number(fields[11]) + Number(fields[12]),
  };
}

/** Describes processes, and remembers who ran what for as long as they stay in the list. */
export class ProcessDescriber {
  #known = new Map<string, ProcessIdentity>();

  async describe(busiest: readonly { times: ProcessTimes; cpu: number }[]): Promise<object[]> {
    const known = new Map<string, ProcessIdentity>();
    const described: object[] = [];
    for (const { times, cpu } of busiest) {
      const status = readHeadIfAny(`/proc/${times.pid}/status`) ?? "";
      const uid = numberAfter("Uid", status);
      if (uid === undefined) continue;
      const key = `${times.pid} ${times.started} ${uid} ${times.name}`;
      const identity = this.#known.get(key) ?? (await identityOf(times, uid));
      known.set(key, identity);
      const ram = numberAfter("VmRSS", status) ?? 0;
      const age = Math.max(0, Math.floor(uptime() - times.started / TICKS_PER_SECOND));
      described.push({ pid: times.pid, ...identity, cpu, ram, uptime: age });
    }
    this.#known = known;
    return described;
  }
}

async function identityOf({ pid, name }: ProcessTimes, uid: number): Promise<ProcessIdentity> {
  // This file is read from the process's own memory, so it can block while that is paged in.
  const line = await readFile(`/proc/${pid}/cmdline`, "utf8").catch(() => "");
  const cmd = line.slice(0, COMMAND_LENGTH_MAX).replaceAll("\0", " ").trim();
  return { user: accountName("passwd", uid) ?? String(uid), cmd: cmd || `(${name})` };
}
