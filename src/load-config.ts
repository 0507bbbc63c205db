import { inspect } from "node:util";
import { expandAll } from "./config/dc/expand.js";
import type { TranslateOptions } from "./config/dc/translate.js";
import { type Fault, refuse } from "./config/faults.js";
import { readYaml } from "./config/file.js";
import { isMapping } from "./config/mapping.js";
import type { Config } from "./config/model.js";
import type { Translated } from "./config/origins.js";
import { type Overrides, parseConfig } from "./config/parse.js";
import { isFleetFile } from "./fleet/file/recognise.js";
import type { FleetOptions } from "./fleet/file/translate.js";
import { ConfigError } from "./support/errors.js";

function parseTranslated(
  { value, provenance }: Translated,
  overrides?: Overrides,
): Promise<Config> {
  const unset: Fault[] = [];
  const expanded = expandAll(value, unset);
  refuse(provenance, unset);
  return parseConfig(expanded, provenance, overrides);
}

/** A pipeline of our own form, a fleet file or a DC params file. */
export async function loadConfigFile(
  file: string,
  options: Overrides & TranslateOptions & FleetOptions = {},
): Promise<Config> {
  const { isDc, value, unset, provenance } = await readYaml(file);
  if (options.roles && !isFleetFile(value)) {
    throw new ConfigError(`--role is for a fleet file, and ${file} has no robots`);
  }
  if (isDc) {
    const { translateParams } = await import("./config/dc/translate.js");
    return parseTranslated(await translateParams(value, provenance, options), options);
  }
  if (unset.length > 0) throw new ConfigError(unset.join("\n"));
  if (!isFleetFile(value)) return parseConfig(value, provenance, options);
  const { configOfFleet, parseFleet } = await import("./fleet/file/load.js");
  return configOfFleet(parseFleet({ value, provenance }), options);
}

/** A DC params file in our own form, checked, and with its variables left as references. */
export async function convertFile(file: string, options: TranslateOptions): Promise<object> {
  const { isDc, value: params, provenance: source } = await readYaml(file);
  if (!isDc)
    throw new ConfigError(`${file}: it is not a DC params file: no node has ros__parameters`);
  const { translateParams } = await import("./config/dc/translate.js");
  const { value, provenance } = await translateParams(params, source, options);
  // The variables may be set only where it is to run.
  await parseConfig(expandAll(value, []), provenance);
  return value;
}

async function parseEngineLocation(file: string): Promise<Config> {
  const { isDc, value, unset, provenance } = await readYaml(file);
  if (isDc) {
    const { translateEngineLocation } = await import("./config/dc/translate.js");
    return parseTranslated(translateEngineLocation(value, provenance));
  }
  const { shipper, ready, ros } = value as {
    shipper?: { data_dir?: unknown };
    ready?: unknown;
    ros?: unknown;
  };
  const part = { shipper: { data_dir: shipper?.data_dir }, ready, ros };
  if (unset.length > 0 && inspect(part).includes("${")) throw new ConfigError(unset.join("\n"));
  return parseConfig(part, provenance);
}

/** A file's `console` section. It needs neither the plugins nor the variables of other secrets. */
export async function consoleOfFile(
  file: string,
  { withToken }: { withToken: boolean },
): Promise<Config["console"]> {
  const { isDc, value, unset, provenance } = await readYaml(file);
  const given = (value as { console?: unknown }).console;
  if (isDc || given == null) return undefined;
  const section = !withToken && isMapping(given) ? { ...given, token: undefined } : given;
  if (unset.length > 0 && inspect(section).includes("${")) throw new ConfigError(unset.join("\n"));
  return (await parseConfig({ console: section }, provenance)).console;
}

/** Where a file's engine is found. It needs neither its plugins nor the variables of its secrets. */
export async function engineLocationOfFile(
  file: string,
): Promise<Pick<Config, "ros" | "ready"> & { readonly dataDir: string }> {
  const { ros, ready, shipper } = await parseEngineLocation(file);
  return { ros, ready, dataDir: shipper.data_dir };
}
