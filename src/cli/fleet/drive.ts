import type { Command } from "commander";
import { ConfigError } from "../../support/errors.js";
import { type ConfigOptions, loadForCli } from "../config-file.js";
import { print, printJson } from "../output.js";
import { runtimeOf, stopSignal, withRunOptions } from "../running.js";
import { fleetFileOf, withFleetFile } from "./fleet-file.js";

/** A frozen router or node must not keep the command from ending. */
const STOP_MS = 3000;

interface DriveOptions extends ConfigOptions {
  readonly duration: string;
  readonly stamped?: boolean;
}

async function drive(given: string | undefined, options: DriveOptions): Promise<void> {
  const { durationFlag, elapsed } = await import("../duration-flag.js");
  const { loadFleetFile } = await import("../../fleet/file/load.js");
  const { Driver } = await import("../../fleet/driver.js");
  const durationMs = durationFlag("--duration", options.duration);
  const file = fleetFileOf(given, options);
  const fleet = await loadFleetFile(file);
  const { ros } = await loadForCli(file, options);
  const robots = fleet.robots.filter((robot) => robot.drive !== null);
  if (robots.length === 0) throw new ConfigError(`${file}: no robot has a drive pattern`);
  const runtime = await runtimeOf(options);
  const plan = { robots, ros, rateHz: fleet.drive_rate_hz, isStamped: options.stamped === true };
  const driver = new Driver(plan, runtime);
  runtime.log.info({ robots: robots.length, rate_hz: plan.rateHz }, "driving");
  await Promise.race([stopSignal(), ...(durationMs > 0 ? [elapsed(durationMs)] : [])]);
  await Promise.race([driver.stop(), elapsed(STOP_MS)]);
  const { published } = driver;
  await (options.json ? printJson({ published }) : print(`published ${published} commands\n`));
  if (published === 0) throw new Error(`no robot was driven: cannot join ROS at ${ros.endpoint}`);
  if (!driver.wasHeard) throw new Error("no robot was driven: no node subscribes to its cmd_vel");
}

export function register(fleet: Command): void {
  withFleetFile(withRunOptions(fleet.command("drive"), "info"))
    .description("publish each robot's drive pattern on /<id>/cmd_vel")
    .option(
      "--ros-endpoint <endpoint>",
      "local, dds or a Zenoh router, in place of the file's ros.endpoint",
    )
    .option("--duration <duration>", "how long; 0 is until a signal", "0")
    .option("--stamped", "publish TwistStamped, in place of Twist")
    .action(drive);
}
