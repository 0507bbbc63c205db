import { homedir, hostname } from "node:os";
import { join, resolve } from "node:path";
import { capturesOf } from "./captures.js";
import { check } from "./check.js";
import { collectionOf } from "./collection.js";
import { deliverySettings } from "./delivery.js";
import { entriesOf, NO_KEYS } from "./entries.js";
import { type Fault, refuse } from "./faults.js";
import { filesOf } from "./files.js";
import { idFaults } from "./id-faults.js";
import { rulesSourceOf, withBags } from "./implied-sources.js";
import { ingestOf } from "./ingest.js";
import { isThinned, parseInputs } from "./inputs.js";
import type { Config, Provenance } from "./model.js";
import { loadCatalogue } from "./plugins.js";
import { ruleEngineOf } from "./rule-engine.js";
import { type ConfigKeys, configKeys } from "./schema.js";
import { lanesOf } from "./shipper.js";

const DEFAULT_DATA_DIR = "dc-data";

/** What the command line says in place of the configuration. */
export interface Overrides {
  readonly dataDir?: string;
  readonly rosEndpoint?: string;
}

function destinationsOf({ destinations, datasets }: ConfigKeys): NonNullable<typeof destinations> {
  if (destinations || datasets.length === 0) return destinations ?? [];
  const inputs = datasets.map(({ id }) => id);
  return [{ id: "local", kind: "sqlite", inputs, exclude: [], receives: "records" }];
}

/** Throws one `ConfigError` with every fault that can be found at that stage. */
export async function parseConfig(
  input: unknown,
  provenance: Provenance,
  overrides: Overrides = {},
): Promise<Config> {
  const faults: Fault[] = [];
  const where = { provenance, faults };
  const resolvePath = (path: string): string =>
    /^~(\/|$)/.test(path) ? join(homedir(), path.slice(1)) : resolve(provenance.baseDir, path);
  const keys = check(configKeys, input, { ...where, base: [] }) as ConfigKeys;
  refuse(provenance, faults);
  const catalogue = await loadCatalogue(keys.plugins, resolvePath, faults);
  refuse(provenance, faults);
  const ofSources = { kinds: catalogue.source, shared: NO_KEYS };
  const listed = (await entriesOf("sources", keys.sources, ofSources, where)).map(
    ({ entry }) => entry,
  );
  const collection = await collectionOf(keys, catalogue, where);
  const ofDestinations = { kinds: catalogue.destination, shared: deliverySettings };
  const given = await entriesOf(
    "destinations",
    destinationsOf(keys),
    { ...ofDestinations, isWanted: ({ receives }) => receives === "records" },
    where,
  );
  const entries = given.map(({ entry, settings }) => ({
    ...entry,
    ...settings,
    ...parseInputs(entry, entry.path, faults),
  }));
  if (keys.shipper.mode === "external" && keys.shipper.address !== undefined) {
    const message =
      "with shipper.address another program delivers, and it would get every Record whole; exclude, max_rate_hz and drop need a Shipper of dc-engine";
    for (const { path } of entries.filter(isThinned)) faults.push({ path, message });
  }
  const bags = await withBags(entries, keys, resolvePath, faults);
  const [sources, { destinations }] = [[...listed, ...bags.sources], bags];
  const { measurements, conditions } = collection;
  const parsing = { ...where, keys, catalogue, sources, measurements, conditions, resolvePath };
  const services = {
    files: await filesOf(parsing),
    captures: await capturesOf(parsing),
    ingest: ingestOf(parsing),
    ruleEngine: await ruleEngineOf(parsing),
  };
  refuse(provenance, [...faults, ...idFaults(keys)]);
  const raw = { input: input as Record<string, unknown>, baseDir: provenance.baseDir };
  const { data_dir } = keys.shipper;
  const configured = data_dir === undefined ? DEFAULT_DATA_DIR : resolvePath(data_dir);
  const config: Config = {
    origin: keys.origin ?? hostname(),
    shutdown_timeout: keys.shutdown_timeout,
    ros: { ...keys.ros, endpoint: overrides.rosEndpoint ?? keys.ros.endpoint },
    joinsRos: raw.input.ros !== undefined || overrides.rosEndpoint !== undefined,
    console: keys.console,
    ready: keys.ready,
    raw,
    shipper: {
      ...keys.shipper,
      data_dir: resolve(overrides.dataDir ?? configured),
      lanes: lanesOf(keys.shipper),
    },
    lifecycle: keys.lifecycle,
    enrich: keys.enrich,
    history: keys.history,
    sources,
    ...collection,
    datasets: keys.datasets,
    destinations,
    ...services,
    resolvePath,
    locate: provenance.locate,
    givenPath: provenance.givenPath,
  };
  const graph =
    config.joinsRos && (await (await import("./implied-sources.js")).graphSourceOf(config));
  const joined = graph ? { ...config, sources: [...sources, graph] } : config;
  const ofRules = await rulesSourceOf(joined);
  return ofRules ? { ...joined, sources: [...joined.sources, ofRules] } : joined;
}

/** For a configuration that a program gives. Its relative paths start at the working folder. */
export function parseConfigObject(input: unknown, overrides?: Overrides): Promise<Config> {
  return parseConfig(input, { baseDir: process.cwd(), locate: () => undefined }, overrides);
}
