import type { Command } from "commander";
import type { ShipperBriefing } from "../actors/link/modes.js";
import type { Runtime } from "../actors/runtime.js";
import type { Config } from "../config/model.js";
import { ConfigError } from "../record/errors.js";
import {
  type RunOptions,
  runtimeOf,
  stopSignal,
  supervisedOption,
  withRunOptions,
} from "./running.js";

async function serve(config: Config, runtime: Runtime, parentEpoch?: string): Promise<void> {
  const { startStandalone } = await import("../actors/link/standalone.js");
  const { offerActors } = await import("../actors/inspection/offer.js");
  const signalled = stopSignal();
  const stop = await startStandalone(config, runtime, parentEpoch);
  const dataDir = config.shipper.data_dir;
  const offer = { process: "shipper", dataDir, settings: config.raw.input };
  const withdraw = await offerActors(offer, runtime);
  if (parentEpoch === undefined) runtime.log.info({ data_dir: dataDir }, "ready");
  await signalled;
  await stop().finally(withdraw);
}

async function serveAsChild(): Promise<void> {
  const { followParent } = await import("../actors/process/own-child.js");
  const parent = followParent();
  try {
    const { parseConfig } = await import("../config/parse.js");
    const { systemRuntime } = await import("../actors/runtime.js");
    const { input, baseDir, dataDir, parentEpoch } = (await parent.briefing()) as ShipperBriefing;
    const config = await parseConfig(input, { baseDir, locate: () => undefined }, { dataDir });
    await serve(config, await systemRuntime(parent.log), parentEpoch);
  } catch (error) {
    await parent.failed(error);
    process.exitCode = 1;
  }
  await parent.done();
}

async function shipper(file: string | undefined, options: RunOptions): Promise<void> {
  if (options.supervised) return serveAsChild();
  if (file === undefined) throw new ConfigError("shipper needs the configuration of its Bridge");
  const { loadConfigFile } = await import("../config/file.js");
  await serve(await loadConfigFile(file, options), await runtimeOf(options));
}

export function register(program: Command): void {
  withRunOptions(program.command("shipper"), "info")
    .description("run the log and the Destinations alone, for a Bridge with shipper.mode: external")
    .argument("[config]", "a YAML file")
    .addOption(supervisedOption())
    .action(shipper);
}
