import { blamingEntry } from "../../../config/faults.js";
import type { Config, DestinationEntry } from "../../../config/model.js";
import type { Destination, DestinationContext } from "../../../plugins/api/destination.js";
import type { Dataset } from "../../../plugins/datasets/dataset.js";
import type { Runtime } from "../../runtime.js";

export function createDestination(
  entry: DestinationEntry,
  { config, datasets }: { config: Config; datasets: ReadonlyMap<string, Dataset> },
  { log, clock }: Runtime,
  folder: Pick<DestinationContext, "ageMs" | "reportExpired">,
): Promise<Destination> {
  const context: DestinationContext = {
    id: entry.id,
    log,
    clock,
    resolvePath: config.resolvePath,
    shape: entry.shape,
    dataDir: config.shipper.data_dir,
    minFreeBytes: config.shipper.min_free,
    // All of them, since the backlog may have rows of one that it no longer lists.
    datasets: [...datasets.values()].map((dataset) => dataset.layout),
    ...folder,
  };
  return blamingEntry(config, entry, async () => entry.definition.create(entry.config, context));
}
