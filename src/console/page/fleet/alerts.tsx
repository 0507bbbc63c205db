import type { ComponentChildren, JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Alert, AlertList } from "../../api.js";
import { useGet } from "../client.js";
import { ago, count, dateTime } from "../format.js";
import { linkWith, queryOf } from "../route.js";
import { Badge, Choice, Empty, Notice, Panel, Pending } from "../ui/parts.js";
import { AlertActions, StatusBadge, useHandling } from "./alert-actions.js";
import { useHeldList, useIsInUse } from "./held-list.js";
import { useResolving } from "./resolving.js";
import { ALERT_TONES } from "./standing.js";

const PAGE = 50;
const RESOLVED_REFRESH_MS = 2000;

interface AlertItemProps {
  readonly alert: Alert;
  readonly nowMs: number;
  readonly hasActions: boolean;
  readonly hasMoved?: boolean;
}

function AlertItem({ alert, nowMs, hasActions, hasMoved }: AlertItemProps): JSX.Element {
  const handling = useHandling(alert);
  const { status, error } = handling;
  const note = alert.resolved_note ?? alert.acknowledged_note;
  const facts = [ago(nowMs - alert.created_ms), alert.severity, note ? `“${note}”` : alert.detail];
  return (
    <li class={`alert ${status === "resolving" ? "accent" : ALERT_TONES[status]}`}>
      <div class="alert-text">
        <a class="wrap" href={linkWith({ alert: alert.id, from: undefined, to: undefined })}>
          <strong>{alert.robot_id}</strong> {alert.alert_type}
        </a>
        {/* All that can change is on this one line, so that the rows below stay where they are. */}
        <div class="row">
          <StatusBadge status={status} />
          {error ? (
            <span class="toned bad clip" role="alert" title={error}>
              {error}
            </span>
          ) : (
            <span class="muted clip" title={dateTime(alert.created_ms)}>
              {facts.filter(Boolean).join(" · ")}
            </span>
          )}
        </div>
      </div>
      {hasActions && <AlertActions handling={handling} hasMoved={hasMoved} />}
    </li>
  );
}

interface AlertsProps {
  readonly list: AlertList | undefined;
  readonly fault: string | undefined;
  /** Only this robot's are shown. */
  readonly robot: string | undefined;
  readonly nowMs: number;
  readonly tools?: ComponentChildren;
}

function noneText(robot: string | undefined, ending: string): string {
  return `No Alert ${robot === undefined ? "" : "of this robot "}${ending}.`;
}

/** The event stream has only the fleet's latest, so these come from the store, a page at a time. */
function Resolved({ robot, nowMs }: Pick<AlertsProps, "robot" | "nowMs">): JSX.Element {
  const [offset, setOffset] = useState(0);
  const query = queryOf({ status: "resolved", robot, limit: PAGE, offset });
  const { reply, error } = useGet<AlertList>(`/api/alerts${query}`, RESOLVED_REFRESH_MS);
  if (!reply) return <Pending error={error} />;
  const turn = (text: string, isPossible: boolean, by: number): JSX.Element => (
    <button
      type="button"
      class="button"
      disabled={!isPossible}
      onClick={() => setOffset(offset + by)}
    >
      {text}
    </button>
  );
  return (
    <>
      {error && <Notice tone="warn">{error}</Notice>}
      {reply.alerts.length === 0 && <Empty>{noneText(robot, "has been resolved")}</Empty>}
      <ul>
        {reply.alerts.map((alert) => (
          <AlertItem key={alert.id} alert={alert} nowMs={nowMs} hasActions={false} />
        ))}
      </ul>
      {(reply.more || offset > 0) && (
        <div class="row more">
          {turn("Newer", offset > 0, -PAGE)}
          <span class="muted">
            {count(offset + 1)} to {count(offset + reply.alerts.length)}
          </span>
          {turn("Older", reply.more === true, PAGE)}
        </div>
      )}
    </>
  );
}

/** Give it a new `key` for another robot. */
export function Alerts({ list, fault, robot, nowMs, tools }: AlertsProps): JSX.Element {
  const [resolved, setResolved] = useState(false);
  const [limit, setLimit] = useState(PAGE);
  const alerts = useMemo(
    () =>
      (list?.alerts ?? []).filter(
        (one) => one.status !== "resolved" && one.robot_id === (robot ?? one.robot_id),
      ),
    [list, robot],
  );
  const { isInUse, handlers } = useIsInUse();
  const canUndo = [...useResolving().values()].some(({ state }) => state === "waiting");
  const { rows, added, hasMoved, sort } = useHeldList(alerts, !resolved && (isInUse || canUndo));
  const error = fault ?? list?.error;
  const options = [
    [false, "Unresolved"],
    [true, "Resolved"],
  ] as const;
  const note =
    added > 0 ? (
      <button
        type="button"
        class="new-alerts"
        title="They are last in the list. Put it in order."
        onClick={sort}
      >
        <Badge tone="bad">{count(added)} new</Badge>
      </button>
    ) : (
      count(alerts.length)
    );
  const head = (
    <>
      {tools}
      <Choice label="Which Alerts" options={options} value={resolved} onChange={setResolved} />
    </>
  );
  const unresolved = (
    <>
      {error && <Notice tone="warn">{error}</Notice>}
      {!list && !error && <Pending />}
      {list && !error && rows.length === 0 && <Empty>{noneText(robot, "is waiting")}</Empty>}
      <ul>
        {rows.slice(0, limit).map((alert) => (
          <AlertItem
            key={alert.id}
            alert={alert}
            nowMs={nowMs}
            hasActions
            hasMoved={hasMoved(alert.id)}
          />
        ))}
      </ul>
      {rows.length > limit && (
        <button type="button" class="button more" onClick={() => setLimit(limit + PAGE)}>
          Show more
        </button>
      )}
    </>
  );
  return (
    <div class="contents" {...handlers}>
      <Panel title="Alerts" area="alerts" note={list && !resolved ? note : undefined} tools={head}>
        {resolved ? <Resolved robot={robot} nowMs={nowMs} /> : unresolved}
      </Panel>
    </div>
  );
}
