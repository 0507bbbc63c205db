/** Live ROS 2 into SQLite beside a Python subscriber, and then under a flood. Linux only. */
import { execFileSync } from "node:child_process";
import { dirname } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { caughtUp, Rig, type Subscriber, stop, totalsOf } from "./live-rig.js";
import { report, reportLimit, side } from "./measure.js";
import { CLI, cpuSecondsOf, mebibytesOf } from "./processes.js";
import { digestOf } from "./replay-rows.js";

/** Both subscribers run at once. A round is a stretch of that time, from the first message on. */
const ROUNDS = 5;
const ROUND_SECONDS = 10;
const FLOOD_SECONDS = 12;

/** The time is each one's own, and Python has no text of the schema to take a hash of. */
const ROWS: string = `SELECT topic, json_remove(attrs, '$."mcap.schema_hash"'), data
  FROM _dc_ordered ORDER BY topic, rowid`;

/** The share of a core, in percent, in each round. */
async function sharesOf({ child }: Subscriber): Promise<number[]> {
  const shares: number[] = [];
  while (shares.length < ROUNDS) {
    const before = cpuSecondsOf(child);
    await delay(ROUND_SECONDS * 1000);
    shares.push((100 * (cpuSecondsOf(child) - before)) / ROUND_SECONDS);
  }
  return shares;
}

async function mix(rig: Rig): Promise<void> {
  const both = await Promise.all([rig.engine("mix"), rig.rival("python")]);
  const publisher = await rig.python("mix", ROUNDS * ROUND_SECONDS);
  const [ourShares = [], rivalShares = []] = await Promise.all(both.map(sharesOf));
  const [published = 0] = await totalsOf(publisher);
  const stored = await Promise.all(both.map((one) => caughtUp(one, published)));
  const peaks = both.map(({ child }) => mebibytesOf(child, "VmHWM"));
  await Promise.all(both.map((one) => stop(one)));
  const digests = both.map(({ store }) => digestOf(store, ROWS));
  if (stored[0] !== published || digests[0] !== digests[1]) {
    throw new Error(`${published} were published, and the stores have ${digests.join("; ")}`);
  }
  report({
    job: "Live IMU, joint states and tf into SQLite: CPU",
    unit: "% of a core",
    ours: side("dc-engine", ourShares),
    peer: side("Python", rivalShares),
    ratio: "peer/ours",
    target: { atLeast: 3 },
    note: `both stores: ${digests[0]}; ${peaks.join(" and ")} MiB`,
  });
  const note = `by round, while V8 warms up: ${ourShares.map((share) => share.toFixed(1)).join(", ")}`;
  reportLimit("The same, as a share of one core", ourShares, 6, "% of a core", note);
}

async function flood(rig: Rig): Promise<void> {
  const ours = await rig.engine("flood");
  const publisher = await rig.python("flood", FLOOD_SECONDS);
  const resident: number[] = [];
  while (resident.length < 6) {
    await delay((FLOOD_SECONDS * 1000) / 6);
    resident.push(mebibytesOf(ours.child, "VmRSS"));
  }
  const [published] = await totalsOf(publisher);
  await delay(1000);
  await stop(ours);
  const args = [CLI, "status", "--json", "--data-dir", dirname(ours.store)];
  const status = JSON.parse(execFileSync(process.execPath, args).toString());
  const { accepted, overflow, gaps } = status.sources.robot;
  console.log(`A live flood for ${FLOOD_SECONDS} s: ${resident.join(", ")} MiB`);
  console.log(
    `    ${published} published = ${accepted} accepted + ${overflow} overflow + ${gaps} gaps`,
  );
  if (accepted + overflow + gaps !== published) throw new Error("the Ledger does not balance");
}

export async function run(): Promise<void> {
  await Rig.use(mix);
  await Rig.use(flood);
}
