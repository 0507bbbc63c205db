/** Storage and detection on a backlog in Kafka, beside a plain Python pair; then 1,000 robots live. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import kafkajs, { type Admin } from "kafkajs";
import { MockFleet, robotsUpTo } from "../src/fleet/mock/mock-fleet.js";
import { partitionOf } from "../src/protocols/kafka/partitioner.js";
import { runLive } from "./fleet-live.js";
import { BROKERS, ILP, Site, uniqueName, until, withAdmin } from "./fleet-servers.js";
import { interleave, type Measured, report, side } from "./measure.js";
import { CLI, cpuSecondsOf, inScratch, mebibytesOf, pathOf, peerPython } from "./processes.js";

const ROBOTS = 1000;
const PARTITIONS = 6;
const ROUNDS = 2;

/** The rate that the variance detector is made for, so that both sides open the same Alerts. */
const RATE_HZ = 5;
const STEPS: number = Number(process.env.DC_BENCH_FLEET_STEPS ?? 400);
const IDLE = [{ id: "idle", spawn: { x: 0, y: 0, yaw: 0 }, drive: null }];

const PEER_TABLES = `
  CREATE TABLE robots (robot_id text PRIMARY KEY, last_seen timestamptz NOT NULL DEFAULT now());
  CREATE TABLE alerts (id bigserial PRIMARY KEY, robot_id text NOT NULL, alert_type text NOT NULL,
    status text NOT NULL DEFAULT 'open')`;

type Start = (site: Site, dir: string, index: number) => ChildProcess[];

/** Resolves with the number of readings. */
export async function fill(admin: Admin, topic: string, steps = STEPS): Promise<number> {
  await admin.createTopics({
    topics: [{ topic, numPartitions: PARTITIONS }],
    waitForLeaders: false,
  });
  const kafka = new kafkajs.Kafka({ brokers: [BROKERS], logLevel: kafkajs.logLevel.NOTHING });
  const producer = kafka.producer({
    createPartitioner:
      () =>
      ({ message }) =>
        partitionOf(String(message.key), PARTITIONS),
  });
  const robots = robotsUpTo(IDLE, ROBOTS);
  const fleet = new MockFleet({
    robots,
    rateHz: RATE_HZ,
    steps,
    faults: [],
    withStamp: false,
  });
  const beganNs = BigInt(Date.now() - (1000 * steps) / RATE_HZ) * 1_000_000n;
  await producer.connect();
  for (let step = 0; step < steps; step++) {
    const messages = fleet
      .messagesAt(step, beganNs)
      .map(({ robot, value }) => ({ key: robot, value }));
    await producer.send({ topic, messages });
  }
  await producer.disconnect();
  return ROBOTS * steps;
}

export const engine =
  (cli = CLI): Start =>
  (site, dir, index) => {
    const file = join(dir, `fleet-${index}.yaml`);
    // The other default Rules run too. The backlog ends, which is no reason for 1,000 Alerts.
    const rules = [
      { id: "silent_robot", kind: "silent_robot", config: { after: "1h" } },
      ...["velocity_spike", "pose_jump"].map((kind) => ({ id: kind, kind })),
    ];
    writeFileSync(file, JSON.stringify({ robots: IDLE, detector: {}, rules, ...site.endpoints() }));
    const flags = ["--role=storage,detection", "--log-level=error", `--data-dir=${dir}/${index}`];
    return [spawn(process.execPath, [cli, "run", file, ...flags], { stdio: "inherit" })];
  };

function pythonPair(python: string, checksums: boolean): Start {
  return ({ name, topic, database }) => {
    const settings = JSON.stringify({
      name,
      topic,
      brokers: BROKERS,
      ilp: ILP,
      postgres: database,
      checksums,
    });
    return ["storage", "detection"].map((role) =>
      spawn(python, [pathOf("fleet.py"), role, settings], { stdio: "inherit" }),
    );
  };
}

interface Drained {
  /** CPU time for a reading, of whole processes from their start. */
  readonly microseconds: number;
  readonly mebibytes: number;
}

/** `mayRepeat` is for the Python pair, which stores twice what it reads again after a rebalance. */
export async function drain(
  admin: Admin,
  site: Site,
  start: Start,
  {
    total,
    members = 1,
    mayRepeat = false,
  }: { total: number; members?: number; mayRepeat?: boolean },
): Promise<Drained> {
  const drained = await inScratch(async (dir) => {
    const children = Array.from({ length: members }, (_, index) => start(site, dir, index)).flat();
    const exits = children.map((child) => once(child, "exit"));
    try {
      await until("the backlog", async () => {
        const offsets = [
          await site.committed(admin, "storage"),
          await site.committed(admin, "detection"),
        ];
        return offsets.every((count) => count === total);
      });
      const seconds = children.reduce((sum, child) => sum + cpuSecondsOf(child), 0);
      const mebibytes = children.reduce((sum, child) => sum + mebibytesOf(child, "VmHWM"), 0);
      return { microseconds: (seconds * 1e6) / total, mebibytes };
    } finally {
      for (const child of children) child.kill();
      await Promise.all(exits);
    }
  });
  await until("the rows", async () => (await site.rows()) >= total);
  const rows = await site.rows();
  if (!mayRepeat && rows !== total) throw new Error(`${rows} rows for ${total} readings`);
  const open = await site.sql("SELECT DISTINCT robot_id FROM alerts WHERE status = 'open'");
  if (open.length !== 1 || open[0]?.robot_id !== "idle")
    throw new Error("other Alerts than the idle robot's");
  return drained;
}

async function runBacklog(admin: Admin, topic: string): Promise<void> {
  const python = peerPython();
  const total = await fill(admin, topic);
  const ours = (members: number) => (): Promise<number> =>
    Site.using(
      topic,
      async (site) => (await drain(admin, site, engine(), { total, members })).microseconds,
    );
  const pair = (checksums: boolean) => (): Promise<number> =>
    Site.using(topic, async (site) => {
      await site.sql(PEER_TABLES);
      const start = pythonPair(python, checksums);
      return (await drain(admin, site, start, { total, mayRepeat: true })).microseconds;
    });
  const [one = [], plain = [], two = [], unchecked = []] = await interleave(
    [ours(1), pair(true), ours(2), pair(false)],
    ROUNDS,
  );
  const compare = (job: string, own: number[], peer: Measured, atLeast?: number): void =>
    report({
      job,
      unit: "CPU µs a reading",
      ours: side("dc-engine", own),
      peer,
      ratio: "peer/ours",
      target: atLeast === undefined ? undefined : { atLeast },
      note: `${total} readings`,
    });
  const fast = side("the Python pair without checksums", unchecked);
  compare("Fleet storage and detection", one, fast);
  compare("The same, with two in each group", two, fast);
  compare(
    "Fleet storage and detection, at the peer's defaults",
    one,
    side("the Python pair", plain),
    6,
  );
}

/** Gives the work a name for its topics, and then deletes all that start with the name. */
export function withTopic(work: (admin: Admin, topic: string) => Promise<void>): Promise<void> {
  return withAdmin(async (admin) => {
    const topic = uniqueName();
    try {
      await work(admin, topic);
    } finally {
      const made = (await admin.listTopics()).filter((name) => name.startsWith(topic));
      await admin.deleteTopics({ topics: made });
    }
  });
}

export async function run(): Promise<void> {
  await withTopic(runBacklog);
  await withTopic((admin, topic) => Site.using(topic, (site) => runLive(admin, site)));
}
