import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { count, dateTime, preciseClock } from "../format.js";
import type { Tail } from "../state.js";
import { Empty, Panel, PauseButton, Pending } from "../ui/parts.js";
import { type Column, Table } from "../ui/table.js";
import { gist, indent } from "./payload.js";

type Row = Tail["records"][number];

const COLUMNS: readonly Column<Row>[] = [
  {
    title: "Time",
    width: 120,
    // The row takes the click that the button gives.
    cell: ({ time_ms }) => (
      <button type="button" class="plain muted" title={dateTime(time_ms)}>
        {preciseClock(time_ms)}
      </button>
    ),
  },
  { title: "Origin", width: 96, minor: true, cell: ({ origin }) => origin },
  { title: "Payload", cell: ({ data }) => <code>{gist(data.slice(0, 600))}</code> },
];

export function LiveTail(props: { topic: string; tail?: Tail; error?: string }): JSX.Element {
  const [paused, setPaused] = useState<{ tail: Tail | undefined; row?: Row }>();
  const tail = paused ? paused.tail : props.tail;
  // For a moment after another topic is chosen, the last one's Records are still here.
  const rows = tail?.records.filter(({ topic }) => topic === props.topic) ?? [];
  const shown = paused?.row ?? rows[0];
  const toggle = (): void => setPaused(paused ? undefined : { tail });
  return (
    <Panel
      title="Tail"
      area="tail"
      note={tail?.skipped ? `Sampled: ${count(tail.skipped)} skipped` : undefined}
      tools={<PauseButton paused={paused !== undefined} onClick={toggle} />}
    >
      {!tail && <Pending error={props.error} />}
      {tail && !shown && <Empty>Waiting for a Record.</Empty>}
      {shown && (
        <div class="tail">
          <Table
            label="Records, newest first"
            columns={COLUMNS}
            rows={rows}
            chosen={String(paused?.row?.key)}
            keyOf={({ key }) => String(key)}
            onChoose={(row) => setPaused({ tail, row })}
          />
          <pre class="record">
            {indent(shown.data)}
            {shown.truncated && shown.data.startsWith("{") && "…"}
          </pre>
        </div>
      )}
    </Panel>
  );
}
