import { check } from "../../config/check.js";
import { splitConfig } from "../../config/entries.js";
import { type Fault, refuse } from "../../config/faults.js";
import { readYaml } from "../../config/file.js";
import { isMapping } from "../../config/mapping.js";
import type { Config, KeyPath } from "../../config/model.js";
import { type Overrides, parseConfig } from "../../config/parse.js";
import { configKeys } from "../../config/schema.js";
import { ConfigError } from "../../support/errors.js";
import { isFleetFile } from "./recognise.js";
import { type Fleet, type FleetKeys, fleetKeys, type Written } from "./schema.js";
import type { FleetOptions } from "./translate.js";

/** The variable for each key of a server. The first is the one that names the server. */
const VARIABLES: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  kafka: { bootstrap: "KAFKA_BOOTSTRAP" },
  questdb: { host: "QUESTDB_HOST", http_port: "QUESTDB_HTTP_PORT", ilp_port: "QUESTDB_ILP_PORT" },
  postgres: {
    host: "PG_HOST",
    port: "PG_PORT",
    user: "PG_USER",
    password: "PG_PASSWORD",
    database: "PG_DATABASE",
  },
};

/** Puts the variables that are set in place of the file's keys. A fault in one is blamed on it. */
function withEnvironment(file: Written, variables: NodeJS.ProcessEnv): Written {
  const value = { ...file.value };
  const names = new Map<string, string>();
  for (const [section, keys] of Object.entries(VARIABLES)) {
    const given = value[section];
    const isNamed = given !== undefined || variables[Object.values(keys)[0] as string];
    if (!isNamed || (given != null && !isMapping(given))) continue;
    const set = Object.entries(keys).filter(([, name]) => variables[name]);
    // A section with no keys under it still names its server.
    value[section] = {
      ...given,
      ...Object.fromEntries(set.map(([key, name]) => [key, variables[name]])),
    };
    for (const [key, name] of set) names.set(`${section}.${key}`, name);
  }
  const nameAt = (path: KeyPath): string | undefined => names.get(path.slice(0, 2).join("."));
  const { provenance } = file;
  return {
    value,
    provenance: {
      ...provenance,
      locate: (path) =>
        nameAt(path) ? `the environment variable ${nameAt(path)}` : provenance.locate(path),
    },
  };
}

export type { Fleet, Robot } from "./schema.js";

export function parseFleet(file: Written, variables: NodeJS.ProcessEnv = process.env): Fleet {
  const written = withEnvironment(file, variables);
  const { value, provenance } = written;
  const otherKeys = Object.keys(configKeys.shape);
  const { shared, own } = splitConfig(value, otherKeys, []);
  const faults: Fault[] = [];
  const keys = check(fleetKeys, own, { base: [], provenance, faults, otherKeys }) as FleetKeys;
  refuse(provenance, faults);
  // An empty section is left out, but an empty `ros` still joins the graph.
  const sections = Object.entries(shared as object).filter(
    ([key, section]) => section !== null || key === "ros",
  );
  return { ...keys, pipeline: Object.fromEntries(sections), written };
}

/** Throws `ConfigError`. What the pipeline's sections hold is left to `loadConfigFile`. */
export async function loadFleetFile(file: string, variables?: NodeJS.ProcessEnv): Promise<Fleet> {
  const { value, unset, provenance } = await readYaml(file);
  if (!isFleetFile(value))
    throw new ConfigError(`${file}: it is not a fleet file: it has no robots`);
  if (unset.length > 0) throw new ConfigError(unset.join("\n"));
  return parseFleet({ value, provenance }, variables);
}

export async function configOfFleet(
  fleet: Fleet,
  options: FleetOptions & Overrides = {},
): Promise<Config> {
  const { translateFleet } = await import("./translate.js");
  const { value, provenance } = await translateFleet(fleet, options);
  return parseConfig(value, provenance, options);
}
