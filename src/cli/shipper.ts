import type { Command } from "commander";
import type { Runtime } from "../actors/runtime.js";
import type { ChildShipperConfig } from "../actors/shipper/remote/client.js";
import type { StandaloneOptions } from "../actors/shipper/remote/server.js";
import type { Config } from "../config/model.js";
import { ConfigError } from "../support/errors.js";
import { keepHeapSmall } from "./heap-limits.js";
import {
  logReload,
  onReloadSignal,
  type RunOptions,
  runtimeOf,
  serveAsChild,
  stopSignal,
  supervisedOption,
  withRunOptions,
} from "./running.js";
import { writeAsService } from "./service.js";

async function serve(config: Config, runtime: Runtime, options: StandaloneOptions): Promise<void> {
  const { parentEpoch } = options;
  const setReload = onReloadSignal();
  const { startStandalone } = await import("../actors/shipper/remote/server.js");
  const { offerActors } = await import("../actors/inspector/offer.js");
  const signalled = stopSignal();
  const { reload, stop } = await startStandalone(config, runtime, options);
  if (parentEpoch === undefined) setReload(() => void logReload(reload(), runtime));
  keepHeapSmall();
  const dataDir = config.shipper.data_dir;
  const offer = { process: "shipper", dataDir, settings: config.raw.input };
  const withdraw = await offerActors(offer, runtime);
  if (parentEpoch === undefined) runtime.log.info({ data_dir: dataDir }, "ready");
  await signalled;
  await stop().finally(withdraw);
}

async function serveForParent(childConfig: ChildShipperConfig, runtime: Runtime): Promise<void> {
  const { parseConfig } = await import("../config/parse.js");
  const { dataDir, parentEpoch } = childConfig;
  const load: StandaloneOptions["load"] = ({ input, baseDir } = childConfig) =>
    parseConfig(input, { baseDir, locate: () => undefined }, { dataDir });
  await serve(await load(childConfig), runtime, { parentEpoch, load });
}

async function shipper(file: string | undefined, options: RunOptions): Promise<void> {
  if (options.supervised) return serveAsChild(serveForParent);
  if (file === undefined) throw new ConfigError("shipper needs the configuration of its Bridge");
  const { loadConfigFile } = await import("../load-config.js");
  const load = (): Promise<Config> => loadConfigFile(file, options);
  const config = await load();
  await writeAsService(config.shipper.data_dir);
  await serve(config, await runtimeOf(options), { load });
}

export function register(program: Command): void {
  withRunOptions(program.command("shipper"), "info")
    .description("run the log and the Destinations alone, for a Bridge with shipper.mode: external")
    .argument("[config]", "a YAML file")
    .addOption(supervisedOption())
    .action(shipper);
}
