import { resolve } from "node:path";
import type { Command } from "commander";
import type { Runtime } from "../../actors/runtime.js";
import type { Fleet } from "../../fleet/file/load.js";
import type { MockFleet, MockSettings } from "../../fleet/mock/mock-fleet.js";
import { type ListenOptions, listenOption, withConsole } from "../listen.js";
import { print, printJson } from "../output.js";
import { type RunOptions, runEngine, runtimeOf, stopSignal, withRunOptions } from "../running.js";
import { fleetFileOf, withFleetFile } from "./fleet-file.js";
import type { MockOutlet } from "./mock-kafka.js";
import type { MockFlags } from "./mock-options.js";

interface MockOptions extends RunOptions, ListenOptions, MockFlags {
  readonly print?: boolean;
}

const printer: MockOutlet = {
  send: (messages) => print(messages.map(({ value }) => `${value}\n`).join("")).then(() => true),
  close: async () => undefined,
};

async function sendAll(
  fleet: Fleet,
  mock: MockFleet,
  runtime: Runtime,
  toKafka: boolean,
): Promise<void> {
  const stop = new AbortController();
  void stopSignal().then(() => stop.abort());
  const resolvePath = (path: string): string => resolve(fleet.written.provenance.baseDir, path);
  const { kafkaOutlet } = await import("./mock-kafka.js");
  const outlet =
    toKafka && fleet.kafka
      ? await kafkaOutlet(fleet.kafka, { ...runtime, resolvePath }, stop.signal)
      : printer;
  for await (const messages of mock.paced(runtime.clock, stop.signal)) {
    if (!(await outlet.send(messages))) break;
  }
  await outlet.close();
}

/** Without Kafka nothing else could read them, so this process stores and judges them too. */
async function runAll(
  fleet: Fleet,
  mock: MockFleet,
  runtime: Runtime,
  options: MockOptions,
): Promise<void> {
  const { configOfFleet } = await import("../../fleet/file/load.js");
  const { mockReadings } = await import("../../fleet/mock/mock-readings.js");
  const { ConfiguredEngine } = await import("../../engine.js");
  const standIn = { id: "mock", definition: mockReadings(mock) };
  const checked = await configOfFleet(fleet, { standIn, dataDir: options.dataDir });
  const engine = new ConfiguredEngine(await withConsole(checked, options), runtime);
  const message = "the file names no Kafka, so this process stores and watches the readings";
  runtime.log.info({ data_dir: checked.shipper.data_dir }, message);
  await runEngine(engine, () => engine.finished());
}

/** Here the rate and the speeds are known before the first reading. */
async function warnOfMisfire(
  { detector }: Fleet,
  settings: MockSettings,
  { log }: Runtime,
): Promise<void> {
  if (!detector) return;
  const { varianceWarning } = await import("../../plugins/rules/stuck.js");
  for (const { id, drive } of settings.robots) {
    const warning = varianceWarning(detector, settings.rateHz, Math.abs(drive?.linear ?? 0));
    if (warning) return log.warn({ robot: id }, warning);
  }
}

async function mockFleet(given: string | undefined, options: MockOptions): Promise<void> {
  const { loadFleetFile } = await import("../../fleet/file/load.js");
  const { MockFleet } = await import("../../fleet/mock/mock-fleet.js");
  const { mockSettings } = await import("./mock-options.js");
  const fleet = await loadFleetFile(fleetFileOf(given, options));
  const settings = mockSettings(fleet, options);
  const runtime = await runtimeOf(options);
  await warnOfMisfire(fleet, settings, runtime);
  const mock = new MockFleet(settings);
  if (options.print) return sendAll(fleet, mock, runtime, false);
  await (fleet.kafka ? sendAll(fleet, mock, runtime, true) : runAll(fleet, mock, runtime, options));
  const { readings, malformed } = mock.sent;
  const robots = settings.robots.length;
  if (options.json) return printJson({ robots, readings, malformed });
  const bad = malformed > 0 ? `, and ${malformed} malformed messages` : "";
  await print(`sent ${readings} readings of ${robots} robots${bad}\n`);
}

export function register(fleet: Command): void {
  withFleetFile(withRunOptions(fleet.command("mock"), "info"))
    .description("send synthetic readings to Kafka; without Kafka, store and watch them here")
    .option("--rate <hz>", "readings a second of each robot", "5")
    .option("--duration <duration>", "how long; 0 is until a signal", "0")
    .option("--robots <count>", "how many robots: those of the file, then made-up ones")
    .option(
      "--fault <kind[:robot][@start][+length]>",
      "inject stuck, silent, spike, jump, battery or malformed, as in stuck:tb1@5s+15s; repeatable",
      (fault: string, before: string[] = []) => [...before, fault],
    )
    .option("--print", "print the messages, and send nothing")
    .addOption(listenOption())
    .action(mockFleet);
}
