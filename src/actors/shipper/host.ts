/** Runs a Shipper in this process, and lets other processes reach its data folder. */
import { describeFault } from "../../config/faults.js";
import { serveControl } from "../../protocols/local/control.js";
import type { Status } from "../../record/ledger.js";
import { closedModeOf, SHARED_MODE } from "../../storage/disk.js";
import { shareDataFolder } from "../../storage/folder.js";
import { codeOf, messageOf } from "../../support/errors.js";
import { type ManagedNode, windDown } from "../managed-node.js";
import { type AnsweredBy, answerControl, answerWith, override } from "../requests.js";
import type { ShipperDeps, ShipperPort } from "./port.js";
import { Shipper } from "./shipper.js";

/** Lets the group that `shipper.group` names read the data folder. */
async function shareWithGroup({ config, runtime }: ShipperDeps): Promise<void> {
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
async function serveControlSockets(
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

export interface HostedShipper extends ShipperPort {
  readonly shipper: Shipper;
}

function answersOf(shipper: Shipper, { deadline }: ShipperDeps): ShipperPort["ask"] {
  return answerWith<AnsweredBy<"shipper">>({
    status: () => shipper.status(),
    survey: (args) => shipper.command("survey", args),
    forget: (args) => shipper.command("forget", args),
    retry: (args) => shipper.command("retry", args),
    destinationKeys: () => shipper.destinationKeys(),
    completeReload: () => shipper.completeReload(),
    nameSources: ({ ids }) => shipper.nameSources(ids),
    positionsOf: ({ source }) => shipper.positionsOf(source),
    storeSchema: ({ schema }) => shipper.storeSchema(schema),
    holdLog: ({ source, mark }) => shipper.holdLog(source, mark),
    history: () => shipper.history(),
    pinHistory: (args) => shipper.pinHistory(args),
    unpinHistory: ({ id }) => shipper.unpinHistory(id),
    confirmed: ({ keys }, signal = deadline) => shipper.confirmed(keys, signal),
    delivered: (_, signal = deadline) => shipper.delivered(signal),
  });
}

/** The status that a command gets. It includes what only the Bridge knows of the Sources. */
async function statusForCommand(shipper: Shipper, { askBridge }: ShipperDeps): Promise<Status> {
  const status = shipper.status();
  const sources = await askBridge("sources", { committed: status.sources }).catch(
    () => status.sources,
  );
  // A crash must not take back a delivery that has been shown. The disk may be full.
  await shipper.checkpoint().catch(() => undefined);
  return { ...status, sources };
}

/** Runs a Shipper in this process, with its Destinations and the folder's control socket. */
export async function hostShipper(deps: ShipperDeps): Promise<HostedShipper> {
  const shipper = await Shipper.open(deps);
  const { committer } = shipper;
  const ask = answersOf(shipper, deps);
  const nodes = (): ManagedNode[] => shipper.destinations.map((node) => node.lifecycle);
  let stopServing: (() => Promise<void>) | undefined;
  const stop = async (): Promise<void> => {
    shipper.beginStop();
    await shipper.stopTaking();
    await windDown(nodes(), deps.runtime.log);
    await stopServing?.();
    await shipper.close();
  };
  try {
    await shareWithGroup(deps);
    for (const node of nodes()) await node.go("configure");
    for (const node of nodes()) await node.go("activate");
  } catch (error) {
    await stop();
    throw error;
  }
  const status = (): Promise<Status> => statusForCommand(shipper, deps);
  stopServing = await serveControlSockets(override<AnsweredBy<"shipper">>(ask, { status }), deps);
  deps.refusing(undefined);
  return {
    shipper,
    ask,
    append: committer.append.bind(committer),
    flush: committer.flush.bind(committer),
    reconfigure: async (config) => ({ config, keys: await shipper.reconfigure(config) }),
    beginStop: () => shipper.beginStop(),
    stop,
  };
}
