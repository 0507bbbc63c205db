import { resolve } from "node:path";
import type { Config } from "../../config/model.js";
import type { CollectorContext } from "../../plugins/api/measurement.js";
import { FILES_FOLDER } from "../../record/files.js";

/** What a Measurement's or a Condition's `create` gets. */
export function collectorContext(
  { shipper, resolvePath, files: settings }: Config,
  { id, log, clock, now }: Pick<CollectorContext, "id" | "log" | "clock" | "now">,
): CollectorContext {
  const files = {
    folder: resolve(shipper.data_dir, FILES_FOLDER),
    minFreeBytes: shipper.min_free,
    hasRetention: Object.values(settings?.uploader.retention ?? {}).some(Number.isFinite),
  };
  return { id, log, clock, resolvePath, now, files };
}
