import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import type { Topic } from "../../api.js";
import { linkWith } from "../route.js";
import { Empty, Panel } from "../ui/parts.js";
import type { ViewProps } from "../view.js";
import { FieldPlot } from "./field-plot.js";
import { LiveTail } from "./tail.js";
import { Topics } from "./topics.js";

function busiest(topics: readonly Topic[]): string | undefined {
  return topics.toSorted((a, b) => (b.rate ?? 0) - (a.rate ?? 0))[0]?.topic;
}

export function TopicsView({ known, params }: ViewProps): JSX.Element {
  const { topic } = params;
  const usual = topic ? undefined : busiest(known.topics?.topics ?? []);
  useEffect(() => {
    if (usual) location.replace(linkWith({ topic: usual }));
  }, [usual]);
  return (
    <>
      <Topics list={known.topics} chosen={topic} />
      {topic ? (
        <>
          <FieldPlot topic={topic} params={params} live={known.about?.mode === "live"} />
          <LiveTail key={topic} topic={topic} tail={known.tail} error={known.faults.tail} />
        </>
      ) : (
        <Panel title="Plot and tail" area="unchosen">
          <Empty>A topic's numbers and Records are shown here.</Empty>
        </Panel>
      )}
    </>
  );
}
