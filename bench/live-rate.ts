/** The highest rate of Imu messages that is stored with no drop, beside a Python subscriber. */
import { rmSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { QUEUE_BATCHES, Rig, type Started, type Subscriber, stop } from "./live-rig.js";
import { interleave, report, rounded, side } from "./measure.js";
import { plainJson, withStore } from "./replay-rows.js";

const ROUNDS = 3;
const TRIAL_SECONDS = 3;

/** Both commit twice a second. One that takes longer to finish was only filling its queue. */
const FINISH_MS = 700;
const DRAIN_MS_MAX = 120_000;

/** The first round searches all of this; later ones search near the rate found before. */
const FIRST_SEARCH: Search = { from: 5000, to: 160_000, trials: 5 };
const NEAR = 1.4;

/** The publisher takes turns with this many payloads. */
const VARIANTS = 64;

interface Search {
  readonly from: number;
  readonly to: number;
  readonly trials: number;
}

class Publisher {
  /** The number of its last message. */
  sequence = 0;
  readonly #child: Started["child"];
  readonly #lines: AsyncIterator<string>;

  constructor({ child }: Started) {
    this.#child = child;
    this.#lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  }

  /** False when it could not hold the rate. */
  async publish(rate: number, seconds: number): Promise<boolean> {
    this.#child.stdin.write(`${rate} ${seconds}\n`);
    let line = "";
    // The end of the line that said it was ready may still come.
    while (line === "") {
      const next = await this.#lines.next();
      if (next.done) throw new Error("the publisher has ended");
      line = next.value;
    }
    const [count = 0, took = 0] = line.split(" ").map(Number);
    this.sequence += count;
    return took < seconds * 1.03;
  }
}

/** The number of the last message in the store, and how many before it are not there. */
function progressOf({ store }: Subscriber): { sequence: number; missing: number } {
  const sql = `SELECT rowid, attrs ->> '$."ros2.seq"' FROM _dc_ordered ORDER BY rowid DESC LIMIT 1`;
  const last = withStore(store, (database) => database.prepare<[], unknown[]>(sql).raw().get());
  const [rows = 0, sequence = 0] = (last ?? []).map(Number);
  return { sequence, missing: sequence - rows };
}

/** Only a later message shows whether the last ones were lost, or are still on their way. */
async function drain(publisher: Publisher, subscriber: Subscriber): Promise<void> {
  const { sequence } = publisher;
  const deadlineMs = performance.now() + DRAIN_MS_MAX;
  while (progressOf(subscriber).sequence < sequence) {
    if (performance.now() > deadlineMs) throw new Error(`${subscriber.name} stores nothing more`);
    await publisher.publish(10, 0.1);
  }
}

async function keepsUp(
  publisher: Publisher,
  subscriber: Subscriber,
  rate: number,
): Promise<boolean> {
  const before = progressOf(subscriber).missing;
  const isPaced = await publisher.publish(rate, TRIAL_SECONDS);
  const deadlineMs = performance.now() + FINISH_MS;
  const isDone = (): boolean => progressOf(subscriber).sequence === publisher.sequence;
  while (!isDone() && performance.now() < deadlineMs) await delay(25);
  const isInTime = isDone();
  await drain(publisher, subscriber);
  const lost = progressOf(subscriber).missing - before;
  if (isPaced && isInTime && lost === 0) return true;
  const fault = `${subscriber.name} ${lost > 0 ? `lacks ${lost}` : "fell behind"}`;
  console.log(`    ${rounded(rate)}/s: ${isPaced ? fault : "the publisher fell behind"}`);
  return false;
}

/** The payload of each variant. A wrong one anywhere in the store adds to them. */
function payloadsIn({ store }: Subscriber): string {
  const sql = `SELECT DISTINCT attrs ->> '$."ros2.seq"' % ${VARIANTS}, data FROM records ORDER BY 1`;
  const rows = withStore(store, (database) => database.prepare<[], string[]>(sql).raw().all());
  if (rows.length !== VARIANTS) throw new Error(`${store} has ${rows.length} different payloads`);
  return rows.map(([, data = ""]) => plainJson(data)).join("\n");
}

/** Gives only a rate that has passed a trial. */
async function highestRate(
  passes: (rate: number) => Promise<boolean>,
  search: Search,
): Promise<number> {
  let { from, to } = search;
  for (let trial = 0; trial < search.trials; trial++) {
    const rate = Math.sqrt(from * to);
    if (await passes(rate)) from = rate;
    else to = rate;
  }
  if (from > search.from) return from;
  if (from < 100) throw new Error("no rate is stored without a drop");
  return highestRate(passes, { from: from / 2, to, trials: 2 });
}

async function compare(rig: Rig, job: string): Promise<void> {
  const publisher = new Publisher(await rig.python("paced", "imu", "waiting"));
  const payloads = new Set<string>();
  let runs = 0;
  const contender = (start: (name: string) => Promise<Subscriber>): (() => Promise<number>) => {
    let search = FIRST_SEARCH;
    return async () => {
      const subscriber = await start(`run-${++runs}`);
      // The subscription reaches the publisher, and V8 compiles.
      await publisher.publish(FIRST_SEARCH.from, 1);
      await drain(publisher, subscriber);
      const rate = await highestRate((tried) => keepsUp(publisher, subscriber, tried), search);
      search = { from: rate / NEAR, to: rate * NEAR, trials: 3 };
      await stop(subscriber);
      payloads.add(payloadsIn(subscriber));
      rmSync(subscriber.store);
      return rate;
    };
  };
  const [ours = [], theirs = []] = await interleave(
    [contender((name) => rig.engine(name)), contender((name) => rig.rival(name))],
    ROUNDS,
  );
  if (payloads.size !== 1) throw new Error("the stores have different payloads");
  report({
    job,
    unit: "messages/s",
    ours: side("dc-engine", ours),
    peer: side("Python", theirs),
    ratio: "ours/peer",
    target: { atLeast: 5 },
  });
}

/** With its usual queue, Zenoh drops when its own sender waits a few milliseconds for a core. */
export async function run(): Promise<void> {
  await Rig.use((rig) => compare(rig, "Live Imu into SQLite: the highest rate with no drop"));
  await Rig.use((rig) => compare(rig, "The same, with Zenoh's longest queue"), QUEUE_BATCHES.most);
}
