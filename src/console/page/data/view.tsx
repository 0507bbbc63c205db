import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import type { Topic } from "../../api.js";
import { linkWith } from "../route.js";
import { Empty, Panel } from "../ui/parts.js";
import type { ViewProps } from "../view.js";
import { FieldPlot } from "./field-plot.js";
import { LiveTail } from "./tail.js";
import { Topics } from "./topics.js";

/** The first topic that is still in use. */
function usualOf(topics: readonly Topic[]): string | undefined {
  const newest = Math.max(...topics.map(({ last_ms }) => last_ms));
  return topics.find(({ last_ms }) => last_ms >= newest - 1000)?.topic;
}

export function TopicsView({ known, params }: ViewProps): JSX.Element {
  const { topic } = params;
  const usual = topic ? undefined : usualOf(known.topics?.topics ?? []);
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
