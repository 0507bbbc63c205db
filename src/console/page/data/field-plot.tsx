import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import type { PlotLine, TopicDetail } from "../../api.js";
import { count } from "../format.js";
import { go, type Params } from "../route.js";
import { Choice, Empty, Panel, Pending } from "../ui/parts.js";
import { Plots } from "../ui/plots.js";
import { paramsOf, rangeIn } from "../ui/time-range.js";
import { ADDED_MAX, addedIn, paramsOfAdded } from "./lines.js";

const SPANS = [
  ["60", "1 min"],
  ["300", "5 min"],
  ["3600", "1 h"],
  ["0", "All"],
] as const;

/** A time stamp only rises and a `scan_time` only jitters, so they make a poor first plot. */
const CLOCK_FIELD = /(^|[._])(stamp|sec|nanosec|time|timestamp|seq)([._]|$)/;

/** The first field that is seen to change. It is kept, although it may stand still later. */
function useUsualField(detail: TopicDetail | undefined): string | undefined {
  const kept = useRef<{ topic: string; field: string | undefined }>(undefined);
  if (!detail) return undefined;
  const { topic, fields, changing } = detail;
  const isReading = (name: string): boolean => !CLOCK_FIELD.test(name);
  if (kept.current?.topic !== topic || kept.current.field === undefined)
    kept.current = { topic, field: changing.find(isReading) };
  return kept.current.field ?? fields.find(isReading) ?? fields[0];
}

interface PickerProps {
  readonly label: string;
  readonly value: string | undefined;
  readonly options: readonly string[];
  /** The text of the option that stands for no value. */
  readonly none?: string | false;
  onChange(value: string | undefined): void;
}

function Picker({ label, value, options, none, onChange }: PickerProps): JSX.Element {
  return (
    <select
      class="field picker"
      aria-label={label}
      value={value ?? ""}
      onChange={(event) => onChange(event.currentTarget.value || undefined)}
    >
      {none && <option value="">{none}</option>}
      {[...new Set([...options, ...(value ? [value] : [])])].map((option) => (
        <option key={option} value={option}>
          {option}
        </option>
      ))}
    </select>
  );
}

interface FieldPlotProps {
  readonly topic: string;
  readonly params: Params;
  readonly live: boolean;
  /** Undefined until it has come. */
  readonly detail: TopicDetail | undefined;
  readonly origin: string | undefined;
  readonly origins: readonly string[];
  /** Whether there are few enough origins to draw each. */
  readonly allFit: boolean;
  readonly error: string | undefined;
}

export function FieldPlot(props: FieldPlotProps): JSX.Element | null {
  const { topic, params, live, detail, origin, origins, allFit, error } = props;
  const [fields, usualField] = [detail?.fields, useUsualField(detail)];
  const field = params.field || usualField;
  const span = SPANS.find(([seconds]) => seconds === params.span)?.[0] ?? "300";
  const added = addedIn(params).map((line) => (line.topic === topic ? { ...line, origin } : line));
  const lines = [...(field === undefined ? [] : [{ topic, field, origin }]), ...added];
  const setAdded = (next: readonly PlotLine[]): void => go(paramsOfAdded(next));
  const chooseOrigin = (next: string | undefined): void => {
    const moved = added.map((line) => (line.topic === topic ? { ...line, origin: next } : line));
    go({ origin: next, ...paramsOfAdded(moved) });
  };
  const tools = fields && field !== undefined && (
    <>
      <Picker label="Field" value={field} options={fields} onChange={(to) => go({ field: to })} />
      {(origins.length > 1 || origin !== undefined) && (
        <Picker
          label="Origin"
          value={origin}
          options={origins}
          none={allFit && "All origins"}
          onChange={chooseOrigin}
        />
      )}
      <Choice
        label="Span"
        options={SPANS}
        value={rangeIn(params) ? undefined : span}
        onChange={(to) => go({ span: to, ...paramsOf(undefined) })}
      />
    </>
  );
  const isOneOfMany = origin !== undefined && origins.length > 1;
  const note = isOneOfMany ? `1 of ${count(origins.length)} origins` : undefined;
  const isSame = (a: PlotLine, b: PlotLine): boolean => a.topic === b.topic && a.field === b.field;
  const removerOf = (line: PlotLine): (() => void) | undefined =>
    added.some((one) => isSame(one, line))
      ? () => setAdded(added.filter((one) => !isSame(one, line)))
      : undefined;
  if (detail?.has_picture && lines.length === 0) return null;
  return (
    <Panel title="Plot" area="plot" note={note} tools={tools}>
      {!fields && <Pending error={error} />}
      {fields && lines.length === 0 && <Empty>No numeric field has been seen on this topic.</Empty>}
      {fields && lines.length > 0 && (
        <Plots
          lines={lines}
          usual={{ span_ms: Number(span) * 1000 }}
          live={live}
          removerOf={removerOf}
        >
          {added.length < ADDED_MAX && (
            <Picker
              key={added.length}
              label="Add a plot"
              none="Add a plot…"
              value={undefined}
              options={fields.filter(
                (name) => !added.some((one) => isSame(one, { topic, field: name })),
              )}
              onChange={(name) => name && setAdded([...added, { topic, field: name, origin }])}
            />
          )}
        </Plots>
      )}
    </Panel>
  );
}
