/** What the commands that run an engine share. */
import { type Command, Option } from "commander";
import type { Runtime } from "../actors/runtime.js";
import type { Engine, Outcome } from "../engine.js";
import { LOG_LEVELS, type LogLevel } from "../support/logger.js";
import { type DataOptions, withCommonOptions } from "./options.js";
import { warn } from "./output.js";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** A terminal's Ctrl-C reaches npm too, which passes it on: that is one signal, not two. */
const ECHO_MS = 500;

export interface RunOptions extends DataOptions {
  readonly logLevel: LogLevel;
  readonly supervised?: boolean;
}

export function withRunOptions(command: Command, level: LogLevel): Command {
  const option = new Option("--log-level <level>", "the least that is logged");
  return withCommonOptions(command).addOption(option.choices(LOG_LEVELS).default(level));
}

export async function runtimeOf({ logLevel }: Pick<RunOptions, "logLevel">): Promise<Runtime> {
  const { systemRuntime } = await import("../actors/runtime.js");
  const { createLogger } = await import("../actors/logger.js");
  const runtime = await systemRuntime(await createLogger(logLevel));
  // A reader such as `head` has seen enough.
  return { ...runtime, outputGone: () => process.exit(0) };
}

/** For a command that another `dc-engine` can run as its child. */
export function supervisedOption(): Option {
  return new Option("--supervised").hideHelp();
}

/** Runs such a command on what its parent tells it, and tells the parent how it has ended. */
export async function serveAsChild<ChildConfig>(
  serve: (childConfig: ChildConfig, runtime: Runtime) => Promise<void>,
): Promise<void> {
  const { followParent } = await import("../actors/processes/own-child.js");
  const parent = followParent();
  try {
    const { systemRuntime } = await import("../actors/runtime.js");
    await serve((await parent.childConfig()) as ChildConfig, await systemRuntime(parent.log));
  } catch (error) {
    await parent.failed(error);
    process.exitCode = 1;
  }
  await parent.done();
}

/** Resolves at SIGINT or SIGTERM. A second one ends the process, and loses nothing on disk. */
export function stopSignal(): Promise<undefined> {
  let firstSignalMs: number | undefined;
  return new Promise((resolve) => {
    const onSignal = (): void => {
      firstSignalMs ??= performance.now();
      resolve(undefined);
      if (performance.now() - firstSignalMs < ECHO_MS) return;
      warn("stopped without draining; the backlog stays in the log");
      process.exit(1);
    };
    for (const signal of SIGNALS) process.on(signal, onSignal);
  });
}

/** Starts the engine, and stops it when the work is done. Resolves to undefined after a signal. */
export async function runEngine(
  engine: Engine,
  work: () => Promise<Outcome>,
): Promise<Outcome | undefined> {
  // Signal handlers alone do not keep a process alive.
  const alive = setInterval(() => undefined, 2 ** 30);
  try {
    return await Promise.race([stopSignal(), engine.start().then(work)]);
  } finally {
    await engine.stop().finally(() => clearInterval(alive));
  }
}
