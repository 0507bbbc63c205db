/**
 * A test host: a network and a /dev/shm of its own, so that no datagram can leave it. Whatever
 * speaks DDS, or uses a default address, runs in one. Linux only.
 */
import { type ChildProcessWithoutNullStreams, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

const isRoot = process.getuid?.() === 0;
const SETUP = "mount -t tmpfs tmpfs /dev/shm && ip link set lo up && echo ready && exec cat";

/** Without these, a test would depend on the shell that runs it. */
const cleanEnv = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(ROS_|RMW_|AMENT_|FAST|CYCLONE|ZENOH_CONFIG)/.test(name),
  ),
);

export function rosPython(name: "jazzy" | "kilted" | "cyclone"): string {
  const script = fileURLToPath(new URL("../../scripts/ros/python", import.meta.url));
  return execFileSync(script, [name], { encoding: "utf8" }).trim();
}

export class Host {
  readonly #holder: ChildProcessWithoutNullStreams;
  readonly #children = new Set<ChildProcessWithoutNullStreams>();
  #links = 0;

  /** A host that is to be linked to another must be made beside it. */
  static async create(beside?: Host): Promise<Host> {
    const user = isRoot || beside ? [] : ["--map-root-user"];
    const args = [...user, "--net", "--ipc", "--mount", "sh", "-c", SETUP];
    const holder = beside ? beside.spawn("unshare", args) : spawn("unshare", args);
    holder.stderr.pipe(process.stderr);
    const [first] = await Promise.race([once(holder.stdout, "data"), once(holder, "close")]);
    if (!String(first).startsWith("ready")) throw new Error("no network namespace could be made");
    return new Host(holder);
  }

  private constructor(holder: ChildProcessWithoutNullStreams) {
    this.#holder = holder;
  }

  /** The child's id is the program's own, so it can be signalled and measured. */
  spawn(program: string, args: readonly string[], { env = {}, cwd = process.cwd() } = {}) {
    const child = spawn("nsenter", [...this.#enter(cwd), program, ...args], {
      env: { ...cleanEnv, ...env },
    });
    this.#children.add(child);
    child.once("close", () => this.#children.delete(child));
    return child;
  }

  shell(script: string): string {
    return execFileSync("nsenter", [...this.#enter("/"), "sh", "-ec", script], {
      encoding: "utf8",
    });
  }

  /** Joins two hosts by a cable. Both ends are named `link<N>`, with the addresses `10.77.N.1` and `.2`. */
  link(other: Host): string {
    const subnet = this.#links++;
    const name = `link${subnet}`;
    this.shell(`ip link add ${name} type veth peer name ${name} netns ${other.#holder.pid}`);
    [this, other].forEach((host, index) => {
      host.shell(`ip addr add 10.77.${subnet}.${index + 1}/24 dev ${name}; ip link set ${name} up
        ip route add 224.0.0.0/4 dev ${name} metric ${subnet}`);
    });
    return name;
  }

  /** Drops this share of the UDP datagrams that arrive. */
  dropDatagrams(percent: number): void {
    this.shell(`nft flush ruleset; nft 'add table ip loss; add chain ip loss in { type filter hook input priority 0; }
      add rule ip loss in meta l4proto udp numgen random mod 100 < ${percent} drop'`);
  }

  /** Kills what was started in it. */
  async close(): Promise<void> {
    const all = [...this.#children, this.#holder].filter(
      ({ exitCode, signalCode }) => exitCode === null && !signalCode,
    );
    const exits = all.map((child) => once(child, "exit"));
    for (const child of all) child.kill("SIGKILL");
    await Promise.all(exits);
  }

  #enter(cwd: string): string[] {
    const user = isRoot ? [] : ["--user", "--preserve-credentials"];
    return ["--target", `${this.#holder.pid}`, ...user, "--net", "--ipc", "--mount", `--wd=${cwd}`];
  }
}
