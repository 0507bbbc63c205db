/** Where to look for DDS nodes, by ROS's environment variables. */
import { DOMAIN_MAX, type NetworkSettings } from "../../rtps/network.js";

const DISCOVERY_SERVER_PORT = 11811;

/** A list with semicolons, in which an entry may be empty, or written as Fast DDS writes a locator. */
function hostsIn(variable: string): { host: string; port?: number }[] {
  const entries = (process.env[variable] ?? "").split(";").map((entry) => entry.trim());
  return entries.filter(Boolean).map((entry) => {
    const [, bracketed, host = bracketed, port] =
      /^(?:UDPv4:)?(?:\[([\w.-]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i.exec(entry) ?? [];
    if (host && Number(port ?? 1) >= 1 && Number(port ?? 1) <= 0xffff)
      return { host, port: port ? Number(port) : undefined };
    throw new Error(
      `${variable} has ${JSON.stringify(entry)}: write HOST or HOST:PORT, for UDP over IPv4`,
    );
  });
}

function discoveryServers(): NetworkSettings["servers"] {
  return hostsIn("ROS_DISCOVERY_SERVER").map(({ host, port = DISCOVERY_SERVER_PORT }) => ({
    host,
    port,
  }));
}

/** What a ROS node would make of the environment. */
export function settingsOfNode(domain: number): NetworkSettings {
  const { ROS_LOCALHOST_ONLY, ROS_AUTOMATIC_DISCOVERY_RANGE } = process.env;
  const range =
    ROS_LOCALHOST_ONLY === "1" ? "LOCALHOST" : ROS_AUTOMATIC_DISCOVERY_RANGE?.trim() || "SUBNET";
  if (domain > DOMAIN_MAX) throw new Error(`DDS has the domains 0 to ${DOMAIN_MAX}, not ${domain}`);
  if (range === "OFF")
    throw new Error("ROS_AUTOMATIC_DISCOVERY_RANGE is OFF, so no node can be found");
  // ROS reads a range that it does not know as LOCALHOST.
  const isSubnet = range === "SUBNET" || range === "SYSTEM_DEFAULT";
  const peers = ROS_LOCALHOST_ONLY === "1" ? [] : hostsIn("ROS_STATIC_PEERS");
  const servers = discoveryServers();
  if (servers.length > 0) return { domain, reach: "unicast", peers, servers };
  return {
    domain,
    reach: isSubnet ? "multicast" : peers.length > 0 ? "unicast" : "loopback",
    peers,
    servers,
  };
}

/** A service does not have the nodes' environment, so a server at the usual port is always tried. */
export function settingsOfThisComputer(domain: number): NetworkSettings {
  const usual = { host: "127.0.0.1", port: DISCOVERY_SERVER_PORT };
  try {
    return { domain, reach: "loopback", peers: [], servers: [...discoveryServers(), usual] };
  } catch {
    return { domain, reach: "loopback", peers: [], servers: [usual] };
  }
}
