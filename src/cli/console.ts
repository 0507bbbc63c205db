import type { Command } from "commander";
import type { FleetStore } from "../storage/fleet/types.js";
import { readFolder } from "./folder.js";
import { DEFAULT_LISTEN, type ListenOptions, listenOption, serveUntilStopped } from "./listen.js";
import { type DataOptions, withDataOptions } from "./options.js";
import { storePathOf } from "./query.js";
import { runtimeOf } from "./running.js";

async function open(options: DataOptions & ListenOptions): Promise<void> {
  const { serveFolder } = await import("../console/beside.js");
  const { findFleet } = await import("./fleet-location.js");
  const openStore = async (): Promise<FleetStore> => (await findFleet(options)).store;
  await serveUntilStopped(options, async (settings) => {
    const dataDir = await readFolder(options, ({ dir }) => dir);
    // A store that cannot be named fails the command, and not each request.
    await (await openStore()).close();
    const runtime = await runtimeOf({ logLevel: "warn" });
    const storePath = await storePathOf(options);
    return serveFolder(settings, { dataDir, storePath, runtime, openStore });
  });
}

export function register(program: Command): void {
  withDataOptions(program.command("console"))
    .description("open a data folder in the console, whether or not its engine is running")
    .addOption(listenOption().default(DEFAULT_LISTEN))
    .action(open);
}
