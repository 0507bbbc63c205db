import { Argument, type Command } from "commander";
import { type ConfigOptions, loadForCli, withConfigFile } from "./config-file.js";
import { print, printJson, warn } from "./output.js";

async function render(_: string, file: string, options: ConfigOptions): Promise<void> {
  const config = await loadForCli(file, { ...options, forVector: true });
  const { renderVector } = await import("../config/vector/render.js");
  const { toml, own, warnings } = await renderVector(config);
  for (const { id } of own)
    warn(`dc-engine itself delivers to ${id}, so Vector has no sink for it`);
  for (const warning of warnings) warn(warning);
  await (options.json ? printJson((await import("smol-toml")).parse(toml)) : print(toml));
}

export function register(program: Command): void {
  const target = new Argument("<target>", "what to render for").choices(["vector"]);
  withConfigFile(program.command("render").addArgument(target))
    .description("print the TOML that Vector is given with shipper.mode: vector, secrets included")
    .action(render);
}
