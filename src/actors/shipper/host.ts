import { messageOf } from "../../record/errors.js";
import type { Status } from "../../record/ledger.js";
import { serveControl } from "../../wire/control.js";
import { windDown } from "../managed-node.js";
import type { BridgeRequest, Shipping, ShippingParts } from "../shipping.js";
import { commandSchema } from "./commands.js";
import { Shipper } from "./shipper.js";

interface HostedShipper extends Shipping {
  readonly shipper: Shipper;
}

async function answer(shipper: Shipper, parts: ShippingParts, request: unknown): Promise<unknown> {
  const asked = commandSchema.parse(request);
  if (asked.command === "bridge") return parts.askBridge(asked.request as BridgeRequest);
  if (asked.command !== "status") return shipper.command(asked);
  const status = shipper.status();
  const asking = parts.askBridge({ ask: "sources", committed: status.sources });
  const sources = (await asking.catch(() => status.sources)) as Status["sources"];
  // So that a crash does not take back a delivery that has been shown. The disk may be full.
  await shipper.checkpoint().catch(() => undefined);
  return { ...status, sources };
}

/** Runs a Shipper in this process, with its Destinations and the folder's control socket. */
export async function hostShipper(parts: ShippingParts): Promise<HostedShipper> {
  const { config, runtime } = parts;
  const shipper = await Shipper.open(parts);
  const nodes = shipper.destinations.map((node) => node.lifecycle);
  let stopServing: (() => Promise<void>) | undefined;
  const stop = async (): Promise<void> => {
    shipper.beginStop();
    await shipper.stopTaking();
    await windDown(nodes, runtime.log);
    await stopServing?.();
    await shipper.close();
  };
  try {
    for (const node of nodes) await node.go("configure");
    for (const node of nodes) await node.go("activate");
  } catch (error) {
    await stop();
    throw error;
  }
  try {
    stopServing = await serveControl(config.shipper.data_dir, (ask) => answer(shipper, parts, ask));
  } catch (error) {
    const outcome = "until it stops, commands can only read the data folder";
    runtime.log.warn({}, `cannot serve the control socket: ${messageOf(error)}; ${outcome}`);
  }
  parts.refusing(undefined);
  return {
    shipper,
    append: (batch) => shipper.append(batch),
    hurry: () => shipper.hurry(),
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
