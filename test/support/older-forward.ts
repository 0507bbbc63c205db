import { forwardDestination } from "../../src/plugins/destinations/forward/destination.js";

/** Speaks only version 1 of the extension, as 0.1.0 does: without the engine's side, it offers no link. */
export const OLDER_FORWARD = {
  ...forwardDestination,
  kind: "older_forward",
  create: (config, context) => forwardDestination.create(config, { ...context, uplink: undefined }),
};
