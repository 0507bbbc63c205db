import { refuse } from "../config/faults.js";
import type { Config } from "../config/model.js";
import { shipsOverForward } from "../config/shipper.js";
import { datasetsById } from "../plugins/datasets/dataset.js";
import { createSource } from "./bridge/create-source.js";
import { SchemaCheck } from "./bridge/schema-check.js";
import type { SourceTraits } from "./bridge/stage.js";
import { absentInputs } from "./measurements/absent-inputs.js";
import { Collection } from "./measurements/collection.js";
import { customKeysOf } from "./measurements/enrichment.js";
import type { Runtime } from "./runtime.js";
import { createDestination } from "./shipper/deliver/create-destination.js";

/** Makes every check of a start that needs neither the data folder's lock nor the network. */
export async function validate(config: Config, runtime: Runtime): Promise<void> {
  const datasets = datasetsById(config.datasets);
  const schemaCheck = new SchemaCheck(config, datasets, runtime);
  const ignore = (): void => undefined;
  let own = shipsOverForward(config.shipper) ? [] : config.destinations;
  if (config.shipper.mode === "vector") {
    const rendering = await (await import("../config/vector/render.js")).renderVector(config);
    for (const warning of rendering.warnings) runtime.log.warn({}, warning);
    own = rendering.own;
  }
  for (const entry of own) {
    const folder = { ageMs: (): number => 0, reportExpired: ignore };
    await createDestination(entry, { config, datasets }, runtime, folder);
  }
  await customKeysOf(config, runtime);
  const traits = new Map<string, SourceTraits>();
  const collection = new Collection({ config, runtime, traits });
  for (const entry of [...config.sources, ...collection.entries]) {
    const topics = new Set<string>();
    const source = await createSource(entry, config, runtime, {
      positions: () => ({}),
      announce: (channel) => {
        topics.add(channel.topic);
        schemaCheck.check(entry.id, channel);
      },
      reportUnreadable: (message) => runtime.log.warn({}, message),
      reportProgress: ignore,
      retryParked: async () => {},
    });
    traits.set(entry.id, { recorded: source.recorded, topics });
    await source.close?.();
  }
  schemaCheck.conclude();
  refuse(config, absentInputs(config, traits));
}
