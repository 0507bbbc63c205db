import type { Command } from "commander";
import type { RosTransport } from "../protocols/ros/transport.js";
import { ConfigError, messageOf } from "../support/errors.js";
import { withCommonOptions } from "./options.js";

export interface RosOptions {
  readonly endpoint?: string;
  readonly domain?: string;
}

export interface RosPlace {
  readonly endpoint: string;
  readonly domain: number | undefined;
}

/** For a command that joins the ROS graph. */
export function withRosOptions(command: Command): Command {
  return withCommonOptions(command)
    .option("--endpoint <endpoint>", "dds, or a Zenoh router (default: what runs on this computer)")
    .option("--domain <id>", "the nodes' domain (default: ROS_DOMAIN_ID, or 0)");
}

export async function rosPlaceOf({ endpoint, domain }: RosOptions): Promise<RosPlace> {
  const { DEFAULT_ROS_ENDPOINT, rosEndpoint } = await import("../plugins/api/endpoint.js");
  const { data, error } = rosEndpoint.safeParse(endpoint ?? DEFAULT_ROS_ENDPOINT);
  if (error) throw new ConfigError(`--endpoint: ${error.issues[0]?.message}`);
  if (domain !== undefined && !/^\d{1,10}$/.test(domain)) {
    throw new ConfigError(`--domain: ${JSON.stringify(domain)} is not a whole number`);
  }
  return { endpoint: data, domain: domain === undefined ? undefined : Number(domain) };
}

/** Joins the graph once as this node, and leaves it when the work is done. */
export async function withTransport<Result>(
  { endpoint, domain }: RosPlace,
  node: string,
  work: (transport: RosTransport) => Promise<Result>,
): Promise<Result> {
  const { openTransport } = await import("../protocols/ros/open-transport.js");
  const transport = await openTransport(endpoint, { node, domain }).catch((cause) => {
    if (!messageOf(cause).startsWith("no Zenoh router")) throw cause;
    const remedy =
      'Start one with "ros2 run rmw_zenoh_cpp rmw_zenohd", or name another with --endpoint. ' +
      "Nodes on DDS use no router: name no endpoint, or the endpoint dds.";
    throw new Error(`${messageOf(cause)}\n${remedy}`, { cause });
  });
  try {
    return await work(transport);
  } finally {
    await transport.close();
  }
}
