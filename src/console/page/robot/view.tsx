/** The page of one robot. */
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { Alert, AlertList, Robot, RobotDetail } from "../../api.js";
import { useGet } from "../client.js";
import { AlertSheet } from "../fleet/alert-sheet.js";
import { Alerts } from "../fleet/alerts.js";
import { ago, compareText, count, fixed } from "../format.js";
import { useNow } from "../live.js";
import { linkTo, queryOf } from "../route.js";
import { Icon } from "../ui/icon.js";
import { Badge, Empty, Notice, Panel, Pending } from "../ui/parts.js";
import type { ViewProps } from "../view.js";
import { useRobot } from "./detail.js";
import { type Fetches, FetchList, useFetches } from "./fetches.js";
import { History } from "./history.js";
import { HealthFigures, LinkPanel } from "./link.js";
import { Missions } from "./missions.js";
import { Silences } from "./silences.js";

/** For the timeline. The list of unresolved Alerts follows the event stream. */
const ALERTS_REFRESH_MS = 5000;

interface HeadProps {
  readonly id: string;
  readonly listed: Robot | undefined;
  readonly isSilenced: boolean;
  readonly nowMs: number;
}

function Head({ id, listed, isSilenced, nowMs }: HeadProps): JSX.Element {
  const { model, pose, online, last_seen_ms: seenMs = null } = listed ?? {};
  const facts = [
    model !== "unknown" && model,
    pose && `x ${fixed(pose.x, 2)} m, y ${fixed(pose.y, 2)} m`,
    pose && online && `${fixed(pose.speed, 2)} m/s`,
    !online && seenMs !== null && `last seen ${ago(nowMs - seenMs)}`,
  ];
  return (
    <header class="row robot-head">
      <a
        class="button square"
        href={linkTo("fleet", { robot: id })}
        title="Back to the fleet"
        aria-label="Back to the fleet"
      >
        <Icon name="left" />
      </a>
      {listed && <span class="swatch" style={{ backgroundColor: listed.color }} />}
      <h2 class="wrap">{id}</h2>
      {listed && <Badge tone={online ? "good" : "warn"}>{online ? "online" : "offline"}</Badge>}
      {isSilenced && <Badge tone="accent">silenced</Badge>}
      <span class="muted clip robot-facts">{facts.filter(Boolean).join(" · ")}</span>
      <a class="button push" href={linkTo("report", { robot: id })}>
        Report
      </a>
    </header>
  );
}

function FetchesPanel({ fetches }: { fetches: Fetches }): JSX.Element {
  const { list, error, kind } = fetches;
  return (
    <Panel
      title={kind === "exports" ? "Exports" : "Fetches"}
      area="fetches"
      note={list && count(list.length)}
    >
      {!list && <Pending error={error} />}
      {list?.length === 0 && (
        <Empty>A range that you choose in a history comes here, as an MCAP file.</Empty>
      )}
      {list && <FetchList fetches={fetches} shown={list} />}
    </Panel>
  );
}

interface PanelsProps extends ViewProps {
  readonly robot: RobotDetail;
  readonly nowMs: number;
  refresh(): void;
}

function typesOf({ report }: RobotDetail, alerts: readonly Alert[]): string[] {
  const types = [...(report?.rules ?? []), ...alerts.map(({ alert_type }) => alert_type)];
  return [...new Set(types)].sort(compareText);
}

function Panels({ known, params, robot, nowMs, refresh }: PanelsProps): JSX.Element {
  const fetches = useFetches(robot);
  const path = `/api/alerts${queryOf({ robot: robot.id })}`;
  const alerts = useGet<AlertList>(path, ALERTS_REFRESH_MS).reply?.alerts ?? [];
  return (
    <>
      <HealthFigures robot={robot} />
      <div class="robot-panels">
        <Alerts list={known.alerts} fault={known.faults.alerts} robot={robot.id} nowMs={nowMs} />
        <History robot={robot} alerts={alerts} fetches={fetches} params={params} nowMs={nowMs} />
        <FetchesPanel fetches={fetches} />
        <LinkPanel robot={robot} nowMs={nowMs} />
        <Panel title="Silences" area="silences" note={count(robot.silences.length)}>
          <Silences robot={robot} types={typesOf(robot, alerts)} nowMs={nowMs} onChange={refresh} />
        </Panel>
        <Missions missions={robot.missions} />
      </div>
    </>
  );
}

function RobotPage({ id, known, params }: ViewProps & { id: string }): JSX.Element {
  const nowMs = useNow(known);
  const { reply: robot, error, refresh } = useRobot(id);
  const listed = useMemo(() => known.fleet?.robots.find((one) => one.id === id), [known.fleet, id]);
  const isUnknown = known.fleet && !known.fleet.error && !listed && robot?.link === "none";
  return (
    <>
      <Head id={id} listed={listed} isSilenced={Boolean(robot?.silences.length)} nowMs={nowMs} />
      {!robot && <Pending error={error} />}
      {robot && error && <Notice tone="warn">{error}</Notice>}
      {isUnknown && (
        <Empty title="No such robot">
          No robot of this name is listed or enrolled, or has reported.
        </Empty>
      )}
      {robot && !isUnknown && (
        <Panels known={known} params={params} robot={robot} nowMs={nowMs} refresh={refresh} />
      )}
      {params.alert && (
        <AlertSheet
          key={params.alert}
          id={params.alert}
          nowMs={nowMs}
          listed={known.alerts?.alerts.find((alert) => alert.id === params.alert)}
        />
      )}
    </>
  );
}

export function RobotView(props: ViewProps): JSX.Element {
  const { id } = props.params;
  if (id) return <RobotPage key={id} id={id} {...props} />;
  return (
    <Empty>
      Choose a robot in <a href={linkTo("fleet")}>the fleet</a>.
    </Empty>
  );
}
