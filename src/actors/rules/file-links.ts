/** Gives an Alert the File of the capture that it triggered or lies in: its path, and then its URL. */
import { basename, dirname } from "node:path";
import { RecordView } from "../../formats/record-view.js";
import { CAPTURES_FOLDER, CAPTURES_SOURCE, type CaptureReport } from "../../record/capture.js";
import { type FileStatus, UPLOADER_SOURCE } from "../../record/files.js";
import type { RoutedRecord } from "../../record/routed.js";
import type { FleetStore } from "../../storage/alerts/types.js";
import type { AlertWriter } from "./alert-writer.js";

/** An upload can come a restart later, so its Alert is looked for among this many of the newest. */
const ALERTS_SEARCHED_MAX = 10_000;

type Linking = (store: FleetStore) => Promise<unknown>;

/** A forwarded Alert has the id that another store gave it, which here is some other Alert's. */
function ownAlertsOf(report: CaptureReport, idPrefix: string): number[] {
  const { alert_id, covered_alerts = [], alert_records = [] } = report;
  const isOwn = (id: unknown): boolean => {
    const records = alert_records.filter((record) => record.alert_id === id);
    // A trigger that an earlier version stored names none.
    return !records[0] || records.some(({ record_id }) => record_id.startsWith(`${idPrefix}-`));
  };
  return [alert_id, ...covered_alerts].filter(isOwn).map(Number).filter(Number.isSafeInteger);
}

function ofCapture(report: CaptureReport): Linking[] {
  const { alert_id, covered_alerts, local_paths } = report;
  if (!local_paths || (alert_id === undefined && !covered_alerts)) return [];
  const link: Linking = async (store) => {
    const ids = ownAlertsOf(report, await store.eventIdPrefix());
    for (const id of ids) await store.linkFile(id, local_paths.mcap);
  };
  return [link];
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
  writer: AlertWriter,
): Promise<void> {
  const linkings = records.flatMap((record) => {
    const { data } = new RecordView(record);
    if (source === CAPTURES_SOURCE) return ofCapture(data as CaptureReport);
    return ofUpload(data as FileStatus);
  });
  for (const linking of linkings) await writer.retry(linking);
}
