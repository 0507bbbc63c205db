import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** For one input, of some hundred kilobytes at most. The parsers' own limits lie below these. */
export const CAPS = {
  cpuMs: 5000,
  waitMs: 45_000,
  heapMib: 512,
  externalMib: 400,
  residentMib: 1500,
};

/** An input is made from the seed and its own number alone, so any one can be run again. */
export interface Job {
  target: string;
  /** For a target that is not one of `TARGETS`. */
  module?: string;
  seed: number;
  from: number;
  to: number;
}

/** Runs jobs in a child process. An input that ends the child is a finding, and the job goes on. */
export class Fuzzer {
  readonly #dir = mkdtempSync(join(tmpdir(), "dc-fuzz-"));
  readonly #caps: typeof CAPS;
  #child: ChildProcess | undefined;
  #stderr = "";

  constructor(caps: Partial<typeof CAPS> = {}) {
    this.#caps = { ...CAPS, ...caps };
  }

  async run(job: Job) {
    const findings: { input: number; error: string }[] = [];
    let accepted = 0;
    for (let from = job.from; from < job.to; ) {
      this.#child ??= this.#start();
      const child = this.#child;
      const ended = await new Promise<boolean>((resolve) => {
        child.on("close", () => resolve(true));
        child.on("message", (message) => {
          if (message.finding) return findings.push(message.finding);
          accepted = message.accepted;
          resolve(false);
        });
        child.send({ ...job, from });
      });
      child.removeAllListeners();
      if (!ended) break;
      this.#child = undefined;
      const input = Number.parseInt(readFileSync(join(this.#dir, "progress"), "utf8"), 10);
      if (Number.isNaN(input)) throw new Error(`${job.target} cannot start: ${this.#stderr}`);
      findings.push({ input, error: `the process ended: ${this.#stderr.slice(0, 1500)}` });
      from = input + 1;
    }
    return { accepted, findings };
  }

  async close() {
    if (this.#child?.kill("SIGKILL")) await once(this.#child, "close");
    rmSync(this.#dir, { recursive: true, force: true });
  }

  #start() {
    const child = fork(
      new URL("./child.ts", import.meta.url),
      [this.#dir, JSON.stringify(this.#caps)],
      {
        execArgv: ["--import", "tsx", `--max-old-space-size=${this.#caps.heapMib}`],
        stdio: ["ignore", "ignore", "pipe", "ipc"],
      },
    );
    this.#stderr = "";
    child.stderr.on("data", (text) => {
      this.#stderr += text;
    });
    return child;
  }
}
