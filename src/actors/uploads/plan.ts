import { join } from "node:path";
import type { FileSettings, FilesDestination, UploaderSettings } from "../../config/files.js";
import { isExcluded } from "../../config/inputs.js";
import type { Config } from "../../config/model.js";
import { FILES_FOLDER, FILES_TOPIC } from "../../record/files.js";
import { matchesTopic } from "../../record/record.js";

/**
 * The settings for Files, for the Bridge and the Uploader. A plan is plain data, and holds secrets.
 */
export interface FilesPlan extends UploaderSettings {
  readonly dataDir: string;
  /** Where a Record's relative path starts. */
  readonly baseDir: string;
  readonly origin: string;
  readonly dc_queue: string;
  readonly minFreeBytes: number;
  /** The names of the configuration's custom keys. */
  readonly customKeys: readonly string[];
  readonly destinations: readonly FilesDestination[];
}

/** The Unix socket in the data folder on which the status Records come in. */
export const STATUS_SOCKET = "uploader.sock";

export function planOf(config: Config, files: FileSettings): FilesPlan {
  const { uploader, destinations, ownFolders } = files;
  const dataDir = config.shipper.data_dir;
  return {
    ...uploader,
    dataDir,
    baseDir: config.raw.baseDir,
    origin: config.origin,
    minFreeBytes: config.shipper.min_free,
    dc_queue: uploader.dc_queue ?? join(dataDir, "queue", "upload"),
    customKeys: config.enrich.custom_keys.map(({ name }) => name),
    destinations: destinations.map((one) =>
      one.roots.length > 0 ? one : { ...one, roots: [join(dataDir, FILES_FOLDER), ...ownFolders] },
    ),
  };
}

/**
 * The Destinations that take the Files of a topic. A status Record never names a File to upload.
 */
export function destinationsListing(plan: FilesPlan, topic: string): FilesDestination[] {
  if (topic === FILES_TOPIC) return [];
  return plan.destinations.filter(
    (one) => one.inputs.some((input) => matchesTopic(input, topic)) && !isExcluded(one, topic),
  );
}
