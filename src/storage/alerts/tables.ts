import {
  type Alert,
  type AlertAction,
  type AlertPayload,
  alertPayload,
  isoTime,
  type NextStatus,
  nanosOf,
} from "../../record/alert.js";
import { JoinedAlerts } from "./linked.js";
import { saveNotes, withNotes } from "./notes.js";
import { PagingTables } from "./paging.js";
import { registerUnknown } from "./robots.js";
import { type Dialect, finite, rows, storedName, storedText, type Work } from "./sql.js";
import {
  type AlertChange,
  type AlertFilter,
  AlertRefusal,
  type Opening,
  type OwedAction,
  type Position,
  type Recovery,
  type RemoteAlert,
} from "./types.js";

const TIMES: readonly string[] = ["created_at", "acknowledged_at", "resolved_at", "recovered_at"];

const OF_ROBOT_AND_TYPE = "robot_id = $1 AND alert_type = $2";

/** A Rule that restarts on old readings can open an Alert this much earlier than it first did. */
const EARLY_NS = 60_000_000_000n;

/** The time of an operator's `resolve` is not compared with readings that are this much older. */
const BACKLOG_NS: bigint = 7n * 86_400_000_000_000n;

/** Whether an opening at this time repeats a stored Alert. */
function isPartOf({ created_at, recovered_at, resolved_at }: Alert, time: bigint): boolean {
  if (isoTime(time) <= created_at) return true;
  if (recovered_at !== null) return time < nanosOf(recovered_at);
  const untilResolved = resolved_at === null ? -1n : nanosOf(resolved_at) - time;
  return untilResolved >= 0n && untilResolved < BACKLOG_NS;
}

/** How a robot's Alert has ended. */
function endOf({ resolved_at, recovered_at }: RemoteAlert): AlertAction {
  return recovered_at === resolved_at ? "recover" : "resolve";
}

/** Whether an Alert of our own Rule is about the same episode as a robot's. */
function isSameEpisode(own: Alert, remote: RemoteAlert): boolean {
  if (nanosOf(own.created_at) < nanosOf(remote.created_at) - EARLY_NS) return false;
  if (own.recovered_at === null) return true;
  return remote.status === "resolved" && own.recovered_at >= remote.created_at;
}

/**
 * The statements on Alerts. The statechart (`next`) decides each transition, which is made under
 * the lock and written to the outbox.
 */
export class AlertTable {
  readonly #sql: Dialect;
  readonly #next: NextStatus;
  readonly #columns: string;
  readonly #joined: JoinedAlerts;
  readonly paging: PagingTables;

  /** `now` tells which Silences have ended. */
  constructor(sql: Dialect, next: NextStatus, now: bigint) {
    this.paging = new PagingTables(sql, now);
    this.#sql = sql;
    this.#next = next;
    this.#joined = new JoinedAlerts(sql);
    const times = TIMES.map((column) => `${sql.timeText(column)} AS ${column}`).join(", ");
    this.#columns = `id, robot_id, alert_type, severity, pos_x, pos_y, status, ${times}, message, file`;
  }

  *get(id: number): Work<Alert | undefined> {
    if (!Number.isSafeInteger(id)) return undefined;
    return (yield* withNotes(this.#sql, yield* this.#select("id = CAST($1 AS BIGINT)", id)))[0];
  }

  *list({ status, robot, opened, limit, offset = 0 }: AlertFilter): Work<Alert[]> {
    const values: unknown[] = [];
    const bound = (value: unknown): string => `$${values.push(value)}`;
    const conditions = ["true"];
    const isUnresolved = status !== undefined && status !== "resolved";
    if (isUnresolved) conditions.push("status <> 'resolved'");
    if (status && status !== "unresolved") conditions.push(`status = ${bound(status)}`);
    if (robot !== undefined) conditions.push(`robot_id = ${bound(storedName(robot))}`);
    if (opened) {
      const [since, until] = opened.map((time) => bound(isoTime(time)));
      conditions.push(`alert.created_at >= ${since} AND alert.created_at < ${until}`);
    }
    const end = limit === undefined ? "" : `LIMIT ${bound(limit)} OFFSET ${bound(offset)}`;
    // Without the cast, SQLite reads all Alerts in order of time to find the few unresolved Alerts.
    const time = isUnresolved
      ? `CAST(alert.created_at AS ${this.#sql.timeType})`
      : "alert.created_at";
    const order = `ORDER BY ${time} DESC, id DESC`;
    const alerts = yield* this.#select(`${conditions.join(" AND ")} ${order} ${end}`, ...values);
    return yield* withNotes(this.#sql, alerts);
  }

  /**
   * Counts the deleted Alerts. A store that trims gives ids without gaps, so each gap is a
   * deletion.
   */
  *expired(): Work<number> {
    if (!this.#sql.trimAlerts) return 0;
    const missing = `SELECT max(id) - count(*) AS count FROM ${this.#sql.alerts}`;
    return (yield* rows<{ count: number | null }>(missing))[0]?.count ?? 0;
  }

  *apply(changes: readonly AlertChange[]): Work<(Alert | undefined)[]> {
    yield* this.#sql.lockAlerts();
    const robots = changes.filter(({ action }) => action === "open").map(({ robot }) => robot);
    if (robots.length > 0) yield* registerUnknown(this.#sql, robots);
    const results: (Alert | undefined)[] = [];
    for (const change of changes) {
      results.push(yield* change.action === "open" ? this.#open(change) : this.#recover(change));
    }
    return results;
  }

  *since(lastId: number, watched: readonly number[], limit: number): Work<Alert[]> {
    const ids = `SELECT CAST(value ->> 0 AS BIGINT) FROM ${this.#sql.elements}`;
    const elements = JSON.stringify(watched.map((id) => [id]));
    return yield* withNotes(this.#sql, [
      ...(yield* this.#select(`id IN (${ids}) ORDER BY id`, elements)),
      ...(yield* this.#select("id > $1 ORDER BY id LIMIT $2", lastId, limit)),
    ]);
  }

  *owed(): Work<OwedAction[]> {
    const actions: OwedAction[] = [];
    for (const { alertId, ...action } of yield* this.#joined.owed()) {
      const { acknowledged_note, resolved_note } = (yield* this.get(alertId)) ?? {};
      actions.push({
        ...action,
        ...(acknowledged_note && { acknowledged_note }),
        ...(resolved_note && { resolved_note }),
      });
    }
    return actions;
  }

  *join(sender: string, remotes: readonly RemoteAlert[]): Work<void> {
    yield* this.#sql.lockAlerts();
    yield* this.#joined.create();
    const robots = remotes.map(({ robot_id }) => robot_id);
    yield* registerUnknown(this.#sql, robots);
    for (const remote of remotes) {
      const known = yield* this.#counterpartOf(sender, remote);
      const alert = known ? yield* this.#follow(known, remote) : yield* this.#copy(remote);
      yield* this.#joined.save(sender, remote, alert.id);
    }
  }

  /** Applies an operator's action. */
  *act(
    id: number,
    action: Exclude<AlertAction, "recover">,
    time: bigint,
    note?: string,
  ): Work<Alert> {
    yield* this.#sql.lockAlerts();
    const alert = yield* this.get(id);
    if (!alert) throw new AlertRefusal("unknown", `there is no Alert ${id}`);
    // A refusal rolls the transaction back, and the note with it.
    yield* saveNotes(this.#sql, alert, { [`${action}d_note`]: note?.trim() });
    const moved = yield* this.#transition(alert, action, isoTime(time));
    if (moved) return moved;
    const since = alert.resolved_at ?? alert.acknowledged_at;
    throw new AlertRefusal(
      "illegal",
      `cannot ${action} Alert ${id}: it is already ${alert.status}${since ? `, since ${since}` : ""}`,
    );
  }

  *pageWithheld(ids: readonly number[]): Work<void> {
    yield* this.#sql.lockAlerts();
    const wanted = new Set(ids);
    for (const { id } of yield* this.paging.due()) {
      const alert = wanted.has(id) ? yield* this.get(id) : undefined;
      if (!alert) continue;
      yield* this.paging.release(id);
      yield* this.#addToOutbox(alert, "open", alert.created_at, { late: false, repeated: true });
    }
  }

  *linkFile(id: number, file: string): Work<boolean> {
    if (!(yield* this.get(id))) return false;
    yield* rows(`UPDATE ${this.#sql.alerts} SET file = $2 WHERE id = $1`, id, storedText(file));
    return true;
  }

  *#open(change: Opening): Work<Alert | undefined> {
    const { robot, type, severity = "high", position, message, recording } = change;
    const [key, time] = [[storedName(robot), storedName(type)], isoTime(change.time)];
    const near = yield* this.#latestUntil(key, isoTime(change.time + EARLY_NS), recording);
    if (near && !change.isFirstRead && isPartOf(near, change.time)) return undefined;
    // Nothing will ever resolve the Alert of a recording that has ended, and it would hide this one.
    const ended = yield* this.#unresolvedOfOther(key, recording);
    if (ended) yield* this.#transition(ended, "resolve", ended.created_at, undefined, true);
    // The unique index would also refuse a second Alert, but the refused row would use up an id.
    const unresolved = yield* this.#unresolved(key);
    if (this.#next(unresolved?.status ?? "new", "open") === undefined) return undefined;
    const [alert] = yield* this.#returning(
      `INSERT INTO ${this.#sql.alerts} (robot_id, alert_type, created_at, severity, pos_x, pos_y, message)
       VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING`,
      ...key,
      time,
      storedText(severity),
      finite(position?.x),
      finite(position?.y),
      message === undefined ? null : storedText(message),
    );
    if (!alert) return undefined;
    if (recording !== undefined) yield* this.paging.noteRecording(alert.id, recording);
    yield* this.#addOpening(alert, change.timing);
    if (this.#sql.trimAlerts) yield* this.#sql.trimAlerts(alert.id);
    return alert;
  }

  *#recover(change: Recovery): Work<Alert | undefined> {
    const [key, time] = [[storedName(change.robot), storedName(change.type)], isoTime(change.time)];
    const isOfOther = (yield* this.#unresolvedOfOther(key, change.recording)) !== undefined;
    const unresolved = isOfOther ? undefined : yield* this.#unresolved(key);
    // The robot has all its topics and no backlog, so it knows better when the cause has ended.
    const remotes = unresolved ? yield* this.#joined.statusesOf(unresolved.id) : [];
    if (remotes.some((status) => status !== "resolved")) return undefined;
    const isEarlier = unresolved !== undefined && time < unresolved.created_at;
    if (unresolved && (!isEarlier || change.clockWentBack)) {
      const at = isEarlier ? unresolved.created_at : time;
      return yield* this.#transition(
        unresolved,
        "recover",
        at,
        change.position,
        change.timing && false,
      );
    }
    // An operator has resolved the Alert. The time of recovery is still kept, to tell a new episode
    // from this one being read again.
    const before = yield* this.#latestUntil(key, time, change.recording);
    if (before && before.recovered_at === null) {
      yield* rows(
        `UPDATE ${this.#sql.alerts} SET recovered_at = $2 WHERE id = $1`,
        before.id,
        time,
      );
    }
    return undefined;
  }

  *#counterpartOf(sender: string, remote: RemoteAlert): Work<Alert | undefined> {
    const [robot, type] = [storedName(remote.robot_id), storedName(remote.alert_type)];
    const id = yield* this.#joined.find(sender, remote);
    const known = id === undefined ? undefined : yield* this.get(id);
    // The table may have been made anew, and the id given to another Alert.
    if (known?.robot_id === robot && known.alert_type === type) return known;
    const unresolved = yield* this.#unresolved([robot, type]);
    if (unresolved && remote.status !== "resolved") return unresolved;
    const until = remote.resolved_at ?? isoTime(nanosOf(remote.created_at) + EARLY_NS);
    const own = yield* this.#latestUntil([robot, type], until);
    if (!own || (yield* this.#joined.statusesOf(own.id)).length > 0) return undefined;
    return isSameEpisode(own, remote) ? own : undefined;
  }

  /** Makes the transitions that the robot's Alert has made. Whoever saw it open wants to see these. */
  *#follow(alert: Alert, remote: RemoteAlert): Work<Alert> {
    yield* saveNotes(this.#sql, alert, remote);
    // The robot says that the cause still holds, so our backlog need not be waited for.
    if (remote.status === "open" && (yield* this.paging.isWithheld(alert.id))) {
      yield* this.paging.withhold(alert.id, false);
    }
    const steps = [
      ["acknowledge", remote.acknowledged_at],
      [endOf(remote), remote.resolved_at],
    ] as const;
    for (const [action, time] of steps) {
      const current = time === null ? undefined : yield* this.get(alert.id);
      if (current && time) yield* this.#transition(current, action, time, undefined, false);
    }
    return alert;
  }

  /** An Alert that is still unresolved pages however long it took to arrive, and any other is history. */
  *#copy(remote: RemoteAlert): Work<Alert> {
    const { status, created_at, acknowledged_at, resolved_at, recovered_at, message } = remote;
    const [alert] = (yield* this.#returning(
      `INSERT INTO ${this.#sql.alerts} (robot_id, alert_type, severity, pos_x, pos_y, message,
         status, created_at, acknowledged_at, resolved_at, recovered_at)
       VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
      ...[storedName(remote.robot_id), storedName(remote.alert_type), storedText(remote.severity)],
      ...[finite(remote.pos_x), finite(remote.pos_y), message && storedText(message)],
      ...[status, created_at, acknowledged_at, resolved_at, recovered_at],
    )) as [Alert];
    yield* saveNotes(this.#sql, alert, remote);
    const opened: Alert = { ...alert, status: "open" };
    if (status === "resolved") yield* this.#addToOutbox(opened, "open", created_at, { late: true });
    else yield* this.#addOpening(opened, "current");
    const late = status === "resolved" || (yield* this.paging.isWithheld(alert.id));
    const steps = [
      ["acknowledge", "acknowledged", acknowledged_at],
      [endOf(remote), "resolved", resolved_at],
    ] as const;
    for (const [action, after, time] of steps) {
      if (time)
        yield* this.#addToOutbox({ ...remote, ...alert, status: after }, action, time, { late });
    }
    if (this.#sql.trimAlerts) yield* this.#sql.trimAlerts(alert.id);
    return alert;
  }

  *#transition(
    alert: Alert,
    action: AlertAction,
    time: string,
    at?: Position,
    late?: boolean,
  ): Work<Alert | undefined> {
    const status = this.#next(alert.status, action);
    if (status === undefined) return undefined;
    const recovery = action === "recover" ? ", recovered_at = $3" : "";
    // Another program may change the row without our lock.
    const changed = yield* this.#returning(
      `UPDATE ${this.#sql.alerts} SET status = $2, ${status}_at = $3${recovery}
       WHERE id = $1 AND status = $4`,
      alert.id,
      status,
      time,
      alert.status,
    );
    const [moved] = action === "recover" ? changed : yield* withNotes(this.#sql, changed);
    if (!moved) return undefined;
    const place = at && { pos_x: finite(at.x), pos_y: finite(at.y) };
    // Whoever was not paged for an Alert has no use for its end.
    const isWithheld = yield* this.paging.isWithheld(alert.id);
    if (isWithheld && status === "resolved") yield* this.paging.release(alert.id);
    yield* this.#addToOutbox({ ...moved, ...place }, action, time, { late: isWithheld || late });
    return moved;
  }

  *#addOpening(alert: Alert, timing: Opening["timing"]): Work<void> {
    const isSilenced = yield* this.paging.isSilenced(alert);
    const isWithheld = isSilenced || timing === "behind";
    // A recording's Alert is history, and must not page when a Silence ends.
    if (isWithheld && timing) yield* this.paging.withhold(alert.id, timing === "behind");
    const marks = { late: isWithheld || (timing && false), silenced: isSilenced || undefined };
    yield* this.#addToOutbox(alert, "open", alert.created_at, marks);
  }

  /** Without `late`, the event's age at its publication decides. */
  #addToOutbox(
    alert: Alert,
    action: AlertAction | "open",
    time: string,
    marks: Pick<AlertPayload, "late" | "silenced" | "repeated">,
  ): Work<unknown> {
    const payload = JSON.stringify({ ...alertPayload(alert, action), ...marks });
    return rows("INSERT INTO _dc_alert_events (time, payload) VALUES ($1, $2)", time, payload);
  }

  *#unresolved(key: readonly string[]): Work<Alert | undefined> {
    return (yield* this.#select(`${OF_ROBOT_AND_TYPE} AND status <> 'resolved'`, ...key))[0];
  }

  *#unresolvedOfOther(
    key: readonly string[],
    recording: string | undefined,
  ): Work<Alert | undefined> {
    if (recording === undefined) return undefined;
    const isOfOther = yield* this.paging.ofOtherRecording("$3");
    const where = `${OF_ROBOT_AND_TYPE} AND status <> 'resolved' AND ${isOfOther}`;
    return (yield* this.#select(where, ...key, recording))[0];
  }

  /** With a `recording`, the Alerts of other recordings are passed over. */
  *#latestUntil(key: readonly string[], time: string, recording?: string): Work<Alert | undefined> {
    const own =
      recording === undefined ? "" : `AND NOT ${yield* this.paging.ofOtherRecording("$4")}`;
    const latest = `created_at <= $3 ${own} ORDER BY alert.created_at DESC LIMIT 1`;
    const values = recording === undefined ? [time] : [time, recording];
    return (yield* this.#select(`${OF_ROBOT_AND_TYPE} AND ${latest}`, ...key, ...values))[0];
  }

  #select(where: string, ...values: unknown[]): Work<Alert[]> {
    const text = `SELECT ${this.#columns} FROM ${this.#sql.alerts} AS alert WHERE ${where}`;
    return alertRows(text, values);
  }

  #returning(change: string, ...values: unknown[]): Work<Alert[]> {
    return alertRows(`${change} RETURNING ${this.#columns}`, values);
  }
}

/** PostgreSQL's driver gives a bigint as text. */
function* alertRows(text: string, values: readonly unknown[]): Work<Alert[]> {
  return (yield* rows<Alert>(text, ...values)).map((row) => ({ ...row, id: Number(row.id) }));
}
