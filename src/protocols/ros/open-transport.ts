import { systemClock } from "../../support/clock.js";
import { checkName } from "./names.js";
import type { RosTransport, TransportOptions } from "./transport.js";

/** A router that is named has domain 0 by default, whatever this computer's environment says. */
export function defaultDomainOf(endpoint: string): number {
  const given = endpoint.includes("/") ? "" : (process.env.ROS_DOMAIN_ID ?? "").trim();
  if (!/^\d{0,9}$/.test(given))
    throw new Error(`ROS_DOMAIN_ID is ${JSON.stringify(given)}, not a whole number`);
  return Number(given);
}

/** Joins the graph once. `endpoint` is `local`, `dds`, `tcp/HOST:PORT` or `ws/HOST:PORT`. */
export async function openTransport(
  endpoint: string,
  given: Pick<TransportOptions, "node"> & Partial<TransportOptions>,
): Promise<RosTransport> {
  const { domain = defaultDomainOf(endpoint), clock = systemClock } = given;
  const options = { ...given, domain, clock };
  checkName(options.node);
  if (endpoint === "local") return (await import("./local.js")).LocalTransport.open(options);
  if (endpoint !== "dds")
    return (await import("./zenoh/transport.js")).ZenohTransport.open(endpoint, options);
  const { settingsOfNode } = await import("./dds/environment.js");
  return (await import("./dds/transport.js")).DdsTransport.open(settingsOfNode(domain), options);
}
