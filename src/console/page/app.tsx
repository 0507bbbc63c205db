import type { JSX } from "preact";
import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import type { About } from "../api.js";
import { TopicsView } from "./data/view.js";
import { FailedResolves } from "./fleet/alert-actions.js";
import { FleetView } from "./fleet/view.js";
import { clock, count } from "./format.js";
import { Gate } from "./gate.js";
import { InspectorView } from "./inspector/view.js";
import { type Link, useLive } from "./live.js";
import { PipelineView } from "./pipeline/view.js";
import { ReportView } from "./report/view.js";
import { RobotView } from "./robot/view.js";
import { linkTo, queryOf, useRoute } from "./route.js";
import { Badge, Empty, Notice, Pending } from "./ui/parts.js";
import type { ViewProps } from "./view.js";

interface View {
  readonly name: string;
  readonly title: string;
  readonly streams: string;
  Content(props: ViewProps): JSX.Element;
}

const FLEET: View = { name: "fleet", title: "Fleet", streams: "fleet", Content: FleetView };
const INSPECTOR: View = {
  name: "inspector",
  title: "Inspector",
  streams: "inspector",
  Content: InspectorView,
};
const VIEWS: readonly View[] = [
  FLEET,
  { name: "pipeline", title: "Pipeline", streams: "pipeline", Content: PipelineView },
  { name: "data", title: "Data", streams: "topics", Content: TopicsView },
  { name: "report", title: "Report", streams: "", Content: ReportView },
  INSPECTOR,
];

/** It has no tab of its own, and lies under Fleet's. */
const ROBOT: View = { name: "robot", title: "Robot", streams: "fleet", Content: RobotView };

function LinkBadge({ link, about }: { link: Link; about: About | undefined }): JSX.Element {
  if (link.state === "lost") return <Badge tone="bad">Disconnected</Badge>;
  if (link.state === "locked") return <Badge tone="quiet">Locked</Badge>;
  if (link.state === "connecting" || !about) return <Badge tone="quiet">Connecting</Badge>;
  if (about.mode === "live") return <Badge tone="good">Live</Badge>;
  return <Badge tone="accent">{about.mode === "trace" ? "Saved trace" : "Data folder"}</Badge>;
}

function Tabs(props: { views: readonly View[]; shown: View; open: number }): JSX.Element {
  return (
    <nav class="tabs" aria-label="Views">
      {props.views.map((view) => (
        <a
          key={view.name}
          href={linkTo(view.name)}
          aria-current={view === (props.shown === ROBOT ? FLEET : props.shown) ? "page" : undefined}
        >
          {view.title}
          {view === FLEET && props.open > 0 && (
            <Badge tone="bad">
              {count(props.open)}
              <span class="unseen"> open</span>
            </Badge>
          )}
        </a>
      ))}
    </nav>
  );
}

/** A view that cannot draw what it was sent says so, and leaves the others usable. */
function Guarded({ view, ...props }: ViewProps & { view: View }): JSX.Element {
  const [error] = useErrorBoundary((thrown) => console.error(thrown));
  if (error) return <Empty title="This view could not be drawn">{String(error)}</Empty>;
  return <view.Content {...props} />;
}

export function App(): JSX.Element {
  const { view: name, params } = useRoute();
  const [isTrace, setIsTrace] = useState(false);
  const view = isTrace
    ? INSPECTOR
    : ([...VIEWS, ROBOT].find((each) => each.name === name) ?? FLEET);
  const topic = view.name === "data" ? params.topic || undefined : undefined;
  const streams = [view.streams, !isTrace && "alerts", topic && "tail"].filter(Boolean).join();
  const { known, link, reconnect } = useLive(queryOf({ streams, topic }));
  const { about } = known;
  const open = known.alerts?.alerts.filter((alert) => alert.status === "open").length ?? 0;
  useEffect(() => setIsTrace(about?.mode === "trace"), [about]);
  useEffect(() => {
    document.title = `${open > 0 ? `(${open}) ` : ""}${view.title} · dc-engine`;
  }, [open, view]);
  const fault = known.faults[view.streams];
  return (
    <>
      <header class="top">
        <h1 class="brand" title={about && `Version ${about.version}`}>
          <img src="icon.svg" width={22} height={22} alt="" />
          dc-engine
        </h1>
        {about && <Tabs views={isTrace ? [INSPECTOR] : VIEWS} shown={view} open={open} />}
        <div class="row push">
          <span class="muted clip wide-only">{about?.title}</span>
          <LinkBadge link={link} about={about} />
        </div>
      </header>
      {link.state === "lost" && (
        <Notice tone="bad">
          No connection since {clock(link.sinceMs)}. {link.refusal} Trying again.
          {about && " What is shown is from before then."}
        </Notice>
      )}
      {fault && <Notice tone="warn">{fault}</Notice>}
      {view !== FLEET && <FailedResolves except={view === ROBOT ? params.id : undefined} />}
      {link.state === "locked" ? (
        <Gate onToken={reconnect} />
      ) : (
        <main class={`view ${about ? view.name : ""} ${link.state === "lost" ? "stale" : ""}`}>
          {about && <Guarded key={view.name} view={view} known={known} params={params} />}
          {!about && link.state !== "lost" && <Pending />}
        </main>
      )}
    </>
  );
}
