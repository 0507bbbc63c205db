/** Gives an Alert the File of the capture that it triggered or lies in: its path, and then its URL. */
import { basename, dirname } from "node:path";
import { CAPTURES_FOLDER, CAPTURES_SOURCE, type CaptureReport } from "../../record/capture.js";
import { type FileStatus, UPLOADER_SOURCE } from "../../record/files.js";
import type { RoutedRecord } from "../../record/routed.js";
import type { FleetStore } from "../../storage/fleet/types.js";
import { RecordView } from "../../wire/record-view.js";
import type { Journal } from "./journal.js";

/** An upload can come a restart later, so its Alert is looked for among this many of the newest. */
const ALERTS_SEARCHED_MAX = 10_000;

type Linking = (store: FleetStore) => Promise<unknown>;

function ofCapture({ alert_id, covered_alerts = [], local_paths }: CaptureReport): Linking[] {
  if (!local_paths) return [];
  const ids = [alert_id, ...covered_alerts].map(Number).filter(Number.isSafeInteger);
  return ids.map((id) => (store) => store.linkFile(id, local_paths.mcap));
}

function ofUpload({ outcome, local_path, remote_path }: FileStatus): Linking[] {
  if (outcome !== "uploaded" || remote_path === undefined) return [];
  if (basename(dirname(dirname(local_path))) !== CAPTURES_FOLDER) return [];
  const link: Linking = async (store) => {
    for (const { id, file } of await store.alerts({ limit: ALERTS_SEARCHED_MAX })) {
      if (file === local_path) await store.linkFile(id, remote_path);
    }
  };
  return [link];
}

/** Only the engine's own Records count: a forwarded one names an Alert of another store. */
export function isAboutFiles(source: string): boolean {
  return source === CAPTURES_SOURCE || source === UPLOADER_SOURCE;
}

export async function linkFiles(
  source: string,
  records: readonly RoutedRecord[],
  journal: Journal,
): Promise<void> {
  const linkings = records.flatMap((record) => {
    const { data } = new RecordView(record);
    if (source === CAPTURES_SOURCE) return ofCapture(data as CaptureReport);
    return ofUpload(data as FileStatus);
  });
  for (const linking of linkings) await journal.insist(linking);
}
