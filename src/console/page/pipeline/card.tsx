import type { JSX } from "preact";
import type { Pipeline, PipelineNode } from "../../api.js";
import { count, duration, plural, rate } from "../format.js";
import { placed } from "../graph/canvas.js";
import type { Box } from "../graph/layout.js";
import { linkWith } from "../route.js";
import { Dot, type Tone } from "../ui/parts.js";

export interface FlowProps {
  readonly pipeline: Pipeline;
  /** The id of a node. */
  readonly chosen: string | undefined;
}

export const HEALTH_TONES: Readonly<Record<PipelineNode["health"], Tone>> = {
  ok: "good",
  slow: "warn",
  lossy: "warn",
  down: "bad",
  idle: "quiet",
};

export function roleOf({ role }: PipelineNode): string {
  return role.charAt(0).toUpperCase() + role.slice(1);
}

export function backlogOf({ backlog, backlog_age_ms: age, unit }: PipelineNode): string {
  const waiting = unit === "files" ? plural(backlog, "File") : `${count(backlog)} pending`;
  return age === null || age < 1000 ? waiting : `${waiting}, ${duration(age)}`;
}

function lossOf({ parked, health, unit }: PipelineNode): string | undefined {
  if (parked > 0) return `${count(parked)} parked`;
  return health === "lossy" ? `losing ${unit === "files" ? "Files" : "Records"}` : undefined;
}

/** One part of the pipeline. `box` is its place in a graph. */
export function Card(props: FlowProps & { node: PipelineNode; box?: Box }): JSX.Element {
  const { node, box } = props;
  const chosen = node.id === props.chosen;
  const begins = props.pipeline.backpressure.some((place) => place.node === node.id);
  const tone = HEALTH_TONES[node.health];
  // A Source that is well has a few Records in flight now and then, which would only flicker.
  const isQueue = node.role === "destination" || node.role === "shipper" || node.health !== "ok";
  return (
    <a
      class={`card ${tone}`}
      style={box && { position: "absolute", ...placed(box) }}
      href={linkWith({ node: chosen ? undefined : node.id })}
      aria-current={chosen || undefined}
      title={node.error ?? node.name}
    >
      {begins && <span class="card-flag">Backpressure begins here</span>}
      <span class="row">
        <strong class="card-name">{node.name}</strong>
        {node.rate !== null && <span class="push">{rate(node.rate)}</span>}
      </span>
      <small class="row">
        <span class="muted clip">{[roleOf(node), node.kind].filter(Boolean).join(" · ")}</span>
        {lossOf(node) && <span class="card-loss push">{lossOf(node)}</span>}
      </small>
      <small class="row">
        <Dot tone={tone} />
        <span class="toned clip card-state">{node.state}</span>
        {node.backlog > 0 && isQueue && <span class="card-backlog">{backlogOf(node)}</span>}
      </small>
    </a>
  );
}
