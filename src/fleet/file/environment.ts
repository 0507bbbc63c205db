import { isMapping } from "../../config/mapping.js";
import type { KeyPath, Provenance } from "../../config/model.js";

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

export interface Written {
  readonly value: Readonly<Record<string, unknown>>;
  readonly provenance: Provenance;
}

/** Puts the variables that are set in place of the file's keys. A fault in one is blamed on it. */
export function withEnvironment(file: Written, variables: NodeJS.ProcessEnv): Written {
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
