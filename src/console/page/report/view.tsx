/** What each robot did, by day, as `report` prints it. */
import type { JSX } from "preact";
import type { ReportRow } from "../../api.js";
import { useGet } from "../client.js";
import { count, duration, fixed, NONE } from "../format.js";
import { useNow } from "../live.js";
import { go, linkTo, queryOf } from "../route.js";
import { DownloadButton } from "../ui/download.js";
import { Icon } from "../ui/icon.js";
import { Choice, Count, Empty, Figure, Notice, Panel, Pending, type Tone } from "../ui/parts.js";
import { type Column, Table } from "../ui/table.js";
import type { ViewProps } from "../view.js";

/** The engine adds to the report every 10 s. */
const REFRESH_MS = 10_000;
const DAY_MS = 86_400_000;

type NumberKey = Exclude<keyof ReportRow, "robot_id" | "day">;

function dayOf(ms: number): string {
  return new Date(ms).toISOString().slice(0, 10);
}

function distance(metres: number): string {
  if (metres >= 10_000) return `${fixed(metres / 1000, 1)} km`;
  return `${metres < 100 ? fixed(metres, 1) : count(metres)} m`;
}

function time(seconds: number | null): string {
  if (seconds === null) return NONE;
  return seconds < 7200 ? duration(1000 * seconds) : `${fixed(seconds / 3600, 1)} h`;
}

function column(
  title: string,
  key: NumberKey,
  width: number,
  cell: Column<ReportRow>["cell"],
): Column<ReportRow> {
  return { title, width, number: true, cell, sortBy: (row) => row[key] };
}

function countColumn(title: string, key: NumberKey, width: number, tone?: Tone): Column<ReportRow> {
  return column(title, key, width, (row) => <Count value={row[key] ?? 0} tone={tone} />);
}

const COLUMNS: readonly Column<ReportRow>[] = [
  {
    title: "Robot",
    cell: ({ robot_id: id }, name) => (
      <a class="robot-link" href={linkTo("robot", { id })} title={id} aria-label={id}>
        {name}
      </a>
    ),
    sortBy: ({ robot_id }) => robot_id,
  },
  { title: "Day", width: 112, cell: ({ day }) => day, sortBy: ({ day }) => day },
  column("Distance", "distance_m", 88, (row) => distance(row.distance_m)),
  column("Moving", "moving_s", 78, (row) => time(row.moving_s)),
  countColumn("Alerts", "alerts", 68),
  countColumn("Unresolved", "alerts_unresolved", 98, "bad"),
  column("To acknowledge", "mean_time_to_acknowledge_s", 126, (row) =>
    time(row.mean_time_to_acknowledge_s),
  ),
  column("To resolve", "mean_time_to_resolve_s", 94, (row) => time(row.mean_time_to_resolve_s)),
  countColumn("Succeeded", "missions_succeeded", 98),
  countColumn("Failed", "missions_failed", 68, "bad"),
  countColumn("Aborted", "missions_aborted", 80, "bad"),
  countColumn("Cancelled", "missions_cancelled", 90),
  countColumn("Interventions", "interventions", 114, "warn"),
];

function Totals({ rows }: { rows: readonly ReportRow[] | undefined }): JSX.Element {
  const sum = (...keys: NumberKey[]): number =>
    keys.flatMap((key) => (rows ?? []).map((row) => row[key] ?? 0)).reduce((a, b) => a + b, 0);
  const missions = sum(
    "missions_succeeded",
    "missions_failed",
    "missions_aborted",
    "missions_cancelled",
  );
  const figure = (label: string, value: string, note?: string | false): JSX.Element => (
    <Figure label={label} value={rows ? value : NONE} note={note ? `(${note})` : undefined} />
  );
  const unresolved = sum("alerts_unresolved");
  return (
    <dl class="figures">
      {figure("Distance", distance(sum("distance_m")))}
      {figure("Moving time", time(sum("moving_s")))}
      {figure("Alerts", count(sum("alerts")), unresolved > 0 && `${count(unresolved)} unresolved`)}
      {figure(
        "Missions",
        count(missions),
        missions > 0 && `${count(sum("missions_succeeded"))} succeeded`,
      )}
    </dl>
  );
}

function DayField(props: {
  label: string;
  value: string;
  onChange(day: string): void;
}): JSX.Element {
  return (
    <input
      // A render must leave what is being typed, so the field is given its value only when that changes.
      ref={(input) => {
        if (input && input !== document.activeElement) input.value = props.value;
      }}
      type="date"
      class="field"
      aria-label={props.label}
      title={props.label}
      min="1970-01-01"
      max="2261-12-31"
      onChange={({ currentTarget: { validity, value } }) => validity.valid && props.onChange(value)}
    />
  );
}

export function ReportView({ known, params }: ViewProps): JSX.Element {
  const nowMs = useNow(known);
  const daysAgo = (days: number): string => dayOf(nowMs - days * DAY_MS);
  const { robot, first = daysAgo(6), last = "" } = params;
  const lastMs = Date.parse(last);
  const query = queryOf({
    since: first || undefined,
    until: lastMs >= 0 && lastMs < 1e13 ? dayOf(lastMs + DAY_MS) : last || undefined,
    robot,
  });
  const { reply, error } = useGet<{ rows: ReportRow[] }>(`/api/report${query}`, REFRESH_MS);
  const options = [
    [daysAgo(0), "Today"],
    [daysAgo(6), "7 d"],
    [daysAgo(29), "30 d"],
    ["", "All"],
  ] as const;
  const tools = (
    <>
      {robot !== undefined && (
        <button
          type="button"
          class="button chip"
          title="Show every robot"
          onClick={() => go({ robot: undefined })}
        >
          <span class="clip">{robot}</span>
          <Icon name="close" />
        </button>
      )}
      <Choice<string | undefined>
        label="Which days"
        options={options}
        value={last ? undefined : first}
        onChange={(day) => go({ first: day, last: undefined })}
      />
      <span class="row">
        <DayField label="First day" value={first} onChange={(day) => go({ first: day })} />
        <span class="muted">to</span>
        <DayField
          label="Last day"
          value={last || daysAgo(0)}
          onChange={(day) => go({ last: day || undefined })}
        />
      </span>
      <DownloadButton name="report.csv" path={`/api/report.csv${query}`} text="CSV" />
    </>
  );
  return (
    <>
      <Totals rows={reply?.rows} />
      <Panel title="Report" area="report sideways" note="by day, in UTC" tools={tools}>
        {!reply && <Pending error={error} />}
        {reply && error && <Notice tone="warn">{error}</Notice>}
        {reply?.rows.length === 0 && (
          <Empty title="Nothing is recorded for those days">
            {first
              ? "A recording counts for the days on which it was made, so try All."
              : "An engine keeps the report while it has a fleet section or Rules."}
          </Empty>
        )}
        {reply && reply.rows.length > 0 && (
          <Table
            label="Report"
            columns={COLUMNS}
            rows={reply.rows}
            sortedBy="Robot"
            nameOf={({ robot_id }) => robot_id}
            keyOf={({ robot_id, day }) => `${day} ${robot_id}`}
          />
        )}
      </Panel>
    </>
  );
}
