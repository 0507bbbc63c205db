/** On a server: the fetches that an Alert asks for, under `fetches.on_alert`. */
import type { IngestSettings } from "../../config/ingest.js";
import { RecordView } from "../../formats/record-view.js";
import { type AlertPayload, isOfType } from "../../record/alert.js";
import { nanosOfMs } from "../../record/record.js";
import type { RoutedRecord } from "../../record/routed.js";
import type { NewFetch } from "../../storage/fetches.js";
import { newFetch } from "./fetch-requests.js";

/** The fetch of the first entry that lists the Alert's type, if the Record is of its opening. */
export function fetchOfAlert(
  record: RoutedRecord,
  entries: IngestSettings["fetches"]["on_alert"],
): NewFetch | undefined {
  const { id, data, time } = new RecordView(record);
  const { alert_id, alert_type, robot_id, status, repeated } = data as AlertPayload;
  const entry = entries.find(
    ({ alerts }) => alerts.includes("*") || alerts.some((type) => isOfType(alert_type, type)),
  );
  if (!entry || status !== "open" || repeated) return undefined;
  // A robot that has just booted into 1970 has no earlier time.
  const [start, end] = [time - nanosOfMs(entry.before), time + nanosOfMs(entry.after)];
  const window = { start: start < 0n ? 0n : start, end, topics: entry.topics };
  return { ...newFetch(robot_id, window), alert: { id: alert_id, record: id } };
}
