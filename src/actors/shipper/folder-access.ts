/** How other processes reach a Shipper's data folder: its group, and its control sockets. */
import { describeFault } from "../../config/faults.js";
import { serveControl } from "../../protocols/local/control.js";
import { closedModeOf, SHARED_MODE } from "../../storage/disk.js";
import { shareDataFolder } from "../../storage/folder.js";
import { codeOf, messageOf } from "../../support/errors.js";
import { answerControl } from "../requests.js";
import type { ShipperDeps, ShipperPort } from "./port.js";

/** Lets the group that `shipper.group` names read the data folder. */
export async function shareWithGroup({ config, runtime }: ShipperDeps): Promise<void> {
  const { data_dir: dir, group } = config.shipper;
  if (group === undefined) return;
  const about = (message: string): string =>
    describeFault(config, { path: ["shipper", "group"], message });
  const isShared = await shareDataFolder(dir, group).catch((error) => {
    const remedy =
      codeOf(error) === "EPERM" ? "; the engine's user must own it, and be in that group" : "";
    throw new Error(about(`cannot share ${dir} with ${group}: ${messageOf(error)}${remedy}`));
  });
  if (isShared) return;
  const remedy = "to share it with that group alone, chmod it to 700 and start again";
  runtime.log.warn({}, about(`${dir} was there already, and keeps its mode; ${remedy}`));
}

/** Serves the owner's socket, and the group's in a shared folder. Resolves to the way to stop. */
export async function serveControlSockets(
  shipper: ShipperPort["ask"],
  { config, runtime, askBridge: bridge }: ShipperDeps,
): Promise<() => Promise<void>> {
  const dir = config.shipper.data_dir;
  const servers: (() => Promise<void>)[] = [];
  const serve = async (groupRefusal?: string): Promise<void> => {
    const answer = (message: unknown): Promise<unknown> =>
      answerControl({ shipper, bridge }, message, groupRefusal);
    servers.push(await serveControl(dir, answer, groupRefusal !== undefined));
  };
  try {
    await serve();
    if (closedModeOf(dir) === SHARED_MODE) {
      await serve(`the group may only read ${dir}: run this as its owner`);
    }
  } catch (error) {
    const outcome = "until it stops, commands can only read the data folder";
    runtime.log.warn({}, `cannot serve the control socket: ${messageOf(error)}; ${outcome}`);
  }
  return async () => {
    for (const stopServing of servers.splice(0)) await stopServing();
  };
}
