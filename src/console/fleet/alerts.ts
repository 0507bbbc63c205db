import { basename } from "node:path";
import { FetchRequests } from "../../actors/link/fetch-requests.js";
import { type Alert as AlertRow, isOfType } from "../../record/alert.js";
import { isFinished, OPEN_FETCHES_MAX } from "../../record/fetch.js";
import { millisOf } from "../../record/record.js";
import type { Alert, AlertDetail, AlertList, AlertQuery } from "../api.js";
import { HttpError } from "../http/reply.js";
import { type CaptureFile, findCapture } from "./capture-file.js";
import { PolledRows } from "./polled-rows.js";
import { asHttpError, numberOf } from "./refusals.js";
import type { FleetDeps, RobotsView } from "./robots.js";
import { type SeriesDeps, seriesAround } from "./series-around.js";

const UNRESOLVED_MAX = 5000;
const RESOLVED_MAX = 100;

/** An Alert's plots reach this far to either side of its opening. */
const AROUND_MS = 60_000;

/** An Alert is in the store for up to this long before its Record triggers a capture. */
const TRIGGER_MS = 2000;

export interface AlertDeps extends FleetDeps, SeriesDeps {
  readonly dataDir: string;
  readonly robots: RobotsView;
}

function alertOf(row: AlertRow): Alert {
  const { robot_id, alert_type, severity, status, pos_x, pos_y } = row;
  const msOf = (time: string | null): number | null => (time === null ? null : Date.parse(time));
  return {
    id: String(row.id),
    robot_id,
    alert_type,
    severity,
    status,
    pos_x,
    pos_y,
    created_ms: Date.parse(row.created_at),
    acknowledged_ms: msOf(row.acknowledged_at),
    resolved_ms: msOf(row.resolved_at),
    detail: row.message,
    acknowledged_note: row.acknowledged_note ?? null,
    resolved_note: row.resolved_note ?? null,
  };
}

export class AlertsView {
  readonly #deps: AlertDeps;
  readonly #rows: PolledRows<AlertRow>;

  constructor(deps: AlertDeps) {
    const { store, runtime, mask } = deps;
    this.#deps = deps;
    this.#rows = new PolledRows(runtime.clock, mask, async () => {
      const unresolved = await store.alerts({ status: "unresolved", limit: UNRESOLVED_MAX });
      const resolved = await store.alerts({ status: "resolved", limit: RESOLVED_MAX });
      // An Alert that was resolved between the two reads is in both lists.
      const ended = new Set(resolved.map(({ id }) => id));
      const having = (status: AlertRow["status"]): AlertRow[] =>
        unresolved.filter((row) => row.status === status && !ended.has(row.id));
      return [...having("open"), ...having("acknowledged"), ...resolved];
    });
  }

  async list(): Promise<AlertList> {
    const { rows, error } = await this.#rows.get();
    return { alerts: rows.map(alertOf), error };
  }

  async page({ limit = RESOLVED_MAX, ...filter }: AlertQuery): Promise<AlertList> {
    const rows = await this.#deps.store.alerts({ ...filter, limit: limit + 1 });
    return { alerts: rows.slice(0, limit).map(alertOf), more: rows.length > limit };
  }

  async change(id: string, action: "acknowledge" | "resolve", note?: string): Promise<Alert> {
    const { store, runtime } = this.#deps;
    return store[action](numberOf(id, "Alert"), runtime.clock.wallNs(), note)
      .then(alertOf, asHttpError)
      .finally(() => this.#rows.forget());
  }

  async detail(id: string): Promise<AlertDetail> {
    // The File may come between two reads, so the row is read after.
    const isCapturing = await this.#isCapturing(await this.#row(id));
    const row = await this.#row(id);
    const alert = alertOf(row);
    const window = { from_ms: alert.created_ms - AROUND_MS, to_ms: alert.created_ms + AROUND_MS };
    const track = await this.#deps.robots.trackOf(alert.robot_id);
    const series = await seriesAround({ alert, window, track }, this.#deps);
    const file = row.file === null ? undefined : await findCapture(this.#deps.dataDir, row.file);
    const url = file ? `/api/alerts/${alert.id}/capture` : null;
    return {
      alert,
      ...window,
      series,
      capture:
        row.file === null ? null : { name: basename(row.file), bytes: file?.bytes ?? null, url },
      capturing: isCapturing && row.file === null,
    };
  }

  async capture(id: string): Promise<CaptureFile> {
    const { file } = await this.#row(id);
    const found = file === null ? undefined : await findCapture(this.#deps.dataDir, file);
    if (!found) throw new HttpError(404, `Alert ${id} has no capture in this data folder`);
    return found;
  }

  async #isCapturing({ id, robot_id, alert_type, created_at, file }: AlertRow): Promise<boolean> {
    const { config, stages, store, runtime, dataDir } = this.#deps;
    if (file !== null) return false;
    const ageMs = millisOf(runtime.clock.wallNs()) - Date.parse(created_at);
    const isTrigger = config?.captures?.entries.some(({ alerts }) =>
      alerts.some((type) => type === "*" || isOfType(alert_type, type)),
    );
    if (isTrigger && Math.abs(ageMs) < TRIGGER_MS) return true;
    // A forwarded Alert has an id of another store.
    const pending =
      stages?.()
        ?.blackBox?.pendingAlerts()
        .filter(({ alert_id }) => alert_id === id) ?? [];
    const prefix = pending.length > 0 && (await store.eventIdPrefix());
    if (pending.some(({ record_id }) => record_id.startsWith(`${prefix}-`))) return true;
    const fetches = new FetchRequests(dataDir, runtime.clock, async () => []);
    const latest = await fetches.list(4 * OPEN_FETCHES_MAX, robot_id);
    return latest.some((fetch) => fetch.alert_id === id && !isFinished(fetch));
  }

  async #row(id: string): Promise<AlertRow> {
    const row = await this.#deps.store.alert(numberOf(id, "Alert"));
    if (!row) throw new HttpError(404, `there is no Alert ${id}`);
    return row;
  }
}
