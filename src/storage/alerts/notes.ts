/**
 * What operators have written on Alerts. The table is made when it gets its first row.
 *
 *   _dc_alert_notes  for an Alert and a status: the note of whoever gave it that status
 */
import type { Alert, AlertNotes } from "../../record/alert.js";
import { createTable, type Dialect, rows, storedText, type Work } from "./sql.js";

const NOTED_STATUSES = ["acknowledged", "resolved"] as const;

interface NoteRow {
  readonly alert_id: number | string;
  readonly alert_created_at: string;
  readonly status: (typeof NOTED_STATUSES)[number];
  readonly note: string;
}

/** The first note for a status stays. The caller holds the lock on the Alerts. */
export function* saveNotes(sql: Dialect, alert: Alert, notes: AlertNotes): Work<void> {
  for (const status of NOTED_STATUSES) {
    const note = notes[`${status}_note`];
    if (!note) continue;
    if (!(yield* sql.hasTable("_dc_alert_notes"))) {
      yield* createTable("_dc_alert_notes", {
        alert_id: "BIGINT NOT NULL",
        // The Alerts' table may be made anew, and its ids given to other Alerts.
        alert_created_at: "TEXT NOT NULL",
        status: "TEXT NOT NULL",
        note: "TEXT NOT NULL",
        "PRIMARY KEY": "(alert_id, alert_created_at, status)",
      });
    }
    yield* rows(
      "INSERT INTO _dc_alert_notes VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
      ...[alert.id, alert.created_at, status, storedText(note)],
    );
    if (!sql.trimAlerts) continue;
    yield* rows(
      `DELETE FROM _dc_alert_notes
       WHERE alert_id < (SELECT min(id) FROM ${sql.alerts} WHERE status = 'resolved')
         AND NOT EXISTS (SELECT 1 FROM ${sql.alerts} WHERE id = alert_id)`,
    );
  }
}

export function* withNotes(sql: Dialect, alerts: Alert[]): Work<Alert[]> {
  const ids = alerts.flatMap(({ id, status }) => (status === "open" ? [] : [[id]]));
  if (ids.length === 0 || !(yield* sql.hasTable("_dc_alert_notes"))) return alerts;
  const found = yield* rows<NoteRow>(
    `SELECT * FROM _dc_alert_notes
     WHERE alert_id IN (SELECT CAST(value ->> 0 AS BIGINT) FROM ${sql.elements}) ORDER BY status`,
    JSON.stringify(ids),
  );
  const notes = new Map<string, AlertNotes>();
  for (const { alert_id, alert_created_at, status, note } of found) {
    const key = `${alert_id} ${alert_created_at}`;
    notes.set(key, { ...notes.get(key), [`${status}_note`]: note });
  }
  return alerts.map((alert) => ({ ...alert, ...notes.get(`${alert.id} ${alert.created_at}`) }));
}
