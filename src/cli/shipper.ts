import type { Command } from "commander";
import type { Runtime } from "../actors/runtime.js";
import type { ChildShipperConfig } from "../actors/shipper/remote/client.js";
import type { Config } from "../config/model.js";
import { ConfigError } from "../support/errors.js";
import { boundHeapGrowth } from "./heap-limits.js";
import {
  type RunOptions,
  runtimeOf,
  serveAsChild,
  stopSignal,
  supervisedOption,
  withRunOptions,
} from "./running.js";

async function serve(config: Config, runtime: Runtime, parentEpoch?: string): Promise<void> {
  const { startStandalone } = await import("../actors/shipper/remote/server.js");
  const { offerActors } = await import("../actors/inspector/offer.js");
  const signalled = stopSignal();
  const stop = await startStandalone(config, runtime, parentEpoch);
  boundHeapGrowth();
  const dataDir = config.shipper.data_dir;
  const offer = { process: "shipper", dataDir, settings: config.raw.input };
  const withdraw = await offerActors(offer, runtime);
  if (parentEpoch === undefined) runtime.log.info({ data_dir: dataDir }, "ready");
  await signalled;
  await stop().finally(withdraw);
}

async function serveForParent(childConfig: ChildShipperConfig, runtime: Runtime): Promise<void> {
  const { parseConfig } = await import("../config/parse.js");
  const { input, baseDir, dataDir, parentEpoch } = childConfig;
  const config = await parseConfig(input, { baseDir, locate: () => undefined }, { dataDir });
  await serve(config, runtime, parentEpoch);
}

async function shipper(file: string | undefined, options: RunOptions): Promise<void> {
  if (options.supervised) return serveAsChild(serveForParent);
  if (file === undefined) throw new ConfigError("shipper needs the configuration of its Bridge");
  const { loadConfigFile } = await import("../load-config.js");
  await serve(await loadConfigFile(file, options), await runtimeOf(options));
}

export function register(program: Command): void {
  withRunOptions(program.command("shipper"), "info")
    .description("run the log and the Destinations alone, for a Bridge with shipper.mode: external")
    .argument("[config]", "a YAML file")
    .addOption(supervisedOption())
    .action(shipper);
}
