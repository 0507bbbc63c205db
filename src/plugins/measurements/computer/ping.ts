import { type ChildProcessByStdio, spawn } from "node:child_process";
import type { Readable, Writable } from "node:stream";
import type { Clock } from "../../../support/clock.js";
import { Deadline } from "../../../support/deadline.js";

/** `ping` keeps its own time for the echo, but not for looking a name up. */
const LOOKUP_MS_MAX = 5000;

/**
 * Forking Node costs several times what a ping does, so one small shell starts a ping for each line
 * that it reads. If the engine is killed, the shell's input ends, and so does the shell.
 */
const LOOP = 'while read -r line; do ping "$@" 2>&1 </dev/null; echo "status=$?"; done';

/** What `ping` says when the network is at fault, and not this computer's set-up. */
const OFFLINE =
  /packet loss|unreachable|no route|is down|name resolution|not known|no address|unknown host|bad address/i;

type Shell = ChildProcessByStdio<Writable, Readable, null>;

function roundTripIn(output: string, address: string): number | undefined {
  const time = /time[=<]([\d.]+) ?ms/.exec(output)?.[1];
  if (time !== undefined) return Number(time);
  if (output.endsWith("status=127\n")) {
    throw new Error('there is no "ping" program on PATH: install iputils-ping');
  }
  if (OFFLINE.test(output)) return undefined;
  throw new Error(`cannot ping ${address}: ${output.trim().replaceAll("\n", "; ")}`);
}

/** Sends ICMP echoes, one at a time, with the system's `ping`. */
export class Pinger {
  readonly #address: string;
  readonly #timeoutMs: number;
  readonly #clock: Clock;
  #shell: Shell | undefined;

  constructor(address: string, timeoutMs: number, clock: Clock) {
    this.#address = address;
    this.#timeoutMs = timeoutMs;
    this.#clock = clock;
  }

  /** The round trip in milliseconds, or undefined when no answer came in time. */
  async ping(signal: AbortSignal): Promise<number | undefined> {
    signal.throwIfAborted();
    this.#shell ??= this.#start();
    const output = await this.#ask(this.#shell, signal);
    if (output !== undefined) return roundTripIn(output, this.#address);
    this.close();
    signal.throwIfAborted();
    return undefined;
  }

  close(): void {
    const shell = this.#shell;
    this.#shell = undefined;
    // The shell leads a process group, so this ends a running `ping` too.
    const isRunning = shell?.exitCode === null && shell.signalCode === null;
    if (isRunning && shell.pid !== undefined) process.kill(-shell.pid, "SIGKILL");
  }

  #start(): Shell {
    const wait = (this.#timeoutMs / 1000).toFixed(3);
    const flags = ["-n", "-c", "1", "-W", wait, "--", this.#address];
    const shell = spawn("/bin/sh", ["-c", LOOP, "dc-engine-ping", ...flags], {
      env: { PATH: process.env.PATH, LC_ALL: "C" },
      stdio: ["pipe", "pipe", "ignore"],
      detached: true,
    });
    const forget = (): void => {
      if (this.#shell === shell) this.#shell = undefined;
    };
    shell.on("error", forget).on("exit", forget);
    // A shell that has gone is reported by its `close`.
    shell.stdin.on("error", () => {});
    shell.stdout.setEncoding("utf8");
    return shell;
  }

  /** What one `ping` printed, or undefined after a timeout or an abort. */
  #ask(shell: Shell, signal: AbortSignal): Promise<string | undefined> {
    return new Promise((resolve, reject) => {
      let output = "";
      const settle = (outcome: string | Error | undefined): void => {
        deadline.clear();
        shell.off("error", settle).off("close", onClose).stdout.off("data", onData);
        if (outcome instanceof Error) reject(outcome);
        else resolve(outcome);
      };
      const giveUp = (): void => settle(undefined);
      const onClose = (): void => settle(new Error("the shell that runs ping has ended"));
      const onData = (text: string): void => {
        output += text;
        if (/status=\d+\n$/.test(output)) settle(output);
      };
      const deadline = new Deadline(this.#clock, this.#timeoutMs + LOOKUP_MS_MAX, signal);
      deadline.signal.addEventListener("abort", giveUp);
      shell.on("error", settle).on("close", onClose).stdout.on("data", onData);
      shell.stdin.write("\n");
    });
  }
}
