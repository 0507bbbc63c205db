/** What this computer's ports and locks tell of DDS nodes that discovery does not find. */
import { readdir, readFile, stat } from "node:fs/promises";
import { DOMAIN_MAX, discoveryPort, groupPort } from "../../rtps/network.js";

/** Up to this domain, the ports lie below those that Linux gives to any program. */
const DOMAIN_BELOW_EPHEMERAL_MAX = 101;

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
