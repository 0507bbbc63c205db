/** The servers of the fleet's benchmark, and one contender's own tables, groups and database. */
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import kafkajs, { type Admin } from "kafkajs";
import pg from "pg";
import { pathOf } from "./processes.js";

export const TIMEOUT_MS = 180_000;

/** They are left running, as `scripts/services start` leaves them. */
function startServers(): Map<string, string> {
  const services = pathOf("../scripts/services");
  execFileSync(services, ["start", "kafka", "questdb", "postgres"], { stdio: "inherit" });
  const lines = execFileSync(services, ["env"])
    .toString()
    .matchAll(/DC_TEST_(\w+)=(.*)/g);
  return new Map([...lines].map(([, name, value]) => [name as string, value as string]));
}

const settings: Map<string, string> = startServers();

export const BROKERS = settings.get("KAFKA_BROKERS") as string;
export const ILP = settings.get("QUESTDB_ILP") as string;
const QUESTDB = new URL(settings.get("QUESTDB_HTTP_URL") as string);
const POSTGRES = new URL(settings.get("POSTGRES_URL") as string);

export const uniqueName = (): string => `bench_${randomBytes(4).toString("hex")}`;

export async function until(what: string, holds: () => Promise<boolean>): Promise<void> {
  for (const endMs = performance.now() + TIMEOUT_MS; !(await holds()); await delay(200)) {
    if (performance.now() > endMs) throw new Error(`gave up waiting for ${what}`);
  }
}

export async function withAdmin<Result>(work: (admin: Admin) => Promise<Result>): Promise<Result> {
  const options = { brokers: [BROKERS], logLevel: kafkajs.logLevel.NOTHING };
  const admin = new kafkajs.Kafka(options).admin();
  await admin.connect();
  return work(admin).finally(() => admin.disconnect());
}

/** No rows, where the table is not there yet. */
export async function questdb(query: string): Promise<unknown[][]> {
  const response = await fetch(new URL(`/exec?${new URLSearchParams({ query })}`, QUESTDB));
  return ((await response.json()) as { dataset?: unknown[][] }).dataset ?? [];
}

async function postgres(url: URL, sql: string): Promise<Record<string, unknown>[]> {
  const client = new pg.Client({ connectionString: url.href });
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

export class Site {
  readonly name: string = uniqueName();
  readonly database: URL = new URL(`/${this.name}`, POSTGRES);
  readonly topic: string;

  private constructor(topic: string) {
    this.topic = topic;
  }

  static async using<Result>(
    topic: string,
    work: (site: Site) => Promise<Result>,
  ): Promise<Result> {
    const site = new Site(topic);
    await postgres(POSTGRES, `CREATE DATABASE ${site.name}`);
    try {
      return await work(site);
    } finally {
      await postgres(POSTGRES, `DROP DATABASE ${site.name} WITH (FORCE)`);
      for (const table of ["odom", "alerts"])
        await questdb(`DROP TABLE IF EXISTS ${site.name}_${table}`);
    }
  }

  /** The sections of a fleet file that name the servers. */
  endpoints(): object {
    const { name, topic } = this;
    const groups = { storage_group: `${name}_storage`, detection_group: `${name}_detection` };
    const tables = { odom_table: `${name}_odom`, alerts_table: `${name}_alerts` };
    const login = { user: POSTGRES.username, database: name };
    return {
      kafka: { bootstrap: BROKERS, odom_topic: topic, dlq_topic: `${topic}_dlq`, ...groups },
      questdb: { host: QUESTDB.hostname, http_port: Number(QUESTDB.port), ...tables },
      postgres: { host: POSTGRES.hostname, port: Number(POSTGRES.port), ...login },
    };
  }

  sql(text: string): Promise<Record<string, unknown>[]> {
    return postgres(this.database, text);
  }

  async rows(): Promise<number> {
    return Number((await questdb(`SELECT count() FROM ${this.name}_odom`))[0]?.[0] ?? 0);
  }

  /** How many messages the group has committed. */
  async committed(admin: Admin, role: "storage" | "detection"): Promise<number> {
    const request = { groupId: `${this.name}_${role}`, topics: [this.topic] };
    const [{ partitions = [] } = {}] = await admin.fetchOffsets(request);
    return partitions.reduce((sum, { offset }) => sum + Math.max(0, Number(offset)), 0);
  }
}
