import type { Command } from "commander";
import { changeText } from "../record/lifecycle.js";
import { type DataOptions, dataDirOf, withDataOptions } from "./options.js";
import { print, printJson } from "./output.js";

async function reload(options: DataOptions): Promise<void> {
  const { askEngine } = await import("../actors/requests.js");
  const { reloadUploader } = await import("../actors/uploads/reload-socket.js");
  const dir = await dataDirOf(options);
  const ofEngine = (await askEngine(dir, "reload", {}))?.result;
  const ofUploader = await reloadUploader(dir);
  if (!ofEngine && !ofUploader) throw new Error(`no engine answers for the data folder ${dir}`);
  const changes = [
    ...new Map([...(ofEngine ?? []), ...(ofUploader ?? [])].map((one) => [changeText(one), one])),
  ];
  if (options.json) return printJson({ changes: changes.map(([, change]) => change) });
  await print(`${changes.map(([text]) => text).join("\n") || "No part had to be restarted."}\n`);
}

export function register(program: Command): void {
  withDataOptions(program.command("reload"))
    .description("make a running engine apply its changed configuration file, as SIGHUP does")
    .action(reload);
}
