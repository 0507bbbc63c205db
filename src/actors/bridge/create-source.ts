import { blamingEntry } from "../../config/faults.js";
import type { Config, SourceEntry } from "../../config/model.js";
import type { Source, SourceContext } from "../../plugins/api/source.js";
import { defaultDomainOf } from "../../protocols/ros/open-transport.js";
import type { Runtime } from "../runtime.js";
import { batchBytesOf } from "../shipper/commit/disk-quota.js";

type Callbacks = Pick<
  SourceContext,
  "positions" | "announce" | "reportUnreadable" | "reportProgress" | "ingest" | "retryParked"
>;

/** Creates a Source and lets it check its input. One that fails is closed again. */
export function createSource(
  entry: SourceEntry,
  config: Config,
  { log, clock }: Runtime,
  callbacks: Callbacks,
): Promise<Source> {
  const { resolvePath } = config;
  const { endpoint, domain: givenDomain } = config.ros;
  const ros = {
    endpoint,
    givenDomain,
    get domain(): number {
      return givenDomain ?? defaultDomainOf(endpoint);
    },
  };
  const batchBytes = batchBytesOf(config.shipper);
  const context = { id: entry.id, log, clock, resolvePath, ros, batchBytes, ...callbacks };
  return blamingEntry(config, entry, async () => {
    const source = await entry.definition.create(entry.config, context);
    try {
      await source.configure?.();
      return source;
    } catch (error) {
      await source.close?.();
      throw error;
    }
  });
}
