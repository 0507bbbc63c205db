/** The engine's own log in front of a Forward server that does the delivering. */

import type { Config, DestinationEntry } from "../../config/model.js";
import { forwardServerOf } from "../../config/shipper.js";
import type { Destination } from "../../plugins/destination.js";
import { forwardDestinationConfig } from "../../plugins/destinations/forward/config.js";
import { forwardDestination } from "../../plugins/destinations/forward.js";
import { addressText } from "../../plugins/endpoint.js";
import { hostShipper } from "../shipper/host.js";
import type { Shipping, ShippingParts } from "../shipping.js";

const RELAY_ID = "vector";

function connectingAfter(expected: Promise<void>, forwarder: Destination): Destination {
  return {
    connect: (signal) => expected.then(() => forwarder.connect?.(signal)),
    check: (record) => forwarder.check?.(record),
    write: (batch) => forwarder.write(batch),
    close: () => forwarder.close?.(),
  };
}

function relayOf(config: Config, expected: Promise<void>): DestinationEntry {
  const isVector = config.shipper.mode === "vector";
  const address = addressText(forwardServerOf(config.shipper));
  const definition: typeof forwardDestination = {
    ...forwardDestination,
    create: async (...given) =>
      connectingAfter(expected, await forwardDestination.create(...given)),
  };
  return {
    id: RELAY_ID,
    path: ["shipper", "address"],
    inputs: [...new Set(config.destinations.flatMap(({ inputs }) => inputs))],
    definition,
    config: forwardDestinationConfig.parse({ address, extensions: !isVector }),
    // Vector lets a Record's keys replace its own. This shape renames `tag` and the time's key.
    shape: {
      format: "flat",
      time_key: isVector ? "timestamp" : "date",
      time_format: "epoch_nanos",
    },
  };
}

/** Nothing is sent before `expected` resolves. */
export async function hostRelay(parts: ShippingParts, expected: Promise<void>): Promise<Shipping> {
  const routing = { ...parts.config, destinations: [relayOf(parts.config, expected)] };
  const hosted = await hostShipper({ ...parts, config: routing });
  return { ...hosted, routing };
}
