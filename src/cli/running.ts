/** What the commands that run an engine share. */

import { type Command, Option } from "commander";
import type { Runtime } from "../actors/runtime.js";
import type { Engine, Outcome } from "../engine.js";
import { changeText, type PartChange } from "../record/lifecycle.js";
import { messageOf } from "../support/errors.js";
import { LOG_LEVELS, type LogLevel } from "../support/logger.js";
import { redact } from "../support/redact.js";
import { type DataOptions, withCommonOptions } from "./options.js";
import { warn } from "./output.js";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** A terminal's Ctrl-C reaches npm too, which passes it on: that is one signal, not two. */
const ECHO_MS = 500;

export interface RunOptions extends DataOptions {
  readonly logLevel: LogLevel;
  readonly supervised?: boolean;
}

export function logLevelOption(level: LogLevel): Option {
  const option = new Option("--log-level <level>", "the least that is logged");
  return option.choices(LOG_LEVELS).default(level);
}

export function withRunOptions(command: Command, level: LogLevel): Command {
  return withCommonOptions(command).addOption(logLevelOption(level));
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
  // The parent reloads its children, even if the signal went to all of them.
  onReloadSignal();
  try {
    const { systemRuntime } = await import("../actors/runtime.js");
    await serve((await parent.childConfig()) as ChildConfig, await systemRuntime(parent.log));
  } catch (error) {
    await parent.failed(error);
    process.exitCode = 1;
  }
  await parent.done();
}

/**
 * From now on SIGHUP does not end the process. Returns the way to set what it does instead. A signal
 * that comes before that is kept, since the file may have changed after it was read.
 */
export function onReloadSignal(): (reload: () => void) => void {
  let isWanted = false;
  let react = (): void => {
    isWanted = true;
  };
  process.on("SIGHUP", () => react());
  return (reload) => {
    react = reload;
    if (isWanted) reload();
  };
}

/** For a reload by a signal, which has no one to answer. */
export async function logReload(reloading: Promise<PartChange[]>, { log }: Runtime): Promise<void> {
  await reloading.then(
    (changes) => log.info({ changes: changes.map(changeText) }, "reloaded"),
    (error) => log.error({}, `the old configuration goes on: ${redact(messageOf(error))}`),
  );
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
  engine: Pick<Engine, "start" | "stop">,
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
