import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { fileURLToPath } from "node:url";
import type { Command } from "commander";
import type { Config } from "../config/model.js";
import type { Engine } from "../engine.js";
import { DEFAULT_LISTEN, type ListenOptions, withConsole } from "./listen.js";
import { print, printable, printJson, warn } from "./output.js";
import { showLine } from "./progress.js";
import { type RunOptions, runEngine, runtimeOf, withRunOptions } from "./running.js";
import { printStatus } from "./status.js";

const FLEET_FILE: URL = new URL("../../config/fleet.yaml", import.meta.url);

/** Not the usual folder, where simulated Records and Alerts would mix with a real robot's. */
const DATA_DIR = "dc-demo";

const EXAMPLE =
  "SELECT origin, count(*) AS readings, max(speed) AS speed FROM odom GROUP BY origin";

interface DemoOptions extends RunOptions, ListenOptions {
  readonly duration?: string;
}

/** Listens for a moment, and gives the address. Port 0 stands for any that is free. */
async function probe(host: string, port: number): Promise<string> {
  const server = createServer().listen({ host, port });
  await once(server, "listening");
  const address = `${host}:${(server.address() as AddressInfo).port}`;
  await once(server.close(), "close");
  return address;
}

/** The usual address, or any free port if that is taken. */
function consoleAddress(): Promise<string> {
  const { hostname: host, port } = new URL(`http://${DEFAULT_LISTEN}`);
  return probe(host, Number(port)).catch(() => {
    warn(`${DEFAULT_LISTEN} is taken, so the console gets another port; --listen chooses one`);
    return `${host}:0`;
  });
}

/** The robots start after their server, and stop before it, so that it gets all they have. */
function together(server: Engine, robots: readonly Engine[]): Pick<Engine, "start" | "stop"> {
  return {
    async start(): Promise<void> {
      await server.start();
      await Promise.all(robots.map((robot) => robot.start()));
    },
    async stop(): Promise<void> {
      const stops = await Promise.allSettled(robots.map((robot) => robot.stop()));
      await server.stop();
      for (const stop of stops) if (stop.status === "rejected") throw stop.reason;
    },
  };
}

function introductionOf(
  { shipper }: Config,
  url: string | undefined,
  options: DemoOptions,
): string {
  const folder = ` --data-dir ${options.dataDir ? "DIR" : DATA_DIR}`;
  return (
    `Console: ${url}\n\n` +
    "Three simulated robots keep a history of odometry, scans and pictures. They send some\n" +
    "of it, with their health, map and missions, to a server that stores it in SQLite, in\n" +
    `${printable(shipper.data_dir)}. tb2 never moves, so it has an Alert after 10 s.\n` +
    "Open that in the console to see its plots, and to fetch that time from the robot.\n" +
    "Ctrl-C stops them. Meanwhile, try:\n\n" +
    `  npx dc-engine alerts${folder}\n  npx dc-engine query${folder} "${EXAMPLE}"\n\n`
  );
}

async function countsLine(engine: Engine): Promise<string> {
  const { sources, destinations } = await engine.status();
  const { delivered, pending } = destinations.demo ?? {};
  return `received ${sources.robots?.received}, stored ${delivered}, pending ${pending}`;
}

async function demo(options: DemoOptions): Promise<void> {
  const { durationFlag, elapsed } = await import("./duration-flag.js");
  const { duration } = options;
  const durationMs = duration === undefined ? undefined : durationFlag("--duration", duration);
  const listen = options.listen ?? (await consoleAddress());
  const announce = options.json ? undefined : (): void => undefined;
  const { loadFleetFile } = await import("../fleet/file/load.js");
  const { demoConfigs } = await import("../fleet/demo/configs.js");
  // The fleet that comes with the package. It uses no server, whatever the environment names.
  const fleet = await loadFleetFile(fileURLToPath(FLEET_FILE), {});
  const { dataDir = DATA_DIR } = options;
  const configs = await demoConfigs(fleet, await probe("127.0.0.1", 0), dataDir);
  const config = await withConsole(configs.server, { listen }, announce);
  const { ConfiguredEngine } = await import("../engine.js");
  const engine = new ConfiguredEngine(config, await runtimeOf(options));
  const robots = await Promise.all(
    configs.robots.map(async (robot) => new ConfiguredEngine(robot, await runtimeOf(options))),
  );
  let endLine: (() => void) | undefined;
  await runEngine(together(engine, robots), async () => {
    if (!options.json) await print(introductionOf(config, engine.consoleUrl, options));
    endLine = showLine(() => countsLine(engine));
    if (durationMs === undefined) return engine.finished();
    return elapsed(durationMs).then(() => ({ failed: [], unreadable: [] }));
  }).finally(() => endLine?.());
  const status = await engine.status();
  await (options.json ? printJson(status) : printStatus(status));
}

export function register(program: Command): void {
  withRunOptions(program.command("demo"), "warn")
    .description(`watch three simulated robots in the console; their data goes to ./${DATA_DIR}`)
    .option("--listen <address>", `serve the console there (default: ${DEFAULT_LISTEN})`)
    .option("--duration <duration>", "stop after this long, such as 10s (default: at Ctrl-C)")
    .action(demo);
}
