import type { Command } from "commander";
import type { ZenohSession } from "../protocols/zenoh/session.js";
import { ConfigError, messageOf } from "../support/errors.js";
import { withCommonOptions } from "./options.js";

export interface RouterOptions {
  readonly endpoint?: string;
  readonly domain: string;
}

export interface Router {
  readonly endpoint: string;
  readonly domain: number;
}

/** For a command that joins the ROS graph. */
export function withRouterOptions(command: Command): Command {
  return withCommonOptions(command)
    .option("--endpoint <endpoint>", "the Zenoh router (default: tcp/127.0.0.1:7447)")
    .option("--domain <id>", "the ROS_DOMAIN_ID", "0");
}

export async function routerOf(options: RouterOptions): Promise<Router> {
  const { DEFAULT_ZENOH_ENDPOINT, zenohEndpoint } = await import("../plugins/api/endpoint.js");
  const { data, error } = zenohEndpoint.safeParse(options.endpoint ?? DEFAULT_ZENOH_ENDPOINT);
  if (error) throw new ConfigError(`--endpoint: ${error.issues[0]?.message}`);
  if (!/^\d{1,10}$/.test(options.domain)) {
    throw new ConfigError(`--domain: ${JSON.stringify(options.domain)} is not a whole number`);
  }
  return { endpoint: data, domain: Number(options.domain) };
}

/** Connects once, and closes the session when the work is done. */
export async function withSession<Result>(
  { endpoint }: Router,
  work: (session: ZenohSession) => Promise<Result>,
): Promise<Result> {
  const { openSession } = await import("../protocols/zenoh/open-session.js");
  const session = await openSession(endpoint).catch((cause) => {
    const remedy =
      'Start one with "ros2 run rmw_zenoh_cpp rmw_zenohd", or name another with --endpoint. ' +
      "Nodes on DDS use no router: run them with RMW_IMPLEMENTATION=rmw_zenoh_cpp.";
    throw new Error(`${messageOf(cause)}\n${remedy}`, { cause });
  });
  try {
    return await work(session);
  } finally {
    await session.close();
  }
}
