import { readdirSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { uptime } from "node:os";
import { accountName, numberAfter, readHeadIfAny } from "./kernel-files.js";

/** Linux counts processor time for programs in hundredths of a second, whatever its own tick. */
const TICKS_PER_SECOND = 100;

/** A command line can be megabytes long. */
const COMMAND_LENGTH_MAX = 4096;

const INTERPRETER = /(^|\/)(python[\d.]*|node|(ba|da)?sh|ruby|perl)$/;

export interface ProcessTimes {
  readonly pid: number;
  readonly name: string;
  /** When the process started, in ticks since boot. This tells two processes with one pid apart. */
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
  readonly #withArguments: boolean;
  #known = new Map<string, ProcessIdentity>();

  constructor(withArguments: boolean) {
    this.#withArguments = withArguments;
  }

  async describe(busiest: readonly { times: ProcessTimes; cpu: number }[]): Promise<object[]> {
    const known = new Map<string, ProcessIdentity>();
    const described: object[] = [];
    for (const { times, cpu } of busiest) {
      const status = readHeadIfAny(`/proc/${times.pid}/status`) ?? "";
      const uid = numberAfter("Uid", status);
      if (uid === undefined) continue;
      const key = `${times.pid} ${times.started} ${uid} ${times.name}`;
      const identity = this.#known.get(key) ?? (await identityOf(times, uid, this.#withArguments));
      known.set(key, identity);
      const ram = numberAfter("VmRSS", status) ?? 0;
      const age = Math.max(0, Math.floor(uptime() - times.started / TICKS_PER_SECOND));
      described.push({ pid: times.pid, ...identity, cpu, ram, uptime: age });
    }
    this.#known = known;
    return described;
  }
}

/** The program, an interpreter's script and a ROS node's name. Any other word may be a secret. */
async function publicWords(pid: number, words: string[]): Promise<string[]> {
  const [program = "", ...rest] = words;
  const isFile = (path: string): Promise<boolean> =>
    stat(path.startsWith("/") ? path : `/proc/${pid}/cwd/${path}`).then(
      (found) => found.isFile(),
      () => false,
    );
  const script = INTERPRETER.test(program) ? rest.find((word) => !word.startsWith("-")) : undefined;
  return [
    // A process that sets its title has its whole command line in the first word.
    /\s/.test(program) && !(await isFile(program)) ? program.replace(/\s.*/s, "") : program,
    ...(script && (await isFile(script)) ? [script] : []),
    ...rest.filter((word) => /^__(node|ns):=[\w/]+$/.test(word)),
  ];
}

async function identityOf(
  times: ProcessTimes,
  uid: number,
  withArguments: boolean,
): Promise<ProcessIdentity> {
  // This file is read from the process's own memory, so it can block while that is paged in.
  const line = await readFile(`/proc/${times.pid}/cmdline`, "utf8").catch(() => "");
  const words = line.slice(0, COMMAND_LENGTH_MAX).split("\0");
  const cmd = (withArguments ? words : await publicWords(times.pid, words)).join(" ").trim();
  return { user: accountName("passwd", uid) ?? String(uid), cmd: cmd || `(${times.name})` };
}
