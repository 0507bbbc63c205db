import type { Command } from "commander";
import type { Config } from "../config/model.js";
import type { FleetStore } from "../storage/alerts/types.js";
import { messageOf } from "../support/errors.js";
import { readFolder } from "./folder.js";
import { type ListenOptions, listenOption, serveUntilStopped, TOKEN_VARIABLE } from "./listen.js";
import { type DataOptions, withDataOptions } from "./options.js";
import { warn } from "./output.js";
import { storePathOf } from "./query.js";
import { runtimeOf } from "./running.js";

/** Whoever looks at a folder may lack its plugins or its secrets, and can do without them. */
async function configOf({ config, dataDir }: DataOptions): Promise<Config | undefined> {
  if (config === undefined) return undefined;
  const { loadConfigFile } = await import("../load-config.js");
  return loadConfigFile(config, { dataDir }).catch((error) => {
    warn(`${messageOf(error).split("\n")[0]}; only what the data folder has is shown`);
    return undefined;
  });
}

async function open(options: DataOptions & ListenOptions): Promise<void> {
  const { serveFolder } = await import("../console/serve-folder.js");
  const { findFleet } = await import("./fleet-location.js");
  const openStore = async (): Promise<FleetStore> => (await findFleet(options)).store;
  const { consoleOfFile } = await import("../load-config.js");
  const withToken = !process.env[TOKEN_VARIABLE];
  const configured =
    options.config === undefined ? undefined : await consoleOfFile(options.config, { withToken });
  await serveUntilStopped(
    options,
    async (settings) => {
      const dataDir = await readFolder(options, ({ dir }) => dir);
      // A store that cannot be named fails the command, and not each request.
      await (await openStore()).close();
      const runtime = await runtimeOf({ logLevel: "warn" });
      const storePath = await storePathOf(options);
      const config = await configOf(options);
      return serveFolder(settings, { dataDir, config, storePath, runtime, openStore });
    },
    configured,
  );
}

export function register(program: Command): void {
  withDataOptions(program.command("console"))
    .description("open a data folder in the console, whether or not its engine is running")
    .addOption(listenOption())
    .action(open);
}
