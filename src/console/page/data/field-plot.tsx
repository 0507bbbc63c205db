import type { JSX } from "preact";
import type { Series, SeriesQuery, TopicDetail } from "../../api.js";
import { useGet } from "../client.js";
import { go, type Params, queryOf } from "../route.js";
import { Choice, Empty, Panel, Pending } from "../ui/parts.js";
import { Plot } from "../ui/plot.js";

const SPANS = [
  ["60", "1 min"],
  ["300", "5 min"],
  ["3600", "1 h"],
  ["0", "All"],
] as const;

/** A time stamp only rises, so it makes a poor first plot. */
const CLOCK_FIELD = /(^|\.)(stamp|sec|nanosec|time|timestamp|seq)(\.|$)/;

function Trace({ query, live }: { query: SeriesQuery; live: boolean }): JSX.Element {
  // A long span is dear to read, and changes little in a second.
  const everyMs = live && query.span_ms && query.span_ms <= 300_000 ? 1000 : 10_000;
  const path = `/api/series${queryOf({ ...query })}`;
  const { reply, error } = useGet<Series>(path, everyMs);
  if (!reply) return <Pending error={error} />;
  if (reply.values.length === 0) return <Empty>This field has no values in that time.</Empty>;
  return <Plot label={query.field} times={reply.times_ms} values={reply.values} />;
}

function Picker(props: { name: string; value: string; options: readonly string[] }): JSX.Element {
  const { name, value } = props;
  return (
    <select
      class="field picker"
      aria-label={name}
      value={value}
      onChange={(event) => go({ [name.toLowerCase()]: event.currentTarget.value })}
    >
      {[...new Set([...props.options, value])].map((option) => (
        <option key={option} value={option}>
          {option}
        </option>
      ))}
    </select>
  );
}

export function FieldPlot(props: { topic: string; params: Params; live: boolean }): JSX.Element {
  const { topic, params, live } = props;
  const { reply, error } = useGet<TopicDetail>(`/api/topic${queryOf({ topic })}`, 5000);
  const { fields = [] } = reply ?? {};
  const origins = reply?.origins.toSorted() ?? [];
  const field = params.field ?? fields.find((name) => !CLOCK_FIELD.test(name)) ?? fields[0];
  // One line through the values of several robots would mean nothing.
  const origin = params.origin ?? (origins.length > 1 ? origins[0] : undefined);
  const span = SPANS.find(([seconds]) => seconds === params.span)?.[0] ?? "300";
  const tools = field !== undefined && (
    <>
      <Picker name="Field" value={field} options={fields} />
      {origin !== undefined && <Picker name="Origin" value={origin} options={origins} />}
      <Choice label="Span" options={SPANS} value={span} onChange={(to) => go({ span: to })} />
    </>
  );
  return (
    <Panel title="Plot" area="plot" note={topic} tools={tools}>
      {!reply && <Pending error={error} />}
      {reply && field === undefined && <Empty>This topic has no numeric field.</Empty>}
      {reply && field !== undefined && (
        <Trace query={{ topic, field, origin, span_ms: Number(span) * 1000 }} live={live} />
      )}
    </Panel>
  );
}
