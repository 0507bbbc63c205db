/** The plots around an Alert's time. */
import type { JSX } from "preact";
import type { AlertDetail } from "../../api.js";
import { Plots } from "../ui/plots.js";

export function AlertPlots({ detail }: { detail: AlertDetail }): JSX.Element {
  const { alert, series, from_ms, to_ms } = detail;
  if (series.length === 0) return <p class="muted">No Records from that time are at hand.</p>;
  const isSampled = series.some(({ sampled }) => sampled);
  return (
    <>
      <p class="muted">
        The red line is when the Alert opened. Drag over a plot to zoom.
        {isSampled &&
          " No store has these Records, so this is a reading a second, and may miss a spike."}
      </p>
      <Plots
        lines={series.map(({ topic, field, origin }) => ({ topic, field, origin }))}
        usual={{ from_ms, to_ms }}
        first={{ from_ms, to_ms, series, truncated: false }}
        fixed={isSampled}
        live={false}
        mark={alert.created_ms}
      />
    </>
  );
}
