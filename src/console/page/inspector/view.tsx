import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Inspection, TimelineEntry, Trace } from "../../api.js";
import { saveFile } from "../client.js";
import { preciseClock } from "../format.js";
import { linkWith } from "../route.js";
import { Icon } from "../ui/icon.js";
import { Json } from "../ui/json.js";
import { Badge, Empty, Panel, Pending } from "../ui/parts.js";
import type { ViewProps } from "../view.js";
import { type ActorAt, actorsAt, labelOf, nameOf } from "./history.js";
import { Statechart } from "./statechart.js";
import { Timeline } from "./timeline.js";
import { ActorTree } from "./tree.js";

/** While paused, the page keeps its own copy, since the server's history moves on. */
interface Paused {
  readonly inspection: Inspection;
  readonly at?: TimelineEntry;
}

/** Saves what the page has, so that it works while paused, and after the engine has died. */
function saveTrace({ charts, actors, timeline }: Inspection): void {
  const saved_ms = Date.now();
  const trace: Trace = {
    format: "dc-engine-trace",
    version: 1,
    saved_ms,
    charts,
    actors,
    timeline,
  };
  const stamp = new Date(saved_ms).toISOString().replace(/[-:]|\.\d+/g, "");
  saveFile(`dc-engine-trace-${stamp}.json`, new Blob([JSON.stringify(trace)]));
}

function isDestination({ chart, path }: ActorAt): boolean {
  return chart === "connection" && path.includes("shipper");
}

function hasContent(value: unknown): boolean {
  return typeof value === "object" ? Object.keys(value ?? {}).length > 0 : value !== undefined;
}

function Values({ value }: { value: unknown }): JSX.Element {
  return <Json value={typeof value === "object" && value !== null ? value : { value }} />;
}

function Context({ actor }: { actor: ActorAt | undefined }): JSX.Element {
  const { context, entry } = actor ?? {};
  return (
    <Panel title="Context" area="context">
      {hasContent(context) ? (
        <Values value={context} />
      ) : (
        <Empty>{context === undefined ? "Not known at this moment." : "It is empty."}</Empty>
      )}
      {entry && hasContent(entry.data) && (
        <>
          <h3 class="subhead">
            Last event <code>{entry.event}</code>
          </h3>
          <Values value={entry.data} />
        </>
      )}
    </Panel>
  );
}

function Machine(props: {
  inspection: Inspection;
  actor: ActorAt | undefined;
  at: TimelineEntry | undefined;
}): JSX.Element {
  const { inspection, actor, at } = props;
  const chart = inspection.charts.find(({ id }) => id === actor?.chart);
  const tools = (
    <>
      {at && <Badge tone="warn">as at {preciseClock(at.time_ms)}</Badge>}
      {actor && actor.status !== "active" && <Badge tone="quiet">{actor.status}</Badge>}
      <button type="button" class="button" onClick={() => saveTrace(inspection)}>
        <Icon name="save" />
        Save trace
      </button>
    </>
  );
  return (
    <Panel title="Statechart" area="chart" note={actor && labelOf(actor)} tools={tools}>
      {actor && chart ? (
        <Statechart
          key={chart.id}
          chart={chart}
          active={actor.active}
          taken={actor.entry?.transitions ?? []}
        />
      ) : (
        <Empty title="No such actor at this moment">Choose one from the tree.</Empty>
      )}
    </Panel>
  );
}

export function InspectorView({ known, params }: ViewProps): JSX.Element {
  const [paused, setPaused] = useState<Paused>();
  const inspection = paused?.inspection ?? known.inspector;
  const seq = paused?.at?.seq;
  const actors = useMemo(() => (inspection ? actorsAt(inspection, seq) : []), [inspection, seq]);
  if (!inspection) return <Pending />;
  if (inspection.actors.length === 0) {
    return (
      <Empty title="No statechart is running">
        The inspector shows a running engine, or a trace opened with{" "}
        <code>dc-engine inspect FILE</code>.
      </Empty>
    );
  }
  const usual = actors.find(isDestination) ?? actors[0];
  const name = params.actor ?? (usual && nameOf(usual));
  const actor = actors.find((each) => nameOf(each) === name);
  const step = (at: TimelineEntry, itsActor: string): void => {
    setPaused({ inspection, at });
    location.replace(linkWith({ actor: itsActor }));
  };
  return (
    <>
      <ActorTree actors={actors} chosen={actor?.id} />
      <Machine inspection={inspection} actor={actor} at={paused?.at} />
      <Timeline
        inspection={inspection}
        actor={name}
        seq={seq}
        paused={paused !== undefined}
        still={known.about?.mode === "trace"}
        onPause={(pause) => setPaused(pause ? { inspection } : undefined)}
        onStep={step}
      />
      <Context actor={actor} />
    </>
  );
}
