/** The link between robot and server: a large fleet, a slow link, and loopback beside 0.1.0. Linux only. */
import { randomBytes } from "node:crypto";
import { once, setMaxListeners } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { FetchRequests } from "../src/actors/link/fetch-requests.js";
import { nextReportMs } from "../src/actors/link/health-reporter.js";
import { askingPeer } from "../src/actors/requests.js";
import { encoderFor } from "../src/formats/cdr/encoder.js";
import { openDefinitions } from "../src/formats/msg/definitions.js";
import { createEngine } from "../src/index.js";
import { forwardDestinationConfig } from "../src/plugins/destinations/forward/config.js";
import { ForwardSession } from "../src/plugins/destinations/forward/session.js";
import { openFleetStore } from "../src/plugins/fleet-store.js";
import { LinkSession } from "../src/protocols/forward/link-session.js";
import { newToken } from "../src/protocols/forward/token.js";
import type { HealthReport } from "../src/record/health.js";
import { TokenStore } from "../src/storage/tokens.js";
import { sleep, systemClock } from "../src/support/clock.js";
import { SILENT_LOG } from "../src/support/logger.js";
import { openBadLink } from "../test/forward/bad-link.js";
import { installReleased } from "../test/support/released.js";
import { interleave, type Measured, report, reportLimit, rounded, side } from "./measure.js";
import { CLI, cpuSecondsOf, freePort, inScratch, mebibytesOf } from "./processes.js";
import {
  beside,
  checkLines,
  drained,
  fileDestination,
  forwardSource,
  poll,
  readyEngine,
} from "./running.js";
import { framesOf, send } from "./sender.js";

const ROBOTS = 1000;
const HEALTH_MS = 5000;
/** The delays of a mobile network spread the reports that are sent together. */
const JITTER_MS = 100;
const NEVER: AbortSignal = new AbortController().signal;

const one = (name: string, value: number): Measured => side(name, [value]);

function folderIn(dir: string, name: string): string {
  mkdirSync(join(dir, name));
  return join(dir, name);
}

async function enroll(dir: string, robots: readonly string[]): Promise<string[]> {
  const store = new TokenStore(join(dir, "data"));
  const tokens = robots.map(() => newToken());
  const time = new Date().toISOString();
  for (const [n, robot] of robots.entries()) await store.enroll(robot, tokens[n], { time });
  store.close();
  return tokens.map(({ token }) => token);
}

function serverConfig(port: number, more: object = {}): object {
  const sources = [
    { id: "in", kind: "forward", config: { listen: `127.0.0.1:${port}`, tokens: true } },
  ];
  return { sources, destinations: [fileDestination("out")], ...more };
}

function healthOf(uptime_s: number): HealthReport {
  const pose = { x: 100 * Math.random(), y: 100 * Math.random(), yaw: 1, speed: 0.5, age_s: 0 };
  return {
    ...{ version: "0.1.0", uptime_s, interval_s: 5, backlog: { records: 3, age_s: 1 } },
    ...{ losses: { gaps: 2 }, disk_free_bytes: 4e10, history: null, clock_offset_s: 0.01 },
    ...{ pose, alerts: [] },
  };
}

/** The product's connection and session with no engine behind them, so that a thousand fit in a process. */
class LightRobot {
  readonly #session = new LinkSession({
    side: "robot",
    clock: systemClock,
    compresses: true,
    called() {},
  });
  readonly #config: ReturnType<typeof forwardDestinationConfig.parse>;
  #connection: ForwardSession | undefined;
  #id: string | undefined;

  constructor(port: number, token: string) {
    this.#config = forwardDestinationConfig.parse({ address: `127.0.0.1:${port}`, token });
  }

  /** Resolves when a report has been answered on the new connection. */
  async reconnect(): Promise<void> {
    await this.#connection?.close();
    const session = this.#session;
    this.#connection = new ForwardSession(
      this.#config,
      systemClock,
      {},
      {
        offer: () => ({
          origin: "robot",
          engine: "e",
          session: this.#id,
          received: session.received,
        }),
        sessionOf: (welcome) => {
          this.#id = welcome.session;
          return session;
        },
      },
    );
    await this.#connection.open(true, NEVER);
    await this.#report();
  }

  async keepReporting(stopped: AbortSignal): Promise<void> {
    await sleep(systemClock, Math.random() * HEALTH_MS, stopped);
    while (!stopped.aborted) {
      const dueMs = nextReportMs(Date.now(), HEALTH_MS);
      await this.#report();
      await sleep(systemClock, dueMs - Date.now() + JITTER_MS * Math.random(), stopped);
    }
    await this.#connection?.close();
  }

  #report(): Promise<number> {
    return askingPeer<"server">(this.#session)("health", {
      report: healthOf(Math.round(process.uptime())),
    });
  }
}

async function secondsOf(work: Promise<unknown>): Promise<number> {
  const beganMs = performance.now();
  await work;
  return (performance.now() - beganMs) / 1000;
}

function fleet(): Promise<void> {
  return inScratch(async (dir) => {
    const port = await freePort();
    const tokens = await enroll(
      dir,
      Array.from({ length: ROBOTS }, (_, n) => `r${n}`),
    );
    await beside(await readyEngine(dir, serverConfig(port, { fleet: {} })), async (server) => {
      const robots = tokens.map((token) => new LightRobot(port, token));
      const stop = new AbortController();
      setMaxListeners(0, stop.signal, NEVER);
      await Promise.all(robots.map((robot) => robot.reconnect()));
      const reporting = Promise.all(robots.map((robot) => robot.keepReporting(stop.signal)));
      await delay(20_000);
      const before = cpuSecondsOf(server);
      const share = (100 / (await secondsOf(delay(30_000)))) * (cpuSecondsOf(server) - before);
      const back = await secondsOf(Promise.all(robots.map((robot) => robot.reconnect())));
      await delay(HEALTH_MS);
      const store = await openFleetStore({ dataDir: join(dir, "data"), visitor: true });
      const fresh = (await store.health()).filter(
        (one) => Date.now() - Date.parse(one.received_at) < 2 * HEALTH_MS,
      );
      if (fresh.length !== ROBOTS)
        throw new Error(`the server has the health of ${fresh.length} robots`);
      const job = `${ROBOTS} robots with tokens, and health every 5 s`;
      reportLimit(job, [share], 10, "% of a core", `all reconnect at once in ${rounded(back)} s`);
      reportLimit("Its peak memory", [mebibytesOf(server, "VmHWM")], 250, "MiB");
      stop.abort();
      await reporting;
    });
  });
}

/** How long a bare TCP connection takes to carry so much over such a link. */
async function bareSeconds(bytes: number, bytesPerSecond: number): Promise<number> {
  let received = 0;
  const sink = createServer((socket) => socket.on("data", (chunk) => (received += chunk.length)));
  await once(sink.listen(0, "127.0.0.1"), "listening");
  const link = await openBadLink((sink.address() as AddressInfo).port, { bytesPerSecond });
  const socket = connect(Number(link.address.split(":")[1]), "127.0.0.1").on(
    "error",
    () => undefined,
  );
  socket.write(randomBytes(bytes));
  const seconds = await secondsOf(poll("the bytes", async () => received === bytes));
  link.close();
  sink.close();
  return seconds;
}

/** A robot in this process, with a link of that speed to a server. */
function withRobot(
  bytesPerSecond: number,
  work: (robot: Awaited<ReturnType<typeof createEngine>>, serverDir: string) => Promise<void>,
): Promise<void> {
  return inScratch(async (dir) => {
    const [port, [token]] = [await freePort(), await enroll(dir, ["r1"])];
    const link = await openBadLink(port, { bytesPerSecond });
    const config = { address: link.address, token, allow_fetch: ["/**"] };
    const robot = await createEngine(
      {
        ...{ shipper: { data_dir: join(dir, "robot") }, history: {}, shutdown_timeout: "100ms" },
        destinations: [{ id: "up", kind: "forward", inputs: ["/sent", "/dc/alerts"], config }],
      },
      { logger: SILENT_LOG },
    );
    await beside(await readyEngine(dir, serverConfig(port)), async () => {
      await robot.start();
      await work(robot, dir).finally(() => robot.stop());
    });
    link.close();
  });
}

async function fetches(): Promise<void> {
  for (const rate of [8000, 2_500_000]) {
    await withRobot(rate, async (robot, dir) => {
      for (let n = 0; n < 10; n++)
        await robot.emit("/kept", randomBytes(rate), { time: BigInt(n) });
      const requests = new FetchRequests(join(dir, "data"), systemClock, async () => []);
      const { id } = await requests.add("r1", { start: 0n, end: 9n });
      await poll("the robot's file", async () => (await requests.get(id)).bytes !== null);
      const seconds = await secondsOf(requests.wait(id, NEVER));
      const { bytes, state } = await requests.get(id);
      if (state !== "done" || bytes === null) throw new Error(`the fetch is ${state}`);
      report({
        ...{ job: `A fetch on an idle link of ${(8 * rate) / 1000} kbit/s`, unit: "kB/s" },
        ours: one("dc-engine", bytes / seconds / 1000),
        peer: one("bare TCP", bytes / (await bareSeconds(bytes, rate)) / 1000),
        ...{ ratio: "ours/peer", target: { atLeast: 0.8 } },
      });
    });
  }
}

function alerts(): Promise<void> {
  return withRobot(8000, async (robot) => {
    await robot.emit("/sent", randomBytes(5_000_000));
    const delivered = async (): Promise<number> =>
      (await robot.status()).destinations.up?.delivered ?? 0;
    const waits: number[] = [];
    for (let count = 1; count <= 5; count++) {
      await delay(2000);
      await robot.emit("/dc/alerts", { text: `r1: stuck_robot (Alert ${count}) opened` });
      waits.push(await secondsOf(poll("the Alert", async () => (await delivered()) === count)));
    }
    const job = "An Alert behind a Record of 5 MB on 64 kbit/s, the slowest of five";
    reportLimit(job, [Math.max(...waits)], 5, "s");
  });
}

/** A module for both versions, whose Source plays CDR messages with noise in every measured value. */
async function writeTelemetry(path: string, seconds: number): Promise<void> {
  const definitions = await openDefinitions([]);
  const noise = (): number => Math.random() - 0.5;
  const vector = (): object => ({ x: noise(), y: noise(), z: noise() });
  const covariance = Array.from({ length: 36 }, (_, n) => (n % 7 === 0 ? 0.001 : 0));
  const values = (): object[] =>
    ["load", "temperature", "rate"].map((key) => ({ key, value: noise().toFixed(3) }));
  const topics: [string, string, number, () => object][] = [
    [
      "/odom",
      "nav_msgs/msg/Odometry",
      2,
      () => ({
        child_frame_id: "base_link",
        pose: {
          pose: { position: vector(), orientation: { ...vector(), w: noise() } },
          covariance,
        },
        twist: { twist: { linear: vector(), angular: vector() }, covariance },
      }),
    ],
    [
      "/battery_state",
      "sensor_msgs/msg/BatteryState",
      1,
      () => ({ voltage: noise(), current: noise(), percentage: noise() }),
    ],
    [
      "/diagnostics",
      "diagnostic_msgs/msg/DiagnosticArray",
      1,
      () => ({
        status: ["lidar", "motors", "imu", "computer"].map((name) => ({
          name,
          message: "OK",
          hardware_id: name,
          values: values(),
        })),
      }),
    ],
  ];
  const plan = [];
  for (const [topic, type, hz, make] of topics) {
    const schema = await definitions.schemaFor(type);
    const payloads = Array.from({ length: hz * seconds }, (_, n) => {
      const stamp = {
        sec: 1_700_000_000 + Math.floor(n / hz),
        nanosec: Math.floor(1e9 * Math.random()),
      };
      return Buffer.from(
        encoderFor(schema)({ header: { stamp, frame_id: "odom" }, ...make() }),
      ).toString("base64");
    });
    plan.push({
      channel: { topic, encoding: "cdr", schema, attrNames: ["sequence", "publish_time"] },
      hz,
      payloads,
    });
  }
  writeFileSync(
    path,
    `const plan = ${JSON.stringify(plan)};
    export default { role: "source", kind: "telemetry", create: (_, { clock }) => ({ live: true, async *read(signal) {
      for (let tick = 0; !signal.aborted; tick++) {
        await new Promise((resolve) => setTimeout(resolve, 500));
        yield { records: plan.filter(({ hz }) => hz === 2 || tick % 2 === 0).map(({ channel, hz, payloads }) => {
          const [n, time] = [(tick * hz) / 2, clock.wallNs()];
          const attrValues = [String(n), String(time - BigInt(Math.floor(1e6 * Math.random())))];
          return { channel, time, attrValues, payload: Buffer.from(payloads[n % payloads.length], "base64") };
        }) };
      }
    } }) };`,
  );
}

/** An IPv4 and a TCP header with timestamps, for each write and for its acknowledgement. */
const HEADER_BYTES: number = 2 * 52;

/** 0.1.0 has no tokens, and is spared the cost of TLS. */
function megabytesAnHour(cli: string): Promise<[number, number]> {
  return inScratch(async (dir) => {
    const [port, seconds, isNew] = [await freePort(), 40, cli === CLI];
    const [token] = isNew ? await enroll(dir, ["r1"]) : [];
    const link = await openBadLink(port);
    await writeTelemetry(join(dir, "telemetry.mjs"), 2 * seconds);
    const robot = {
      ...{ plugins: [join(dir, "telemetry.mjs")], sources: [{ id: "t", kind: "telemetry" }] },
      destinations: [
        { id: "up", kind: "forward", inputs: ["/**"], config: { address: link.address, token } },
      ],
    };
    const server = serverConfig(port, isNew ? {} : { sources: [forwardSource(port)] });
    const measure = async (): Promise<[number, number]> => {
      // A new connection sends smaller pieces, until it has carried some kilobytes.
      await delay(40_000);
      Object.assign(link, { up: 0, down: 0, writes: 0 });
      const scale = 3600 / 1e6 / (await secondsOf(delay(seconds * 1000)));
      const bytes = link.up + link.down;
      return [scale * bytes, scale * (bytes + HEADER_BYTES * link.writes)];
    };
    return beside(await readyEngine(dir, server, cli), async () =>
      beside(await readyEngine(folderIn(dir, "robot"), robot, cli), measure),
    ).finally(() => link.close());
  });
}

async function traffic(released: string): Promise<void> {
  const [[ours, withHeaders], [theirs]] = await Promise.all([
    megabytesAnHour(CLI),
    megabytesAnHour(released),
  ]);
  report({
    ...{ job: "Odometry at 2 Hz, battery and diagnostics at 1 Hz, both ways", unit: "MB/h" },
    ...{ ours: one("dc-engine", ours), peer: one("0.1.0", theirs), ratio: "peer/ours" },
    note: `${rounded(withHeaders)} MB/h with TCP/IP headers; the limit is 2.5`,
  });
}

const BULK_RECORDS = 300_000;

/** A backlog from one engine's log into another's, and on into JSON lines. */
function bulkRound(cli: string, frames: readonly Buffer[]): Promise<number> {
  return inScratch(async (dir) => {
    const [port, robotPort, robotDir] = [
      await freePort(),
      await freePort(),
      folderIn(dir, "robot"),
    ];
    const robot = {
      ...{
        sources: [forwardSource(robotPort)],
        shipper: { retry: { min_backoff: "10ms", max_backoff: "10ms" } },
      },
      destinations: [
        { id: "up", kind: "forward", inputs: ["/**"], config: { address: `127.0.0.1:${port}` } },
      ],
    };
    const server = { sources: [forwardSource(port)], destinations: [fileDestination("out")] };
    const drain = async (): Promise<number> => {
      const seconds = await secondsOf(drained(robotDir).then(() => drained(dir)));
      await checkLines(join(dir, "out.jsonl"), BULK_RECORDS);
      return BULK_RECORDS / seconds;
    };
    return beside(await readyEngine(robotDir, robot, cli), async () => {
      await send(robotPort, frames, { senders: 1, window: 8 });
      return beside(await readyEngine(dir, server, cli), drain);
    });
  });
}

async function bulk(released: string): Promise<void> {
  const frames = framesOf(BULK_RECORDS, 500);
  const tasks = [CLI, released].map((cli) => () => bulkRound(cli, frames));
  const [ours = [], theirs = []] = await interleave(tasks, 3);
  report({
    ...{ job: "A backlog to another dc-engine on loopback", unit: "Records/s" },
    ...{ ours: side("dc-engine", ours), peer: side("0.1.0", theirs) },
    ...{ ratio: "ours/peer", target: { atLeast: 1 } },
  });
}

/** `DC_BENCH_LINK` names some of the parts, with commas between them. */
export function run(): Promise<void> {
  return inScratch(async (dir) => {
    const released = installReleased(dir);
    const parts = { fleet, fetches, alerts, traffic, bulk };
    const chosen = process.env.DC_BENCH_LINK?.split(",") ?? Object.keys(parts);
    for (const [name, part] of Object.entries(parts))
      if (chosen.includes(name)) await part(released);
  });
}
