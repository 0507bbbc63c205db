/** Finds a fleet's stores from a command's options and the environment. */
import { inspect } from "node:util";
import { type ConfigFile, readYaml } from "../config/file.js";
import { parseConfig } from "../config/parse.js";
import { type Fleet, parseFleet } from "../fleet/file/load.js";
import { isFleetFile } from "../fleet/file/recognise.js";
import { type PostgresConfig, postgresConfig } from "../plugins/destinations/postgres/config.js";
import { type FleetStoreOptions, openFleetStore } from "../plugins/fleet-store.js";
import { readStoreAddress } from "../storage/alerts/store.js";
import type { FleetStore } from "../storage/alerts/types.js";
import { systemDisk } from "../storage/disk.js";
import { isDataFolder } from "../storage/folder.js";
import { ConfigError } from "../support/errors.js";
import { type DataOptions, dataDirOf } from "./options.js";

type Servers = Pick<FleetStoreOptions, "postgres" | "resolvePath"> & Pick<Fleet, "questdb">;

export interface FoundFleet {
  readonly store: FleetStore;
  readonly questdb: Fleet["questdb"];
}

const NO_FILE: Pick<ConfigFile, "provenance"> = {
  provenance: { baseDir: ".", locate: () => "the environment" },
};

/** A fleet file's sections, with the environment's variables in front of them. */
function fleetServers(sections: object, { provenance }: Pick<ConfigFile, "provenance">): Servers {
  const { postgres, questdb } = parseFleet({ value: { robots: [], ...sections }, provenance });
  return { postgres: postgres && postgresConfig.parse(postgres), questdb };
}

/** Only the stores' keys are read, so an operator needs neither the plugins nor other secrets. */
async function configuredServers(path: string): Promise<Servers> {
  const file = await readYaml(path);
  type Keys = { postgres?: unknown; questdb?: unknown; fleet?: { store?: unknown } };
  const { postgres, questdb, fleet } = file.value as Keys;
  const store = fleet?.store;
  if (file.unset.length > 0 && inspect([postgres, questdb, store], { depth: 4 }).includes("${")) {
    throw new ConfigError(file.unset.join("\n"));
  }
  const named = isFleetFile(file.value) ? fleetServers({ postgres, questdb }, file) : {};
  if (!named.postgres && store === undefined) return named;
  const own = named.postgres ? {} : { store };
  const { ruleEngine, resolvePath } = await parseConfig({ fleet: own }, file.provenance);
  return { ...named, postgres: named.postgres ?? ruleEngine?.postgres, resolvePath };
}

async function notedPostgres(dataDir: string): Promise<PostgresConfig | undefined> {
  const { postgres: url } = await readStoreAddress(systemDisk, dataDir);
  return url
    ? postgresConfig.parse({ url, password: process.env.PG_PASSWORD || undefined })
    : undefined;
}

/**
 * The first of: the PostgreSQL that the configuration names; the SQLite store of a folder that was
 * asked for and has robots; PG_HOST; the PostgreSQL that the folder's engine uses; its SQLite store.
 */
export async function findFleet(options: DataOptions): Promise<FoundFleet> {
  const dataDir = await dataDirOf(options);
  const configured = options.config === undefined ? {} : await configuredServers(options.config);
  const environment = fleetServers({}, NO_FILE);
  const questdb = configured.questdb ?? environment.questdb;
  const open = async (servers: Servers = {}): Promise<FoundFleet> => ({
    store: await openFleetStore({ ...servers, dataDir, visitor: true }),
    questdb,
  });
  if (configured.postgres) return open(configured);
  const noted = await notedPostgres(dataDir);
  if (noted) return open({ postgres: environment.postgres ?? noted });
  if (!environment.postgres) {
    if (await isDataFolder(systemDisk, dataDir)) return open();
    throw new Error(
      `${dataDir} is not a data folder; name the fleet with --data-dir, --config or PG_HOST`,
    );
  }
  if ((options.dataDir ?? options.config) !== undefined) {
    const local = await open();
    if ((await local.store.robots()).length > 0) return local;
    await local.store.close();
  }
  return open(environment);
}
