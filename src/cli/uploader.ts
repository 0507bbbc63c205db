import type { Command } from "commander";
import type { Runtime } from "../actors/runtime.js";
import type { FilesPlan } from "../actors/uploads/plan.js";
import { ConfigError } from "../support/errors.js";
import { keepHeapSmall } from "./heap-limits.js";
import {
  type RunOptions,
  runtimeOf,
  serveAsChild,
  stopSignal,
  supervisedOption,
  withRunOptions,
} from "./running.js";

async function serve(plan: FilesPlan, runtime: Runtime, isChild: boolean): Promise<void> {
  const signalled = stopSignal();
  const { startUploader } = await import("../actors/uploads/uploader/uploader.js");
  const { offerActors } = await import("../actors/inspector/offer.js");
  const { dataDir } = plan;
  keepHeapSmall();
  const uploader = await startUploader(plan, runtime);
  const withdraw = await offerActors({ process: "uploader", dataDir, settings: plan }, runtime);
  if (!isChild) runtime.log.info({ data_dir: dataDir }, "ready");
  try {
    await Promise.race([signalled, uploader.ended]);
  } finally {
    await uploader.stop().finally(withdraw);
  }
}

async function uploader(file: string | undefined, options: RunOptions): Promise<void> {
  if (options.supervised) return serveAsChild<FilesPlan>((...given) => serve(...given, true));
  if (file === undefined) throw new ConfigError("uploader needs the configuration of its Bridge");
  const { loadConfigFile } = await import("../load-config.js");
  const { planOf } = await import("../actors/uploads/plan.js");
  const config = await loadConfigFile(file, options);
  if (!config.files) throw new ConfigError(`${file}: no Destination has "receives: files"`);
  await serve(planOf(config, config.files), await runtimeOf(options), false);
}

export function register(program: Command): void {
  withRunOptions(program.command("uploader"), "info")
    .description("upload the queued Files of a configuration, for uploader.run_uploader: false")
    .argument("[config]", "a YAML file, of dc-engine's form or DC's")
    .addOption(supervisedOption())
    .action(uploader);
}
