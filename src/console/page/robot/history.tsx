/** What a robot's history holds, and the range and topics that are chosen of it. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Alert, RobotDetail, RobotHistory } from "../../api.js";
import { WHOLE_TIME } from "../../data/points.js";
import { useAction, useGet } from "../client.js";
import { ago, bytes, count, duration, plural } from "../format.js";
import { go, type Params, queryOf } from "../route.js";
import { shortNames } from "../short-names.js";
import { usePhone } from "../ui/hooks.js";
import { ZoomTools } from "../ui/icon.js";
import { Empty, Notice, Panel, Pending } from "../ui/parts.js";
import { rangeIn, type TimeRange } from "../ui/time-range.js";
import { robotTime } from "./detail.js";
import type { Fetches } from "./fetches.js";
import { Timeline, type TimelineRow } from "./timeline.js";

const REFRESH_MS = 3000;

/** An older timeline says how old it is. */
const STALE_MS = 20_000;

/** The least that the axis spans. */
const AXIS_MS_MIN = 10_000;

/** A zoom steps from days to a minute in a few presses. */
const ZOOM_POWER = 5;

interface HistoryProps {
  readonly robot: RobotDetail;
  readonly alerts: readonly Alert[];
  readonly fetches: Fetches;
  readonly params: Params;
  readonly nowMs: number;
}

function choose([from, to]: TimeRange): void {
  go({ start: String(from), end: String(to) });
}

function chosenIn({ start, end }: Params): TimeRange | undefined {
  const range = rangeIn({ from: start, to: end });
  return range?.every((ms) => Math.abs(ms) < WHOLE_TIME[1]) ? range : undefined;
}

function TimeField(props: { label: string; ms: number; onChange(ms: number): void }): JSX.Element {
  const { label, ms, onChange } = props;
  // A field that is being typed in has times that nobody means, and a render must leave them.
  const [typed, setTyped] = useState<string>();
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
  return (
    <label class="row">
      <span class="muted">{label}</span>
      <input
        type="datetime-local"
        class="field"
        step={1}
        value={typed ?? local}
        onFocus={() => setTyped(local)}
        onInput={({ currentTarget: { value } }) => {
          setTyped(value);
          const typedMs = new Date(value).getTime();
          if (typedMs >= 0 && typedMs < WHOLE_TIME[1]) onChange(typedMs);
        }}
        onBlur={() => setTyped(undefined)}
      />
    </label>
  );
}

function RangeForm(props: {
  range: TimeRange;
  topics: readonly string[];
  fetches: Fetches;
}): JSX.Element {
  const { range, topics, fetches } = props;
  const [from, to] = range;
  const { busy, error, run } = useAction();
  const submit = (event: Event): void => {
    event.preventDefault();
    run(() => fetches.start(range, topics.length > 0 ? topics : undefined));
  };
  // An end that passes the other takes that one along.
  return (
    <form class="range-form" onSubmit={submit}>
      <TimeField
        label="From"
        ms={from}
        onChange={(ms) => choose([ms, ms < to ? to : ms + to - from])}
      />
      <TimeField
        label="To"
        ms={to}
        onChange={(ms) => choose([ms > from ? from : ms - to + from, ms])}
      />
      <span class="row push">
        <span class="muted">
          {duration(to - from)} of{" "}
          {topics.length > 0 ? plural(topics.length, "topic") : "all topics"}
        </span>
        <button type="submit" class="button primary" aria-disabled={busy}>
          {fetches.verb}
        </button>
      </span>
      {error && (
        <p class="toned bad whole-line" role="alert">
          {error}
        </p>
      )}
    </form>
  );
}

/** Until the robot has listed its topics, its health gives the two ends of its history. */
function reportedRows({ report }: RobotDetail): TimelineRow[] {
  if (!report?.history) return [];
  const spans = [[Date.parse(report.history.start), Date.parse(report.history.end)] as const];
  return [{ key: "all", label: <span>All topics</span>, tone: "accent", spans }];
}

function alertRows(alerts: readonly Alert[], nowMs: number): TimelineRow[] {
  const spans = alerts.map(
    ({ created_ms, resolved_ms }): TimeRange => [
      created_ms,
      Math.max(created_ms, resolved_ms ?? nowMs),
    ],
  );
  return spans.length > 0
    ? [{ key: "alerts", label: <span>Latest Alerts</span>, tone: "bad", spans }]
    : [];
}

/** Within the history, so that its file is whole. */
function lastMinuteOf([first, last]: TimeRange): TimeRange {
  const end = Math.floor(last / 1000) * 1000;
  return [Math.max(end - 60_000, Math.ceil(first / 1000) * 1000), end];
}

function extentOf(rows: readonly TimelineRow[]): TimeRange | undefined {
  const times = rows.flatMap(({ spans }) => spans.flat());
  if (times.length === 0) return undefined;
  const end = Math.max(...times);
  return [Math.min(...times, end - AXIS_MS_MIN), end];
}

/** Around the middle of the chosen range. Undefined once that is all of the history. */
function zoomed(
  axis: TimeRange,
  factor: number,
  [from, to]: TimeRange,
  [first, last]: TimeRange,
): TimeRange | undefined {
  const length = Math.max(AXIS_MS_MIN, (axis[1] - axis[0]) / factor ** ZOOM_POWER);
  if (length >= last - first) return undefined;
  const start = Math.min(last - length, Math.max(first, (from + to - length) / 2));
  return [start, start + length];
}

function NoHistory({ robot }: { robot: RobotDetail }): JSX.Element {
  if (robot.link === "none")
    return (
      <Empty title="No history is within reach">
        A robot's history is fetched over its link, and this one has none.
      </Empty>
    );
  if (robot.link === "down" && !robot.report) return <Empty>The robot has not reported yet.</Empty>;
  return (
    <Empty title="The history is empty">
      A robot keeps one with <code>{"history: {}"}</code> in its configuration.
    </Empty>
  );
}

export function History({ robot, alerts, fetches, params, nowMs }: HistoryProps): JSX.Element {
  const { reply, error } = useGet<RobotHistory>(
    `/api/robot/history${queryOf({ id: robot.id })}`,
    REFRESH_MS,
  );
  const [picked, setPicked] = useState<readonly string[]>([]);
  const [zoom, setZoom] = useState<TimeRange>();
  const { topics = [], unlisted = 0 } = reply?.timeline ?? {};
  const toggle = (topic: string): void =>
    setPicked(picked.includes(topic) ? picked.filter((one) => one !== topic) : [...picked, topic]);
  const shortened = shortNames(
    topics.map(({ topic }) => topic),
    usePhone() ? 20 : 26,
  );
  const topicRows = topics.map(
    ({ topic, spans, ...amounts }): TimelineRow => ({
      key: topic,
      label: (
        <label class="row" title={`${topic}: ${plural(amounts.records, "Record")}`}>
          <input
            type="checkbox"
            aria-label={topic}
            checked={picked.includes(topic)}
            onChange={() => toggle(topic)}
          />
          <span class="spans-name">{shortened(topic)}</span>
          <span class="muted push wide-only">{bytes(amounts.bytes)}</span>
        </label>
      ),
      tone: picked.length === 0 || picked.includes(topic) ? "accent" : "quiet",
      spans,
    }),
  );
  const rows = reply?.timeline ? topicRows : reportedRows(robot);
  const extent = extentOf(rows);
  const chosen = chosenIn(params) ?? (extent && lastMinuteOf(extent));
  const axis = zoom ?? extent;
  const ageMs = nowMs - (reply?.read_ms ?? nowMs);
  const facts = [
    topics.length > 0 &&
      `${plural(topics.length, "topic")}${unlisted > 0 ? ` and ${count(unlisted)} more` : ""}`,
    topics.length > 0 && bytes(topics.reduce((sum, topic) => sum + topic.bytes, 0)),
    ageMs > STALE_MS && `as of ${ago(ageMs)}`,
  ];
  const tools = axis && chosen && extent && (
    <ZoomTools
      zoom={(factor) => setZoom(zoomed(axis, factor, chosen, extent))}
      fit={() => setZoom(undefined)}
    />
  );
  const isForbidden = reply?.allows_fetch === false;
  return (
    <Panel title="History" area="history" note={facts.filter(Boolean).join(" · ")} tools={tools}>
      {isForbidden && (
        <Notice tone="warn">
          The robot lets nothing be fetched. Its forward Destination needs <code>allow_fetch</code>.
        </Notice>
      )}
      {reply && error && <Notice tone="warn">{error}</Notice>}
      {!reply && !axis && <Pending error={error} />}
      {reply &&
        !axis &&
        (reply.timeline && robot.report?.history ? (
          <Empty>
            The history has none of the topics in the robot's <code>allow_fetch</code>.
          </Empty>
        ) : (
          <NoHistory robot={robot} />
        ))}
      {axis && chosen && (
        <div class="scroll">
          <Timeline
            rows={[...alertRows(alerts, robotTime(robot, nowMs)), ...rows]}
            axis={axis}
            chosen={chosen}
            onChoose={choose}
          />
        </div>
      )}
      {chosen && robot.link !== "none" && !isForbidden && (
        <RangeForm range={chosen} topics={picked} fetches={fetches} />
      )}
    </Panel>
  );
}
