import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import type { Topic, TopicDetail } from "../../api.js";
import { useGet } from "../client.js";
import { compareText } from "../format.js";
import { linkWith, type Params, queryOf } from "../route.js";
import { Empty, Panel } from "../ui/parts.js";
import type { ViewProps } from "../view.js";
import { FieldPlot } from "./field-plot.js";
import { TopicPicture } from "./picture.js";
import { LiveTail } from "./tail.js";
import { Topics } from "./topics.js";

/** The first topic that is still in use. */
function usualOf(topics: readonly Topic[]): string | undefined {
  const newest = Math.max(...topics.map(({ last_ms }) => last_ms));
  return topics.find(({ last_ms }) => last_ms >= newest - 1000)?.topic;
}

/** With more origins than this, one is plotted at a time. */
const ORIGINS_MAX = 8;

function Chosen(props: { topic: string; params: Params; live: boolean }): JSX.Element {
  const { topic, params, live } = props;
  const { reply, error } = useGet<TopicDetail>(`/api/topic${queryOf({ topic })}`, 3000);
  const origins = reply?.origins.toSorted(compareText) ?? [];
  const allFit = origins.length <= ORIGINS_MAX;
  const origin = params.origin || (allFit ? undefined : origins[0]);
  return (
    <>
      {reply?.has_picture && <TopicPicture topic={topic} origin={origin} live={live} />}
      <FieldPlot {...props} detail={reply} {...{ origin, origins, allFit, error }} />
    </>
  );
}

export function TopicsView({ known, params }: ViewProps): JSX.Element {
  const { topic } = params;
  const usual = topic ? undefined : usualOf(known.topics?.topics ?? []);
  useEffect(() => {
    if (usual) location.replace(linkWith({ topic: usual }));
  }, [usual]);
  return (
    <>
      <Topics list={known.topics} params={params} />
      {topic ? (
        <>
          <Chosen topic={topic} params={params} live={known.about?.mode === "live"} />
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
