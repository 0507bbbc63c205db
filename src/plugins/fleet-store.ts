/** Joins the fleet store to the Alert statechart and to a database driver, which loads lazily. */
import { join, resolve } from "node:path";
import { nextAlertStatus } from "../machines/alert.js";
import type { FleetDatabase } from "../storage/alerts/sql.js";
import { noteStoreAddress, SqlFleetStore } from "../storage/alerts/store.js";
import type { FleetStore } from "../storage/alerts/types.js";
import { systemDisk } from "../storage/disk.js";
import { type Clock, systemClock } from "../support/clock.js";
import { type PostgresConfig, TLS_FILE_KEYS, TLS_KEYS } from "./destinations/postgres/config.js";
import type { Server } from "./destinations/postgres/connection.js";
import { quoteName } from "./destinations/sql-layout.js";
import { SQLITE_FILE_NAME } from "./destinations/sqlite/file-name.js";

export interface FleetStoreOptions {
  readonly dataDir: string;
  /** Without it, the store is in the data folder's SQLite file. */
  readonly postgres?: Omit<PostgresConfig, "table"> | undefined;
  readonly resolvePath?: ((path: string) => string) | undefined;
  readonly clock?: Clock | undefined;
  /** For a command beside the engine: it adds nothing to the data folder. */
  readonly visitor?: boolean | undefined;
}

const PATH_PARAMETERS: readonly string[] = TLS_FILE_KEYS;
const PLAIN_PARAMETERS = /^(host|port|user|options|ssl|sslmode|sslnegotiation|channel_binding)$/;

/** Only what is known to be no secret is kept. */
function publicUrl({ url, resolvePath, ...keys }: Server): URL {
  const { host = "127.0.0.1", port = 5432, user = "", database = "" } = keys;
  const hostname = host.includes(":") ? `[${host}]` : encodeURIComponent(host);
  const [role, name] = [user, database].map(encodeURIComponent);
  const address = new URL(url ?? `postgres://${role}@${hostname}:${port}/${name}`);
  for (const key of TLS_KEYS) if (keys[key]) address.searchParams.set(key, keys[key]);
  if (keys.schema !== undefined) {
    const path = quoteName(keys.schema).replace(/[\s\\]/g, "\\$&");
    const options = `${address.searchParams.get("options") ?? ""} -c search_path=${path}`;
    address.searchParams.set("options", options.trim());
  }
  const kept = [...address.searchParams].flatMap(([key, value]): [string, string][] => {
    if (PLAIN_PARAMETERS.test(key)) return [[key, value]];
    if (!PATH_PARAMETERS.includes(key)) return [];
    return [[key, value === "system" ? value : resolvePath(value)]];
  });
  address.password = "";
  address.search = String(new URLSearchParams(kept));
  return address;
}

async function postgresDatabase(server: Server, clock: Clock): Promise<FleetDatabase> {
  const [{ PostgresFleetDatabase }, { PostgresSession }] = await Promise.all([
    import("../storage/alerts/postgres.js"),
    import("./destinations/postgres/session.js"),
  ]);
  const { host, pathname } = publicUrl(server);
  return new PostgresFleetDatabase({
    name: `PostgreSQL at ${host}${pathname}`,
    connect: (signal) => PostgresSession.open(server, signal),
    next: nextAlertStatus,
    clock,
  });
}

/** Does not connect: each call on the store does so when it has to. */
export async function openFleetStore(options: FleetStoreOptions): Promise<FleetStore> {
  const { dataDir, postgres, resolvePath = resolve, clock = systemClock, visitor } = options;
  const server = postgres && { ...postgres, resolvePath };
  if (!visitor) {
    await noteStoreAddress(systemDisk, dataDir, { postgres: server && publicUrl(server).href });
  }
  if (server)
    return new SqlFleetStore(await postgresDatabase(server, clock), nextAlertStatus, clock);
  const { SqliteFleetDatabase } = await import("../storage/alerts/sqlite.js");
  const path = join(dataDir, SQLITE_FILE_NAME);
  const database = new SqliteFleetDatabase({ path, clock, create: !visitor });
  return new SqlFleetStore(database, nextAlertStatus, clock);
}
