import { z } from "zod";
import { ConfigError } from "../../support/errors.js";
import { type DestinationDefinition, defineDestination } from "../api/destination.js";
import { address } from "../api/endpoint.js";

const config = z.strictObject({
  address: address().describe("Where the other Vector's `vector` source listens."),
});

export const vectorDestination: DestinationDefinition<
  "vector",
  z.output<typeof config>,
  z.input<typeof config>
> = defineDestination({
  kind: "vector",
  description: "Another Vector, in Vector's own protocol. It needs `shipper.mode: vector`.",
  config,
  create() {
    const remedy = "set shipper.mode: vector, or send to a fluent source with the kind forward";
    throw new ConfigError(`only Vector speaks its own protocol: ${remedy}`);
  },
});
