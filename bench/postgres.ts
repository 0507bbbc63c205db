/** Forward in, fsync, acknowledge, PostgreSQL out, beside a bare COPY and beside Telegraf. */
import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { interleave, report, side } from "./measure.js";
import { freePort, inScratch, pathOf } from "./processes.js";
import { odometryReading } from "./readings.js";
import { beside, drained, forwardSource, poll, readyEngine } from "./running.js";
import { dial, framesOf, send, timeOf } from "./sender.js";

const ROUNDS = 3;
const RECORDS = 400_000;
const TELEGRAF_POINTS = 5000;

/** What the engine fills. `received_at` takes its default on both sides. */
const FILLED = "records (id, origin, topic, time, attrs, data)";

/** One round's own database and folder. */
interface Site {
  readonly url: string;
  readonly client: pg.Client;
  readonly dir: string;
}

/** The server is left running, as `scripts/services start` leaves it. */
function startServer(): string {
  const start =
    '"$0" start postgres >&2 && eval "$("$0" env)" && printf %s "$DC_TEST_POSTGRES_URL"';
  return execFileSync("bash", ["-c", start, pathOf("../scripts/services")]).toString();
}

async function connected<T>(url: string, work: (client: pg.Client) => Promise<T>): Promise<T> {
  const client = new pg.Client({ connectionString: url });
  await client.connect();
  return work(client).finally(() => client.end());
}

function atSite<T>(server: string, work: (site: Site) => Promise<T>): Promise<T> {
  const name = `bench_${randomBytes(4).toString("hex")}`;
  const url = new URL(`/${name}`, server).href;
  return connected(server, async (admin) => {
    await admin.query(`CREATE DATABASE ${name}`);
    await admin.query("CHECKPOINT");
    const working = inScratch((dir) => connected(url, (client) => work({ url, client, dir })));
    return working.finally(() => admin.query(`DROP DATABASE ${name} WITH (FORCE)`));
  });
}

async function rateOf(records: number, work: () => Promise<unknown>): Promise<number> {
  const beganMs = performance.now();
  await work();
  return (records * 1000) / (performance.now() - beganMs);
}

/** Throws unless `sequences` gives each number below `records` once. */
async function checkRows({ client }: Site, sequences: string, records: number): Promise<void> {
  const text = `SELECT count(*), count(DISTINCT n), max(n) + 1 FROM (${sequences}) AS s (n)`;
  const [counts = []] = (await client.query({ text, rowMode: "array" })).rows;
  if (counts.some((count) => Number(count) !== records)) {
    throw new Error(`${records} rows were sent; all, the distinct and the last are ${counts}`);
  }
}

/** The engine's rate, and then COPY's for the rows that it wrote, from a file on the server. */
async function engineThenCopy(site: Site, frames: readonly Buffer[]): Promise<number[]> {
  const { url, client, dir } = site;
  const check = (): Promise<void> =>
    checkRows(site, "SELECT (data->>'seq')::int FROM records", RECORDS);
  const [port, file] = [await freePort(), client.escapeLiteral(join(dir, "rows"))];
  const destinations = [{ id: "out", kind: "postgres", inputs: ["/**"], config: { url } }];
  const engine = await readyEngine(dir, { sources: [forwardSource(port)], destinations });
  const ours = await beside(engine, () =>
    rateOf(RECORDS, () => send(port, frames, { senders: 1, window: 8 }).then(() => drained(dir))),
  );
  await check();
  // The server runs as another user when we are root.
  chmodSync(dir, 0o733);
  await client.query(`COPY ${FILLED} TO ${file}; TRUNCATE records`);
  await client.query("CHECKPOINT");
  const copy = await rateOf(RECORDS, () => client.query(`COPY ${FILLED} FROM ${file}`));
  await check();
  return [ours, copy];
}

function fieldsOf(values: object, prefix: string = ""): string[] {
  return Object.entries(values).flatMap(([name, value]) =>
    typeof value === "object"
      ? fieldsOf(value, `${name}_`)
      : [`${prefix}${name}=${JSON.stringify(value)}`],
  );
}

async function telegraf(site: Site, program: string): Promise<number[]> {
  const lineOf = (seq: number): string => `odom ${fieldsOf(odometryReading(seq))} ${timeOf(seq)}\n`;
  const lines = Array.from({ length: TELEGRAF_POINTS }, (_, seq) => lineOf(seq)).join("");
  const hasAll = async (): Promise<boolean> => {
    // The table is not there until the first write.
    const counted = await site.client.query("SELECT count(*) FROM odom").catch(() => undefined);
    return Number(counted?.rows[0].count) >= TELEGRAF_POINTS;
  };
  const port = await freePort();
  const env = { DIR: site.dir, PORT: `${port}`, POSTGRES_URL: site.url };
  const args = ["--config", pathOf("../scripts/telegraf/durable.conf")];
  return beside(spawn(program, args, { env, stdio: "ignore" }), async () => {
    (await dial(port)).on("error", () => undefined).end(lines);
    const rate = await rateOf(TELEGRAF_POINTS, () => poll("Telegraf", hasAll));
    await checkRows(site, "SELECT seq FROM odom", TELEGRAF_POINTS);
    return [rate];
  });
}

export async function run(): Promise<void> {
  const program = execFileSync(pathOf("../scripts/telegraf/build"), { encoding: "utf8" }).trim();
  const [server, frames] = [startServer(), framesOf(RECORDS, 500)];
  const tasks = [
    () => atSite(server, (site) => engineThenCopy(site, frames)),
    () => atSite(server, (site) => telegraf(site, program)),
  ];
  const [pairs = [], theirs = []] = await interleave(tasks, ROUNDS);
  const column = (at: number): number[] => pairs.map((pair) => pair[at] ?? NaN);
  const ours = side("dc-engine", column(0));
  const job = { job: "Forward to PostgreSQL", unit: "rows/s", ours, ratio: "ours/peer" } as const;
  report({ ...job, peer: side("COPY", column(1)), target: { atLeast: 0.6 } });
  report({ ...job, peer: side("Telegraf", theirs.flat()), target: { atLeast: 20 } });
}
