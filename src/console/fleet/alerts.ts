import { basename } from "node:path";
import type { Alert as AlertRow } from "../../record/alert.js";
import { AlertRefusal } from "../../storage/alerts/types.js";
import type { Alert, AlertDetail, AlertList } from "../api.js";
import { HttpError } from "../http/reply.js";
import { type CaptureFile, findCapture } from "./capture-file.js";
import { PolledRows } from "./polled-rows.js";
import type { FleetDeps, RobotsView } from "./robots.js";
import { type SeriesDeps, seriesAround } from "./series-around.js";

const UNRESOLVED_MAX = 5000;
const RESOLVED_MAX = 100;

/** An Alert's plots reach this far to either side of its opening. */
const AROUND_MS = 60_000;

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
  };
}

function numberOf(id: string): number {
  if (/^\d{1,15}$/.test(id)) return Number(id);
  throw new HttpError(404, "there is no such Alert: an id is a whole number");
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
      return [...unresolved.filter(({ id }) => !ended.has(id)), ...resolved];
    });
  }

  async list(): Promise<AlertList> {
    const { rows, error } = await this.#rows.get();
    return { alerts: rows.map(alertOf), error };
  }

  async change(id: string, action: "acknowledge" | "resolve"): Promise<Alert> {
    const { store, runtime } = this.#deps;
    try {
      return alertOf(await store[action](numberOf(id), runtime.clock.wallNs()));
    } catch (error) {
      if (!(error instanceof AlertRefusal)) throw error;
      throw new HttpError(error.reason === "unknown" ? 404 : 409, error.message);
    } finally {
      this.#rows.forget();
    }
  }

  async detail(id: string): Promise<AlertDetail> {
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
    };
  }

  async capture(id: string): Promise<CaptureFile> {
    const { file } = await this.#row(id);
    const found = file === null ? undefined : await findCapture(this.#deps.dataDir, file);
    if (!found) throw new HttpError(404, `Alert ${id} has no capture in this data folder`);
    return found;
  }

  async #row(id: string): Promise<AlertRow> {
    const row = await this.#deps.store.alert(numberOf(id));
    if (!row) throw new HttpError(404, `there is no Alert ${id}`);
    return row;
  }
}
