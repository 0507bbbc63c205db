import { once } from "node:events";
import { createServer } from "node:net";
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

const EXAMPLE =
  "SELECT origin, count(*) AS readings, max(speed) AS speed FROM odom GROUP BY origin";

const ODOM_FIELDS = [
  { id: 1000, name: "x", from: "/pose.pose.position.x", type: "f64" },
  { id: 1001, name: "y", from: "/pose.pose.position.y", type: "f64" },
  { id: 1002, name: "speed", from: "/twist.twist.linear.x", type: "f64" },
];

interface DemoOptions extends RunOptions, ListenOptions {
  readonly duration?: string;
}

/** The fleet that comes with the package. It uses no server, whatever the environment names. */
async function demoConfig({ dataDir }: DemoOptions): Promise<Config> {
  const { loadFleetFile } = await import("../fleet/file/load.js");
  const { translateFleet } = await import("../fleet/file/translate.js");
  const { parseConfig } = await import("../config/parse.js");
  const { simulatedOdometry } = await import("../fleet/mock/simulated-odometry.js");
  const written = await loadFleetFile(fileURLToPath(FLEET_FILE), {});
  const fleet = { ...written, kafka: undefined, questdb: undefined, postgres: undefined };
  const definition = simulatedOdometry(fleet.robots);
  const standIn = { id: "robots", definition, payload: "odometry" } as const;
  const { value, provenance } = await translateFleet(fleet, { standIn });
  const odom = { id: "odom", match: { topic: "/*/odom" }, time: { field: "/header.stamp" } };
  const datasets = [...(value.datasets as { id: string }[]), { ...odom, fields: ODOM_FIELDS }];
  const inputs = [...datasets.map(({ id }) => id), "/**"];
  const destinations = [{ id: "demo", kind: "sqlite", inputs }];
  const captures = [{ id: "incident", config: { topics: ["/**"], alerts: ["*"], after: "2s" } }];
  return parseConfig({ ...value, datasets, destinations, captures }, provenance, { dataDir });
}

/** The usual address, or any free port if that is taken. */
async function freeAddress(): Promise<string> {
  const { hostname: host, port } = new URL(`http://${DEFAULT_LISTEN}`);
  const probe = createServer().listen({ host, port: Number(port) });
  try {
    await once(probe, "listening");
    await once(probe.close(), "close");
    return DEFAULT_LISTEN;
  } catch {
    warn(`${DEFAULT_LISTEN} is taken, so the console gets another port; --listen chooses one`);
    return `${host}:0`;
  }
}

function introductionOf(
  { shipper }: Config,
  url: string | undefined,
  options: DemoOptions,
): string {
  const folder = options.dataDir ? " --data-dir DIR" : "";
  return (
    `Console: ${url}\n\n` +
    "Three simulated robots send odometry through the log into SQLite, in\n" +
    `${printable(shipper.data_dir)}. tb2 never moves, so it has an Alert after 10 s.\n` +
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
  const listen = options.listen ?? (await freeAddress());
  const announce = options.json ? undefined : (): void => undefined;
  const config = await withConsole(await demoConfig(options), { listen }, announce);
  const { ConfiguredEngine } = await import("../engine.js");
  const engine = new ConfiguredEngine(config, await runtimeOf(options));
  let endLine: (() => void) | undefined;
  await runEngine(engine, async () => {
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
    .description("watch three simulated robots, on SQLite, with the console")
    .option("--listen <address>", `serve the console there (default: ${DEFAULT_LISTEN})`)
    .option("--duration <duration>", "stop after this long, such as 10s (default: at Ctrl-C)")
    .action(demo);
}
