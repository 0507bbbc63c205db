/** The engine's own log in front of a Forward server that does the delivering. */

import { isSameSetting } from "../../../config/changes.js";
import type { Config, DestinationEntry } from "../../../config/model.js";
import { forwardServerOf } from "../../../config/shipper.js";
import { RELAY_ID, type Rendering } from "../../../config/vector/render.js";
import type { Destination } from "../../../plugins/api/destination.js";
import { addressText } from "../../../plugins/api/endpoint.js";
import { forwardDestinationConfig } from "../../../plugins/destinations/forward/config.js";
import { forwardDestination } from "../../../plugins/destinations/forward/destination.js";
import { matchesTopic } from "../../../record/record.js";
import { BadRecordError } from "../../../support/errors.js";
import { hostShipper } from "../host.js";
import type { ShipperDeps, ShipperPort } from "../port.js";

interface Relay extends Omit<ShipperPort, "reconfigure"> {
  reconfigure(
    config: Config,
    rendering: Rendering | undefined,
  ): ReturnType<ShipperPort["reconfigure"]>;
}

/** Nothing is sent before `expected` resolves. `routes` has the topics that Vector takes. */
function guarded(
  forwarder: Destination,
  expected: Promise<void>,
  routes?: readonly string[],
): Destination {
  return {
    connect: (signal) => expected.then(() => forwarder.connect?.(signal)),
    check(record): void {
      // The Record was routed by an earlier configuration. Vector would acknowledge and drop it.
      if (routes && !routes.some((input) => matchesTopic(input, record.topic))) {
        throw new BadRecordError("Vector no longer has a sink for its topic");
      }
      forwarder.check?.(record);
    },
    write: (batch) => forwarder.write(batch),
    close: () => forwarder.close?.(),
  };
}

function relayOf(
  config: Config,
  rendering: Rendering | undefined,
  expected: Promise<void>,
): DestinationEntry {
  const isVector = config.shipper.mode === "vector";
  const address = addressText(forwardServerOf(config.shipper));
  const definition: typeof forwardDestination = {
    ...forwardDestination,
    create: async (...given) =>
      guarded(
        (await forwardDestination.create(...given)) as Destination,
        expected,
        rendering?.inputs,
      ),
  };
  return {
    id: RELAY_ID,
    path: ["shipper", "address"],
    inputs: rendering?.inputs ?? [...new Set(config.destinations.flatMap(({ inputs }) => inputs))],
    exclude: [],
    inputOptions: [],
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

/** Hosts the relay, and the Destinations that Vector does not deliver to. */
export async function hostRelay(
  deps: ShipperDeps,
  rendering: Rendering | undefined,
  expected: Promise<void>,
): Promise<Relay> {
  let relay: DestinationEntry | undefined;
  const routingOf = (config: Config, rendered: Rendering | undefined): Config => {
    const wanted = relayOf(config, rendered, expected);
    if (!relay || !isSameSetting(relay.inputs, wanted.inputs)) relay = wanted;
    const relays = rendered?.isNeeded === false ? [] : [relay];
    return { ...config, destinations: [...relays, ...(rendered?.own ?? [])] };
  };
  const routing = routingOf(deps.config, rendering);
  const hosted = await hostShipper({ ...deps, config: routing });
  return {
    ...hosted,
    routing,
    reconfigure: (config, rendered) => hosted.reconfigure(routingOf(config, rendered), false),
  };
}
