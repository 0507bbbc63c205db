import { check } from "../../config/check.js";
import { type Fault, refuse } from "../../config/faults.js";
import { readYaml } from "../../config/file.js";
import type { Config } from "../../config/model.js";
import { type Overrides, parseConfig } from "../../config/parse.js";
import { configKeys } from "../../config/schema.js";
import { splitConfig } from "../../config/split.js";
import { ConfigError } from "../../support/errors.js";
import { type Written, withEnvironment } from "./environment.js";
import { isFleetFile } from "./recognise.js";
import { type FleetKeys, fleetKeys } from "./schema.js";
import type { FleetOptions } from "./translate.js";

export type { Robot } from "./schema.js";

/** A checked fleet file, with its defaults filled in and the environment applied. */
export interface Fleet extends FleetKeys {
  /** The file's ordinary sections, such as `rules` and `ros`, unchecked. */
  readonly pipeline: Readonly<Record<string, unknown>>;
  /** All of the file, unchecked, and where each of its keys came from. */
  readonly written: Written;
}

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
