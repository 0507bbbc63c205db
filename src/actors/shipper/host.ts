import { describeFault } from "../../config/faults.js";
import { serveControl } from "../../protocols/local/control.js";
import type { Status } from "../../record/ledger.js";
import { closedModeOf, SHARED_MODE } from "../../storage/disk.js";
import { shareDataFolder } from "../../storage/folder.js";
import { codeOf, messageOf } from "../../support/errors.js";
import { windDown } from "../managed-node.js";
import { commandSchema } from "./commands.js";
import type { BridgeRequest, ShipperDeps, Shipping } from "./port.js";
import { Shipper } from "./shipper.js";

interface HostedShipper extends Shipping {
  readonly shipper: Shipper;
}

async function answer(shipper: Shipper, deps: ShipperDeps, request: unknown): Promise<unknown> {
  const asked = commandSchema.parse(request);
  if (asked.command === "bridge") return deps.askBridge(asked.request as BridgeRequest);
  if (asked.command !== "status") return shipper.command(asked);
  const status = shipper.status();
  const asking = deps.askBridge({ ask: "sources", committed: status.sources });
  const sources = (await asking.catch(() => status.sources)) as Status["sources"];
  // So that a crash does not take back a delivery that has been shown. The disk may be full.
  await shipper.checkpoint().catch(() => undefined);
  return { ...status, sources };
}

async function answerGroup(
  shipper: Shipper,
  deps: ShipperDeps,
  request: unknown,
): Promise<unknown> {
  const asked = commandSchema.parse(request);
  const name = asked.command === "bridge" ? asked.request.ask : asked.command;
  if (["status", "survey", "ready"].includes(name)) return answer(shipper, deps, request);
  throw new Error(`the group may only read ${deps.config.shipper.data_dir}: run this as its owner`);
}

async function share({ config, runtime }: ShipperDeps): Promise<void> {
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

/** Runs a Shipper in this process, with its Destinations and the folder's control socket. */
export async function hostShipper(deps: ShipperDeps): Promise<HostedShipper> {
  const { config, runtime } = deps;
  const shipper = await Shipper.open(deps);
  const nodes = shipper.destinations.map((node) => node.lifecycle);
  const servers: (() => Promise<void>)[] = [];
  const stop = async (): Promise<void> => {
    shipper.beginStop();
    await shipper.stopTaking();
    await windDown(nodes, runtime.log);
    for (const stopServing of servers.splice(0)) await stopServing();
    await shipper.close();
  };
  try {
    await share(deps);
    for (const node of nodes) await node.go("configure");
    for (const node of nodes) await node.go("activate");
  } catch (error) {
    await stop();
    throw error;
  }
  try {
    const dir = config.shipper.data_dir;
    servers.push(await serveControl(dir, (ask) => answer(shipper, deps, ask)));
    if (closedModeOf(dir) === SHARED_MODE) {
      servers.push(await serveControl(dir, (ask) => answerGroup(shipper, deps, ask), true));
    }
  } catch (error) {
    const outcome = "until it stops, commands can only read the data folder";
    runtime.log.warn({}, `cannot serve the control socket: ${messageOf(error)}; ${outcome}`);
  }
  deps.refusing(undefined);
  return {
    shipper,
    append: (batch) => shipper.append(batch),
    flush: () => shipper.flush(),
    confirmed: (keys, signal) => shipper.confirmed(keys, signal),
    positionsOf: (source) => shipper.positionsOf(source),
    storeSchema: (schema) => shipper.storeSchema(schema),
    holdLog: (source, mark) => shipper.holdLog(source, mark),
    destinationKeys: () => shipper.destinationKeys(),
    nameSources: (ids) => shipper.nameSources(ids),
    status: async () => shipper.status(),
    delivered: (signal) => shipper.delivered(signal),
    beginStop: () => shipper.beginStop(),
    stop,
  };
}
