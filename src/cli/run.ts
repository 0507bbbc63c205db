import { type Command, InvalidArgumentError } from "commander";
import type { Config } from "../config/model.js";
import { ROLES, type Role } from "../fleet/file/roles.js";
import { countOf, type Status } from "../record/ledger.js";
import { messageOf } from "../support/errors.js";
import { type ConfigOptions, loadForCli, withConfigFile } from "./config-file.js";
import { allowForLargeMessages, fitHeapTo } from "./heap-limits.js";
import { type ListenOptions, listenOption, withConsole } from "./listen.js";
import { onReloadSignal, runEngine, runtimeOf, stopSignal, supervisedOption } from "./running.js";
import { notifyReady, writeAsService } from "./service.js";

interface RunFileOptions extends ConfigOptions, ListenOptions {
  readonly respawn?: boolean;
}

function undecodableIn({ destinations }: Status): number {
  const counts = Object.values(destinations).map(({ causes }) =>
    countOf(causes.dead, "undecodable"),
  );
  return counts.reduce((total, count) => total + count, 0);
}

function withRoles(given: string, before: readonly Role[] = []): Role[] {
  const roles = given.split(",").flatMap((word) => {
    const name = word.trim().toLowerCase();
    const meant = ROLES.filter((role) => name === role || name === "all");
    if (meant.length === 0) throw new InvalidArgumentError(`The roles are ${ROLES.join(", ")}.`);
    return meant;
  });
  return [...before, ...roles];
}

async function run(file: string, options: RunFileOptions, onReady?: () => void): Promise<void> {
  const setReload = onReloadSignal();
  const load = async (): Promise<Config> => withConsole(await loadForCli(file, options), options);
  const config = await load();
  await writeAsService(config.shipper.data_dir);
  fitHeapTo(config);
  const { ConfiguredEngine } = await import("../engine.js");
  const runtime = await runtimeOf(options);
  const { log } = runtime;
  const engine = new ConfiguredEngine(config, runtime, load);
  if (options.role && config.ruleEngine && !config.ruleEngine.postgres) {
    log.warn({}, "the file names no postgres, so each process has robots and Alerts of its own");
  }
  if (config.sources.some(({ definition }) => definition.kind === "ros2_live")) {
    allowForLargeMessages(engine.batches);
  }
  let undecodableBefore = 0;
  const outcome = await runEngine(engine, async () => {
    onReady?.();
    // The engine logs why a reload has failed.
    setReload(() => void engine.reload().catch(() => undefined));
    undecodableBefore = undecodableIn(await engine.status());
    log.info({ data_dir: config.shipper.data_dir }, "ready");
    await notifyReady().catch((error) =>
      log.warn({}, `cannot notify systemd: ${messageOf(error)}`),
    );
    // With nothing that collects there is no end: it delivers the backlog and waits for a signal.
    const collects = config.sources.length + config.collectors.length > 0;
    return collects ? engine.finished() : new Promise(() => undefined);
  });
  // A signal at the gate can come before any Shipper has made the folder.
  const status = await engine.status().catch(() => undefined);
  log.info({ sources: status?.sources, destinations: status?.destinations }, "stopped");
  if (!outcome || !status) return;
  const undecodable = undecodableIn(status) - undecodableBefore;
  if (undecodable > 0) log.warn({ undecodable }, "some Records are parked; see dead-letters list");
  for (const message of outcome.failed) log.error({}, message);
  if (undecodable > 0 || outcome.unreadable.length > 0) process.exitCode = 3;
  if (outcome.failed.length > 0) process.exitCode = 1;
}

/** Runs the same command as a child, and again whenever that dies without meaning to. */
async function respawning(file: string, options: RunFileOptions): Promise<void> {
  const setReload = onReloadSignal();
  const { superviseOwnChild } = await import("../actors/processes/own-child.js");
  const { stopWithin } = await import("../actors/stop-deadline.js");
  const { shipper, shutdown_timeout } = await loadForCli(file, options);
  const runtime = await runtimeOf(options);
  const { logLevel, dataDir, rosEndpoint, listen, role } = options;
  const flags = Object.entries({
    "log-level": logLevel,
    "data-dir": dataDir,
    "ros-endpoint": rosEndpoint,
    listen,
    role: role?.join(","),
  });
  const given = flags
    .filter(([, value]) => value !== undefined)
    .map(([flag, value]) => `--${flag}=${value}`);
  let hasRun = false;
  const bridge = superviseOwnChild(
    {
      name: "the Bridge",
      args: ["run", ...given, "--", file],
      silenceMs: shipper.heartbeat_timeout,
      exited({ ready, done, code }): boolean {
        // What has started once can start again, when the disk has room or the port is free.
        const hasFailedToRestart = hasRun && !ready && code !== 0;
        hasRun ||= ready;
        if (!done || hasFailedToRestart) return false;
        process.exitCode = code ?? 1;
        return true;
      },
    },
    runtime,
  );
  setReload(() => bridge.signal("SIGHUP"));
  await Promise.race([stopSignal(), bridge.ended]);
  // The Bridge may have a child of its own to wait for, past its own deadline.
  const deadline = new AbortController();
  await stopWithin(runtime, shutdown_timeout + 3000, deadline, bridge.stop(deadline.signal));
}

async function runAsAsked(file: string, options: RunFileOptions): Promise<void> {
  if (options.respawn) return respawning(file, options);
  if (!options.supervised) return run(file, options);
  const parent = (await import("../actors/processes/own-child.js")).followParent();
  await run(file, options, parent.ready).finally(() => parent.done());
}

export function register(program: Command): void {
  withConfigFile(program.command("run"))
    .description("run a configuration until a signal, or until its Sources end and are delivered")
    .option("--respawn", "run it as a child, and start that again when it dies or hangs")
    .option(
      "--role <roles>",
      `the parts of a fleet to run: ${ROLES.join(", ")} (default: all); each process needs its own --data-dir`,
      withRoles,
    )
    .addOption(listenOption())
    .addOption(supervisedOption())
    .action(runAsAsked);
}
