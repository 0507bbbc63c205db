import { setTimeout as delay } from "node:timers/promises";
import type { Command } from "commander";
import type { Readiness } from "../actors/readiness.js";
import type { GateSettings } from "../config/gate.js";
import { ConfigError, messageOf } from "../support/errors.js";
import { type DataOptions, dataDirOf, withDataOptions } from "./options.js";
import { print, printJson, warn } from "./output.js";
import type { RosOptions } from "./ros-options.js";

/** One attempt gets this long even when the timeout is 0, and a frozen engine no longer. */
const ATTEMPT_MS = 3000;

interface ReadyOptions extends DataOptions {
  readonly timeout?: string;
  readonly pollInterval?: string;
  readonly service?: string;
  readonly rosEndpoint?: string;
  readonly domain?: string;
}

type Probe = (signal: AbortSignal) => Promise<Readiness>;

async function settingsOf(options: ReadyOptions, configured?: GateSettings): Promise<GateSettings> {
  const { gateKeys } = await import("../config/gate.js");
  const given = {
    timeout_s: options.timeout,
    poll_interval_s: options.pollInterval,
    service: options.service,
  };
  const flags = Object.entries(given).filter(([, value]) => value !== undefined);
  const { data, error } = gateKeys.safeParse({ ...configured, ...Object.fromEntries(flags) });
  if (data) return data;
  const [issue] = error.issues;
  throw new ConfigError(`--${String(issue?.path[0]).replaceAll("_", "-")}: ${issue?.message}`);
}

async function folderProbe(options: ReadyOptions): Promise<Probe> {
  const { askEngine } = await import("../actors/requests.js");
  const dir = await dataDirOf(options);
  return async (signal) => {
    const answer = await askEngine(dir, "ready", {}, signal);
    if (!answer) throw new Error(`no engine answers for the data folder ${dir}`);
    return answer.result;
  };
}

async function rosProbe(where: RosOptions, service: string): Promise<Probe> {
  const { rosPlaceOf, withTransport } = await import("./ros-options.js");
  const { callTrigger } = await import("../protocols/ros/services.js");
  const place = await rosPlaceOf(where);
  const name = `/${service.replace(/^\//, "")}`;
  return () =>
    withTransport(place, "/_dc_engine_ready", async (transport) => {
      const { success, message } = await callTrigger(transport, name, ATTEMPT_MS);
      return success ? { ready: true } : { ready: false, cause: message };
    });
}

async function awaitReady(file: string | undefined, given: ReadyOptions): Promise<void> {
  const options = { ...given, config: file ?? given.config };
  const { ready, ros } =
    options.config === undefined
      ? {}
      : await (await import("../load-config.js")).engineLocationOfFile(options.config);
  const { timeout_s, poll_interval_s, service } = await settingsOf(options, ready);
  const endpoint = options.rosEndpoint ?? ros?.endpoint;
  const domain = options.domain ?? ros?.domain?.toString();
  const overRos = options.rosEndpoint ?? (options.dataDir === undefined && options.service);
  const probe = await (overRos ? rosProbe({ endpoint, domain }, service) : folderProbe(options));
  const deadlineMs = performance.now() + timeout_s * 1000;
  for (;;) {
    const answer = await probe(AbortSignal.timeout(ATTEMPT_MS)).catch(
      (error): Readiness => ({ ready: false, cause: messageOf(error).split("\n")[0] }),
    );
    const leftMs = deadlineMs - performance.now();
    if (!answer.ready && leftMs > 0) {
      await delay(Math.min(poll_interval_s * 1000, leftMs));
      continue;
    }
    if (options.json) await printJson(answer);
    else if (answer.ready) await print("ready\n");
    if (answer.ready) return;
    warn(`not ready after ${timeout_s} s: ${answer.cause}`);
    process.exitCode = 1;
    return;
  }
}

export function register(program: Command): void {
  withDataOptions(program.command("ready"))
    .description("wait until the engine accepts Records; exit 0 if it does, 1 if not")
    .argument("[config]", "the same as --config")
    .option("--timeout-s, --timeout <seconds>", "how long to wait (default: 120)")
    .option("--poll-interval-s, --poll-interval <seconds>", "how often to ask (default: 0.5)")
    .option(
      "--service <name>",
      "ask this ROS service, such as dc_bridge/ready, not the data folder",
    )
    .option(
      "--ros-endpoint <endpoint>",
      "ask over ROS, not the data folder: local, dds or a router",
    )
    .option("--domain <id>", "the nodes' domain (default: ROS_DOMAIN_ID, or 0)")
    .action(awaitReady);
}
