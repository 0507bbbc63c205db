import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { ago, compareText, count, dateTime, fixed, matches, NONE } from "../format.js";
import { go, linkWith } from "../route.js";
import { Badge, Empty, Panel, Pending, Search } from "../ui/parts.js";
import { type Column, Table } from "../ui/table.js";
import { ALERT_TONES, type Standing } from "./standing.js";

function presence(robot: Standing): string {
  return robot.online ? "online" : "offline";
}

function State({ robot }: { robot: Standing }): JSX.Element {
  const { alert, online } = robot;
  return (
    <span class="row">
      <span class={online ? "muted" : "toned warn"}>{presence(robot)}</span>
      {alert && <Badge tone={ALERT_TONES[alert.status]}>Alert</Badge>}
    </span>
  );
}

function Name({ robot }: { robot: Standing }): JSX.Element {
  return (
    <span class="row" title={robot.id}>
      <span class="swatch" style={{ backgroundColor: robot.color }} />
      <a class="clip" href={linkWith({ robot: robot.id })}>
        {robot.id}
      </a>
      <span class="muted clip model wide-only">{robot.model !== "unknown" && robot.model}</span>
    </span>
  );
}

function poseColumn(title: string, key: "x" | "y" | "speed"): Column<Standing> {
  return {
    title,
    width: 66,
    number: true,
    minor: key !== "speed",
    cell: ({ pose }) => fixed(pose?.[key], 2),
    sortBy: ({ pose }) => pose?.[key] ?? -Number.MAX_VALUE,
  };
}

function columnsAt(nowMs: number): Column<Standing>[] {
  return [
    { title: "Robot", cell: (robot) => <Name robot={robot} />, sortBy: (robot) => robot.id },
    { title: "State", width: 108, cell: (robot) => <State robot={robot} />, sortBy: (r) => r.rank },
    poseColumn("x, m", "x"),
    poseColumn("y, m", "y"),
    poseColumn("m/s", "speed"),
    {
      title: "Last seen",
      width: 100,
      number: true,
      cell: ({ last_seen_ms: ms }) =>
        ms === null ? NONE : <span title={dateTime(ms)}>{ago(nowMs - ms)}</span>,
      sortBy: (robot) => -(robot.last_seen_ms ?? 0),
    },
  ];
}

interface RobotsProps {
  readonly robots: readonly Standing[] | undefined;
  readonly chosen: string | undefined;
  readonly nowMs: number;
}

export function Robots({ robots, chosen, nowMs }: RobotsProps): JSX.Element {
  const [search, setSearch] = useState("");
  const rows = useMemo(
    () =>
      (robots ?? [])
        .filter((r) => matches(search, r.id, r.model ?? "", presence(r), r.alert?.alert_type ?? ""))
        .sort((a, b) => compareText(a.id, b.id)),
    [robots, search],
  );
  const total = robots && count(robots.length);
  return (
    <Panel
      title="Robots"
      area="robots"
      note={search && total ? `${count(rows.length)} of ${total}` : total}
      tools={<Search label="Search robots" value={search} onChange={setSearch} />}
    >
      {!robots && <Pending />}
      {robots && rows.length === 0 && (
        <Empty>{search ? "No robot matches." : "No robot has been seen yet."}</Empty>
      )}
      {rows.length > 0 && (
        <Table
          label="Robots"
          columns={columnsAt(nowMs)}
          rows={rows}
          sortedBy="State"
          chosen={chosen}
          keyOf={(robot) => robot.id}
          onChoose={(robot) => go({ robot: robot.id })}
        />
      )}
    </Panel>
  );
}
