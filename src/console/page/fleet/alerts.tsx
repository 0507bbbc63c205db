import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Alert, AlertList } from "../../api.js";
import { post, useAction } from "../client.js";
import { ago, count, dateTime, plural } from "../format.js";
import { go, linkWith } from "../route.js";
import { Icon } from "../ui/icon.js";
import { Badge, Choice, Empty, Notice, Panel, Pending } from "../ui/parts.js";
import { ALERT_TONES } from "./standing.js";

const PAGE = 50;

export function AlertActions({ alert }: { alert: Alert }): JSX.Element | null {
  const { busy, error, run } = useAction();
  if (alert.status === "resolved") return null;
  const button = (verb: string, text: string): JSX.Element => (
    <button
      type="button"
      class="button"
      aria-disabled={busy}
      // A double click's second half would land on the Alert that has moved up.
      onClick={({ detail }) =>
        detail < 2 && run(() => post(`/api/alerts/${encodeURIComponent(alert.id)}/${verb}`))
      }
    >
      {text}
    </button>
  );
  return (
    <>
      <div class="row alert-actions">
        {alert.status === "open" && button("ack", "Acknowledge")}
        {button("resolve", "Resolve")}
      </div>
      {error && (
        <p class="toned bad alert-error" role="alert">
          {error}
        </p>
      )}
    </>
  );
}

function AlertItem({ alert, nowMs }: { alert: Alert; nowMs: number }): JSX.Element {
  const tone = ALERT_TONES[alert.status];
  return (
    <li class={`alert ${tone}`}>
      <div class="alert-text">
        <div class="row">
          <a class="clip" href={linkWith({ alert: alert.id })}>
            <strong>{alert.robot_id}</strong> {alert.alert_type}
          </a>
          <Badge tone={tone}>{alert.status}</Badge>
        </div>
        <div class="muted clip" title={dateTime(alert.created_ms)}>
          {[ago(nowMs - alert.created_ms), alert.severity, alert.detail]
            .filter(Boolean)
            .join(" · ")}
        </div>
      </div>
      <AlertActions alert={alert} />
    </li>
  );
}

interface AlertsProps {
  readonly list: AlertList | undefined;
  readonly fault: string | undefined;
  /** Only this robot's are shown. */
  readonly robot: string | undefined;
  readonly nowMs: number;
}

export function Alerts({ list, fault, robot, nowMs }: AlertsProps): JSX.Element {
  const [resolved, setResolved] = useState(false);
  const [limit, setLimit] = useState(PAGE);
  const all = (list?.alerts ?? []).filter(
    (alert) => robot === undefined || alert.robot_id === robot,
  );
  const alerts = all.filter((alert) => (alert.status === "resolved") === resolved);
  const error = fault ?? list?.error;
  const options = [
    [false, "Unresolved"],
    [true, "Resolved"],
  ] as const;
  const tools = (
    <>
      {robot !== undefined && (
        <button
          type="button"
          class="button chip"
          title="Show every robot's Alerts"
          onClick={() => go({ robot: undefined })}
        >
          <span class="clip">{robot}</span>
          <Icon name="close" />
        </button>
      )}
      <Choice label="Which Alerts" options={options} value={resolved} onChange={setResolved} />
    </>
  );
  return (
    <Panel title="Alerts" area="alerts" note={list && count(alerts.length)} tools={tools}>
      {error && <Notice tone="warn">{error}</Notice>}
      {!list && !error && <Pending />}
      {list && !error && alerts.length === 0 && (
        <Empty>
          {robot === undefined ? "No Alert" : "No Alert of this robot"}
          {resolved ? " has been resolved." : " is waiting."}
          {!resolved && all.length > 0 && ` See Resolved for ${plural(all.length, "earlier one")}.`}
        </Empty>
      )}
      <ul>
        {alerts.slice(0, limit).map((alert) => (
          <AlertItem key={alert.id} alert={alert} nowMs={nowMs} />
        ))}
      </ul>
      {alerts.length > limit && (
        <button type="button" class="button more" onClick={() => setLimit(limit + PAGE)}>
          Show more
        </button>
      )}
    </Panel>
  );
}
