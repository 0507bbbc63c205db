/** Where to look for DDS nodes, and what this computer tells of nodes that we cannot see. */
import { readdir, readFile, stat } from "node:fs/promises";
import { DOMAIN_MAX, discoveryPort, groupPort, type NetworkSettings } from "../../rtps/network.js";

const DISCOVERY_SERVER_PORT = 11811;
/** Up to this domain, the ports lie below those that Linux gives to any program. */
const DOMAIN_BELOW_EPHEMERAL_MAX = 101;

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

/** Empty where there is no such file, as on any system but Linux. */
function textOf(path: string): Promise<string> {
  return readFile(path, "utf8").catch(() => "");
}

async function boundUdpPorts(): Promise<Set<number>> {
  const lines = (await textOf("/proc/net/udp")).matchAll(/^ *\d+: \w+:(\w+)/gm);
  return new Set(Array.from(lines, ([, port = ""]) => Number.parseInt(port, 16)));
}

/** The domains whose ports some program on this computer has taken. */
export async function domainsInUse(): Promise<number[]> {
  const ports = await boundUdpPorts();
  return Array.from({ length: DOMAIN_MAX + 1 }, (_, domain) => domain).filter((domain) => {
    const first = discoveryPort(domain, 0);
    const hasGroup = domain <= DOMAIN_BELOW_EPHEMERAL_MAX && ports.has(groupPort(domain));
    return hasGroup || (ports.has(first) && ports.has(first + 1));
  });
}

/**
 * Fast DDS locks a file for each port that it listens on in shared memory. A process that holds
 * such a lock in our domain, and has none of those ports on UDP, uses shared memory alone.
 */
export async function hasSharedMemoryOnlyNodes(
  domain: number,
  ownPorts: readonly number[],
): Promise<boolean> {
  const [names, locks, bound] = await Promise.all([
    readdir("/dev/shm").catch((): string[] => []),
    textOf("/proc/locks"),
    boundUdpPorts(),
  ]);
  for (const name of names) {
    const port = Number(/^fast(?:rtps|dds)_port(\d+)_el$/.exec(name)?.[1]);
    if (!(port >= discoveryPort(domain, 0) && port < groupPort(domain + 1))) continue;
    if (bound.has(port) && !ownPorts.includes(port)) continue;
    const inode = (await stat(`/dev/shm/${name}`).catch(() => undefined))?.ino;
    if (locks.includes(`:${inode} `)) return true;
  }
  return false;
}
