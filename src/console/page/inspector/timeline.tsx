import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { isChange } from "../../../record/trace.js";
import type { Inspection, TimelineEntry } from "../../api.js";
import { count, dateTime, matches, preciseClock } from "../format.js";
import { shortNames } from "../short-names.js";
import { IconButton } from "../ui/icon.js";
import { Choice, Empty, Panel, PauseButton, Search } from "../ui/parts.js";
import { type Column, Table } from "../ui/table.js";
import { labelOf, nameOf, stateText } from "./history.js";

interface TimelineProps {
  readonly inspection: Inspection;
  /** The name of the actor that is shown. */
  readonly actor: string | undefined;
  /** The entry that has been stepped to. */
  readonly seq: number | undefined;
  readonly paused: boolean;
  /** Nothing comes in, so there is nothing to pause. */
  readonly still: boolean;
  onPause(paused: boolean): void;
  onStep(entry: TimelineEntry, actor: string): void;
}

/** Heartbeats are most of the events, and change no state. */
const SCOPES = [
  ["changes", "Changes"],
  ["all", "All"],
  ["actor", "This actor"],
] as const;

/** What fits the narrowest timeline. */
const NAME_CHARACTERS = 32;

function columnsFor(
  actorOf: (entry: TimelineEntry) => string,
  shortened: (label: string) => string,
): Column<TimelineEntry>[] {
  const time = ({ time_ms }: TimelineEntry): JSX.Element => (
    <span class="muted" title={dateTime(time_ms)}>
      {preciseClock(time_ms)}
    </span>
  );
  // The row takes the click that the button gives.
  const event = (entry: TimelineEntry): JSX.Element => (
    <button
      type="button"
      class="entry"
      title={`${actorOf(entry)}, from ${entry.from || "its start"}`}
    >
      <span class="clip">
        {entry.event}
        {isChange(entry) && <strong> → {stateText(entry)}</strong>}
      </span>
      <small class="entry-actor muted clip">{shortened(actorOf(entry))}</small>
    </button>
  );
  return [
    { title: "Time", width: 120, cell: time },
    { title: "Event", cell: event },
  ];
}

export function Timeline(props: TimelineProps): JSX.Element {
  const { inspection, actor, seq = Infinity, paused } = props;
  const [search, setSearch] = useState("");
  const [scope, setScope] = useState<(typeof SCOPES)[number][0]>("changes");
  const names = new Map(inspection.actors.map((each) => [each.id, nameOf(each)]));
  const actorOf = (entry: TimelineEntry): string => names.get(entry.actor) ?? entry.actor;
  const labels = new Map(inspection.actors.map((each) => [each.id, labelOf(each)]));
  const labelFor = (entry: TimelineEntry): string => labels.get(entry.actor) ?? entry.actor;
  const shortened = useMemo(
    () => shortNames(labels.values(), NAME_CHARACTERS),
    [inspection.actors],
  );
  const onStep = (entry: TimelineEntry): void => props.onStep(entry, actorOf(entry));
  const rows = useMemo(
    () =>
      inspection.timeline
        .filter((entry) => scope !== "changes" || isChange(entry))
        .filter((entry) => scope !== "actor" || actorOf(entry) === actor)
        .filter((entry) => matches(search, entry.event, stateText(entry), labelFor(entry)))
        .reverse(),
    [inspection, search, scope, actor],
  );
  const [earlier, later] = [rows.find((e) => e.seq < seq), rows.findLast((e) => e.seq > seq)];
  const step = (icon: "left" | "right", label: string, entry?: TimelineEntry): JSX.Element => (
    <IconButton
      icon={icon}
      label={label}
      disabled={!entry}
      onClick={() => entry && onStep(entry)}
    />
  );
  const tools = (
    <>
      {step("left", "Step back", earlier)}
      {step("right", "Step forward", later)}
      {props.still ? (
        <button
          type="button"
          class="button"
          aria-disabled={!paused}
          onClick={() => props.onPause(false)}
        >
          Latest
        </button>
      ) : (
        <PauseButton paused={paused} onClick={() => props.onPause(!paused)} />
      )}
    </>
  );
  return (
    <Panel title="Timeline" area="timeline" note={count(rows.length)} tools={tools}>
      <div class="row filters">
        <Search label="Filter" value={search} onChange={setSearch} />
        <Choice label="Which events" options={SCOPES} value={scope} onChange={setScope} />
      </div>
      {rows.length === 0 ? (
        <Empty>No event matches.</Empty>
      ) : (
        <Table
          key={scope}
          label="Events, newest first"
          columns={columnsFor(labelFor, shortened)}
          rows={rows}
          rowHeight={44}
          chosen={String(seq)}
          keyOf={(entry) => String(entry.seq)}
          onChoose={onStep}
        />
      )}
    </Panel>
  );
}
