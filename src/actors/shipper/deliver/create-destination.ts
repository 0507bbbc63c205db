import { blamingEntry } from "../../../config/faults.js";
import type { DestinationEntry, ShipperConfig } from "../../../config/model.js";
import type { AnyDestination, DestinationContext } from "../../../plugins/api/destination.js";
import type { Dataset } from "../../../plugins/datasets/dataset.js";
import type { Runtime } from "../../runtime.js";

export function createDestination(
  entry: DestinationEntry,
  { config, datasets }: { config: ShipperConfig; datasets: ReadonlyMap<string, Dataset> },
  { log, clock }: Runtime,
  folder: Pick<DestinationContext, "ageMs" | "reportExpired" | "restoreExpired" | "uplink">,
): Promise<AnyDestination> {
  const context: DestinationContext = {
    id: entry.id,
    log,
    clock,
    resolvePath: config.resolvePath,
    shape: entry.shape,
    dataDir: config.shipper.data_dir,
    minFreeBytes: config.shipper.min_free,
    // Every Dataset, since the backlog may have rows of a Dataset that the entry no longer lists.
    datasets: [...datasets.values()].map((dataset) => dataset.layout),
    ...folder,
  };
  return blamingEntry(config, entry, async () => entry.definition.create(entry.config, context));
}
