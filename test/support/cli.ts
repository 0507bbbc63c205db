import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { SHORT_RUN_FLAGS } from "./v8-flags.js";

export const cliPath =
  process.env.DC_TEST_CLI ?? fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** Starts the built CLI. It is killed when the calling test ends. */
export function startCli(args, { program = cliPath, ...options } = {}) {
  const child = spawn(process.execPath, [program, ...args], {
    ...options,
    env: { ...process.env, ...options.env },
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const ended = once(child, "close").then(([code, signal]) => ({ code, signal, ...output }));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  return { child, output, ended };
}

const END_MARK = "\x1eThe command has ended with ";
const IDLE_MAX = 4;
const PROCESS_PROGRAM = fileURLToPath(new URL("cli-process.js", import.meta.url));

/** Node and its libraries read these only when a process starts. */
const READ_AT_START = /^(NODE_|UV_|LD_|SSL_|OPENSSL_|SQLITE_|TZ$|LANG$|LC_)/;

function codeAtEndOf(text: string): number | undefined {
  const [, rest = ""] = text.slice(-END_MARK.length - 4).split(END_MARK);
  return rest.endsWith("\n") ? Number(rest) : undefined;
}

/** A process of `cli-process.js`. It ends with this one, whose end closes its descriptor 3. */
class CliProcess {
  static readonly #idle = new Set<CliProcess>();
  readonly #settings: string;
  readonly #child: ChildProcess;
  readonly #closed: Promise<unknown[]>;
  #output = { stdout: "", stderr: "" };
  #onOutput = () => {};

  static take(options: SpawnOptions): CliProcess {
    const variables = Object.entries(options.env).filter(([name]) => READ_AT_START.test(name));
    const settings = JSON.stringify([options.uid, options.gid, variables]);
    const idle = [...CliProcess.#idle].find((one) => one.#settings === settings);
    CliProcess.#idle.delete(idle);
    return idle ?? new CliProcess(options, settings);
  }

  private constructor(options: SpawnOptions, settings: string) {
    this.#settings = settings;
    this.#child = spawn(
      process.execPath,
      [...SHORT_RUN_FLAGS, PROCESS_PROGRAM, cliPath, END_MARK],
      {
        ...options,
        stdio: ["pipe", "pipe", "pipe", "pipe"],
      },
    );
    this.#closed = once(this.#child, "close").finally(() => CliProcess.#idle.delete(this));
    // The end of the process is what `run` reports.
    this.#child.stdio[3].on("error", () => {});
    for (const name of ["stdout", "stderr"]) {
      this.#child[name].setEncoding("utf8").on("data", (text) => {
        this.#output[name] += text;
        this.#onOutput();
      });
    }
  }

  async run(request) {
    let isRunning = true;
    onTestFinished(() => isRunning && this.#child.kill("SIGKILL") && this.#closed);
    const output = { stdout: "", stderr: "" };
    this.#output = output;
    const marked = new Promise((resolve) => {
      this.#onOutput = () => {
        const [code, other] = [output.stderr, output.stdout].map(codeAtEndOf);
        if (code !== undefined && other !== undefined) resolve([code, null, true]);
      };
    });
    this.#child.stdio[3].write(`${JSON.stringify(request)}\n`);
    const [code, signal, isAlive] = await Promise.race([marked, this.#closed]);
    isRunning = false;
    if (!isAlive) return { code, signal, ...output };
    CliProcess.#idle.add(this);
    for (const oldest of [...CliProcess.#idle].slice(0, -IDLE_MAX)) {
      CliProcess.#idle.delete(oldest);
      oldest.#child.kill("SIGKILL");
    }
    const unmarked = (text) => text.slice(0, text.lastIndexOf(END_MARK));
    return { code, signal, stdout: unmarked(output.stdout), stderr: unmarked(output.stderr) };
  }
}

/** How many commands have run in such a process. */
export const reused = { commands: 0 };

/**
 * Runs the built CLI to its end: `{ code, stdout, stderr }`. Starting Node is most of a short command, so
 * with `DC_TEST_REUSE_CLI` a process runs many. Use `startCli` where the process is the subject.
 */
export function cli(args, options = {}) {
  const { cwd = process.cwd(), env: given, uid, gid, ...rest } = options;
  if (!process.env.DC_TEST_REUSE_CLI || Object.keys(rest).length > 0) {
    return startCli(args, options).ended;
  }
  const env = { ...process.env, ...given };
  reused.commands++;
  const request = { args: args.map(String), cwd, env, umask: process.umask() };
  return CliProcess.take({ env, uid, gid }).run(request);
}

export function jsonLines(text) {
  return text
    .split("\n")
    .filter((line) => line !== "")
    .map((line) => JSON.parse(line));
}
