import type { Status } from "../../record/ledger.js";
import { type ManagedNode, windDown } from "../managed-node.js";
import { type AnsweredBy, answerWith, override } from "../requests.js";
import { serveControlSockets, shareWithGroup } from "./folder-access.js";
import type { ShipperDeps, ShipperPort } from "./port.js";
import { Shipper } from "./shipper.js";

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
