/**
 * What decides whether an Alert pages. Each table is made when it gets its first row.
 *
 *   _dc_silences          the Silences, ended ones included
 *   _dc_withheld          the unresolved Alerts that have not paged
 *   _dc_alert_recordings  for each Alert that a recording has opened: that recording
 */
import { type Alert, isOfType, isoTime, type Silence } from "../../record/alert.js";
import { nanosOfMs } from "../../record/record.js";
import {
  type Columns,
  createTable,
  type Dialect,
  rows,
  storedName,
  storedText,
  type Work,
} from "./sql.js";
import { AlertRefusal, type NewSilence, type WithheldAlert } from "./types.js";

const TABLES = {
  _dc_silences: {
    id: "BIGINT NOT NULL PRIMARY KEY",
    robot_id: "TEXT NOT NULL",
    alert_type: "TEXT",
    reason: "TEXT",
    created_at: "TEXT NOT NULL",
    ends_at: "TEXT NOT NULL",
  },
  _dc_withheld: { alert_id: "BIGINT NOT NULL PRIMARY KEY", is_behind: "INTEGER NOT NULL" },
  _dc_alert_recordings: { alert_id: "BIGINT NOT NULL PRIMARY KEY", recording: "TEXT NOT NULL" },
} satisfies Record<string, Columns>;

type Table = keyof typeof TABLES;

/** As many as SQLite keeps Alerts, and far more Silences than anyone lists. */
const ROWS_KEPT = 100_000;

/** One transaction's view. A caller that writes holds the lock on the Alerts. */
export class PagingTables {
  readonly #sql: Dialect;
  readonly #now: bigint;
  readonly #exists = new Map<Table, boolean>();
  #active: Silence[] | undefined;

  constructor(sql: Dialect, now: bigint) {
    this.#sql = sql;
    this.#now = now;
  }

  *addSilence({ robot, type, reason, durationMs }: NewSilence): Work<Silence> {
    yield* this.#sql.lockAlerts();
    yield* this.#create("_dc_silences");
    const [last] = yield* rows<{ id: number | null }>("SELECT max(id) AS id FROM _dc_silences");
    const silence: Silence = {
      id: Number(last?.id ?? 0) + 1,
      robot_id: storedName(robot),
      alert_type: type === undefined ? null : storedName(type),
      reason: reason === undefined ? null : storedText(reason),
      created_at: isoTime(this.#now),
      ends_at: isoTime(this.#now + nanosOfMs(durationMs)),
    };
    yield* rows(
      "INSERT INTO _dc_silences VALUES ($1, $2, $3, $4, $5, $6)",
      ...Object.values(silence),
    );
    const expired = [silence.id - ROWS_KEPT, silence.created_at];
    yield* rows("DELETE FROM _dc_silences WHERE id <= $1 AND ends_at < $2", ...expired);
    return silence;
  }

  *endSilence(id: number): Work<Silence> {
    yield* this.#sql.lockAlerts();
    const silence = (yield* this.silences(true)).find((one) => one.id === id);
    if (!silence) throw new AlertRefusal("unknown", `there is no Silence ${id}`);
    const ends_at = isoTime(this.#now);
    if (silence.ends_at <= ends_at) {
      throw new AlertRefusal("illegal", `Silence ${id} has already ended, at ${silence.ends_at}`);
    }
    yield* rows("UPDATE _dc_silences SET ends_at = $2 WHERE id = $1", id, ends_at);
    return { ...silence, ends_at };
  }

  *silences(all = false): Work<Silence[]> {
    if (!(yield* this.#has("_dc_silences"))) return [];
    const text = "SELECT * FROM _dc_silences WHERE ends_at > $1 ORDER BY id DESC";
    const found = yield* rows<Silence>(text, all ? "" : isoTime(this.#now));
    return found.map((row) => ({ ...row, id: Number(row.id) }));
  }

  *isSilenced(alert: Pick<Alert, "robot_id" | "alert_type">): Work<boolean> {
    this.#active ??= yield* this.silences();
    return this.#active.some(
      ({ robot_id, alert_type }) =>
        robot_id === alert.robot_id &&
        (alert_type === null || isOfType(alert.alert_type, alert_type)),
    );
  }

  *withhold(id: number, isBehind: boolean): Work<void> {
    yield* this.#create("_dc_withheld");
    yield* rows(
      `INSERT INTO _dc_withheld VALUES ($1, $2)
       ON CONFLICT (alert_id) DO UPDATE SET is_behind = excluded.is_behind`,
      ...[id, Number(isBehind)],
    );
  }

  *isWithheld(id: number): Work<boolean> {
    if (!(yield* this.#has("_dc_withheld"))) return false;
    return (yield* rows("SELECT 1 FROM _dc_withheld WHERE alert_id = $1", id)).length > 0;
  }

  /** For an Alert that is withheld. */
  *release(id: number): Work<void> {
    yield* rows("DELETE FROM _dc_withheld WHERE alert_id = $1", id);
  }

  /** Leaves out an acknowledged Alert, which someone has seen. */
  *due(): Work<WithheldAlert[]> {
    if (!(yield* this.#has("_dc_withheld"))) return [];
    const withheld = yield* rows<Omit<WithheldAlert, "isBehind"> & { is_behind: number }>(
      `SELECT id, robot_id, alert_type, is_behind FROM _dc_withheld
       JOIN ${this.#sql.alerts} AS alert ON alert.id = alert_id WHERE status = 'open' ORDER BY id`,
    );
    const due: WithheldAlert[] = [];
    for (const { id, is_behind, ...names } of withheld) {
      if (!(yield* this.isSilenced(names)))
        due.push({ id: Number(id), ...names, isBehind: is_behind === 1 });
    }
    return due;
  }

  *noteRecording(id: number, recording: string): Work<void> {
    yield* this.#create("_dc_alert_recordings");
    yield* rows(
      `INSERT INTO _dc_alert_recordings VALUES ($1, $2)
       ON CONFLICT (alert_id) DO UPDATE SET recording = excluded.recording`,
      ...[id, recording],
    );
    yield* rows("DELETE FROM _dc_alert_recordings WHERE alert_id <= $1", id - ROWS_KEPT);
  }

  *recordings(status?: "unresolved"): Work<Map<number, string>> {
    if (!(yield* this.#has("_dc_alert_recordings"))) return new Map();
    const unresolved = `WHERE alert_id IN (SELECT id FROM ${this.#sql.alerts} WHERE status <> 'resolved')`;
    const found = yield* rows<{ alert_id: number; recording: string }>(
      `SELECT * FROM _dc_alert_recordings ${status ? unresolved : ""}`,
    );
    return new Map(found.map(({ alert_id, recording }) => [Number(alert_id), recording]));
  }

  /** A condition on `alert`: that a recording has opened it, and not the one in this parameter. */
  *ofOtherRecording(parameter: string): Work<string> {
    yield* this.#create("_dc_alert_recordings");
    return `EXISTS (SELECT 1 FROM _dc_alert_recordings WHERE alert_id = alert.id AND recording <> ${parameter})`;
  }

  *#has(table: Table): Work<boolean> {
    const exists = this.#exists.get(table) ?? (yield* this.#sql.hasTable(table));
    this.#exists.set(table, exists);
    return exists;
  }

  *#create(table: Table): Work<void> {
    if (!(yield* this.#has(table))) yield* createTable(table, TABLES[table]);
    this.#exists.set(table, true);
  }
}
