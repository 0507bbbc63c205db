/** The plots around an Alert's time. */
import type { JSX } from "preact";
import type { AlertDetail } from "../../api.js";
import { useRoute } from "../route.js";
import { Plot } from "../ui/plot.js";
import { rangeIn, type TimeRange } from "../ui/time-range.js";

/** What the plots show: the link's `from` and `to`, or else the Alert's own window. */
export function useShownRange({ from_ms, to_ms }: AlertDetail): TimeRange {
  return rangeIn(useRoute().params) ?? [from_ms, to_ms];
}

export function AlertPlots({ detail }: { detail: AlertDetail }): JSX.Element {
  const range = useShownRange(detail);
  const series = detail.series.filter(({ times_ms }) => times_ms.length > 0);
  if (series.length === 0) return <p class="muted">No Records from that time are at hand.</p>;
  return (
    <>
      <p class="muted">The red line is when the Alert opened.</p>
      {series.map(({ topic, field, times_ms, values }) => (
        <figure key={`${topic} ${field}`} class="alert-plot">
          <figcaption class="clip">
            {field} <span class="muted">{topic}</span>
          </figcaption>
          <Plot
            label={field}
            times={times_ms}
            values={values}
            mark={detail.alert.created_ms}
            span={range}
          />
        </figure>
      ))}
    </>
  );
}
