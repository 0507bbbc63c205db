import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { About } from "../../api.js";
import { ago, bytes, compareText, count, dateTime, fixed, matches, NONE } from "../format.js";
import { go, linkTo } from "../route.js";
import { Badge, Choice, Count, Empty, Panel, Pending, Search } from "../ui/parts.js";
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

function Name({ robot, name }: { robot: Standing; name: string }): JSX.Element {
  return (
    <span class="row" title={robot.id}>
      <button
        type="button"
        class="swatch"
        aria-label={`Choose ${robot.id}`}
        style={{ backgroundColor: robot.color }}
      />
      <a
        class="clip robot-link"
        href={linkTo("robot", { id: robot.id })}
        aria-label={robot.id}
        onClick={(event) => event.stopPropagation()}
      >
        {name}
      </a>
      <span class="muted clip model wide-only">
        {robot.silenced ? "silenced" : robot.model !== "unknown" && robot.model}
      </span>
    </span>
  );
}

function poseColumn(title: string, key: "x" | "y" | "speed"): Column<Standing> {
  return {
    title,
    width: 66,
    number: true,
    minor: true,
    cell: ({ pose }) => fixed(pose?.[key], 2),
    sortBy: ({ pose }) => pose?.[key],
  };
}

const MOTION_COLUMNS: readonly Column<Standing>[] = [
  poseColumn("x, m", "x"),
  poseColumn("y, m", "y"),
  poseColumn("m/s", "speed"),
];

const HEALTH_COLUMNS: readonly Column<Standing>[] = [
  {
    title: "Backlog",
    width: 82,
    number: true,
    cell: ({ health }) => (health ? <Count value={health.backlog} /> : NONE),
    sortBy: ({ health }) => health?.backlog,
  },
  {
    title: "Lost",
    width: 60,
    number: true,
    cell: ({ health }) => (health ? <Count value={health.lost} tone="bad" /> : NONE),
    sortBy: ({ health }) => health?.lost,
  },
  {
    title: "Disk free",
    width: 90,
    number: true,
    cell: ({ health }) =>
      typeof health?.disk_free_bytes === "number" ? bytes(health.disk_free_bytes) : NONE,
    sortBy: ({ health }) => health?.disk_free_bytes,
  },
  {
    title: "Version",
    width: 84,
    cell: ({ health }) => <span title={health?.version}>{health?.version ?? NONE}</span>,
    sortBy: ({ health }) => health?.version,
  },
];

function lastSeenColumn(nowMs: number): Column<Standing> {
  return {
    title: "Last seen",
    width: 100,
    number: true,
    cell: ({ last_seen_ms: ms }) =>
      ms === null ? NONE : <span title={dateTime(ms)}>{ago(nowMs - ms)}</span>,
    sortBy: (robot) => -(robot.last_seen_ms ?? 0),
  };
}

function columnsAt(nowMs: number, showsHealth: boolean): Column<Standing>[] {
  return [
    {
      title: "Robot",
      cell: (robot, name) => <Name robot={robot} name={name} />,
      sortBy: (robot) => robot.id,
    },
    {
      title: "State",
      width: 108,
      cell: (robot) => <State robot={robot} />,
      sortBy: (r) => r.rank,
    },
    ...(showsHealth ? HEALTH_COLUMNS : [...MOTION_COLUMNS, lastSeenColumn(nowMs)]),
  ];
}

interface RobotsProps {
  readonly robots: readonly Standing[] | undefined;
  readonly chosen: string | undefined;
  readonly nowMs: number;
  readonly about: About | undefined;
}

function NoRobots({ about }: Pick<RobotsProps, "about">): JSX.Element {
  return (
    <Empty>
      No robot has been seen yet.{" "}
      {about?.mode === "live" && (
        <a href={linkTo("robot", { id: about.title })}>See this computer's page.</a>
      )}
    </Empty>
  );
}

export function Robots({ robots, chosen, nowMs, about }: RobotsProps): JSX.Element {
  const [search, setSearch] = useState("");
  const [prefersHealth, setPrefersHealth] = useState(true);
  const hasHealth = robots?.some(({ health }) => health) ?? false;
  const showsHealth = hasHealth && prefersHealth;
  const rows = useMemo(
    () =>
      (robots ?? [])
        .filter((r) =>
          matches(
            search,
            r.id,
            r.model ?? "",
            presence(r),
            r.health?.version ?? "",
            r.silenced ? "silenced" : "",
            ...r.alertTypes,
          ),
        )
        .sort((a, b) => compareText(a.id, b.id)),
    [robots, search],
  );
  const total = robots && count(robots.length);
  const options = [
    [true, "Health"],
    [false, "Motion"],
  ] as const;
  const tools = (
    <>
      {hasHealth && (
        <Choice
          label="Which columns"
          options={options}
          value={showsHealth}
          onChange={setPrefersHealth}
        />
      )}
      <Search label="Search robots" value={search} onChange={setSearch} />
    </>
  );
  return (
    <Panel
      title="Robots"
      area={showsHealth ? "robots sideways" : "robots"}
      note={search && total ? `${count(rows.length)} of ${total}` : total}
      tools={tools}
    >
      {!robots && <Pending />}
      {robots &&
        rows.length === 0 &&
        (search ? <Empty>No robot matches.</Empty> : <NoRobots about={about} />)}
      {rows.length > 0 && (
        <Table
          key={showsHealth}
          label="Robots"
          columns={columnsAt(nowMs, showsHealth)}
          rows={rows}
          sortedBy="State"
          chosen={chosen}
          keyOf={(robot) => robot.id}
          nameOf={(robot) => robot.id}
          onChoose={(robot) => go({ robot: robot.id })}
        />
      )}
    </Panel>
  );
}
