import type { Command } from "commander";
import type { Runtime } from "../actors/runtime.js";
import type { FilesPlan } from "../actors/uploads/plan.js";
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

/** `load` reads the file of an Uploader that is no child. */
async function serve(
  first: FilesPlan,
  runtime: Runtime,
  load?: () => Promise<FilesPlan>,
): Promise<void> {
  const signalled = stopSignal();
  const setReload = onReloadSignal();
  const { ReloadableUploader } = await import("../actors/uploads/uploader/reloadable.js");
  const { dataDir } = first;
  keepHeapSmall();
  const uploader = await ReloadableUploader.start(first, runtime);
  try {
    if (load) {
      await uploader.serveReloads(load);
      setReload(() => void logReload(uploader.reload(load), runtime));
      runtime.log.info({ data_dir: dataDir }, "ready");
    }
    await Promise.race([signalled, uploader.ended]);
  } finally {
    await uploader.stop();
  }
}

async function uploader(file: string | undefined, options: RunOptions): Promise<void> {
  if (options.supervised) return serveAsChild<FilesPlan>(serve);
  if (file === undefined) throw new ConfigError("uploader needs the configuration of its Bridge");
  const { loadConfigFile } = await import("../load-config.js");
  const { planOf } = await import("../actors/uploads/plan.js");
  const load = async (): Promise<FilesPlan> => {
    const config = await loadConfigFile(file, options);
    if (!config.files) throw new ConfigError(`${file}: no Destination has "receives: files"`);
    return planOf(config, config.files);
  };
  const plan = await load();
  await writeAsService(plan.dataDir);
  await serve(plan, await runtimeOf(options), load);
}

export function register(program: Command): void {
  withRunOptions(program.command("uploader"), "info")
    .description("upload the queued Files of a configuration, for uploader.run_uploader: false")
    .argument("[config]", "a YAML file, of dc-engine's form or DC's")
    .addOption(supervisedOption())
    .action(uploader);
}
