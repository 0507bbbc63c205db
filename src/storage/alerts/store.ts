import { randomUUID } from "node:crypto";
import { join } from "node:path";
import {
  type Alert,
  type NextStatus,
  nanosOf,
  type Robot,
  type Silence,
} from "../../record/alert.js";
import type { Health } from "../../record/health.js";
import { type Clock, systemClock } from "../../support/clock.js";
import { Mutex } from "../../support/mutex.js";
import { type Disk, readIfPresent, replaceDurably } from "../disk.js";
import { makeDataFolder } from "../folder.js";
import { latestEvents, listActivity, saveActivity } from "./activity.js";
import { JoinedAlerts, listHealth, saveHealth } from "./linked.js";
import { heartbeat, listRobots } from "./robots.js";
import { type Dialect, type FleetDatabase, rows, type Work } from "./sql.js";
import { AlertTable } from "./tables.js";
import type {
  Activity,
  ActivityEvent,
  AlertChange,
  AlertEvent,
  AlertFilter,
  DailyActivity,
  FleetStore,
  Heartbeat,
  NewSilence,
  OwedAction,
  RemoteAlert,
  WithheldAlert,
} from "./types.js";

const EVENTS_PER_CLAIM = 1000;

function idPrefixOf(storeId: string | undefined): string {
  return `alert-${storeId}`;
}

function* readIdPrefix(): Work<string> {
  const [fleet] = yield* rows<{ store_id: string }>("SELECT store_id FROM _dc_fleet");
  return idPrefixOf(fleet?.store_id);
}

/** The fleet store on SQLite or PostgreSQL. `next` asks the Alert statechart. */
export class SqlFleetStore implements FleetStore {
  readonly #database: FleetDatabase;
  readonly #next: NextStatus;
  readonly #clock: Clock;
  readonly #mutex = new Mutex();
  readonly #engine: string = randomUUID();
  /** Serials that `claimEvents` has returned, and that are not settled. */
  readonly #handedOut = new Set<number>();
  #storeId: string | undefined;

  constructor(database: FleetDatabase, next: NextStatus, clock: Clock = systemClock) {
    this.#clock = clock;
    this.#database = database;
    this.#next = next;
  }

  get name(): string {
    return this.#database.name;
  }

  async heartbeat(beats: readonly Heartbeat[], now?: bigint): Promise<void> {
    if (beats.length > 0) await this.#run("write", (sql) => heartbeat(sql, beats, now));
  }

  robots(): Promise<Robot[]> {
    return this.#run("read", listRobots);
  }

  async apply(changes: readonly AlertChange[]): Promise<(Alert | undefined)[]> {
    return changes.length === 0 ? [] : this.#onAlerts("write", (table) => table.apply(changes));
  }

  acknowledge(id: number, time: bigint, note?: string): Promise<Alert> {
    return this.#onAlerts("write", (table) => table.act(id, "acknowledge", time, note));
  }

  resolve(id: number, time: bigint, note?: string): Promise<Alert> {
    return this.#onAlerts("write", (table) => table.act(id, "resolve", time, note));
  }

  silence(silence: NewSilence): Promise<Silence> {
    return this.#onAlerts("write", ({ paging }) => paging.addSilence(silence));
  }

  unsilence(id: number): Promise<Silence> {
    return this.#onAlerts("write", ({ paging }) => paging.endSilence(id));
  }

  silences(all?: boolean): Promise<Silence[]> {
    return this.#onAlerts("read", ({ paging }) => paging.silences(all));
  }

  withheldAlerts(): Promise<WithheldAlert[]> {
    return this.#onAlerts("read", ({ paging }) => paging.due());
  }

  pageWithheld(ids: readonly number[]): Promise<void> {
    return this.#onAlerts("write", (table) => table.pageWithheld(ids));
  }

  recordingsOf(status?: "unresolved"): Promise<Map<number, string>> {
    return this.#onAlerts("read", ({ paging }) => paging.recordings(status));
  }

  linkFile(id: number, file: string): Promise<boolean> {
    return this.#onAlerts("write", (table) => table.linkFile(id, file));
  }

  alert(id: number): Promise<Alert | undefined> {
    return this.#onAlerts("read", (table) => table.get(id));
  }

  alerts(filter: AlertFilter = {}): Promise<Alert[]> {
    return this.#onAlerts("read", (table) => table.list(filter));
  }

  alertsSince(
    lastId: number,
    watched: readonly number[],
    limit: number,
  ): Promise<{ prefix: string; alerts: Alert[] }> {
    return this.#onAlerts("read", function* (table) {
      return { prefix: yield* readIdPrefix(), alerts: yield* table.since(lastId, watched, limit) };
    });
  }

  joinAlerts(sender: string, alerts: readonly RemoteAlert[]): Promise<void> {
    return this.#onAlerts("write", (table) => table.join(sender, alerts));
  }

  owedActions(): Promise<OwedAction[]> {
    return this.#onAlerts("read", (table) => table.owed());
  }

  settleAction(action: OwedAction): Promise<void> {
    return this.#run("write", (sql) => new JoinedAlerts(sql).settle(action));
  }

  saveHealth(reports: readonly Health[], beats: readonly Heartbeat[], now: bigint): Promise<void> {
    return this.#run("write", function* (sql) {
      yield* saveHealth(sql, reports);
      yield* heartbeat(sql, beats, now);
    });
  }

  health(): Promise<Health[]> {
    return this.#run("read", listHealth);
  }

  saveActivity(activity: Activity): Promise<void> {
    return this.#run("write", (sql) => saveActivity(sql, activity));
  }

  activity(sinceMs: number, untilMs: number, robot?: string): Promise<DailyActivity> {
    return this.#run("read", (sql) => listActivity(sql, sinceMs, untilMs, robot));
  }

  latestEvents(robot: string, limit: number): Promise<ActivityEvent[]> {
    return this.#run("read", (sql) => latestEvents(sql, robot, limit));
  }

  expiredAlerts(): Promise<number> {
    return this.#onAlerts("read", (table) => table.expired());
  }

  claimEvents(limit: number = EVENTS_PER_CLAIM): Promise<AlertEvent[]> {
    return this.#mutex.runExclusive(async () => {
      const claimed = await this.#database.run("read", (sql) =>
        sql.claimEvents(this.#engine, limit + this.#handedOut.size),
      );
      // A store that was created again numbers its events from 1.
      const storeId = claimed[0]?.store_id ?? this.#storeId;
      if (storeId !== this.#storeId) this.releaseEvents();
      this.#storeId = storeId;
      const events = claimed
        .filter(({ serial }) => !this.#handedOut.has(Number(serial)))
        .slice(0, limit)
        .map(({ serial, time, payload }) => ({
          idPrefix: idPrefixOf(storeId),
          serial: Number(serial),
          time: nanosOf(time),
          payload: JSON.parse(payload),
        }));
      for (const { serial } of events) this.#handedOut.add(serial);
      return events;
    });
  }

  eventIdPrefix(): Promise<string> {
    return this.#run("read", readIdPrefix);
  }

  async settleEvents(serials: readonly number[]): Promise<void> {
    if (serials.length === 0) return;
    await this.#run("write", (sql) =>
      rows(
        `DELETE FROM _dc_alert_events WHERE $2 IN (SELECT store_id FROM _dc_fleet)
         AND serial IN (SELECT CAST(value ->> 0 AS BIGINT) FROM ${sql.elements})`,
        JSON.stringify(serials.map((serial) => [serial])),
        this.#storeId ?? "",
      ),
    );
    for (const serial of serials) this.#handedOut.delete(serial);
  }

  releaseEvents(): void {
    this.#handedOut.clear();
  }

  close(): Promise<void> {
    return this.#database.close();
  }

  #run<Result>(mode: "read" | "write", work: (sql: Dialect) => Work<Result>): Promise<Result> {
    return this.#mutex.runExclusive(() => this.#database.run(mode, work));
  }

  #onAlerts<Result>(
    mode: "read" | "write",
    work: (table: AlertTable) => Work<Result>,
  ): Promise<Result> {
    return this.#run(mode, (sql) => work(new AlertTable(sql, this.#next, this.#clock.wallNs())));
  }
}

const FILE_NAME = "fleet-store.json";
const FORMAT = 1;

/** An engine that uses PostgreSQL notes the address in its data folder, for the commands. */
interface StoreAddress {
  /** Holds no password. Undefined once the engine has gone back to SQLite. */
  readonly postgres?: string | undefined;
}

export async function readStoreAddress(disk: Disk, dataDir: string): Promise<StoreAddress> {
  const path = join(dataDir, FILE_NAME);
  const text = (await readIfPresent(disk, path))?.toString();
  if (text === undefined) return {};
  try {
    const { version, postgres } = JSON.parse(text);
    if (version === FORMAT) return { postgres: postgres && new URL(postgres).href };
  } catch {
    // Refused below, like one of another version.
  }
  throw new Error(`${path} is damaged, or from a newer dc-engine: name the store with --config`);
}

export async function noteStoreAddress(
  disk: Disk,
  dataDir: string,
  { postgres }: StoreAddress,
): Promise<void> {
  const path = join(dataDir, FILE_NAME);
  const before = (await readIfPresent(disk, path))?.toString();
  const text = `${JSON.stringify({ version: FORMAT, postgres })}\n`;
  if (before === text || (before === undefined && postgres === undefined)) return;
  await makeDataFolder(disk, dataDir);
  await replaceDurably(disk, path, text);
}
