import { addressText } from "../../plugins/api/endpoint.js";
import type { FleetKeys } from "./schema.js";

/** How to reach a fleet's QuestDB, in the keys of that Destination. */
export function questdbServerOf(keys: NonNullable<FleetKeys["questdb"]>): object {
  const { host, http_port: port, https, user, password } = keys;
  return { url: `${https ? "https" : "http"}://${addressText({ host, port })}`, user, password };
}
