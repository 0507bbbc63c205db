import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { Alert } from "../../api.js";
import { count, NONE } from "../format.js";
import { useNow } from "../live.js";
import { go } from "../route.js";
import { Icon } from "../ui/icon.js";
import { Empty, Figure, Notice, Panel, Pending, type Tone } from "../ui/parts.js";
import type { ViewProps } from "../view.js";
import { AlertSheet } from "./alert-sheet.js";
import { Alerts } from "./alerts.js";
import { FleetMap } from "./map.js";
import { Robots } from "./robots.js";
import { type Standing, standings } from "./standing.js";

function Summary(props: { robots?: readonly Standing[]; alerts?: readonly Alert[] }): JSX.Element {
  const { robots, alerts } = props;
  const figure = (label: string, items: unknown[] | undefined, tone?: Tone): JSX.Element => (
    <Figure
      label={label}
      value={items ? count(items.length) : NONE}
      tone={items?.length ? tone : undefined}
    />
  );
  const alertsIn = (status: Alert["status"]): Alert[] | undefined =>
    alerts?.filter((alert) => alert.status === status);
  const robotsThat = (online: boolean): Standing[] | undefined =>
    robots?.filter((robot) => robot.online === online);
  return (
    <dl class="figures">
      {figure("Robots online", robotsThat(true))}
      {figure("Robots offline", robotsThat(false), "warn")}
      {figure("Open Alerts", alertsIn("open"), "bad")}
      {figure("Acknowledged Alerts", alertsIn("acknowledged"), "warn")}
    </dl>
  );
}

function ChosenRobot({ id }: { id: string }): JSX.Element {
  return (
    <button
      type="button"
      class="button chip"
      title="Show every robot's Alerts"
      onClick={() => go({ robot: undefined })}
    >
      <span class="clip">{id}</span>
      <Icon name="close" />
    </button>
  );
}

export function FleetView({ known, params }: ViewProps): JSX.Element {
  const { fleet } = known;
  const alerts = known.alerts?.alerts;
  const nowMs = useNow(known);
  const robots = useMemo(() => fleet && standings(fleet.robots, alerts ?? []), [fleet, alerts]);
  const placed = robots?.some((robot) => robot.pose);
  return (
    <>
      <Summary robots={robots} alerts={alerts} />
      <Alerts
        key={`alerts ${params.robot}`}
        list={known.alerts}
        fault={known.faults.alerts}
        robot={params.robot}
        nowMs={nowMs}
        tools={params.robot !== undefined && <ChosenRobot id={params.robot} />}
      />
      <Panel title="Map" area="map">
        {fleet?.error && <Notice tone="warn">{fleet.error}</Notice>}
        {!robots && <Pending />}
        {robots && placed && <FleetMap robots={robots} chosen={params.robot} />}
        {robots && !placed && (
          <Empty title="No positions yet">A robot appears here once its odometry arrives.</Empty>
        )}
      </Panel>
      <Robots robots={robots} chosen={params.robot} nowMs={nowMs} about={known.about} />
      {params.alert && (
        <AlertSheet
          key={params.alert}
          id={params.alert}
          nowMs={nowMs}
          listed={alerts?.find((alert) => alert.id === params.alert)}
        />
      )}
    </>
  );
}
